#include "base/dates.h"

#include <string.h>
#include <time.h>

/* The strptime() formats of a day, by the order that they take for granted. */
static const char *const day_formats[][10] = {
    [NP_ORDER_UNKNOWN] = {"%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d %b %Y", "%d-%b-%Y",
                          "%b %d, %Y", "%b %d %Y"},
    [NP_DAY_FIRST] = {"%d/%m/%Y", "%d-%m-%Y"},
    [NP_MONTH_FIRST] = {"%m/%d/%Y", "%m-%d-%Y"},
};
static const char *const time_formats[] = {"%I:%M:%S %p", "%I:%M %p", "%H:%M:%S", "%H:%M", NULL};

/* Gives the rest of the text, or NULL. A year of two digits could be any of the three numbers. */
static const char *read_first(const char *text, const char *const *formats, struct tm *out)
{
    for (; *formats != NULL; formats++) {
        struct tm read = *out;
        const char *rest = strptime(text, *formats, &read);
        if (rest != NULL && !g_ascii_isdigit(*rest) && read.tm_year >= 0) {
            *out = read;
            return rest;
        }
    }
    return NULL;
}

np_date_order np_date_order_of(const char *text)
{
    struct tm ignored = {0};
    bool day_first = read_first(text, day_formats[NP_DAY_FIRST], &ignored) != NULL;
    bool month_first = read_first(text, day_formats[NP_MONTH_FIRST], &ignored) != NULL;
    if (day_first == month_first)
        return NP_ORDER_UNKNOWN;
    return day_first ? NP_DAY_FIRST : NP_MONTH_FIRST;
}

bool np_date_is_ambiguous(const char *text)
{
    struct tm day = {0};
    return read_first(text, day_formats[NP_DAY_FIRST], &day) != NULL && day.tm_mday <= 12 &&
           day.tm_mday != day.tm_mon + 1;
}

/* NULL if no day starts the text. A fraction of a second and a zone are left as they stand. */
static char *to_iso_8601(const char *text, np_date_order order)
{
    struct tm at = {0};
    const char *rest = read_first(text, day_formats[NP_ORDER_UNKNOWN], &at)
                           ?: read_first(text, day_formats[order], &at);
    if (rest == NULL)
        return NULL;
    rest += strspn(rest, " ,T");
    if (*rest != '\0' && (rest = read_first(rest, time_formats, &at)) == NULL)
        return NULL;
    int fraction = *rest == '.' ? 1 + (int)strspn(rest + 1, G_CSET_DIGITS) : 0;
    const char *zone = rest + fraction + strspn(rest + fraction, " ");
    if (g_ascii_isdigit(*zone))
        return NULL;
    return g_strdup_printf("%04d-%02d-%02dT%02d:%02d:%02d%.*s%s", at.tm_year + 1900, at.tm_mon + 1,
                           at.tm_mday, at.tm_hour, at.tm_min, at.tm_sec, fraction, rest,
                           strcmp(zone, "UTC") == 0 ? "Z" : zone);
}

np_status np_instant_parse(const char *text, np_date_order order, GTimeZone *zone, double *out,
                           np_error *err)
{
    g_autoptr(GTimeZone) usual = zone != NULL ? g_time_zone_ref(zone) : g_time_zone_new_utc();
    g_autofree char *whole = g_strconcat(text, strpbrk(text, ":T") ? "" : "T00:00:00", NULL);
    g_autoptr(GDateTime) date = g_date_time_new_from_iso8601(whole, usual);
    if (date == NULL && order == NP_ORDER_UNKNOWN && np_date_is_ambiguous(text))
        return np_error_set(err, NP_EINVAL,
                            "the date \"%.40s\" may start with its day or its month; write it as "
                            "YEAR-MONTH-DAY",
                            text);
    if (date == NULL && order != NP_ORDER_UNKNOWN && (np_date_order_of(text) ?: order) != order)
        return np_error_set(err, NP_EINVAL,
                            "the date \"%.40s\" has its day and month the other way round from "
                            "those before it",
                            text);
    if (date == NULL) {
        g_autofree char *iso = to_iso_8601(text, order ?: np_date_order_of(text) ?: NP_DAY_FIRST);
        date = iso != NULL ? g_date_time_new_from_iso8601(iso, usual) : NULL;
    }
    if (date == NULL)
        return np_error_set(err, NP_EINVAL,
                            "\"%.40s\" is not a date such as 2027-01-31 or 2027-01-31T14:00:00Z",
                            text);
    *out = (double)g_date_time_to_unix(date) + g_date_time_get_microsecond(date) / 1e6;
    return NP_OK;
}

np_status np_date_parse(const char *text, int64_t *out, np_error *err)
{
    double instant = 0;
    NP_TRY(np_instant_parse(text, NP_ORDER_UNKNOWN, NULL, &instant, err));
    *out = (int64_t)instant;
    return NP_OK;
}
