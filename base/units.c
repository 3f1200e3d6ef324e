#include "base/units.h"

#include <math.h>
#include <stdbool.h>
#include <string.h>

typedef struct {
    const char *name;
    double size;
} named_size;

/* Each table is ascending, and ends with a NULL name. */
static const named_size decimal_prefixes[] = {{"", 1},     {"k", 1e3},  {"M", 1e6}, {"G", 1e9},
                                              {"T", 1e12}, {"P", 1e15}, {0}};
static const named_size binary_prefixes[] = {
    {"", 1}, {"Ki", 0x1p10}, {"Mi", 0x1p20}, {"Gi", 0x1p30}, {"Ti", 0x1p40}, {"Pi", 0x1p50}, {0}};
static const named_size durations[] = {{"ns", 1e-9}, {"us", 1e-6}, {"ms", 1e-3}, {"s", 1},
                                       {"min", 60},  {"h", 3600},  {"d", 86400}, {0}};
static const named_size duration_spellings[] = {{"µs", 1e-6},       {"μs", 1e-6},
                                                {"usec", 1e-6},     {"msec", 1e-3},
                                                {"sec", 1},         {"m", 60},
                                                {"seconds", 1},     {"minutes", 60},
                                                {"hour", 3600},     {"hours", 3600},
                                                {"day", 86400},     {"days", 86400},
                                                {"w", 7 * 86400.0}, {0}};

static const char *const examples[] = {
    [NP_BYTES] = "a size such as 512KiB or 2GB",
    [NP_RATE] = "a rate such as 100Gbit/s or 12GB/s",
    [NP_DURATION] = "a time such as 20us, 30s or 2h",
};

static double look_up(const named_size *table, const char *name)
{
    for (; table->name != NULL; table++)
        if (g_ascii_strcasecmp(table->name, name) == 0)
            return table->size;
    return NAN;
}

static bool cut_suffix(char *text, const char *suffix, bool any_case)
{
    size_t length = strlen(text);
    if (length < strlen(suffix))
        return false;
    char *tail = text + length - strlen(suffix);
    if ((any_case ? g_ascii_strcasecmp(tail, suffix) : strcmp(tail, suffix)) != 0)
        return false;
    *tail = '\0';
    return true;
}

static double prefix_size(const char *prefix)
{
    return fmin(look_up(decimal_prefixes, prefix), look_up(binary_prefixes, prefix));
}

/* Only the case of "B" tells bytes from bits. */
static double rate_size(char *unit)
{
    if (!cut_suffix(unit, "/s", true) && !cut_suffix(unit, "/sec", true) &&
        !cut_suffix(unit, "ps", true))
        return cut_suffix(unit, "bit", true) ? prefix_size(unit) / 1e9 : NAN;
    if (cut_suffix(unit, "bits", true) || cut_suffix(unit, "bit", true) ||
        cut_suffix(unit, "b", false))
        return prefix_size(unit) / 1e9;
    if (cut_suffix(unit, "bytes", true) || cut_suffix(unit, "byte", true) ||
        cut_suffix(unit, "B", false))
        return prefix_size(unit) / NP_BYTES_PER_GBIT;
    return NAN;
}

np_status np_unit_parse(const char *unit, np_dimension dimension, double *out, np_error *err)
{
    g_autofree char *rest = g_strstrip(g_strdup(unit));
    double size = NAN;
    if (dimension == NP_DURATION)
        size = fmin(look_up(durations, rest), look_up(duration_spellings, rest));
    else if (dimension == NP_RATE)
        size = rate_size(rest);
    else if (*rest == '\0' || cut_suffix(rest, "bytes", true) || cut_suffix(rest, "B", true))
        size = prefix_size(rest);
    if (isnan(size))
        return np_error_set(err, NP_EINVAL, "\"%.40s\" is not the unit of %s", unit,
                            examples[dimension]);
    *out = size;
    return NP_OK;
}

/* Returns what follows the number, or NULL. */
static const char *leading_number(const char *text, double *out)
{
    char *end = NULL;
    *out = g_ascii_strtod(text, &end);
    size_t length = (size_t)(end - text);
    if (length == 0 || !isfinite(*out) || strspn(text, " \t+-.0123456789eE") < length)
        return NULL;
    return end + strspn(end, " \t");
}

np_status np_number_parse(const char *text, double *out, np_error *err)
{
    double value = 0;
    const char *rest = leading_number(text, &value);
    if (rest == NULL || *rest != '\0')
        return np_error_set(err, NP_EINVAL, "\"%.40s\" is not a number", text);
    *out = value;
    return NP_OK;
}

np_status np_quantity_parse(const char *text, np_dimension dimension, double *out, np_error *err)
{
    double value = 0;
    double size = 1;
    const char *unit = leading_number(text, &value);
    if (unit == NULL || value < 0 || (*unit == '\0' && value != 0 && dimension != NP_BYTES))
        return np_error_set(err, NP_EINVAL, "\"%.40s\" is not %s", text, examples[dimension]);
    if (*unit != '\0')
        NP_TRY(np_unit_parse(unit, dimension, &size, err));
    if (value * size > 1e18)
        return np_error_set(err, NP_EINVAL, "\"%.40s\" is too large", text);
    *out = value * size;
    return NP_OK;
}

np_phrase np_quantity(double value, np_dimension dimension)
{
    static const struct {
        const named_size *scale;
        const char *suffix;
        double factor;
    } styles[] = {
        [NP_BYTES] = {binary_prefixes, "B", 1},
        [NP_RATE] = {decimal_prefixes, "bit/s", 1e9},
        [NP_DURATION] = {durations, "", 1},
    };
    np_phrase phrase = {"unknown"};
    if (!isfinite(value))
        return phrase;
    value *= styles[dimension].factor;
    const named_size *unit = styles[dimension].scale;
    while (unit[1].name != NULL && (value == 0 ? 1 : fabs(value)) >= unit[1].size)
        unit++;
    value /= unit->size;
    char digits[24];
    g_ascii_formatd(digits, sizeof digits, fabs(value) < 999.5 ? "%.3g" : "%.0f", value);
    g_snprintf(phrase.text, sizeof phrase.text, "%s %s%s", digits, unit->name,
               styles[dimension].suffix);
    return phrase;
}

np_phrase np_counted(double count, const char *noun)
{
    np_phrase phrase;
    const char *ending = g_str_has_suffix(noun, "ch") ? "es" : "s";
    g_snprintf(phrase.text, sizeof phrase.text, "%.0f %s%s", count, noun, count == 1 ? "" : ending);
    return phrase;
}

np_phrase np_date(int64_t date)
{
    np_phrase phrase = {"unknown"};
    g_autoptr(GDateTime) utc = g_date_time_new_from_unix_utc(date);
    if (utc != NULL) {
        g_autofree char *text = g_date_time_format_iso8601(utc);
        g_strlcpy(phrase.text, text, sizeof phrase.text);
    }
    return phrase;
}

int64_t np_date_now(void)
{
    return g_get_real_time() / G_USEC_PER_SEC;
}

double np_clock(void)
{
    return (double)g_get_monotonic_time() / G_USEC_PER_SEC;
}

double np_instant_now(void)
{
    return (double)g_get_real_time() / G_USEC_PER_SEC;
}
