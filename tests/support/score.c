/* Each port has a random key, and a set of ports is known by the sum of its keys. */
#include "tests/support/score.h"

#include <math.h>

#define FAULTY_SHARE 0.6

/* A port or a switch of either tree. */
typedef struct {
    uint32_t above;
    double gbit[2];
    uint32_t members;
    bool measured;
    uint64_t key;
    uint32_t ports;
} node;

static double error_of(const node *found, const node *truth)
{
    double worst = 0;
    for (int way = TEST_UP; way <= TEST_DOWN; way++) {
        double off = found->gbit[way] / truth->gbit[way] - 1;
        worst = fmax(worst, !found->measured ? off : isnan(off) ? INFINITY : fabs(off));
    }
    return worst;
}

/* Of two uplinks in series, traffic meets the narrower, and a measured figure says the most. */
static void add_group(GHashTable *groups, node group)
{
    node *known = g_hash_table_lookup(groups, &group.key);
    if (known == NULL) {
        known = g_memdup2(&group, sizeof group);
        g_hash_table_insert(groups, &known->key, known);
    } else if (group.measured > known->measured) {
        *known = group;
    } else if (group.measured == known->measured) {
        known->members =
            group.gbit[TEST_UP] < known->gbit[TEST_UP] ? group.members : known->members;
        for (int way = TEST_UP; way <= TEST_DOWN; way++)
            known->gbit[way] = fmin(known->gbit[way], group.gbit[way]);
    }
}

/* Returns nodes by key, each turned to face the side with the lower key. */
static GHashTable *list_groups(node *nodes, uint32_t ports, uint32_t count, const uint64_t *keys)
{
    uint32_t placed = 0;
    for (uint32_t port = 0; port < ports; port++) {
        placed += keys[port] != 0 && nodes[port].above != TEST_TOP;
        for (uint32_t at = nodes[port].above; keys[port] != 0 && at != TEST_TOP;
             at = nodes[at].above) {
            nodes[at].key += keys[port];
            nodes[at].ports++;
        }
    }
    GHashTable *groups = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, g_free);
    for (uint32_t at = ports; at < count; at++) {
        node group = nodes[at];
        const node *root = &nodes[at];
        while (root->above != TEST_TOP)
            root = &nodes[root->above];
        bool is_root = group.above == TEST_TOP;
        if (group.ports < 2 || group.ports + 2 > (is_root ? placed : root->ports))
            continue;
        if (is_root)
            group = (node){.gbit = {NAN, NAN}, .key = ~group.key};
        else if (root->key - group.key < group.key)
            group = (node){.gbit = {group.gbit[TEST_DOWN], group.gbit[TEST_UP]},
                           .members = group.members,
                           .measured = group.measured,
                           .key = root->key - group.key};
        add_group(groups, group);
    }
    return groups;
}

static node *true_nodes(const test_clos *truth)
{
    node *nodes = g_new0(node, truth->count);
    for (uint32_t i = 0; i < truth->count; i++) {
        const test_node *at = &truth->nodes[i];
        nodes[i] = (node){at->above, {at->gbit[TEST_UP], at->gbit[TEST_DOWN]}, at->members};
    }
    return nodes;
}

static node *found_nodes(const np_fabric *fabric, uint32_t ports)
{
    node *nodes = g_new0(node, ports + fabric->switch_count);
    for (uint32_t i = 0; i < ports + fabric->switch_count; i++) {
        const np_link *link = i < ports ? &fabric->ports[i] : &fabric->switches[i - ports].uplink;
        nodes[i] = (node){link->parent != NP_NONE ? ports + link->parent : TEST_TOP,
                          {link->gbit[NP_UP], link->gbit[NP_DOWN]},
                          link->members,
                          link->origin == NP_LINK_MEASURED};
    }
    return nodes;
}

static void score_group(const node *truth, const node *found, test_score *score)
{
    score->measured += found->measured;
    score->uplink_error = fmax(score->uplink_error, error_of(found, truth));
    if (found->members == 0)
        score->no_members += truth->members > 0;
    else
        score->wrong_members += (found->members > 1) != (truth->members > 1) ||
                                found->members > 2 * truth->members ||
                                truth->members > 2 * found->members;
}

/* Sets the keys of the ports that count. */
static void score_hosts(const test_clos *truth, const np_snapshot *found, uint64_t *keys,
                        test_score *score)
{
    double fastest = 0;
    for (uint32_t port = 0; port < truth->ports; port++)
        fastest = fmax(fastest, truth->nodes[port].gbit[TEST_UP]);
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (uint32_t host = 0; host < truth->hosts; host++) {
        bool broken = false, slow = false;
        for (uint32_t rail = 0; rail < truth->rails; rail++) {
            const test_node *port = test_port(truth, host, rail);
            broken |= port->dead || port->stalls;
            slow |= fmin(port->gbit[TEST_UP], port->gbit[TEST_DOWN]) <= FAULTY_SHARE * fastest;
        }
        bool named = ((const np_host *)found->hosts->pdata[host])->health != NP_HEALTHY;
        score->blamed += named && !broken && !slow;
        score->overlooked += !named && (broken || slow);
        for (uint32_t port = host * truth->rails; !broken && port < (host + 1) * truth->rails;
             port++) {
            keys[port] = (uint64_t)g_rand_int(random) << 32;
            keys[port] |= g_rand_int(random) | 1;
        }
    }
}

test_score test_score_probe(const test_clos *truth, const np_snapshot *found)
{
    const np_fabric *fabric = found->fabric;
    g_assert(fabric->host_count == truth->hosts && fabric->rail_count == truth->rails);
    test_score score = {0};
    g_autofree uint64_t *keys = g_new0(uint64_t, truth->ports);
    score_hosts(truth, found, keys, &score);
    g_autofree node *real = true_nodes(truth);
    g_autofree node *seen = found_nodes(fabric, truth->ports);
    for (uint32_t port = 0; port < truth->ports; port++) {
        score.unplaced += keys[port] != 0 && seen[port].above == TEST_TOP;
        if (keys[port] != 0)
            score.port_error = fmax(score.port_error, error_of(&seen[port], &real[port]));
    }
    g_autoptr(GHashTable) true_groups = list_groups(real, truth->ports, truth->count, keys);
    g_autoptr(GHashTable) found_groups =
        list_groups(seen, truth->ports, truth->ports + fabric->switch_count, keys);
    GHashTableIter each;
    void *group = NULL;
    for (g_hash_table_iter_init(&each, true_groups); g_hash_table_iter_next(&each, NULL, &group);) {
        const node *match = g_hash_table_lookup(found_groups, &((const node *)group)->key);
        score.missed += match == NULL;
        if (match != NULL)
            score_group(group, match, &score);
    }
    score.groups = g_hash_table_size(true_groups);
    score.invented = g_hash_table_size(found_groups) - (score.groups - score.missed);
    return score;
}
