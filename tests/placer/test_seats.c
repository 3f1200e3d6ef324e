#include "placer/seats.h"
#include "tests/support/testing.h"

/* Each seat as "NIC NUMA CORES THREADS", and then the RDMA devices. */
static void assert_seats(const char *wiring, uint32_t ranks, const char *expected)
{
    g_autoptr(np_seating) seating = NULL;
    assert_ok(np_seating_new(wiring, ranks, &seating, &test_error));
    g_autoptr(GString) text = g_string_new(NULL);
    for (const np_seat *seat = seating->seats; seat < seating->seats + ranks; seat++)
        g_string_append_printf(text, "%s %d %s %u+%u; ", seat->nic ? seat->nic : "-", seat->numa,
                               seat->cores ? seat->cores : "-", seat->first_thread,
                               seat->thread_count);
    g_string_append(text, seating->rdma_devices ? seating->rdma_devices : "-");
    assert_string_equal(text->str, expected);
}

static const char table[] =
    "$ nvidia-smi topo -m\r\n"
    "\t\033[4mGPU0\tGPU1\tGPU2\tNIC0\tNIC1\tNIC2\tNIC3\tCPU Affinity\tNUMA Affinity\tGPU NUMA "
    "ID\033[0m\r\n"
    "GPU0\t X \tNV4\tNV4\tNODE\tNODE\tPXB\tSYS\t0-7,16-23\t0\t\tN/A\r\n"
    "GPU1\tNV4\t X \tNV4\tPIX\tPIX\tNODE\tSYS\t0-7,16-23\t0\t\tN/A\r\n"
    "GPU2\tNV4\tNV4\t X \tSYS\tSYS\tSYS\tPIX\t8-15,24-31\t1\t\tN/A\r\n"
    "NIC0\tNODE\tPIX\tSYS\t X \tPIX\tNODE\tSYS\r\n\r\n"
    "NIC Legend:\r\n\r\n  NIC0: ib0\r\n  NIC1: storage\r\n  NIC2: ib2\r\n  NIC3: ib3\r\n";

TEST(ranks_get_the_nearest_nic_and_whole_cores)
{
    assert_seats(table, 3,
                 "ib2 0 0-3,16-19 0+8; ib0 0 4-7,20-23 8+8; ib3 1 8-15,24-31 16+16; ib0,ib2,ib3");
    assert_seats(table, 1, "ib2 0 0-7,16-23 0+16; ib2");
}

TEST(older_and_pasted_tables_read_too)
{
    assert_seats("  GPU0 GPU1 mlx5_0 mlx5_1 CPU Affinity\nGPU0 X PHB PHB PHB 1,3,5,7\nGPU1 PHB X "
                 "PHB PHB 1,3,5,7",
                 2, "mlx5_0 -1 1,3 4+2; mlx5_1 -1 5,7 6+2; mlx5_0,mlx5_1");
    assert_seats("\tGPU0\tCPU Affinity\tNUMA Affinity\tGPU NUMA ID\nGPU0\t X \tN/A\tN/A\t\tN/A\n",
                 1, "- -1 - 0+0; -");
}

TEST(xml_gpus_count_in_bus_order)
{
    assert_seats(
        "<!-- two sockets --><system version='1'>"
        "<cpu numaid='1' affinity='0000000f,00000000'><pci busid='ffff:ff:01.0' class='0x060400'>"
        "<pci busid='000A:00:00.0' class='0x030200'/><pci busid='0102:00:00.0' "
        "class='0x020700'/></pci></cpu>"
        "<cpu numaid='0' affinity='00000000,0000000f'><pci busid='0000:01:00.0' class='0x020000'>"
        "<nic><net name='eth0' port='0'/></nic></pci><pci busid='0000:02:00.0' class='0x060400'>"
        "<pci busid='0000:04:00.0' class='0x030200'><gpu dev='0'/></pci><pci busid='0000:05:00.0' "
        "class='0x020000'>"
        "<nic><net name='mlx5_4' port='1'/></nic></pci></pci></cpu></system>",
        2, "mlx5_4 0 0-3 0+4; 0102:00:00.0 1 32-35 32+4; mlx5_4");
}

TEST(a_blank_cell_shifts_no_column)
{
    assert_seats("\tGPU0\tGPU1\tGPU2\tCPU Affinity\tNUMA Affinity\tGPU NUMA ID\n"
                 "GPU0\t X \tSYS\tSYS\t0-7\t\t\tN/A\nGPU1\tSYS\t X \tNV4\t\t1\t\tN/A\n"
                 "GPU2\tSYS\tNV4\t X \t\t4-7\t\tN/A\n",
                 3, "- -1 0-7 0+8; - 1 - 0+0; - -1 - 0+0; -");
    assert_seats("\uFFFD[4mGPU0 GPU1 CPU Affinity NUMA Affinity GPU NUMA ID\uFFFD[0m\n"
                 "GPU0 X SYS 0-7 0 N/A\nGPU1 SYS X     1 N/A\n",
                 2, "- 0 0-7 0+8; - 1 - 0+0; -");
}

TEST(a_missing_thread_splits_no_core)
{
    const char *cases[][3] = {
        {"0-3,8-11", "4-7,12-14",
         "- 0 0-1,8-9 0+4; - 0 2-3,10-11 4+4; - 1 4-5,12-13 8+4; - 1 6-7,14 12+3; -"},
        {"0-3,9-11", "4-7,12-15",
         "- 0 0-1,9 0+3; - 0 2-3,10-11 3+4; - 1 4-5,12-13 7+4; - 1 6-7,14-15 11+4; -"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *text =
            g_strdup_printf("GPU0 GPU1 GPU2 GPU3 CPU Affinity NUMA Affinity\n"
                            "GPU0 X PIX SYS SYS %s 0\nGPU1 PIX X SYS SYS %s 0\n"
                            "GPU2 SYS SYS X PIX %s 1\nGPU3 SYS SYS PIX X %s 1\n",
                            cases[i][0], cases[i][0], cases[i][1], cases[i][1]);
        assert_seats(text, 4, cases[i][2]);
    }
}

TEST(a_dump_counts_one_hosts_gpus_as_their_driver_does)
{
    assert_seats("<system><cpu host_hash='0x1' numaid='0' affinity='0f'>"
                 "<pci busid='0000:50:00.0' class='0x120000'><gpu dev='0'/></pci>"
                 "<pci busid='0000:02:00.0' class='0x030000' vendor='0x1a03'/></cpu>"
                 "<cpu host_hash='0x1' numaid='1' affinity='f0'>"
                 "<pci busid='0000:10:00.0' class='0x120000'><gpu dev='1'/></pci></cpu>"
                 "<cpu host_hash='0x2' numaid='0' affinity='0f'>"
                 "<pci busid='0000:50:00.0' class='0x120000'><gpu dev='0'/></pci></cpu></system>",
                 2, "- 0 0-3 0+4; - 1 4-7 4+4; -");
    assert_seats("==== Link Type between two GPUs ====\n  GPU0 GPU1\nGPU0 0 XGMI\nGPU1 XGMI 0\n"
                 "GPU[0]\t\t: (Topology) Numa Node: 3\nGPU[0]\t\t: (Topology) Numa Affinity: 3\n"
                 "GPU[1]\t\t: (Topology) Numa Node: 1\n",
                 2, "- 3 - 0+0; - 1 - 0+0; -");
}

TEST(bad_wiring_is_refused)
{
    const char *cases[][2] = {
        {"", "neither"},
        {"GPU0 GPU1\nGPU0 X NV1\n", "row of GPU1 is missing"},
        {"GPU0 NIC0\nGPU0 X\n", "line 2: GPU0 has fewer cells"},
        {"GPU0 NIC0\nGPU0 X FAR\n", "not a kind of connection"},
        {"GPU0 CPU Affinity\nGPU0 X 0-99999999\n", "not a list of CPUs"},
        {"GPU0 a;b\nGPU0 X PIX\n", "not the name of a NIC"},
        {"<system>\n<cpu>", "line 2: not well-formed"},
        {"<topology version='2.0'/>", "not the <system>"},
        {"<system><cpu><pci busid='0000:00:20.0'/></cpu></system>", "marks no device as a GPU"},
        {"GPU0 GPU1\nGPU0 X OK\nGPU1 OK X\n", "not a kind of connection"},
        {"==== Hops between two GPUs ====\nGPU0\nGPU0 0\n", "rocm-smi --showtopo"},
        {"<system><cpu affinity='xyz'><pci class='0x030200'/></cpu></system>", "not a mask"},
    };
    np_seating *seating = NULL;
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        assert_refused(np_seating_new(cases[i][0], 1, &seating, &test_error), NP_EINVAL,
                       cases[i][1]);
    assert_refused(np_seating_new(table, 4, &seating, &test_error), NP_EINVAL, "has 3 GPUs");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ranks_get_the_nearest_nic_and_whole_cores),
        cmocka_unit_test(older_and_pasted_tables_read_too),
        cmocka_unit_test(xml_gpus_count_in_bus_order),
        cmocka_unit_test(a_blank_cell_shifts_no_column),
        cmocka_unit_test(a_missing_thread_splits_no_core),
        cmocka_unit_test(a_dump_counts_one_hosts_gpus_as_their_driver_does),
        cmocka_unit_test(bad_wiring_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
