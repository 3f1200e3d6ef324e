#include "prober/launch/cluster.h"
#include "tests/support/testing.h"

/* Each host is words like "mlx5_0/InfiniBand/400/SIGNS", whose signs are g (beside a GPU), r (has
 * the default route) and d (down). Returns each host's rails or its fault, with "; " between. */
static char *choose(const char *const *hosts)
{
    np_cluster cluster = {.fleet = &(np_fleet){.count = g_strv_length((char **)hosts)}};
    g_autofree np_agent *agents = cluster.fleet->agents = g_new0(np_agent, cluster.fleet->count);
    g_autofree np_station_view *stations = cluster.stations =
        g_new0(np_station_view, cluster.fleet->count);
    g_autoptr(GPtrArray) texts = g_ptr_array_new_with_free_func((GDestroyNotify)g_strfreev);
    for (uint32_t host = 0; hosts[host] != NULL; host++) {
        GArray *facts = g_array_new(false, false, sizeof(np_fact));
        g_auto(GStrv) ports = g_strsplit(hosts[host], " ", -1);
        for (char **port = ports; *port != NULL; port++) {
            char **part = g_strsplit(*port, "/", -1);
            g_ptr_array_add(texts, part);
            np_fact own[] = {
                {part[0], "rdma-state", strchr(part[3], 'd') ? "1: DOWN" : "4: ACTIVE"},
                {part[0], "rdma-link-layer", part[1]},
                {part[0], "rdma-rate", part[2]},
                {part[0], "rdma-interface", part[0]},
                {part[0], strchr(part[3], 'g') ? "rdma-beside-gpu" : "", "yes"},
                {"", strchr(part[3], 'r') ? "default-route" : "", part[0]}};
            g_array_append_vals(facts, own, G_N_ELEMENTS(own));
        }
        agents[host].hello.fact_count = facts->len;
        agents[host].hello.facts = (np_fact *)g_array_free(facts, false);
    }
    np_cluster_choose_ports(&cluster);
    GString *all = g_string_new(NULL);
    for (uint32_t host = 0; hosts[host] != NULL; host++) {
        g_autofree char *rails = g_strjoinv(" ", stations[host].ports);
        g_string_append_printf(all, "%s%s", host > 0 ? "; " : "",
                               stations[host].port_fault ?: rails);
        g_strfreev(stations[host].ports);
        g_free(stations[host].port_fault);
        g_free(agents[host].hello.facts);
    }
    return g_string_free(all, false);
}

#define ASSERT_RAILS(expected, ...)                                                                \
    do {                                                                                           \
        g_autofree char *chosen = choose((const char *[]){__VA_ARGS__, NULL});                     \
        assert_string_equal(chosen, expected);                                                     \
    } while (false)

TEST(storage_and_management_ports_are_no_rails)
{
    ASSERT_RAILS("m3 m10", "m10/InfiniBand/400/g m1/InfiniBand/400/ m3/InfiniBand/400/g");
    ASSERT_RAILS("ib0 ib1", "an0/Ethernet/100/ ib0/InfiniBand/200/ ib1/InfiniBand/200/");
    ASSERT_RAILS("ib0", "en0/Ethernet/200/ ib0/InfiniBand/200/");
    ASSERT_RAILS("m1 m2", "m0/Ethernet/200/r m1/Ethernet/200/ m2/Ethernet/200/");
    ASSERT_RAILS("m0 m1", "m0/Ethernet/200/r m1/Ethernet/200/r");
    ASSERT_RAILS("m0", "m0/Ethernet/200/r");
}

TEST(a_port_that_came_up_slow_stays_a_rail_and_one_that_is_down_is_named)
{
    const char *whole = "m0/InfiniBand/400/ m1/InfiniBand/400/";
    ASSERT_RAILS("m0 m1; m0 m1; a b", "m0/InfiniBand/100/ m1/InfiniBand/400/", whole,
                 "a/InfiniBand/400/ b/InfiniBand/400/");
    ASSERT_RAILS("1 of its RDMA ports are active where its peers have 2; m0 is DOWN, so check its "
                 "cable and its switch port; m0 m1",
                 "m0/InfiniBand/10/d m1/InfiniBand/400/", whole);
}

TEST(nccls_list_of_adapters_is_honoured)
{
    const char *host = "m1/Ethernet/400/ m1:2/Ethernet/400/ m10/Ethernet/400/ s0/Ethernet/100/";
    const char *cases[][2] = {{"m1", "m1 m1:2 m10"}, {"=m1", "m1 m1:2"}, {"=m1:2,s0", "m1:2 s0"},
                              {"^=m1", "m10"},       {"^m", "s0"},       {"x", ""}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_setenv("NCCL_IB_HCA", cases[i][0], true);
        ASSERT_RAILS(cases[i][1], host);
    }
    g_unsetenv("NCCL_IB_HCA");
}

int main(void)
{
    g_unsetenv("NCCL_IB_HCA");
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(storage_and_management_ports_are_no_rails),
        cmocka_unit_test(a_port_that_came_up_slow_stays_a_rail_and_one_that_is_down_is_named),
        cmocka_unit_test(nccls_list_of_adapters_is_honoured),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
