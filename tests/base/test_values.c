#include "base/dates.h"
#include "base/json.h"
#include "base/pairs.h"
#include "base/random.h"
#include "base/statistics.h"
#include "base/units.h"
#include "tests/support/testing.h"
#include <math.h>
#include <string.h>

TEST(quantities_carry_their_units)
{
    static const struct {
        const char *text;
        np_dimension dimension;
        double value;
    } cases[] = {
        {"2GiB", NP_BYTES, 2147483648.0}, {"1.5 kB", NP_BYTES, 1500},  {"77", NP_BYTES, 77},
        {"100Gbit/s", NP_RATE, 100},      {"12GB/s", NP_RATE, 96},     {"400 Mbps", NP_RATE, 0.4},
        {"8e9bit/s", NP_RATE, 8},         {"20us", NP_DURATION, 2e-5}, {"30m", NP_DURATION, 1800},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        double value = 0;
        assert_ok(np_quantity_parse(cases[i].text, cases[i].dimension, &value, &test_error));
        assert_near(value, cases[i].value, 1e-12);
    }
    double value = 0;
    assert_refused(np_quantity_parse("100", NP_RATE, &value, &test_error), NP_EINVAL, "Gbit/s");
    assert_refused(np_quantity_parse("2G", NP_BYTES, &value, &test_error), NP_EINVAL, "unit");
    assert_refused(np_quantity_parse("-1s", NP_DURATION, &value, &test_error), NP_EINVAL, "time");
    assert_refused(np_number_parse("0x10", &value, &test_error), NP_EINVAL, "number");
    assert_refused(np_number_parse("nan", &value, &test_error), NP_EINVAL, "number");
    assert_string_equal(np_quantity(0.0478, NP_RATE).text, "47.8 Mbit/s");
    assert_string_equal(np_quantity(0, NP_DURATION).text, "0 s");
    assert_string_equal(np_quantity(1000, NP_BYTES).text, "1000 B");
}

TEST(dates_are_utc_unless_they_say_otherwise)
{
    int64_t date = 0;
    assert_ok(np_date_parse("2027-01-31", &date, &test_error));
    assert_string_equal(np_date(date).text, "2027-01-31T00:00:00Z");
    assert_ok(np_date_parse("2027-01-31 14:00:00+02:00", &date, &test_error));
    assert_string_equal(np_date(date).text, "2027-01-31T12:00:00Z");
    assert_refused(np_date_parse("01/02/2027", &date, &test_error), NP_EINVAL, "date");
}

TEST(dates_are_read_as_spreadsheets_spell_them)
{
    static const char *const spellings[] = {
        "2027-01-31 14:05",
        "2027/01/31 14:05:00.250",
        "2027/1/31 2:05 PM",
        "31.01.2027 14:05:00",
        "31/01/2027 14:05",
        "1/31/2027 2:05:00 pm",
        "31-01-2027 14:05 UTC",
        "31 Jan 2027 14:05",
        "31-JAN-2027 15:05:00 +01:00",
        "January 31, 2027, 14:05",
        "2027-01-31 14:05:00.123 UTC",
        "20270131T140500Z",
    };
    int64_t date = 0;
    for (size_t i = 0; i < G_N_ELEMENTS(spellings); i++) {
        assert_ok(np_date_parse(spellings[i], &date, &test_error));
        assert_string_equal(np_date(date).text, "2027-01-31T14:05:00Z");
    }
    assert_ok(np_date_parse("2/2/2027 12:30 AM", &date, &test_error));
    assert_string_equal(np_date(date).text, "2027-02-02T00:30:00Z");
    assert_refused(np_date_parse("2/1/2027", &date, &test_error), NP_EINVAL, "day or its month");
    static const char *const wrong[] = {"27/01/31",
                                        "31.01.27",
                                        "30.02.2027",
                                        "31/01/20277",
                                        "2027/01/31 14:05 CET",
                                        "2027/01/31 14",
                                        "1/31/2027 2:05:00.5 PM"};
    for (size_t i = 0; i < G_N_ELEMENTS(wrong); i++)
        assert_refused(np_date_parse(wrong[i], &date, &test_error), NP_EINVAL, "is not a date");
}

TEST(json_is_strict)
{
    static const char *const cases[][2] = {
        {"{\"a\":1,\"a\":2}", "twice"}, {"[1]\n x", "line 2"},   {"[1e999]", "large"},
        {"[\"a\\u0000b\"]", "NUL"},     {"[\"\xff\"]", "UTF-8"}, {"", "not valid"},
        {"{\"nodes\": 4,}\n", "4,}"},
    };
    cJSON *json = NULL;
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        assert_refused(np_json_parse(cases[i][0], strlen(cases[i][0]), &json, &test_error),
                       NP_EINVAL, cases[i][1]);
    g_autofree char *deep = g_strnfill(100000, '[');
    assert_refused(np_json_parse(deep, strlen(deep), &json, &test_error), NP_ETOOBIG, "deep");
}

TEST(json_numbers_read_back_exactly)
{
    np_random random = np_random_seeded(2, 0);
    for (int i = 0; i < 1000; i++) {
        double value = i == 0 ? 0.1 + 0.2 : np_random_unit(&random) * 1e9;
        g_autoptr(cJSON) number = cJSON_CreateNumber(value);
        g_autofree char *text = np_json_print(number, false);
        g_autoptr(cJSON) back = NULL;
        assert_ok(np_json_parse(text, strlen(text), &back, &test_error));
        assert_true(back->valuedouble == value);
    }
}

TEST(json_prints_as_cjson_does)
{
    static const char text[] =
        "{\"a\\\"\": [1, -20, 0.5, 1e300, [], {}, {\"b\": [null, true]}], \"c\": {\"d\": false}, "
        "\"e\": \"\\\\/\\b\\f\\n\\r\\t\\u0001\\u001f\\u007f\\u00e9\"}";
    g_autoptr(cJSON) json = np_json_parse_own(text);
    cJSON_AddNumberToObject(json, "unknown", NAN);
    for (int indented = 0; indented < 2; indented++) {
        g_autofree char *ours = np_json_print(json, indented);
        g_autofree char *theirs = indented ? cJSON_Print(json) : cJSON_PrintUnformatted(json);
        assert_string_equal(g_strchomp(ours), theirs);
    }
}

TEST(pairs_stay_sorted)
{
    g_auto(np_pairs) pairs = {0};
    np_pairs_set(&pairs, "zone", "a");
    np_pairs_set(&pairs, "pool", "x");
    np_pairs_set(&pairs, "rack", "1");
    np_pairs_set(&pairs, "rack", "2");
    np_pairs_set(&pairs, "pool", NULL);
    g_autoptr(cJSON) json = np_pairs_to_json(&pairs);
    g_autofree char *text = np_json_print(json, false);
    assert_string_equal(text, "{\"rack\":\"2\",\"zone\":\"a\"}");
}

TEST(quantiles_interpolate)
{
    double values[] = {4, 1, 3, 2};
    assert_near(np_median(values, 4), 2.5, 0);
    assert_near(np_quantile(values, 4, 1), 4, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(quantities_carry_their_units),
        cmocka_unit_test(dates_are_utc_unless_they_say_otherwise),
        cmocka_unit_test(dates_are_read_as_spreadsheets_spell_them),
        cmocka_unit_test(json_is_strict),
        cmocka_unit_test(json_numbers_read_back_exactly),
        cmocka_unit_test(json_prints_as_cjson_does),
        cmocka_unit_test(pairs_stay_sorted),
        cmocka_unit_test(quantiles_interpolate),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
