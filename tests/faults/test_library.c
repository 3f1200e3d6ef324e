/* The C API on a full disk and a lost store. Its caller lives on, and so does the session. */
#include "tests/support/testing.h"
#include <glib/gstdio.h>
#include <netplace/netplace.h>
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

#define AS_LATENCY "{\"metric\": \"latency\", \"unit\": \"us\"}"

static char *folder, *db, *backup, *table;
static np_session *session;

static np_status import(void)
{
    return np_session_import(session, (const char *[]){table, NULL}, AS_LATENCY, NULL, &test_error);
}

static np_status export(void)
{
    return np_session_export(session, NULL, NULL, &test_error);
}

static np_status diagnose(void)
{
    return np_session_diagnose(session, NULL, NULL, &test_error);
}

static np_status load(void)
{
    np_map *map = NULL;
    np_status status = np_session_load(session, &map, &test_error);
    np_map_free(map);
    return status;
}

static np_status (*const calls[])(void) = {import, export, diagnose, load};

static void assert_every_call_fails(const char *words)
{
    for (size_t i = 0; i < G_N_ELEMENTS(calls); i++)
        assert_refused(calls[i](), NP_ESTORE, words);
}

static void assert_every_call_works(void)
{
    for (size_t i = 0; i < G_N_ELEMENTS(calls); i++)
        assert_ok(calls[i]());
}

static int open_session(void **state G_GNUC_UNUSED)
{
    folder = g_dir_make_tmp("netplace-test-XXXXXX", NULL);
    db = g_build_filename(folder, "db", NULL);
    backup = g_build_filename(folder, "backup", NULL);
    table = g_build_filename(folder, "table", NULL);
    return !g_file_set_contents(table, "host,a,b\na,,5\nb,5,\n", -1, NULL) ||
           np_session_open(db, NULL, &session, &test_error) || import();
}

static int close_session(void **state G_GNUC_UNUSED)
{
    np_session_close(session);
    int failed = unlink(db) || unlink(table) || rmdir(folder);
    g_free(db);
    g_free(backup);
    g_free(table);
    g_free(folder);
    return failed;
}

TEST(a_full_disk_fails_only_what_writes)
{
    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){0, usual.rlim_max});
    np_status read = export();
    np_status written = import();
    setrlimit(RLIMIT_FSIZE, &usual);
    assert_ok(read);
    assert_refused(written, NP_ESTORE, "File too large");
    assert_every_call_works();
}

TEST(a_lost_store_fails_every_call_until_it_is_back)
{
    assert_int_equal(g_rename(db, backup), 0);
    assert_every_call_fails("deleted or replaced");
    assert_true(g_file_set_contents(db, "Something else altogether", -1, NULL));
    assert_every_call_fails("not a database");
    assert_int_equal(g_rename(backup, db), 0);
    assert_every_call_works();
}

TEST(a_huge_file_is_refused)
{
    assert_int_equal(truncate(table, (off_t)100 << 30), 0);
    assert_refused(import(), NP_ETOOBIG, "larger than the limit");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_full_disk_fails_only_what_writes),
        cmocka_unit_test(a_lost_store_fails_every_call_until_it_is_back),
        cmocka_unit_test(a_huge_file_is_refused),
    };
    return cmocka_run_group_tests(tests, open_session, close_session);
}
