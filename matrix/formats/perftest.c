/* The text or the JSON of perftest's ib_write_bw, ib_read_lat and their kin, from either end.
 *
 * Its "MB/sec" are 2^20 bytes. The client writes and sends to the server, and reads from it. A
 * latency is half of a round trip, but a read's is all of one. Each local device is a rail. */
#include "base/text.h"
#include "matrix/formats/formats.h"
#include "matrix/formats/pair_tests.h"
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define ENGINE "perftest"
#define GBIT_PER_MIB (0x1p20 * 8 / 1e9)

enum { LOCAL, REMOTE };
enum { TITLE, DEVICE, ADDRESS, GID, HEADER, ROW, PATTERN_COUNT };

/* Older versions quote no keys and leave commas hanging, so their JSON is read as text. */
#define JSON_START "\\btest_info\"?\\s*:\\s*\\{"

static const char *const patterns[PATTERN_COUNT] = {
    [TITLE] = "(RDMA_Write|RDMA_Write_imm|RDMA_Read|Send|Atomic \\w+) (Bidirectional )?(?:\\w+ "
              "){0,3}?(BW|Latency) Test",
    [DEVICE] = "Device\\s*: (\\S+)",
    [ADDRESS] = "(local|remote) address: LID (\\w+)",
    [GID] = "GID: (?:00:){10}255:255:(\\d+):(\\d+):(\\d+):(\\d+)",
    [HEADER] = "#bytes\\s+#iterations\\s+(BW peak\\[Gb|BW peak\\[M|t_min|t_avg)",
    [ROW] = "^(?:\\S+:)?\\s*(\\d+)\\s+\\d+\\s+(\\d+\\.\\d+)(?:\\s+(\\d+\\.\\d+))?(?:\\s+(\\d+\\."
            "\\d+))?",
};

typedef struct {
    GRegex *patterns[PATTERN_COUNT];
    GPtrArray *devices; /* by rail */
} logs;

/* One test, as far as it has been read. */
typedef struct {
    np_pair_test test;
    bool started, both_ways, is_read;
    unsigned titles, servers; /* a log may mix both ends' lines */
    int side;                 /* of the last address */
    unsigned long lids[2];
    char addresses[2][16];
    size_t column; /* among the row's groups; 0 before the header */
    double scale;
} reading;

static void logs_free(void *state)
{
    logs *self = state;
    for (size_t i = 0; i < PATTERN_COUNT; i++)
        g_regex_unref(self->patterns[i]);
    g_ptr_array_unref(self->devices);
    g_free(self);
}

static bool recognises(const np_source *source)
{
    return np_source_has(source, JSON_START) ||
           (source->json == NULL &&
            (np_source_has(source, patterns[TITLE]) || np_source_has(source, patterns[HEADER])));
}

static np_status end_test(np_import *import, const char *source, reading *self, np_error *err)
{
    reading ended = *self;
    *self = (reading){.test.value = NAN};
    if (!ended.started)
        return NP_OK;
    bool has_addresses = *ended.addresses[LOCAL] != '\0' && *ended.addresses[REMOTE] != '\0';
    const char *useless =
        ended.both_ways ? "it is the sum of both directions"
        : (ended.lids[LOCAL] != 0 && ended.lids[LOCAL] == ended.lids[REMOTE]) ||
                (has_addresses && strcmp(ended.addresses[LOCAL], ended.addresses[REMOTE]) == 0)
            ? "it stayed on one port"
            : NULL;
    if (useless != NULL) {
        np_snapshot_note(import->snapshot, "%s: a test of perftest gives no value: %s.", source,
                         useless);
        return NP_OK;
    }
    for (size_t i = 0; has_addresses && ended.titles == 1 && i < 2; i++)
        ended.test.ends[i] = ended.addresses[i ^ (ended.servers > 0)];
    ended.test.backward = ended.is_read && ended.test.metric == NP_BANDWIDTH;
    return np_pair_test_store(import, np_import_run(import, ENGINE, "rdma"), ENGINE, source,
                              &ended.test, err);
}

static void read_header(reading *self, const char *first_column)
{
    self->started = true;
    self->test.metric = *first_column == 'B' ? NP_BANDWIDTH : NP_LATENCY;
    if (self->test.metric == NP_BANDWIDTH) {
        self->column = 3; /* the average */
        self->scale = g_str_has_suffix(first_column, "Gb") ? 1 : GBIT_PER_MIB;
    } else {
        self->column =
            strcmp(first_column, "t_min") == 0 ? 4 : 2; /* the median, or else the mean */
        self->scale = self->is_read ? 1 : 2;
    }
}

static uint32_t rail_of(GPtrArray *devices, const char *device)
{
    guint rail = 0;
    if (!g_ptr_array_find_with_equal_func(devices, device, g_str_equal, &rail) &&
        devices->len < NP_MAX_RAILS) {
        rail = devices->len;
        g_ptr_array_add(devices, g_strdup(device));
    }
    return rail;
}

static void take_match(reading *self, logs *all, size_t pattern, char **parts)
{
    if (pattern == TITLE) {
        self->started = true;
        self->titles++;
        self->is_read = strcmp(parts[1], "RDMA_Read") == 0 || *parts[1] == 'A';
        self->both_ways = *parts[2] != '\0';
        self->test.metric = *parts[3] == 'B' ? NP_BANDWIDTH : NP_LATENCY;
    } else if (pattern == DEVICE) {
        self->test.rail = rail_of(all->devices, parts[1]);
    } else if (pattern == ADDRESS) {
        self->side = *parts[1] == 'l' ? LOCAL : REMOTE;
        self->lids[self->side] = strtoul(parts[2], NULL, 16);
    } else if (pattern == GID) {
        g_snprintf(self->addresses[self->side], sizeof *self->addresses, "%lu.%lu.%lu.%lu",
                   strtoul(parts[1], NULL, 10), strtoul(parts[2], NULL, 10),
                   strtoul(parts[3], NULL, 10), strtoul(parts[4], NULL, 10));
    } else if (pattern == HEADER) {
        read_header(self, parts[1]);
    } else if (self->column > 0 && self->column < g_strv_length(parts)) {
        np_pair_test_add_row(&self->test, g_ascii_strtod(parts[1], NULL),
                             g_ascii_strtod(parts[self->column], NULL) * self->scale);
    }
}

/* "" if there is none, or the text ends inside it. Free with g_free. */
static char *json_member(const char *text, const char *key)
{
    for (const char *at = text; (at = strstr(at, key)) != NULL;) {
        at += strlen(key);
        at += strspn(at, "\" ");
        if (*at == ':') {
            at += 1 + strspn(at + 1, "\" ");
            size_t length = strcspn(at, "\",}\r\n");
            return g_strndup(at, at[length] != '\0' ? length : 0);
        }
    }
    return g_strdup("");
}

static double json_number(const char *text, const char *key)
{
    g_autofree char *member = json_member(text, key);
    return *member != '\0' ? g_ascii_strtod(member, NULL) : NAN;
}

/* It does not say whether --report_gbits was given, but millions of messages a second tell. */
static double json_gbit(const char *text)
{
    double stated = json_number(text, "BW_average");
    double gbit = json_number(text, "MsgRate") * json_number(text, "MsgSize") * 8e-3;
    if (fabs(log(stated / gbit)) < 1)
        return stated;
    return fabs(log(stated * GBIT_PER_MIB / gbit)) < 1 ? stated * GBIT_PER_MIB : NAN;
}

static np_status read_json(np_import *import, const char *source, const char *text, np_error *err)
{
    logs *all = import->state;
    g_autofree char *name = g_strdelimit(json_member(text, "test"), "_", ' ');
    g_autofree char *device = json_member(text, "Device");
    bool is_read = g_str_has_prefix(name, "RDMA Read") || g_str_has_prefix(name, "Atomic");
    bool is_latency = strstr(name, "Latency") != NULL;
    if (!is_latency && !isnan(json_number(text, "bw_avg")))
        return np_error_set(err, NP_EINVAL,
                            "perftest's JSON has no unit with --output; run it without");
    reading self = {{is_latency ? NP_LATENCY : NP_BANDWIDTH, NAN, 0, rail_of(all->devices, device)},
                    .started = true,
                    .both_ways = strstr(name, "Bidirectional") != NULL,
                    .is_read = is_read};
    double latency = NAN;
    for (const char *const *key = (const char *[]){"t_typical", "t_avg", "avg_lat", NULL};
         isnan(latency) && *key != NULL; key++)
        latency = json_number(text, *key);
    np_pair_test_add_row(&self.test, fmax(json_number(text, "MsgSize"), 0),
                         is_latency ? latency * (is_read ? 1 : 2) : json_gbit(text));
    return end_test(import, source, &self, err);
}

static np_status read_log(np_import *import, const np_source *source, np_error *err)
{
    if (import->state == NULL) {
        logs all = {.devices = g_ptr_array_new_with_free_func(g_free)};
        for (size_t i = 0; i < PATTERN_COUNT; i++)
            all.patterns[i] = g_regex_new(patterns[i], G_REGEX_RAW, 0, NULL);
        import->state = g_memdup2(&all, sizeof all);
    }
    logs *all = import->state;
    if (np_source_has(source, JSON_START)) {
        g_auto(GStrv) tests = g_strsplit(source->text, "test_info", -1);
        for (char **test = tests + 1; *test != NULL; test++)
            NP_TRY(read_json(import, source->name, *test, err));
        return NP_OK;
    }
    reading self = {.test.value = NAN};
    for (np_lines lines = {source->text}; *lines.rest != '\0';) {
        g_autofree char *line = np_lines_next(&lines);
        g_auto(GStrv) title = np_line_match(all->patterns[TITLE], line);
        bool waits = strstr(line, "Waiting for client") != NULL;
        if ((title != NULL || waits) && self.column > 0)
            NP_TRY(end_test(import, source->name, &self, err));
        self.servers += waits;
        for (size_t i = 0; i < PATTERN_COUNT; i++) {
            g_auto(GStrv) parts = np_line_match(all->patterns[i], line);
            if (parts != NULL)
                take_match(&self, all, i, parts);
        }
    }
    return end_test(import, source->name, &self, err);
}

const np_import_format np_format_perftest = {
    ENGINE, recognises, read_log, .gathers = true, .logs = true, .free_state = logs_free,
};
