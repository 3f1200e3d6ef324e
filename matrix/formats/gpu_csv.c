#include "matrix/formats/gpu_csv.h"

#include "base/dates.h"
#include "base/hostfile.h"
#include "base/table.h"
#include "matrix/formats/formats.h"
#include "matrix/readings.h"
#include <math.h>
#include <string.h>

enum { MAX_FIELDS = 512, MAX_READINGS = 1 << 24 };

#define THROTTLE "clocks_throttle_reasons"

typedef struct {
    np_import *import; /* NULL unless rows may name their hosts */
    np_run *run;
    np_host *host;
    double at;
    char **names; /* for each column its reading's, or "" */
    char *first_heading;
    size_t time, hostname, key, index, uuid, model, driver, memory;
    GHashTable *gpus; /* numbers plus one, by host name and key */
} gpu_table;

static void gpu_table_clear(gpu_table *self)
{
    g_strfreev(self->names);
    g_free(self->first_heading);
    g_clear_pointer(&self->gpus, g_hash_table_unref);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(gpu_table, gpu_table_clear)

static char *reading_name(const char *heading)
{
    g_autofree char *name = g_strchomp(g_ascii_strdown(heading, (gssize)strcspn(heading, "[")));
    g_strcanon(name, G_CSET_a_2_z G_CSET_DIGITS "._-", '_');
    static const char renamed[] = "clocks_event_reasons";
    return g_str_has_prefix(name, renamed) ? g_strconcat(THROTTLE, name + strlen(renamed), NULL)
                                           : g_steal_pointer(&name);
}

static size_t find_any(const np_row *header, const char *name, const char *other)
{
    return MIN(np_row_find(header, name), np_row_find(header, other));
}

static np_status read_header(gpu_table *self, const np_row *row, np_error *err)
{
    if (row->count > MAX_FIELDS)
        return np_error_set(err, NP_ETOOBIG, "line %zu: more than %d fields", row->line,
                            MAX_FIELDS);
    self->first_heading = g_strdup(row->fields[0]);
    self->names = g_new0(char *, row->count + 1);
    for (size_t i = 0; i < row->count; i++)
        self->names[i] = reading_name(row->fields[i]);
    np_row names = {self->names, row->count, row->line};
    self->time = np_row_find(&names, "timestamp");
    self->hostname = MIN(find_any(&names, "hostname", "host"), np_row_find(&names, "node"));
    self->index = np_row_find(&names, "index");
    self->uuid = find_any(&names, "uuid", "gpu_uuid");
    self->model = find_any(&names, "name", "gpu_name");
    self->driver = np_row_find(&names, "driver_version");
    self->memory = np_row_find(&names, "memory.total");
    self->key =
        self->uuid != NP_NO_COLUMN ? self->uuid : find_any(&names, "pci.bus_id", "gpu_bus_id");
    for (size_t i = 0; i < row->count; i++)
        if (i == self->hostname || i == self->index || i == self->driver || i == self->model ||
            g_str_has_prefix(self->names[i], "pci.") || strstr(self->names[i], "serial") != NULL ||
            strstr(self->names[i], "version") != NULL)
            *self->names[i] = '\0';
    return NP_OK;
}

/* NaN for what is no number, such as "[N/A]" or "P0". */
static double read_value(const char *field)
{
    if (g_ascii_strcasecmp(field, "Active") == 0 || g_ascii_strcasecmp(field, "Enabled") == 0)
        return 1;
    if (g_ascii_strcasecmp(field, "Not Active") == 0 || g_ascii_strcasecmp(field, "Disabled") == 0)
        return 0;
    g_autofree char *pointed = g_strdelimit(g_strdup(field), ",", '.');
    char *end = NULL;
    double value = g_ascii_strtod(pointed, &end);
    return end > pointed && (*end == '\0' || *end == ' ') && isfinite(value) ? value : NAN;
}

/* nvidia-smi prints the host's local time with no zone; ours is the best guess at it. */
static np_status read_time(const np_row *row, size_t column, double *at, np_error *err)
{
    if (column == NP_NO_COLUMN)
        return NP_OK;
    g_autoptr(GTimeZone) zone = g_time_zone_new_local();
    return np_instant_parse(np_row_field(row, column), NP_ORDER_UNKNOWN, zone, at, err);
}

/* By its index, or else in the order that its UUID or bus first appears. */
static np_status find_gpu(gpu_table *self, const np_row *row, np_host *host, guint64 *gpu,
                          np_error *err)
{
    if (self->index != NP_NO_COLUMN) {
        if (!g_ascii_string_to_unsigned(np_row_field(row, self->index), 10, 0,
                                        NP_MAX_GPUS_PER_HOST - 1, gpu, NULL))
            return np_error_set(err, NP_EINVAL, "\"%.40s\" is not a GPU's index",
                                np_row_field(row, self->index));
        return NP_OK;
    }
    char *key = g_strconcat(host->name, " ", np_row_field(row, self->key), NULL);
    guint number = GPOINTER_TO_UINT(g_hash_table_lookup(self->gpus, key));
    if (number == 0) {
        number = GPOINTER_TO_UINT(g_hash_table_lookup(self->gpus, host->name)) + 1;
        g_hash_table_insert(self->gpus, g_strdup(host->name), GUINT_TO_POINTER(number));
    }
    g_hash_table_insert(self->gpus, key, GUINT_TO_POINTER(number));
    *gpu = number - 1;
    return number <= NP_MAX_GPUS_PER_HOST
               ? NP_OK
               : np_error_set(err, NP_ETOOBIG, "more than %d GPUs", NP_MAX_GPUS_PER_HOST);
}

static void keep_text(char **kept, const char *field)
{
    if (*kept == NULL && *field != '\0' && *field != '[')
        *kept = g_strdup(field);
}

static void describe_gpu(const gpu_table *self, const np_row *row, np_host *host, guint64 gpu)
{
    np_host_pad_gpus(host, (uint32_t)gpu + 1, NULL);
    keep_text(&host->gpus[gpu].uuid, np_row_field(row, self->uuid));
    keep_text(&host->gpus[gpu].model, np_row_field(row, self->model));
    double mebibytes = read_value(np_row_field(row, self->memory));
    if (mebibytes > 0 && mebibytes < 1e9)
        host->gpus[gpu].memory_bytes = mebibytes * 0x1p20;
}

/* The bits of NVML's mask that a field sets, or NaN if it is no throttle reason. */
static double throttle_bits(const char *name, double value)
{
    static const char *const reasons[] = {"gpu_idle",
                                          "applications_clocks_setting",
                                          "sw_power_cap",
                                          "hw_slowdown",
                                          "sync_boost",
                                          "sw_thermal_slowdown",
                                          "hw_thermal_slowdown",
                                          "hw_power_brake_slowdown"};
    if (!g_str_has_prefix(name, THROTTLE "."))
        return NAN;
    name += strlen(THROTTLE ".");
    for (size_t bit = 0; bit < G_N_ELEMENTS(reasons); bit++)
        if (strcmp(name, reasons[bit]) == 0)
            return value > 0 ? 1 << bit : 0;
    return strcmp(name, "active") == 0 && value >= 0 && value < 0x1p32 ? value : NAN;
}

static void add_readings(const gpu_table *self, const np_row *row, np_reading of)
{
    static const struct {
        const char *field, *name;
        double scale;
    } known[] = {{"utilization.gpu", NP_READING_GPU_USE, 1},
                 {"memory.used", NP_READING_GPU_MEMORY_USED, 0x1p20},
                 {"memory.total", NP_READING_GPU_MEMORY_TOTAL, 0x1p20}};
    uint32_t mask = 0;
    bool has_mask = false;
    for (size_t i = 0; i < row->count; i++) {
        const char *name = self->names[i];
        double value = *name != '\0' && i != self->time ? read_value(row->fields[i]) : NAN;
        double bits = throttle_bits(name, value);
        if (!isnan(value) && !isnan(bits)) {
            mask |= (uint32_t)bits;
            has_mask = true;
        }
        for (size_t j = 0; j < G_N_ELEMENTS(known); j++)
            if (strcmp(name, known[j].field) == 0) {
                name = known[j].name;
                value *= known[j].scale;
            }
        if (isfinite(value) && !g_str_has_prefix(name, THROTTLE))
            np_run_add_reading(self->run, of.host, of.device, name, value, of.at);
    }
    if (has_mask)
        np_run_add_reading(self->run, of.host, of.device, NP_READING_GPU_THROTTLE, mask, of.at);
}

static np_status read_row(gpu_table *self, const np_row *row, np_error *err)
{
    if (row->count > g_strv_length(self->names))
        return np_error_set(err, NP_EINVAL, "more fields than the header has");
    np_host *host = self->host;
    if (host == NULL) {
        uint32_t index = 0;
        NP_TRY(np_import_add_host(self->import, np_row_field(row, self->hostname), &index, err));
        host = np_snapshot_host(self->import->snapshot, index);
    }
    double at = self->at;
    guint64 gpu = 0;
    NP_TRY(read_time(row, self->time, &at, err));
    NP_TRY(find_gpu(self, row, host, &gpu, err));
    bool identified = self->index != NP_NO_COLUMN || self->key != NP_NO_COLUMN;
    if (identified)
        describe_gpu(self, row, host, gpu);
    if (*np_row_field(row, self->driver) != '\0')
        np_pairs_set(&host->facts, NP_FACT_DRIVER, np_row_field(row, self->driver));
    if (self->run->readings->len > MAX_READINGS)
        return np_error_set(err, NP_ETOOBIG, "more than %d readings", MAX_READINGS);
    g_autofree char *device = identified ? g_strdup_printf("gpu%u", (guint)gpu) : NULL;
    uint32_t in_run = np_run_add_host(self->run, host->name, host->identity);
    add_readings(self, row, (np_reading){in_run, device, .at = at});
    return NP_OK;
}

static np_status open_table(gpu_table *self, const char *text, np_table **table, np_error *err)
{
    const np_row *header = NULL;
    NP_TRY(np_table_open(text, table, err));
    NP_TRY(np_table_next(*table, &header, err));
    self->gpus = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    return read_header(self, header, err);
}

static np_status read_rows(gpu_table *self, np_table *table, np_error *err)
{
    size_t width = g_strv_length(self->names);
    for (const np_row *row = NULL;;) {
        NP_TRY(np_table_next(table, &row, err));
        if (row == NULL)
            return NP_OK;

        /* A loop around nvidia-smi repeats the header, and killing one cuts its last row short. */
        bool cut_short = row->count == 1 && width > 1;
        if (!cut_short && strcmp(row->fields[0], self->first_heading) != 0 &&
            read_row(self, row, err) != NP_OK)
            return np_error_prefix(err, "line %zu", row->line);
    }
}

np_status np_gpu_csv_read(const char *text, np_run *run, np_host *host, double at, np_error *err)
{
    g_auto(gpu_table) self = {NULL, run, host, at};
    g_autoptr(np_table) table = NULL;
    NP_TRY(open_table(&self, text, &table, err));
    return read_rows(&self, table, err);
}

static bool recognises(const np_source *source)
{
    static const char *const signs[] = {"utilization.gpu", "memory.used",         "memory.total",
                                        "temperature.gpu", "power.draw",          "driver_version",
                                        "clocks_throttle", "clocks_event_reasons"};
    g_autofree char *start = g_ascii_strdown(source->text, (gssize)strnlen(source->text, 2048));
    for (size_t i = 0; source->json == NULL && i < G_N_ELEMENTS(signs); i++)
        if (strstr(start, signs[i]) != NULL)
            return true;
    return false;
}

/* nvidia-smi does not print the host's name, so --names gives it, or else the file's does. */
static np_status name_host(gpu_table *self, const np_source *source, np_error *err)
{
    const char *list = self->import->settings->names;
    g_autoptr(GArray) given = NULL;
    if (list != NULL)
        NP_TRY(np_hostfile_read(list, NULL, &given, err));
    if (given != NULL && given->len != 1)
        return np_error_set(err, NP_EINVAL, "--names takes one host for nvidia-smi's output");
    g_autofree char *stem = g_path_get_basename(source->name);
    if (strrchr(stem, '.') != NULL)
        *strrchr(stem, '.') = '\0';
    uint32_t host = 0;
    if (np_import_add_host(self->import,
                           given ? g_array_index(given, np_listed_host, 0).name : stem, &host,
                           err) != NP_OK)
        return np_error_prefix(err, "say which host this is from with --names");
    self->host = np_snapshot_host(self->import->snapshot, host);
    if (given == NULL)
        np_snapshot_note(self->import->snapshot,
                         "%s is taken to be from the host %s; --names says otherwise.",
                         source->name, stem);
    return NP_OK;
}

static np_status read_source(np_import *import, const np_source *source, np_error *err)
{
    g_auto(gpu_table) self = {import, np_import_run(import, "nvidia-smi", NULL), NULL,
                              (double)import->snapshot->created};
    g_autoptr(np_table) table = NULL;
    NP_TRY(open_table(&self, source->text, &table, err));
    if (self.hostname == NP_NO_COLUMN)
        NP_TRY(name_host(&self, source, err));
    return read_rows(&self, table, err);
}

const np_import_format np_format_gpu_csv = {"nvidia-smi", recognises, read_source, .gathers = true};
