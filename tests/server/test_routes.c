#include "base/hostfile.h"
#include "server/service.h"
#include "tests/support/testing.h"
#include <string.h>

extern const char np_openapi_json[];

TEST(the_openapi_file_has_each_route_with_its_role_and_no_other)
{
    g_autoptr(cJSON) file = NULL;
    assert_ok(np_json_parse(np_openapi_json, strlen(np_openapi_json), &file, &test_error));
    const cJSON *paths = np_json_get(file, "paths");
    int unserved = 0;
    for (const cJSON *path = paths->child; path != NULL; path = path->next)
        unserved += cJSON_GetArraySize(path);
    for (const np_operation *route = NULL; (route = np_route_after(route)) != NULL;) {
        g_autofree char *method = g_ascii_strdown(route->method, -1);
        const cJSON *operation = np_json_get(np_json_get(paths, route->path), method);
        if (operation == NULL && g_str_has_prefix(route->path, "/v1/"))
            fail_msg("%s %s is not described", route->method, route->path);
        if (operation != NULL)
            assert_string_equal(np_json_text(operation, "x-role"), np_role_names[route->role]);
        unserved -= operation != NULL;
    }
    assert_int_equal(unserved, 0);
}

static bool names_something_outside(const np_option *option)
{
    return option->value_name != NULL &&
           g_regex_match_simple("FILE|FOLDER|DIR|PATH|COMMAND|PROGRAM|URL|ADDRESS|SUBNET|CIDR",
                                option->value_name, 0, 0);
}

static void assert_out_of_reach(const np_operation *route, const np_option *option)
{
    g_auto(np_request) request;
    np_request_init(&request, NULL);
    np_context context = {0};
    request.route = route;
    request.context = &context;
    g_autofree char *shouted = g_strdelimit(g_ascii_strup(option->name, -1), "-", '_');
    const char *const spellings[] = {option->name, shouted};
    for (size_t i = 0; i < G_N_ELEMENTS(spellings); i++) {
        g_string_printf(request.body, "{\"%s\": \"/dev/null\"}", spellings[i]);
        if (*route->method == 'P' && !(route->traits & NP_UPLOADS)) {
            np_status status = np_request_read_options(&request, &test_error);
            const GArray *hosts = np_options_hosts(request.options, option->name);
            if (hosts != NULL)
                assert_string_equal(g_array_index(hosts, np_listed_host, 0).name, "/dev/null");
            else
                assert_refused(status, NP_EINVAL, "a request cannot set");
            g_clear_pointer(&request.options, np_options_free);
        }
        g_string_truncate(request.body, 0);
        np_pairs_set(&request.query, spellings[i], "1");
        assert_refused(np_request_read_options(&request, &test_error), NP_EINVAL,
                       "a request cannot set");
        g_clear_pointer(&request.options, np_options_free);
        np_pairs_clear(&request.query);
    }
}

TEST(no_request_names_a_file_a_command_or_an_address)
{
    int checked = 0;
    for (const np_operation *route = NULL; (route = np_route_after(route)) != NULL;) {
        for (size_t i = 0; route->groups != NULL && route->groups[i] != NULL; i++) {
            for (const np_option *option = route->groups[i]->options; option->name; option++) {
                if (option->local || names_something_outside(option)) {
                    assert_out_of_reach(route, option);
                    checked++;
                }
            }
        }
    }
    assert_in_range(checked, 10, 1000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_openapi_file_has_each_route_with_its_role_and_no_other),
        cmocka_unit_test(no_request_names_a_file_a_command_or_an_address),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
