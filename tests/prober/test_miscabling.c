#include "prober/infer/declared.h"
#include "tests/support/testing.h"

enum { HOSTS = 12, RAILS = 2, LEAF_HOSTS = 4 };

/* A leaf for each rail of each four hosts, under one spine. */
static np_fabric *rail_fabric(bool named)
{
    np_fabric *fabric = np_fabric_new(NP_FABRIC_TREE, HOSTS, RAILS);
    np_fabric_add_switch(fabric, named ? "spine" : NULL, np_link_to(NP_NONE, 0, NP_LINK_DECLARED));
    for (uint32_t leaf = 0; leaf < HOSTS / LEAF_HOSTS * RAILS; leaf++) {
        g_autofree char *name = g_strdup_printf("leaf%u", leaf);
        np_fabric_add_switch(fabric, named ? name : NULL, np_link_to(0, 1600, NP_LINK_DECLARED));
    }
    for (uint32_t port = 0; port < HOSTS * RAILS; port++)
        fabric->ports[port] =
            np_link_to(1 + port / RAILS / LEAF_HOSTS * RAILS + port % RAILS, 400, NP_LINK_DECLARED);
    return fabric;
}

/* Takes both over. */
static char *miscabled(np_fabric *measured, np_fabric *declared)
{
    g_autoptr(np_snapshot) snapshot = np_snapshot_new(0);
    for (uint32_t host = 0; host < HOSTS; host++) {
        g_autofree char *name = g_strdup_printf("h%u", host);
        np_host *added = np_snapshot_host(snapshot, np_snapshot_add_host(snapshot, name));
        np_host_add_nic(added, "mlx5_0", NULL, 400);
        np_host_add_nic(added, "mlx5_3", NULL, 400);
    }
    np_fabric_free(np_declared_reconcile(measured, declared, snapshot));
    np_fabric_free(declared);
    GString *notes = g_string_new(NULL);
    for (guint i = 0; i < snapshot->notes->len; i++)
        if (g_str_has_prefix(snapshot->notes->pdata[i], "Miscabled"))
            g_string_append_printf(notes, "%s\n", (char *)snapshot->notes->pdata[i]);
    return g_string_free(notes, false);
}

TEST(two_cables_that_changed_places_are_both_named)
{
    np_fabric *measured = rail_fabric(false);
    measured->ports[np_fabric_port(measured, 5, 0)].parent = 4;
    measured->ports[np_fabric_port(measured, 5, 1)].parent = 3;
    g_autofree char *notes = miscabled(measured, rail_fabric(true));
    assert_string_equal(
        notes, "Miscabled: h5 mlx5_0 of rail 0 is declared on leaf2, and measures as on leaf3.\n"
               "Miscabled: h5 mlx5_3 of rail 1 is declared on leaf3, and measures as on leaf2.\n");
}

TEST(a_port_that_is_declared_on_the_leaf_of_another_rail_is_named)
{
    np_fabric *declared = rail_fabric(true);
    declared->ports[np_fabric_port(declared, 5, 0)].parent = 4;
    g_autofree char *notes = miscabled(rail_fabric(false), declared);
    assert_string_equal(
        notes, "Miscabled: h5 mlx5_0 of rail 0 is declared on leaf3, and measures as on leaf2.\n");
}

TEST(leaves_that_were_not_told_apart_and_ports_that_were_not_placed_are_not_miscabled)
{
    np_fabric *measured = rail_fabric(false);
    for (uint32_t host = 0; host < 2 * LEAF_HOSTS; host++)
        measured->ports[np_fabric_port(measured, host, 0)].parent = 0;
    measured->ports[np_fabric_port(measured, 0, 0)].parent = NP_NONE;
    measured->ports[np_fabric_port(measured, 9, 1)].parent = 0;
    g_autofree char *notes = miscabled(measured, rail_fabric(true));
    assert_string_equal(notes, "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(two_cables_that_changed_places_are_both_named),
        cmocka_unit_test(a_port_that_is_declared_on_the_leaf_of_another_rail_is_named),
        cmocka_unit_test(
            leaves_that_were_not_told_apart_and_ports_that_were_not_placed_are_not_miscabled),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
