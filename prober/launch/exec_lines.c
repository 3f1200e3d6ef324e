/* A large round has millions of round trips, and a cJSON tree takes 80 bytes for each. So the two
 * arrays of an answer are read in place, and cJSON parses only keys and what is passed over. */
#include "prober/launch/exec_lines.h"

#include "base/json.h"
#include "base/statistics.h"
#include <math.h>
#include <string.h>

#define BYTES_A_VALUE 32      /* 17 digits, a sign, a point, an exponent and a separator */
#define SPARE_BYTES (1 << 20) /* for members of the program's own */
#define LARGEST_VALUE 1e9     /* far above any rate or round trip, and within a sample's float */

static void append_row(GString *line, bool first, np_route route, uint32_t count)
{
    char row[64];
    int length = g_snprintf(row, sizeof row, "%s[%u,%u,%u,%u,%u]", first ? "" : ",", route.from,
                            route.from_rail, route.to, route.to_rail, count);
    g_string_append_len(line, row, length);
}

void np_exec_write_round(const np_round *round, uint32_t streams, GString *line)
{
    g_string_append(line, "{\"flows\":[");
    for (size_t i = 0; i < round->flow_count; i++)
        append_row(line, i == 0, round->flows[i].route, round->flows[i].streams ?: streams);
    g_string_append(line, "],\"pings\":[");
    for (size_t i = 0; i < round->ping_count; i++)
        append_row(line, i == 0, round->pings[i].route, round->pings[i].count);
    g_string_append(line, "]}\n");
}

size_t np_exec_answer_limit(const np_round *round)
{
    size_t values = round->flow_count + round->ping_count;
    for (size_t i = 0; i < round->ping_count; i++)
        values += round->pings[i].count;
    return SPARE_BYTES + BYTES_A_VALUE * values;
}

typedef struct {
    const char *start, *at, *end;
    np_round *round;
    GArray *trips; /* of the ping being read */
    np_error *err;
} reader;

static bool take(reader *self, const char *token)
{
    while (g_ascii_isspace(*self->at))
        self->at++;
    size_t length = strlen(token);
    bool found = strncmp(self->at, token, length) == 0;
    self->at += found ? length : 0;
    return found;
}

static np_status expected(const reader *self, const char *what)
{
    return np_error_set(self->err, NP_EFAILED, "expected %s at byte %zu, and found \"%.30s\"", what,
                        (size_t)(self->at - self->start) + 1, self->at);
}

/* NaN for null. */
static np_status read_value(reader *self, const char *what, double *out)
{
    *out = NAN;
    if (take(self, "null"))
        return NP_OK;
    char *end = NULL;
    *out = g_ascii_strtod(self->at, &end);
    if (!g_ascii_isdigit(*self->at) || *out > LARGEST_VALUE)
        return expected(self, what);
    self->at = end;
    return NP_OK;
}

typedef np_status item_reader(reader *self, size_t index);

/* Sets `count` to the array's length; a longer one than `most` stops at `most` + 1. */
static np_status read_array(reader *self, item_reader *read, size_t most, size_t *count)
{
    *count = 0;
    if (!take(self, "["))
        return expected(self, "an array");
    if (take(self, "]"))
        return NP_OK;
    do {
        if (++*count > most)
            return NP_OK;
        NP_TRY(read(self, *count - 1));
    } while (take(self, ","));
    return take(self, "]") ? NP_OK : expected(self, "\",\" or \"]\"");
}

static np_status read_rate(reader *self, size_t index)
{
    double gbit = NAN;
    NP_TRY(read_value(self, "a rate or null", &gbit));
    np_probe_flow *flow = &self->round->flows[index];
    *flow = (np_probe_flow){flow->route, flow->streams, .gbit = gbit > 0 ? gbit : NAN,
                            .seconds = NAN, .flags = gbit > 0 ? 0 : NP_SAMPLE_UNREACHABLE};
    return NP_OK;
}

static np_status read_trip(reader *self, size_t index)
{
    (void)index;
    double us = NAN;
    NP_TRY(read_value(self, "a round trip or null", &us));
    if (!isnan(us))
        g_array_append_val(self->trips, us);
    return NP_OK;
}

static np_status read_ping(reader *self, size_t index)
{
    np_probe_ping *ping = &self->round->pings[index];
    size_t count = 0;
    g_array_set_size(self->trips, 0);
    if (!take(self, "null"))
        NP_TRY(read_array(self, read_trip, SIZE_MAX, &count));
    double *trips = (double *)(void *)self->trips->data;
    count = self->trips->len;
    np_sort(trips, count);
    ping->min_us = np_quantile_of_sorted(trips, count, 0);
    ping->p50_us = np_quantile_of_sorted(trips, count, 0.5);
    ping->p95_us = np_quantile_of_sorted(trips, count, 0.95);
    ping->p99_us = np_quantile_of_sorted(trips, count, 0.99);
    ping->flags = count > 0 ? 0 : NP_SAMPLE_UNREACHABLE;
    return NP_OK;
}

/* NULL if no JSON value starts here. */
static cJSON *read_json(reader *self)
{
    const char *end = NULL;
    cJSON *json = cJSON_ParseWithLengthOpts(self->at, (size_t)(self->end - self->at), &end, false);
    self->at = json != NULL ? end : self->at;
    return json;
}

typedef struct {
    const char *key, *rows;
    item_reader *read;
    size_t wanted, found;
} member;

static np_status check_length(const member *array, np_error *err)
{
    if (array->found == array->wanted)
        return NP_OK;
    return np_error_set(err, NP_EFAILED, "\"%s\" has %s%zu entries for %zu %s", array->key,
                        array->found > array->wanted ? "more than " : "",
                        MIN(array->found, array->wanted), array->wanted, array->rows);
}

static np_status read_member(reader *self, member arrays[2])
{
    g_autoptr(cJSON) key = read_json(self);
    if (key == NULL || !cJSON_IsString(key) || !take(self, ":"))
        return expected(self, "a key and \":\"");
    for (member *array = arrays; array < arrays + 2; array++)
        if (strcmp(key->valuestring, array->key) == 0) {
            NP_TRY(read_array(self, array->read, array->wanted, &array->found));
            return check_length(array, self->err);
        }
    g_autoptr(cJSON) unknown = read_json(self);
    return unknown != NULL ? NP_OK : expected(self, "a value");
}

np_status np_exec_read_answer(const char *line, size_t length, np_round *round, np_error *err)
{
    g_autoptr(GArray) trips = g_array_new(false, false, sizeof(double));
    reader self = {line, line, line + length, round, trips, err};
    member arrays[] = {{"gbit", "flows", read_rate, round->flow_count},
                       {"rtt_us", "pings", read_ping, round->ping_count}};
    if (!take(&self, "{"))
        return expected(&self, "a JSON object");
    if (!take(&self, "}")) {
        do
            NP_TRY(read_member(&self, arrays));
        while (take(&self, ","));
        if (!take(&self, "}"))
            return expected(&self, "\",\" or \"}\"");
    }
    if (take(&self, "") && self.at != self.end)
        return expected(&self, "the end of the line");
    NP_TRY(check_length(&arrays[0], err));
    return check_length(&arrays[1], err);
}
