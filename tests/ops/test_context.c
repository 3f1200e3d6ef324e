#include "matrix/matrix.h"
#include "ops/snapshots/import.h"
#include "sql/db.h"
#include "tests/support/racks.h"
#include "tests/support/stores.h"
#include <glib/gstdio.h>
#include <string.h>

static np_snapshot *measured(const char *identity)
{
    np_snapshot *snapshot = test_racks(2, 1, 100, 100);
    for (uint32_t host = 0; host < 2; host++)
        np_snapshot_host(snapshot, host)->identity = g_strdup_printf("%s%u", identity, host);
    test_add_sample(test_add_run(snapshot, "tcp", 1), (np_method){NP_BANDWIDTH}, 0, 1, 94);
    return snapshot;
}

static char *cluster_for(const char *identity)
{
    g_autoptr(np_context) context = NULL;
    g_autoptr(np_snapshot) snapshot = measured(identity);
    assert_ok(np_context_open(test_store_location, NULL, 0, NULL, &context, &test_error));
    assert_ok(np_context_save(context, snapshot, &test_error));
    return g_strdup(context->cluster);
}

TEST(other_machines_with_the_same_names_start_a_new_cluster)
{
    g_autofree char *first = cluster_for("monday");
    g_autofree char *other = cluster_for("tuesday");
    g_autofree char *again = cluster_for("monday");
    assert_string_not_equal(first, other);
    assert_string_equal(first, again);
}

static void break_store(void)
{
    assert_ok(np_db_run(test_store, "ALTER TABLE np_labels RENAME TO away", NULL, &test_error));
}

static void mend_store(void *self G_GNUC_UNUSED, const char *note G_GNUC_UNUSED)
{
    assert_ok(np_db_run(test_store, "ALTER TABLE away RENAME TO np_labels", NULL, &test_error));
}

TEST(measurements_wait_for_a_store_that_comes_back)
{
    np_progress progress = {.note = mend_store};
    g_autoptr(np_context) context = NULL;
    g_autoptr(np_snapshot) snapshot = measured("a");
    assert_ok(np_context_open(test_store_location, "lab", 0, &progress, &context, &test_error));
    break_store();
    assert_ok(np_context_save(context, snapshot, &test_error));
    assert_int_equal(snapshot->id, 1);
}

TEST(measurements_that_cannot_be_stored_go_to_a_file)
{
    np_progress progress = {.note = mend_store, .cancelled = true};
    g_autoptr(np_context) context = NULL;
    g_autoptr(np_snapshot) snapshot = measured("a");
    assert_ok(np_context_open(test_store_location, "lab", 0, &progress, &context, &test_error));
    break_store();
    assert_refused(np_context_save(context, snapshot, &test_error), NP_ESTORE, "netplace import");
    const char *start = strstr(test_error.message, "are in ") + strlen("are in ");
    g_autofree char *path = g_strndup(start, strrchr(start, ',') - start);

    static const np_option_group *const groups[] = {NP_IMPORT_GROUPS, NULL};
    g_autoptr(np_options) options = np_options_new(groups);
    np_import_settings settings = np_import_request_read(options);
    g_autoptr(np_import_result) result = NULL;
    assert_ok(
        np_op_import(context, &settings, (const char *[]){path, NULL}, NULL, &result, &test_error));
    g_autoptr(np_matrix) matrix = np_matrix_new(result->snapshot, NULL);
    assert_near(np_matrix_cell(matrix, NP_BANDWIDTH, 0, 1).value, 94, 0);
    g_remove(path);
}

int main(void)
{
    g_autofree char *state = g_dir_make_tmp("netplace-test-XXXXXX", NULL);
    g_autofree char *inside = g_build_filename(state, "netplace", NULL);
    g_setenv("XDG_STATE_HOME", state, true);
    g_unsetenv("NETPLACE_CLUSTER");
    const struct CMUnitTest tests[] = {
        STORE_TEST(other_machines_with_the_same_names_start_a_new_cluster),
        STORE_TEST(measurements_wait_for_a_store_that_comes_back),
        STORE_TEST(measurements_that_cannot_be_stored_go_to_a_file),
    };
    int failed = run_store_tests(tests);
    g_rmdir(inside);
    g_rmdir(state);
    return failed;
}
