#include "base/options.h"
#include "tests/support/testing.h"
#include <math.h>
#include <string.h>

typedef struct {
    uint32_t count;
    int effort;
    double size;
    const char *const *tags;
    bool yes;
    const char *rsh;
} settings;

static const np_option_group group = {
    "Test",
    (const np_option[]){
        {"host-count", NP_OPTION_COUNT, "N", "4", "", NP_INTO(settings, count)},
        {"effort", NP_OPTION_CHOICE, "fast|slow", "slow", "", NP_INTO(settings, effort)},
        {"size", NP_OPTION_BYTES, "B", NULL, "", NP_INTO(settings, size)},
        {"tag", NP_OPTION_LIST, "TAG", NULL, "", NP_INTO(settings, tags)},
        {"yes", NP_OPTION_FLAG, NULL, NULL, "", NP_INTO(settings, yes)},
        {"rsh", NP_OPTION_TEXT, "COMMAND", NULL, "", .local = true, NP_INTO(settings, rsh)},
        {0},
    },
};
static const np_option_group *const groups[] = {&group, NULL};

static np_status fill(np_options *options, const char *text, np_option_source source)
{
    g_autoptr(cJSON) json = NULL;
    assert_ok(np_json_parse(text, strlen(text), &json, &test_error));
    return np_options_fill(options, json, source, &test_error);
}

TEST(defaults_yield_to_json_and_json_to_flags)
{
    g_autoptr(np_options) options = np_options_new(groups);
    assert_int_equal(np_options_count(options, "host-count"), 4);
    assert_false(np_options_flag(options, "yes"));
    assert_ok(np_options_set(options, "effort", "FAST", &test_error));
    assert_ok(fill(options,
                   "{\"effort\":\"slow\",\"host_count\":9,\"size\":\"1KiB\",\"tag\":[\"a\",\"b\"]}",
                   NP_FROM_REQUEST));
    g_autoptr(np_options) copy = np_options_copy(options);
    assert_int_equal(np_options_choice(copy, "effort"), 0);
    assert_near(np_options_number(copy, "size"), 1024, 0);
    g_autoptr(cJSON) json = np_options_to_json(copy);
    g_autofree char *text = np_json_print(json, false);
    assert_string_equal(
        text, "{\"host_count\":9,\"effort\":\"fast\",\"size\":\"1KiB\",\"tag\":[\"a\",\"b\"]}");
}

TEST(bad_values_name_their_option)
{
    g_autoptr(np_options) options = np_options_new(groups);
    assert_refused(fill(options, "{\"host_count\":1.5}", NP_FROM_USER), NP_EINVAL, "--host-count");
    assert_refused(fill(options, "{\"effort\":\"f\"}", NP_FROM_USER), NP_EINVAL, "fast|slow");
    assert_refused(fill(options, "{\"efort\":1}", NP_FROM_USER), NP_EINVAL, "mean --effort");
    assert_refused(fill(options, "{\"size\":[1]}", NP_FROM_USER), NP_EINVAL, "--size");
}

TEST(a_request_cannot_set_a_local_option)
{
    g_autoptr(np_options) options = np_options_new(groups);
    assert_refused(fill(options, "{\"RSH\":\"x\"}", NP_FROM_REQUEST), NP_EINVAL, "cannot set rsh");
    assert_ok(fill(options, "{\"rsh\":\"x\"}", NP_FROM_USER));
}

TEST(settings_take_values_or_else_defaults)
{
    settings bound;
    np_options_bind(NULL, &group, &bound);
    assert_true(bound.count == 4 && bound.effort == 1 && isnan(bound.size) && !bound.yes);
    assert_true(bound.tags[0] == NULL && bound.rsh == NULL);
    g_autoptr(np_options) options = np_options_new(groups);
    assert_ok(fill(options,
                   "{\"host_count\":7,\"effort\":\"fast\",\"size\":\"1KiB\",\"tag\":[\"a\",\"b\"],"
                   "\"yes\":true,\"rsh\":\"x\"}",
                   NP_FROM_USER));
    np_options_bind(options, &group, &bound);
    assert_true(bound.count == 7 && bound.effort == 0 && bound.size == 1024 && bound.yes);
    assert_string_equal(bound.tags[1], "b");
    assert_string_equal(bound.rsh, "x");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(defaults_yield_to_json_and_json_to_flags),
        cmocka_unit_test(settings_take_values_or_else_defaults),
        cmocka_unit_test(bad_values_name_their_option),
        cmocka_unit_test(a_request_cannot_set_a_local_option),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
