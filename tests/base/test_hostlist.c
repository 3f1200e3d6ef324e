#include "base/hostfile.h"
#include "base/hostlist.h"
#include "base/random.h"
#include "tests/support/testing.h"

static char *expanded(const char *list)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    assert_ok(np_hostlist_expand(list, names, &test_error));
    g_ptr_array_add(names, NULL);
    return g_strjoinv(" ", (char **)names->pdata);
}

TEST(brackets_keep_padding_and_multiply)
{
    g_autofree char *names = expanded("n[08-10,3],r[1-2]x[1-2]");
    assert_string_equal(names, "n08 n09 n10 n3 r1x1 r1x2 r2x1 r2x2");
}

TEST(bad_lists_are_refused)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    const char *ranges[] = {"n[", "n[]", "n[3-1]", "n[1-]", "n[a]", "n[1,]", "n[1"};
    for (size_t i = 0; i < G_N_ELEMENTS(ranges); i++)
        assert_refused(np_hostlist_expand(ranges[i], names, &test_error), NP_EINVAL, "range");
    assert_refused(np_hostlist_expand("-oProxyCommand", names, &test_error), NP_EINVAL, "name");
    assert_refused(np_hostlist_expand("a;b", names, &test_error), NP_EINVAL, "name");
    assert_refused(np_hostlist_expand("n[1-99999999999]", names, &test_error), NP_ETOOBIG, "hosts");
}

TEST(compressing_never_changes_names_or_order)
{
    np_random random = np_random_seeded(1, 0);
    for (int trial = 0; trial < 500; trial++) {
        g_auto(GStrv) names = g_new0(char *, 13);
        uint32_t number = 0;
        for (int i = 0; i < 12; i++) {
            number = np_random_below(&random, 4) ? number + 1 : 95 + np_random_below(&random, 9);
            names[i] = g_strdup_printf("%s%0*u%s", np_random_below(&random, 6) ? "n" : "gpu",
                                       (int)np_random_below(&random, 4), number,
                                       np_random_below(&random, 9) ? "" : "-ib");
        }
        g_autofree char *list = np_hostlist_compress((const char *const *)names, 12);
        g_autofree char *back = expanded(list);
        g_autofree char *given = g_strjoinv(" ", names);
        assert_string_equal(back, given);
    }
    g_autofree char *list = np_hostlist_compress((const char *[]){"n09", "n10", "n02", "x"}, 4);
    assert_string_equal(list, "n[09-10,02],x");
}

TEST(host_files_carry_slots_and_labels)
{
    g_autoptr(GArray) hosts = NULL;
    assert_ok(
        np_hostfile_parse("# rented\r\n\r\ngpu[1-2] Slots=8 max_slots=8 rack=r1 # a\r\nc\nc\nC.",
                          &hosts, &test_error));
    assert_int_equal(hosts->len, 3);
    const np_listed_host *second = &g_array_index(hosts, np_listed_host, 1);
    assert_string_equal(second->name, "gpu2");
    assert_int_equal(second->slots, 8);
    assert_int_equal(second->labels.count, 1);
    assert_string_equal(np_pairs_get(&second->labels, "rack"), "r1");
    assert_refused(np_hostfile_parse("a\nb slots=x", &hosts, &test_error), NP_EINVAL, "line 2");
    assert_refused(np_hostfile_read("./missing", NULL, &hosts, &test_error), NP_EINVAL, "missing");
}

static void assert_listed(const char *text, const char *expected)
{
    g_autoptr(GArray) hosts = NULL;
    assert_ok(np_hostfile_parse(text, &hosts, &test_error));
    g_autoptr(GString) found = g_string_new(NULL);
    for (guint i = 0; i < hosts->len; i++) {
        const np_listed_host *host = &g_array_index(hosts, np_listed_host, i);
        g_string_append_printf(found, "%s*%u ", host->name, np_listed_ranks(host));
        for (size_t label = 0; label < host->labels.count; label++)
            g_string_append_printf(found, "%s ", host->labels.items[label].key);
    }
    assert_string_equal(g_strchomp(found->str), expected);
}

TEST(host_files_of_other_schedulers_give_hosts_and_ranks)
{
    const char *two[] = {
        "n1:8\nn2:4\n",
        "n1:8,n2:4",
        "n1:8:mlx5_0\nn2 cpu=4\n",
        "n1 8\nn2 4\n",
        "n1 8 n2 4",
        "n1 np=8 bigmem\nn2 np=4\n",
        "n1 6 all.q@n1 UNDEFINED\nn1 2 gpu.q@n1 <NULL>\nn2 4 all.q@n2 0,0:0,1\n",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(two); i++)
        assert_listed(two[i], "n1*8 n2*4");
    assert_listed("fd00::8\n192.0.2.1 2\n", "fd00::8*0 192.0.2.1*2");
    assert_listed("0 1 2", "0*0 1*0 2*0");
    assert_listed("  hosts (2):\n    n1\n    n2\n", "n1*0 n2*0");
    assert_listed("; rented\n[gpu] # all\nn[08:09] rack=a ansible_password='a #b' api_token=c\n"
                  "m:2222\n[first]\nn08\n[gpu:vars]\nuser = me\n[all:children]\ngpu\n",
                  "n08*0 rack n09*0 rack m*0");
    assert_listed("me@fe80:0:0:0:0:0:0:8%eth0", "me@fe80:0:0:0:0:0:0:8%eth0*0");
    GArray *hosts = NULL;
    assert_refused(np_hostfile_parse("n1,8\nn2,8\n", &hosts, &test_error), NP_EINVAL, "HOST:N");
    assert_refused(np_hostfile_parse("all:\n  hosts:\n", &hosts, &test_error), NP_EINVAL,
                   "Ansible");
    const char *others[][2] = {
        {"192.0.2.1 n1\n", "/etc/hosts"},     {"---\nall:\n", "Ansible"},
        {"{\"all\": {}}\n", "Ansible"},       {"me@n1:2222\n", "a port goes"},
        {"n1 0,1,2,3\n", "processors"},       {"n1 8 0 1\n", "processors"},
        {"8*n1:8*n2\n", "LSB_DJOB_HOSTFILE"}, {"n1/0*8\n", "PBS_NODEFILE"},
        {"n1/0-7+n2/0-7\n", "PBS_NODEFILE"},  {"[\"n1\", \"n2\"]\n", "JSON"},
        {"n[1:8:2]\n", "--list-hosts"},       {"[gpu]\nn-[a:f]\n", "--list-hosts"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(others); i++)
        assert_refused(np_hostfile_parse(others[i][0], &hosts, &test_error), NP_EINVAL,
                       others[i][1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(brackets_keep_padding_and_multiply),
        cmocka_unit_test(bad_lists_are_refused),
        cmocka_unit_test(compressing_never_changes_names_or_order),
        cmocka_unit_test(host_files_carry_slots_and_labels),
        cmocka_unit_test(host_files_of_other_schedulers_give_hosts_and_ranks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
