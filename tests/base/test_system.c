#include "base/process.h"
#include "base/text.h"
#include "tests/support/testing.h"
#include <sys/stat.h>
#include <unistd.h>

static np_status read_back(const char *bytes, size_t length, const char *encoding, char **out)
{
    g_autofree char *path = NULL;
    close(g_file_open_tmp(NULL, &path, NULL));
    assert_ok(np_text_write(path, bytes, length, &test_error));
    np_status status = np_text_read(path, encoding, 16, out, &test_error);
    unlink(path);
    return status;
}

TEST(files_become_utf8_without_a_mark)
{
    g_autofree char *marked = NULL;
    g_autofree char *wide = NULL;
    assert_ok(read_back("\xef\xbb\xbfhost", 7, NULL, &marked));
    assert_string_equal(marked, "host");
    assert_refused(read_back("\xff\xfeh\0i\0", 6, NULL, &wide), NP_EINVAL, "--encoding");
    assert_refused(read_back("seventeen letters", 17, NULL, &wide), NP_ETOOBIG, "limit");
    assert_refused(np_text_read("/dev/zero", NULL, 1 << 20, &wide, &test_error), NP_ETOOBIG,
                   "limit");
    assert_ok(read_back("\xff\xfeh\0i\0", 6, "UTF-16", &wide));
    assert_string_equal(wide, "hi");
}

TEST(a_full_disk_is_an_error)
{
    assert_refused(np_text_write("/dev/full", "x", 1, &test_error), NP_EFAILED, "No space");
}

TEST(a_process_gives_its_output_and_exit_code)
{
    g_auto(np_process_result) result = {0};
    const char *argv[] = {"sh", "-c", "cat; echo oops >&2; exit 3", NULL};
    assert_ok(np_process_run(argv, "in", 60, &result, &test_error));
    assert_int_equal(result.exit_code, 3);
    assert_string_equal(result.output, "in");
    assert_string_equal(result.errors, "oops\n");
}

TEST(a_process_inherits_no_descriptor_and_may_be_a_bare_script)
{
    g_autofree char *path = NULL;
    int fd = g_file_open_tmp(NULL, &path, NULL);
    g_autofree char *script =
        g_strdup_printf("test -e /proc/self/fd/%d || echo \"$1\"; kill -9 $$\n", fd);
    assert_true(g_file_set_contents(path, script, -1, NULL));
    assert_int_equal(chmod(path, 0700), 0);
    g_auto(np_process_result) result = {0};
    assert_ok(np_process_run((const char *[]){path, "word", NULL}, NULL, 60, &result, &test_error));
    assert_string_equal(result.output, "word\n");
    assert_int_equal(result.exit_code, 128 + 9);
    close(fd);
    unlink(path);
}

TEST(a_hung_or_missing_program_is_an_error)
{
    g_auto(np_process_result) result = {0};
    assert_refused(
        np_process_run((const char *[]){"sleep", "600", NULL}, NULL, 0.05, &result, &test_error),
        NP_ETIMEOUT, "sleep");
    assert_refused(
        np_process_run((const char *[]){"/no/such", NULL}, NULL, 60, &result, &test_error),
        NP_EFAILED, "/no/such");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(files_become_utf8_without_a_mark),
        cmocka_unit_test(a_full_disk_is_an_error),
        cmocka_unit_test(a_process_gives_its_output_and_exit_code),
        cmocka_unit_test(a_process_inherits_no_descriptor_and_may_be_a_bare_script),
        cmocka_unit_test(a_hung_or_missing_program_is_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
