#include "tests/support/clos.h"

#include "base/random.h"
#include <math.h>

/* Deals `count` things, in order, to groups of the tier's sizes. Returns how many groups. */
static uint32_t deal(uint32_t count, const test_tier *tier, const uint32_t *sizes,
                     np_random *random, uint32_t *group_of)
{
    uint32_t groups = 0;
    for (uint32_t dealt = 0; dealt < count; groups++) {
        uint32_t size = count;
        if (sizes != NULL)
            size = sizes[groups];
        else if (tier->gbit > 0)
            size = tier->fewest + np_random_below(random, tier->most - tier->fewest + 1);
        g_assert(size > 0);
        for (; size > 0 && dealt < count; size--)
            group_of[dealt++] = groups;
    }
    return groups;
}

static uint32_t copies_of_tier(const test_shape *shape, uint32_t rails, uint32_t tier)
{
    return shape->layout == TEST_RAILS_APART || (shape->layout == TEST_RAILS_MEET && tier == 1)
               ? rails
               : 1;
}

static void add_nodes(GArray *nodes, test_node node, uint32_t count)
{
    while (count-- > 0)
        g_array_append_val(nodes, node);
}

test_clos *test_clos_new(const test_shape *shape, uint64_t seed)
{
    np_random random = np_random_seeded(seed, 0);
    uint32_t rails = MAX(shape->rails, 1), hosts = shape->hosts;
    for (const uint32_t *size = shape->racks; size != NULL && *size > 0; size++)
        hosts += *size;
    GArray *nodes = g_array_new(false, false, sizeof(test_node));
    add_nodes(nodes, (test_node){TEST_TOP, 0, {shape->nic_gbit, shape->nic_gbit}, 1},
              hosts * rails);

    /* Each tier is `groups` times `copies` nodes, with a group's copies side by side. */
    uint32_t groups = hosts, copies = rails;
    for (uint32_t level = 1; level == 1 || groups > 1; level++) {
        test_tier tier = level <= TEST_TIERS ? shape->tiers[level - 1] : (test_tier){0};
        g_autofree uint32_t *group_of = g_new0(uint32_t, groups + 1);
        uint32_t upper = deal(groups, &tier, level == 1 ? shape->racks : NULL, &random, group_of);
        if (level == 1)
            np_random_shuffle(&random, group_of, groups);
        uint32_t upper_copies = copies_of_tier(shape, rails, upper > 1 ? level : 0);
        uint32_t first = nodes->len - groups * copies;
        for (uint32_t i = 0; i < groups * copies; i++)
            g_array_index(nodes, test_node, first + i).above =
                nodes->len + group_of[i / copies] * upper_copies + i % upper_copies;
        uint32_t carried = rails / upper_copies;
        double gbit = upper > 1 ? tier.gbit * carried : NAN;
        add_nodes(
            nodes,
            (test_node){TEST_TOP, level, {gbit, gbit}, MAX(tier.members * carried, 1), tier.us},
            upper * upper_copies);
        groups = upper;
        copies = upper_copies;
    }
    test_clos clos = {hosts, rails, hosts * rails, nodes->len};
    clos.nodes = (test_node *)(void *)g_array_free(nodes, false);
    return g_memdup2(&clos, sizeof clos);
}

void test_clos_free(test_clos *clos)
{
    if (clos != NULL)
        g_free(clos->nodes);
    g_free(clos);
}

np_snapshot *test_bare_hosts(uint32_t count)
{
    np_snapshot *snapshot = np_snapshot_new(0);
    for (uint32_t host = 0; host < count; host++) {
        g_autofree char *name = g_strdup_printf("h%u", host);
        np_snapshot_add_host(snapshot, name);
    }
    return snapshot;
}

np_fabric *test_clos_declared(const test_clos *clos)
{
    np_fabric *fabric = np_fabric_new(NP_FABRIC_TREE, clos->hosts, clos->rails);
    for (uint32_t i = clos->count; i-- > 0;) {
        const test_node *node = &clos->nodes[i];
        np_link link = np_link_to(node->above != TEST_TOP ? clos->count - 1 - node->above : NP_NONE,
                                  node->gbit[TEST_UP], NP_LINK_DECLARED);
        link.gbit[NP_DOWN] = node->gbit[TEST_DOWN];
        link.members = node->members;
        g_autofree char *name = g_strdup_printf("switch%u", fabric->switch_count);
        if (i < clos->ports)
            fabric->ports[i] = link;
        else
            np_fabric_add_switch(fabric, name, link);
    }
    return fabric;
}
