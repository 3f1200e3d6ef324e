#include "prober/infer/declared.h"

#include "base/hostlist.h"
#include "prober/infer/tree.h"
#include <math.h>

#define MAX_DISPUTES_NOTED 16
#define MAX_HOSTS_NOTED 8
#define MAX_MISCABLED_NOTED 256

np_fabric *np_declared_from_labels(const np_snapshot *snapshot, const char *const *keys)
{
    g_autoptr(np_fabric) fabric = np_fabric_new(NP_FABRIC_TREE, snapshot->hosts->len, 1);
    g_autoptr(GHashTable) switches = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    np_fabric_add_switch(fabric, "root", np_link_to(NP_NONE, NAN, NP_LINK_DECLARED));
    for (uint32_t host = 0; host < fabric->host_count; host++) {
        uint32_t parent = 0;
        for (size_t level = 0; keys[level] != NULL; level++) {
            const char *value =
                np_pairs_get(&np_snapshot_host(snapshot, host)->labels, keys[level]);
            if (value == NULL || *value == '\0')
                continue;
            char *path = g_strdup_printf("%u %zu %s", parent, level, value);
            uint32_t found = GPOINTER_TO_UINT(g_hash_table_lookup(switches, path));
            parent = found != 0 ? found
                                : np_fabric_add_switch(fabric, value,
                                                       np_link_to(parent, NAN, NP_LINK_DECLARED));
            g_hash_table_insert(switches, path, GUINT_TO_POINTER(parent));
        }
        fabric->ports[host].parent = parent != 0 ? parent : NP_NONE;
    }
    return fabric->switch_count > 1 ? g_steal_pointer(&fabric) : NULL;
}

/* The measured fabric while groups are added to it, when a parent may stand after its child. */
typedef struct {
    np_fabric *fabric;
    const np_tree *declared;
    GArray *sizes;  /* for each switch, the ports below it */
    GArray *inside; /* and how many of those the declared group in hand has */
    np_snapshot *snapshot;
    uint32_t disputes;
} merger;

#define SIZE(m, node) g_array_index((m)->sizes, uint32_t, node)
#define INSIDE(m, node) g_array_index((m)->inside, uint32_t, node)

static void count_up(const np_fabric *fabric, uint32_t port, GArray *counts, int step)
{
    for (uint32_t at = fabric->ports[port].parent; at != NP_NONE;
         at = fabric->switches[at].uplink.parent)
        g_array_index(counts, uint32_t, at) += (uint32_t)step;
}

/* The measured switch whose ports are most like the group's. */
static uint32_t most_alike(const merger *m, uint32_t count)
{
    uint32_t best = 0;
    double best_likeness = 0;
    for (uint32_t node = 0; node < m->fabric->switch_count; node++) {
        double likeness = (double)INSIDE(m, node) / (SIZE(m, node) + count - INSIDE(m, node));
        /* Any scattered group is a little like the whole. */
        if (m->fabric->switches[node].uplink.parent == NP_NONE)
            likeness = fmin(likeness, G_MINDOUBLE);
        if (likeness > best_likeness) {
            best = node;
            best_likeness = likeness;
        }
    }
    return best;
}

static void append_hosts(GString *note, const GPtrArray *names, const char *verdict)
{
    if (names->len == 0)
        return;
    g_autofree char *list =
        np_hostlist_compress((const char *const *)names->pdata, MIN(names->len, MAX_HOSTS_NOTED));
    g_string_append_printf(note, "; %s%s %s", list, names->len > MAX_HOSTS_NOTED ? " and more" : "",
                           verdict);
}

static void dispute(merger *m, const char *name, const GArray *ports)
{
    if (m->disputes++ >= MAX_DISPUTES_NOTED)
        return;
    uint32_t alike = most_alike(m, ports->len);
    g_autofree bool *member = g_new0(bool, np_fabric_uplink(m->fabric, 0));
    for (guint i = 0; i < ports->len; i++)
        member[g_array_index(ports, uint32_t, i)] = true;
    g_autoptr(GPtrArray) strays = g_ptr_array_new();
    g_autoptr(GPtrArray) guests = g_ptr_array_new();
    for (uint32_t port = 0; port < np_fabric_uplink(m->fabric, 0); port++)
        if (np_fabric_below(m->fabric, port, alike) != member[port])
            g_ptr_array_add(member[port] ? strays : guests,
                            np_snapshot_host(m->snapshot, port / m->fabric->rail_count)->name);
    g_autoptr(GString) note = g_string_new(NULL);
    append_hosts(note, strays, "measured outside it");
    append_hosts(note, guests, "measured inside it");
    np_snapshot_note(m->snapshot, "The declared group %s is not what was measured%s.", name,
                     note->str);
}

/* The child of `node` on the way to a port: the link that would move under a new group. */
static np_link *branch_to(const merger *m, uint32_t node, uint32_t port, uint32_t *child)
{
    np_link *link = &m->fabric->ports[port];
    for (*child = NP_NONE; link->parent != node && link->parent != NP_NONE;) {
        *child = link->parent;
        link = &m->fabric->switches[*child].uplink;
    }
    return link;
}

/* A declared switch's ports on one rail, among those that were measured. */
static GArray *members(const np_tree *declared, uint32_t node, const np_fabric *measured,
                       uint32_t rail)
{
    GArray *ports = g_array_new(false, false, sizeof(uint32_t));
    uint32_t rails = declared->fabric->rail_count;
    for (uint32_t i = 0; i < declared->nodes[node].count; i++) {
        uint32_t own = declared->order[declared->nodes[node].first + i];
        uint32_t port = np_fabric_port(measured, own / rails, rail);
        if (own % rails == rail % rails && measured->ports[port].parent != NP_NONE)
            g_array_append_val(ports, port);
    }
    return ports;
}

static uint32_t declared_leaf(const merger *m, uint32_t port)
{
    const np_fabric *declared = m->declared->fabric;
    uint32_t rails = m->fabric->rail_count;
    return declared
        ->ports[np_fabric_port(declared, port / rails, port % rails % declared->rail_count)]
        .parent;
}

/* Whether a measured group has a port that was declared in a leaf elsewhere. The rest of the group
 * then looks like a level of its own, and is not. */
static bool has_guest(const merger *m, uint32_t node)
{
    uint32_t rails = m->fabric->rail_count;
    for (uint32_t port = 0; port < np_fabric_uplink(m->fabric, 0); port++) {
        uint32_t leaf = declared_leaf(m, port);
        if (leaf == NP_NONE || m->declared->nodes[leaf].groups > 0 ||
            !np_fabric_below(m->fabric, port, node))
            continue;
        g_autoptr(GArray) fellows = members(m->declared, leaf, m->fabric, port % rails);
        for (guint i = 0; i < fellows->len; i++)
            if (!np_fabric_below(m->fabric, g_array_index(fellows, uint32_t, i), node))
                return true;
    }
    return false;
}

static bool fits_under(const merger *m, uint32_t node, const GArray *ports)
{
    for (guint i = 0; i < ports->len; i++) {
        uint32_t child = NP_NONE;
        branch_to(m, node, g_array_index(ports, uint32_t, i), &child);
        if (child != NP_NONE && INSIDE(m, child) != SIZE(m, child))
            return false;
    }
    /* Most of a measured group is that group with hosts missing, and no level of its own. */
    return m->fabric->switches[node].uplink.parent == NP_NONE ||
           (3 * ports->len <= 2 * SIZE(m, node) && !has_guest(m, node));
}

/* Whether another level above these ports still leaves room for a leaf. */
static bool is_shallow(const merger *m, const GArray *ports)
{
    for (guint i = 0; i < ports->len; i++) {
        uint32_t depth = 0;
        for (uint32_t at = m->fabric->ports[g_array_index(ports, uint32_t, i)].parent;
             at != NP_NONE; at = m->fabric->switches[at].uplink.parent)
            depth++;
        if (depth + 2 > NP_MAX_DEPTH)
            return false;
    }
    return true;
}

static void insert(merger *m, uint32_t node, const np_switch *declared, const GArray *ports)
{
    np_link uplink = np_link_to(node, 0, NP_LINK_DECLARED);
    uplink.confidence = 0.5;
    uint32_t group = np_fabric_add_switch(m->fabric, declared->name, uplink);
    for (guint i = 0; i < ports->len; i++) {
        uint32_t child = NP_NONE;
        np_link *branch = branch_to(m, node, g_array_index(ports, uint32_t, i), &child);
        if (child == group)
            continue;
        branch->parent = group;
        /* It was never filled, so it is taken to carry all that its members can send. */
        for (int way = NP_UP; way <= NP_DOWN; way++)
            m->fabric->switches[group].uplink.gbit[way] += branch->gbit[way];
    }
    g_array_append_val(m->sizes, ports->len);
    g_array_append_val(m->inside, ports->len);
}

static void check_capacity(const merger *m, const np_link *measured, const np_switch *declared)
{
    double gbit = fmin(measured->gbit[NP_UP], measured->gbit[NP_DOWN]);
    if (measured->origin == NP_LINK_MEASURED && gbit < 0.75 * declared->uplink.gbit[NP_UP])
        np_snapshot_note(m->snapshot, "The uplink of %s carries %.0f%% of its declared capacity.",
                         declared->name, 100 * gbit / declared->uplink.gbit[NP_UP]);
}

static void place_group(merger *m, const np_switch *declared, const GArray *ports)
{
    uint32_t node = m->fabric->ports[g_array_index(ports, uint32_t, 0)].parent;
    while (node != NP_NONE && INSIDE(m, node) < ports->len)
        node = m->fabric->switches[node].uplink.parent;
    if (node == NP_NONE)
        return;
    np_switch *found = &m->fabric->switches[node];
    if (SIZE(m, node) > ports->len && fits_under(m, node, ports)) {
        if (is_shallow(m, ports))
            insert(m, node, declared, ports);
    } else if (SIZE(m, node) > ports->len) {
        dispute(m, declared->name, ports);
    } else if (found->name == NULL && found->uplink.parent != NP_NONE) {
        found->name = g_strdup(declared->name);
        check_capacity(m, &found->uplink, declared);
    }
}

static uint32_t copy_switch(np_fabric *copy, const np_fabric *fabric, uint32_t *copied,
                            uint32_t node)
{
    while (copied[node] == NP_NONE) {
        uint32_t next = node;
        np_link uplink = fabric->switches[next].uplink;
        while (uplink.parent != NP_NONE && copied[uplink.parent] == NP_NONE) {
            next = uplink.parent;
            uplink = fabric->switches[next].uplink;
        }
        uplink.parent = uplink.parent != NP_NONE ? copied[uplink.parent] : NP_NONE;
        copied[next] = np_fabric_add_switch(copy, fabric->switches[next].name, uplink);
    }
    return copied[node];
}

static np_fabric *parents_first(const np_fabric *fabric)
{
    np_fabric *copy = np_fabric_new(fabric->kind, fabric->host_count, fabric->rail_count);
    g_autofree uint32_t *copied = g_new(uint32_t, fabric->switch_count + 1);
    for (uint32_t node = 0; node < fabric->switch_count; node++)
        copied[node] = NP_NONE;
    for (uint32_t node = 0; node < fabric->switch_count; node++)
        copy_switch(copy, fabric, copied, node);
    for (uint32_t port = 0; port < np_fabric_uplink(fabric, 0); port++) {
        copy->ports[port] = fabric->ports[port];
        if (fabric->ports[port].parent != NP_NONE)
            copy->ports[port].parent = copied[fabric->ports[port].parent];
    }
    return copy;
}

static void reconcile_group(merger *m, uint32_t node, uint32_t rail)
{
    const np_tree *declared = m->declared;
    g_autoptr(GArray) ports = members(declared, node, m->fabric, rail);
    if (ports->len < 2)
        return;
    for (guint i = 0; i < ports->len; i++)
        count_up(m->fabric, g_array_index(ports, uint32_t, i), m->inside, 1);
    place_group(m, &declared->fabric->switches[node], ports);
    for (guint i = 0; i < ports->len; i++)
        count_up(m->fabric, g_array_index(ports, uint32_t, i), m->inside, -1);
}

/* For each key, the value that more than half of its ports have, or NP_NONE; by Boyer and Moore's
 * vote. Both arrays are by port, and a port with no key or no value is left out. */
static uint32_t *majorities(const uint32_t *keys, const uint32_t *values, uint32_t ports,
                            size_t key_count)
{
    uint32_t *winners = g_new0(uint32_t, key_count + 1);
    g_autofree int *leads = g_new0(int, key_count + 1), *margins = g_new0(int, key_count + 1);
    for (uint32_t port = 0; port < ports; port++) {
        if (keys[port] == NP_NONE || values[port] == NP_NONE)
            continue;
        if (leads[keys[port]] == 0)
            winners[keys[port]] = values[port];
        leads[keys[port]] += winners[keys[port]] == values[port] ? 1 : -1;
    }
    for (uint32_t port = 0; port < ports; port++)
        if (keys[port] != NP_NONE && values[port] != NP_NONE)
            margins[keys[port]] += winners[keys[port]] == values[port] ? 1 : -1;
    for (size_t key = 0; key < key_count; key++)
        winners[key] = margins[key] > 0 ? winners[key] : NP_NONE;
    return winners;
}

static void note_miscabled(const merger *m, uint32_t port, uint32_t declared, uint32_t measured)
{
    const np_switch *switches = m->declared->fabric->switches;
    const np_host *host = np_snapshot_host(m->snapshot, port / m->fabric->rail_count);
    uint32_t rail = port % m->fabric->rail_count;
    const char *device = rail < host->nic_count ? host->nics[rail].device : NULL;
    np_snapshot_note(m->snapshot,
                     "Miscabled: %s %s%srail %u is declared on %s, and measures as on %s.",
                     host->name, device ?: "", device != NULL ? " of " : "", rail,
                     switches[declared].name ?: "one switch", switches[measured].name ?: "another");
}

/* A port is miscabled if it was measured away from most of its declared leaf, and among the ports
 * of another. One that hangs above its leaf was only not placed. */
static void name_miscabled_ports(const merger *m)
{
    uint32_t ports = np_fabric_uplink(m->fabric, 0), rails = m->fabric->rail_count, named = 0;
    g_autofree uint32_t *measured = g_new(uint32_t, ports + 1), *leaf = g_new(uint32_t, ports + 1),
                        *leaf_rail = g_new(uint32_t, ports + 1);
    for (uint32_t port = 0; port < ports; port++) {
        measured[port] = m->fabric->ports[port].parent;
        leaf[port] = declared_leaf(m, port);
        /* A declaration with no rails has one leaf stand for a leaf of each. */
        uint32_t rail = m->declared->fabric->rail_count == 1 ? port % rails : 0;
        leaf_rail[port] = leaf[port] != NP_NONE ? leaf[port] * rails + rail : NP_NONE;
    }
    g_autofree uint32_t *home =
        majorities(leaf_rail, measured, ports, (size_t)m->declared->fabric->switch_count * rails);
    g_autofree uint32_t *owner = majorities(measured, leaf, ports, m->fabric->switch_count);
    for (uint32_t port = 0; port < ports; port++) {
        uint32_t at = measured[port];
        if (at == NP_NONE || leaf[port] == NP_NONE || owner[at] == NP_NONE ||
            owner[at] == leaf[port])
            continue;
        uint32_t above = home[leaf_rail[port]];
        while (above != NP_NONE && above != at)
            above = m->fabric->switches[above].uplink.parent;
        if (home[leaf_rail[port]] != NP_NONE && above != at && named++ < MAX_MISCABLED_NOTED)
            note_miscabled(m, port, leaf[port], owner[at]);
    }
    if (named > MAX_MISCABLED_NOTED)
        np_snapshot_note(m->snapshot, "%u more ports are miscabled.", named - MAX_MISCABLED_NOTED);
}

np_fabric *np_declared_reconcile(np_fabric *measured, const np_fabric *declared,
                                 np_snapshot *snapshot)
{
    g_autoptr(np_fabric) fabric = measured;
    g_autoptr(np_tree) tree = np_tree_new(np_fabric_copy(declared));
    g_autoptr(GArray) sizes = g_array_new(false, true, sizeof(uint32_t));
    g_autoptr(GArray) inside = g_array_new(false, true, sizeof(uint32_t));
    merger m = {fabric,
                tree,
                g_array_set_size(sizes, fabric->switch_count),
                g_array_set_size(inside, fabric->switch_count),
                snapshot,
                0};
    for (uint32_t port = 0; port < np_fabric_uplink(fabric, 0); port++)
        count_up(fabric, port, sizes, 1);
    name_miscabled_ports(&m);
    for (uint32_t rail = 0; rail < fabric->rail_count; rail++)
        for (uint32_t node = declared->switch_count; node-- > 0;)
            if (np_tree_above(tree, node) != NP_NONE)
                reconcile_group(&m, node, rail);
    if (m.disputes > MAX_DISPUTES_NOTED)
        np_snapshot_note(snapshot, "%u more declared groups are not what was measured.",
                         m.disputes - MAX_DISPUTES_NOTED);
    return parents_first(fabric);
}
