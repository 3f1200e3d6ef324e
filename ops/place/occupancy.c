#include "ops/place/occupancy.h"

#include "sql/access.h"
#include <string.h>

static void add_uplinks(const np_placement *placement, const np_fabric *fabric, uint32_t position,
                        uint32_t rail, bool *seen, GArray *traffic)
{
    uint32_t at = fabric->ports[np_fabric_port(fabric, placement->hosts[position], rail)].parent;
    for (uint32_t steps = 0; at != NP_NONE && !seen[at]; steps++) {
        uint32_t directed_link = 2 * np_fabric_uplink(fabric, at);
        np_uplink_load load = {position, rail, steps,
                               np_placement_directed_link_gbit(placement, directed_link + NP_UP),
                               np_placement_directed_link_gbit(placement, directed_link + NP_DOWN)};
        if (load.up_gbit + load.down_gbit > 0)
            g_array_append_val(traffic, load);
        seen[at] = true;
        at = fabric->switches[at].uplink.parent;
    }
}

void np_occupancy_traffic(const np_placement *placement, GArray *traffic)
{
    if (np_network_directed_link_count(placement->network) == 0 ||
        placement->price.directed_link_bytes == NULL)
        return;
    const np_fabric *fabric = np_network_snapshot(placement->network)->fabric;
    g_autofree bool *seen = g_new0(bool, fabric->switch_count);
    for (uint32_t position = 0; position < placement->host_count; position++)
        for (uint32_t rail = 0; rail < fabric->rail_count; rail++)
            add_uplinks(placement, fabric, position, rail, seen, traffic);
}

static void mark(np_occupancy *occupancy, const np_snapshot *snapshot, uint32_t host)
{
    if (occupancy->unavailable == NULL)
        occupancy->unavailable = g_new0(bool, snapshot->hosts->len);
    occupancy->unavailable[host] = true;
}

static void add_load(np_occupancy *occupancy, const np_network *network, const GArray *hosts,
                     const np_uplink_load *load)
{
    const np_fabric *fabric = np_network_snapshot(network)->fabric;
    if (load->position >= hosts->len || load->rail >= fabric->rail_count)
        return;
    uint32_t host = g_array_index(hosts, uint32_t, load->position);
    if (host == NP_NONE)
        return;
    uint32_t at = fabric->ports[np_fabric_port(fabric, host, load->rail)].parent;
    for (uint32_t steps = 0; at != NP_NONE && steps < load->steps; steps++)
        at = fabric->switches[at].uplink.parent;
    if (at == NP_NONE)
        return;
    if (occupancy->others_gbit == NULL)
        occupancy->others_gbit = g_new0(double, np_network_directed_link_count(network));
    occupancy->others_gbit[2 * np_fabric_uplink(fabric, at) + NP_UP] += load->up_gbit;
    occupancy->others_gbit[2 * np_fabric_uplink(fabric, at) + NP_DOWN] += load->down_gbit;
}

/* Finds holders' hosts in a snapshot. */
typedef struct {
    const np_snapshot *snapshot;
    const char *cluster;     /* the snapshot's; NULL if it has none yet */
    GHashTable *by_identity; /* host numbers plus one; NULL until it is needed */
} host_finder;

static void host_finder_clear(host_finder *finder)
{
    g_clear_pointer(&finder->by_identity, g_hash_table_unref);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(host_finder, host_finder_clear)

static uint32_t find_machine(host_finder *finder, const char *identity)
{
    if (finder->by_identity == NULL) {
        finder->by_identity = g_hash_table_new(g_str_hash, g_str_equal);
        for (uint32_t i = 0; i < finder->snapshot->hosts->len; i++) {
            char *known = np_snapshot_host(finder->snapshot, i)->identity;
            if (known != NULL)
                g_hash_table_insert(finder->by_identity, known, GUINT_TO_POINTER(i + 1));
        }
    }
    uint32_t found = GPOINTER_TO_UINT(g_hash_table_lookup(finder->by_identity, identity));
    return found != 0 ? found - 1 : NP_NONE;
}

/* As uint32_t, with NP_NONE for one that is not there. An identity finds a machine in any cluster
 * and under any name. Two clusters that a user named may each have a "node01" of their own, but one
 * that netplace started by itself may well repeat another's hosts, so there a name counts unless
 * the identities differ. */
static GArray *hosts_of(host_finder *finder, const np_record *holder)
{
    bool same_cluster = g_strcmp0(holder->cluster, finder->cluster) == 0;
    bool same_names = same_cluster || finder->cluster == NULL ||
                      np_cluster_is_unnamed(finder->cluster) ||
                      np_cluster_is_unnamed(holder->cluster);
    GArray *hosts = g_array_sized_new(false, false, sizeof(uint32_t), holder->hosts->len);
    for (guint i = 0; i < holder->hosts->len; i++) {
        const char *identity = i < holder->identities->len ? holder->identities->pdata[i] : NULL;
        uint32_t host =
            same_names ? np_snapshot_find_host(finder->snapshot, holder->hosts->pdata[i]) : NP_NONE;
        if (identity != NULL &&
            (host == NP_NONE ||
             (!same_cluster && np_snapshot_host(finder->snapshot, host)->identity != NULL)))
            host = find_machine(finder, identity);
        g_array_append_val(hosts, host);
    }
    return hosts;
}

static void mark_all(np_occupancy *occupancy, const np_snapshot *snapshot, const GArray *hosts)
{
    for (guint i = 0; i < hosts->len; i++)
        if (g_array_index(hosts, uint32_t, i) != NP_NONE)
            mark(occupancy, snapshot, g_array_index(hosts, uint32_t, i));
}

const np_record **np_holders_by_host(const np_context *context, const np_snapshot *snapshot,
                                     const GPtrArray *holders)
{
    const np_record **holder_of = g_new0(const np_record *, snapshot->hosts->len + 1);
    g_auto(host_finder) finder = {snapshot, context->cluster};
    for (guint i = 0; i < holders->len; i++) {
        g_autoptr(GArray) hosts = hosts_of(&finder, holders->pdata[i]);
        for (guint j = 0; j < hosts->len; j++)
            if (g_array_index(hosts, uint32_t, j) != NP_NONE)
                holder_of[g_array_index(hosts, uint32_t, j)] = holders->pdata[i];
    }
    return holder_of;
}

np_status np_held_hosts(np_context *context, const np_snapshot *snapshot, bool **out, np_error *err)
{
    g_autoptr(GPtrArray) holders = NULL;
    NP_TRY(np_store_holders(context->store, &holders, err));
    g_autofree const np_record **holder_of = np_holders_by_host(context, snapshot, holders);
    *out = g_new0(bool, snapshot->hosts->len + 1);
    for (uint32_t host = 0; host < snapshot->hosts->len; host++)
        (*out)[host] = holder_of[host] != NULL;
    return NP_OK;
}

/* A tenant with pools keeps to them. One without keeps out of the pools that others have. */
static void apply_tenancy(np_occupancy *occupancy, const np_snapshot *snapshot,
                          const GPtrArray *tenants, const char *name)
{
    g_autoptr(GHashTable) own = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) given = g_hash_table_new(g_str_hash, g_str_equal);
    for (guint i = 0; i < tenants->len; i++) {
        const np_tenant *tenant = tenants->pdata[i];
        bool is_own = strcmp(tenant->name, name) == 0;
        if (is_own)
            occupancy->max_hosts = tenant->max_hosts;
        for (guint pool = 0; pool < tenant->pools->len; pool++)
            g_hash_table_add(is_own ? own : given, tenant->pools->pdata[pool]);
    }
    bool confined = g_hash_table_size(own) > 0;
    if (!confined && g_hash_table_size(given) == 0)
        return;
    for (uint32_t host = 0; host < snapshot->hosts->len; host++) {
        const char *pool = np_pairs_get(&np_snapshot_host(snapshot, host)->labels, "pool");
        bool listed = pool != NULL && g_hash_table_contains(confined ? own : given, pool);
        occupancy->outside_pools += listed != confined;
        if (listed != confined)
            mark(occupancy, snapshot, host);
    }
}

bool *np_mark_hosts(const np_snapshot *snapshot, const char *const *names)
{
    bool *marks = names != NULL ? g_new0(bool, snapshot->hosts->len + 1) : NULL;
    for (; names != NULL && *names != NULL; names++) {
        uint32_t host = np_snapshot_find_host(snapshot, *names);
        if (host != NP_NONE)
            marks[host] = true;
    }
    return marks;
}

static bool is_own(const np_occupant *job, const bool *runs_on, const np_record *holder,
                   const GArray *hosts)
{
    if (runs_on == NULL)
        return holder->id == job->replaces;
    uint32_t shared = 0;
    for (guint i = 0; i < hosts->len; i++)
        shared += g_array_index(hosts, uint32_t, i) != NP_NONE &&
                  runs_on[g_array_index(hosts, uint32_t, i)];
    return 2 * shared > g_strv_length((char **)job->own) &&
           (job->any_tenant || strcmp(job->tenant, holder->tenant) == 0);
}

np_status np_occupancy_load(np_context *context, const np_network *network, const np_occupant *job,
                            np_occupancy *out, np_error *err)
{
    g_autoptr(GPtrArray) holders = NULL;
    g_autoptr(GPtrArray) tenants = NULL;
    NP_TRY(np_store_holders(context->store, &holders, err));
    NP_TRY(np_store_tenants(context->store, &tenants, err));
    const np_snapshot *snapshot = np_network_snapshot(network);
    g_autofree bool *runs_on = np_mark_hosts(snapshot, job->own);
    g_auto(host_finder) finder = {snapshot, context->cluster};
    const char *tenant = job->tenant;
    *out = (np_occupancy){.max_hosts = -1};
    for (guint i = 0; i < holders->len; i++) {
        const np_record *holder = holders->pdata[i];
        g_autoptr(GArray) hosts = hosts_of(&finder, holder);
        if (is_own(job, runs_on, holder, hosts)) {
            tenant = holder->tenant;
            continue;
        }
        mark_all(out, snapshot, hosts);
        for (guint j = 0; np_network_directed_link_count(network) > 0 && j < holder->traffic->len;
             j++)
            add_load(out, network, hosts, &g_array_index(holder->traffic, np_uplink_load, j));
    }
    apply_tenancy(out, snapshot, tenants, tenant);
    for (uint32_t host = 0; runs_on && out->unavailable && host < snapshot->hosts->len; host++)
        out->unavailable[host] &= !runs_on[host];
    return NP_OK;
}

void np_occupancy_clear(np_occupancy *occupancy)
{
    g_clear_pointer(&occupancy->unavailable, g_free);
    g_clear_pointer(&occupancy->others_gbit, g_free);
}

void np_occupancy_hide(np_placement *placement, const bool *unavailable)
{
    np_left_out *hosts = (np_left_out *)placement->left_out->data;
    guint kept = 0;
    for (guint i = 0; i < placement->left_out->len; i++)
        if (unavailable == NULL || !unavailable[hosts[i].host])
            hosts[kept++] = hosts[i];
    if (kept < placement->left_out->len)
        g_ptr_array_add(placement->notes,
                        g_strdup_printf("Reserved for others, or in other pools: %u of the hosts.",
                                        placement->left_out->len - kept));
    g_array_set_size(placement->left_out, kept);
}
