#include "matrix/formats/import.h"

#include "base/hostlist.h"
#include "base/text.h"
#include "base/units.h"
#include "matrix/formats/capacities.h"
#include "matrix/formats/formats.h"
#include "matrix/formats/snapshot_json.h"
#include "matrix/merge.h"
#include "matrix/outliers.h"
#include <math.h>
#include <string.h>

/* The first that recognises a source reads it. Where sources call one host by different names,
 * the earlier format's name is kept. */
static const np_import_format *const formats[] = {
    &np_format_snapshot,      &np_format_topology,   &np_format_torus,      &np_format_nccl,
    &np_format_slurm_conf,    &np_format_slurm_yaml, &np_format_kubernetes, &np_format_gpu_csv,
    &np_format_ibnetdiscover, &np_format_mpigraph,   &np_format_superbench, &np_format_perftest,
    &np_format_osu,           &np_format_iperf3,     &np_format_aws,        &np_format_table,
};

enum { FORMAT_COUNT = G_N_ELEMENTS(formats), MAX_NOTES = 200 };

const np_option_group np_import_options = {
    "Reading files",
    (const np_option[]){
        {"metric", NP_OPTION_CHOICE, "bandwidth|latency", NULL, "what a table's numbers are",
         NP_INTO(np_import_settings, metric)},
        {"unit", NP_OPTION_TEXT, "UNIT", NULL,
         "a table's unit, such as Gbit/s, MB/s, us or ms, unless its header states it",
         NP_INTO(np_import_settings, unit)},
        {"columns", NP_OPTION_TEXT, "FROM,TO,VALUE", NULL,
         "the columns of a table with a row a pair, by name or by number from 1",
         NP_INTO(np_import_settings, columns)},
        {"where", NP_OPTION_LIST, "COLUMN=VALUE", NULL, "read only such rows of that table",
         NP_INTO(np_import_settings, where)},
        {"one-way", NP_OPTION_FLAG, NULL, NULL, "a table's latencies are half round trips",
         NP_INTO(np_import_settings, one_way)},
        {"names", NP_OPTION_TEXT, "FILE|LIST", NULL,
         "the hosts of a file that names none, in its order; for perftest and OSU the client and "
         "the server, or all hosts if each file's name has its pair",
         .local = true, NP_INTO(np_import_settings, names)},
        {"transport", NP_OPTION_TEXT, "NAME", NULL,
         "what carried the traffic, such as tcp or rdma, where a file does not say",
         NP_INTO(np_import_settings, transport)},
        {"gpus", NP_OPTION_COUNT, "N", NULL,
         "the GPUs on each host that a table was measured with; of nccl-tests runs, read only "
         "those with this many",
         NP_INTO(np_import_settings, gpus)},
        {"collective", NP_OPTION_TEXT, "NAME", NULL,
         "the nccl-tests collective that gives the pairs' rates, such as all-reduce; by default "
         "send-receive",
         NP_INTO(np_import_settings, collective)},
        {"levels", NP_OPTION_TEXT, "LABEL,...", NULL,
         "the Kubernetes labels that name a node's switches, the widest first",
         NP_INTO(np_import_settings, levels)},
        {"date", NP_OPTION_DATE, "DATE", NULL,
         "when a file with no date was measured; by default now",
         NP_INTO(np_import_settings, date)},
        {"nic-rate", NP_OPTION_RATE, "RATE", NULL,
         "what a host's link carries, where the wiring does not say; by default what was measured, "
         "or else 100Gbit/s",
         NP_INTO(np_import_settings, nic_rate)},
        {"uplink-rate", NP_OPTION_RATE, "RATE", NULL,
         "what a switch's uplink carries, where the wiring does not say",
         NP_INTO(np_import_settings, uplink_rate)},
        {"oversubscription", NP_OPTION_NUMBER, "RATIO", NULL,
         "in place of --uplink-rate, the uplinks' oversubscription; by default 4",
         NP_INTO(np_import_settings, oversubscription)},
        {0},
    },
};

typedef struct {
    np_import import;
    const np_import_format *format;
    char *first_source;
    uint32_t sources;
} part;

struct np_importer {
    np_import_settings settings;
    int64_t now;
    GPtrArray *parts[FORMAT_COUNT];
    GPtrArray *skipped; /* why, for each source of no known format */
    GPtrArray *unread;  /* the names of those that were text */
    char *refusal;      /* why, for the first of those that the user named */
    bool verbatim;
};

static void part_free(void *element)
{
    part *self = element;
    if (self->import.state != NULL)
        self->format->free_state(self->import.state);
    np_snapshot_unref(self->import.snapshot);
    np_wiring_free(self->import.wiring);
    g_clear_pointer(&self->import.names, g_array_unref);
    g_free(self->first_source);
    g_free(self);
}

np_status np_importer_new(const np_import_settings *settings, int64_t now, np_importer **out,
                          np_error *err)
{
    np_import_settings defaults = {0};
    if (settings == NULL)
        np_options_bind(NULL, &np_import_options, &defaults);
    settings = settings ?: &defaults;
    const char *zero = settings->nic_rate < 1e-9           ? "nic-rate"
                       : settings->uplink_rate < 1e-9      ? "uplink-rate"
                       : settings->oversubscription < 1e-9 ? "oversubscription"
                                                           : NULL;
    if (zero != NULL)
        return np_error_set(err, NP_EINVAL, "--%s must be more than zero", zero);
    if (settings->date > (double)now + 86400)
        return np_error_set(err, NP_EINVAL, "--date is in the future");
    const char *transport = settings->transport;
    if (transport != NULL && np_host_name_check(transport, err) != NP_OK)
        return np_error_set(err, NP_EINVAL, "--transport takes one word, such as tcp or rdma");
    np_importer *importer = g_new(np_importer, 1);
    *importer = (np_importer){*settings, now, .skipped = g_ptr_array_new_with_free_func(g_free)};
    importer->unread = g_ptr_array_new_with_free_func(g_free);
    for (size_t i = 0; i < FORMAT_COUNT; i++)
        importer->parts[i] = g_ptr_array_new_with_free_func(part_free);
    *out = importer;
    return NP_OK;
}

void np_importer_free(np_importer *importer)
{
    if (importer == NULL)
        return;
    for (size_t i = 0; i < FORMAT_COUNT; i++)
        g_ptr_array_unref(importer->parts[i]);
    g_ptr_array_unref(importer->skipped);
    g_ptr_array_unref(importer->unread);
    g_free(importer->refusal);
    g_free(importer);
}

void np_importer_skip(np_importer *importer, const np_error *why)
{
    g_ptr_array_add(importer->skipped, g_strdup(why->message));
}

static np_status read_as(np_importer *importer, size_t row, const np_source *source, np_error *err)
{
    GPtrArray *parts = importer->parts[row];
    if (parts->len == 0 || !formats[row]->gathers) {
        double date = importer->settings.date;
        part added = {{&importer->settings,
                       np_snapshot_new(isnan(date) ? importer->now : (int64_t)date),
                       np_wiring_new(), .unread = importer->unread},
                      formats[row],
                      g_utf8_make_valid(source->name, -1)};
        g_ptr_array_add(parts, g_memdup2(&added, sizeof added));
    }
    part *last = parts->pdata[parts->len - 1];
    np_status status = formats[row]->read(&last->import, source, err);
    last->sources += status == NP_OK;
    if (last->sources == 0)
        g_ptr_array_remove_index(parts, parts->len - 1);
    return status;
}

/* Logs can start with a bracket too, as in "[1,0]<stdout>:". */
static bool looks_like_json(const char *text)
{
    text += strspn(text, " \t\r\n");

    /* JSON below a comment or a code fence is refused as JSON, which names the line. */
    if (g_str_has_prefix(text, "//") || g_str_has_prefix(text, "```")) {
        text += strcspn(text, "\r\n");
        text += strspn(text, " \t\r\n");
    }
    return *text == '{' || (*text == '[' && text[1 + strspn(text + 1, " \t\r\n")] == '{');
}

static np_status parse_json(const char *text, cJSON **out, np_error *err)
{
    g_autofree char *packed = np_snapshot_json_pack(text);
    return np_json_parse(packed ?: text, strlen(text), out, err);
}

static np_status read_source(np_importer *importer, np_source source, np_error *err)
{
    if (source.text[strspn(source.text, " \t\r\n")] == '\0')
        return np_error_set(err, NP_ENOTFOUND, "the file is empty");
    g_autoptr(cJSON) json = NULL;
    np_error json_error = {NP_OK};
    bool is_json = looks_like_json(source.text);
    if (is_json && parse_json(source.text, &json, &json_error) == NP_OK)
        source.json = json;

    /* In a table, a no-break space may group a number's digits. */
    g_autofree char *unstyled = is_json ? NULL : np_text_unstyled(source.text);
    np_source plain = {source.name, unstyled ?: source.text, source.json};
    for (size_t row = 0; row < FORMAT_COUNT; row++) {
        bool is_table = formats[row] == &np_format_table;
        if (!(is_json && is_table) && formats[row]->recognises(is_table ? &source : &plain))
            return read_as(importer, row, is_table ? &source : &plain, err);
    }
    if (json_error.status == NP_ETOOBIG)
        return np_error_set(err, NP_ETOOBIG, "%s", json_error.message);
    return np_error_set(err, NP_ENOTFOUND, "%s",
                        json == NULL ? json_error.message
                                     : "JSON, but " NP_UNKNOWN_FORMAT
                                       ". A topology has an object called \"hosts\"");
}

np_status np_importer_read(np_importer *importer, const char *name, const char *text,
                           bool incidental, np_error *err)
{
    if (read_source(importer, (np_source){name, text, NULL}, err) == NP_OK)
        return NP_OK;
    if (np_error_prefix(err, "%s", name) != NP_ENOTFOUND)
        return err->status;
    np_importer_skip(importer, err);
    g_ptr_array_add(importer->unread, g_strdup(name));
    if (!incidental && importer->refusal == NULL)
        importer->refusal = g_strdup(err->message);
    return NP_OK;
}

static np_status finish_part(part *self, np_error *err)
{
    np_snapshot *snapshot = self->import.snapshot;
    g_autofree char *source =
        self->sources == 1
            ? g_strdup(self->first_source)
            : g_strdup_printf("%s and %u more", self->first_source, self->sources - 1);
    if ((self->format->finish != NULL && self->format->finish(&self->import, err) != NP_OK) ||
        np_wiring_build(self->import.wiring, snapshot, err) != NP_OK)
        return np_error_prefix(err, "%s", source);
    for (guint i = 0; !self->format->verbatim && i < snapshot->runs->len; i++)
        np_pairs_set(&((np_run *)snapshot->runs->pdata[i])->facts, "source", source);
    return NP_OK;
}

static np_status combine(np_importer *importer, np_snapshot **out, np_error *err)
{
    for (size_t row = 0; row < FORMAT_COUNT; row++)
        for (guint i = 0; i < importer->parts[row]->len; i++) {
            part *next = importer->parts[row]->pdata[i];
            NP_TRY(finish_part(next, err));
            importer->verbatim = *out == NULL && formats[row]->verbatim;
            if (*out == NULL) {
                *out = np_snapshot_ref(next->import.snapshot);
                continue;
            }
            bool had_hosts = (*out)->hosts->len > 0 && next->import.snapshot->hosts->len > 0;
            if (np_snapshot_merge(*out, next->import.snapshot) == 0 && had_hosts)
                np_snapshot_note(*out, "%s has no host in common with the other files.",
                                 next->first_source);
        }
    return NP_OK;
}

/* Notes quote files and their names, and end up on terminals. */
static void tidy_notes(np_snapshot *snapshot)
{
    guint count = snapshot->notes->len;
    if (count > MAX_NOTES) {
        g_ptr_array_set_size(snapshot->notes, MAX_NOTES - 1);
        np_snapshot_note(snapshot, "%u more notes are left out.", count - snapshot->notes->len);
    }
    for (guint i = 0; i < snapshot->notes->len; i++) {
        np_error tidied;
        np_error_write(&tidied, NP_OK, "%s", (const char *)snapshot->notes->pdata[i]);
        g_free(snapshot->notes->pdata[i]);
        snapshot->notes->pdata[i] = g_strdup(tidied.message);
    }
}

static bool has_values(const np_run *run)
{
    for (guint i = 0; i < run->series->len; i++) {
        const GArray *samples = ((const np_series *)run->series->pdata[i])->samples;
        for (guint j = 0; j < samples->len; j++)
            if (!isnan(g_array_index(samples, np_sample, j).value))
                return true;
    }
    for (guint i = 0; i < run->groups->len; i++)
        if (g_array_index(run->groups, np_group_sample, i).failure == NULL)
            return true;
    return run->readings->len > 0;
}

/* Failed runs alone must not take the place of a cluster's matrix. */
static bool has_only_failures(const np_snapshot *snapshot)
{
    for (guint i = 0; i < snapshot->runs->len; i++)
        if (has_values(snapshot->runs->pdata[i]))
            return false;
    return snapshot->fabric == NULL;
}

np_status np_importer_finish(np_importer *importer, np_snapshot **out, np_error *err)
{
    bool has_logs = false;
    for (size_t row = 0; row < FORMAT_COUNT; row++)
        has_logs |= formats[row]->logs && importer->parts[row]->len > 0;
    if (importer->refusal != NULL && !has_logs)
        return np_error_set(err, NP_EINVAL, "%s", importer->refusal);
    g_autoptr(np_snapshot) snapshot = NULL;
    NP_TRY(combine(importer, &snapshot, err));
    if (snapshot == NULL)
        snapshot = np_snapshot_new(importer->now);
    for (guint i = 0; i < importer->skipped->len; i++)
        np_snapshot_note(snapshot, "Skipped %s.", (const char *)importer->skipped->pdata[i]);
    if (snapshot->hosts->len == 0 ||
        (has_logs && has_only_failures(snapshot) && !importer->settings.merge))
        return np_error_set(err, NP_EINVAL, "found nothing to import. %s",
                            snapshot->notes->len > 0 ? (const char *)snapshot->notes->pdata[0]
                                                     : "The input lists no hosts.");
    if (snapshot->hosts->len > NP_MAX_HOSTS)
        return np_error_set(err, NP_ETOOBIG, "more than %d hosts", NP_MAX_HOSTS);
    tidy_notes(snapshot);
    if (!importer->verbatim)
        snapshot->created = importer->now;
    *out = g_steal_pointer(&snapshot);
    return NP_OK;
}

#define SLOW_REASON "imports give it at best "

static void mark_slow_hosts(const np_matrix *matrix)
{
    const np_snapshot *snapshot = np_matrix_snapshot(matrix);
    for (uint32_t i = 0; i < snapshot->hosts->len; i++) {
        np_host *host = np_snapshot_host(snapshot, i);
        if (host->health_reason != NULL && g_str_has_prefix(host->health_reason, SLOW_REASON))
            np_host_set_health(host, NP_HEALTHY, NULL);
    }
    g_autoptr(GArray) slow = np_slow_hosts(matrix, NP_BANDWIDTH);
    for (guint i = 0; i < slow->len; i++) {
        const np_outlier *found = &g_array_index(slow, np_outlier, i);
        g_autofree char *reason = g_strdup_printf(SLOW_REASON "%s, where %s is usual",
                                                  np_quantity(found->value, NP_RATE).text,
                                                  np_quantity(found->usual, NP_RATE).text);
        if (np_snapshot_host(snapshot, found->from)->health == NP_HEALTHY)
            np_host_set_health(np_snapshot_host(snapshot, found->from), NP_SLOW, reason);
    }
}

static void note_unwired_hosts(np_snapshot *snapshot)
{
    const np_fabric *fabric = snapshot->fabric;
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    for (uint32_t host = 0; np_snapshot_is_wired(snapshot) && host < fabric->host_count; host++)
        if (fabric->ports[np_fabric_port(fabric, host, 0)].parent == NP_NONE)
            g_ptr_array_add(names, np_snapshot_host(snapshot, host)->name);
    g_autofree char *list = np_hostlist_compress((const char *const *)names->pdata, names->len);
    if (names->len > 0)
        np_snapshot_note(snapshot, "The wiring leaves out %u hosts: %.200s.", names->len, list);
}

void np_importer_complete(const np_importer *importer, np_snapshot *snapshot)
{
    if (importer->verbatim && snapshot->parent == 0)
        return;
    g_autoptr(np_matrix) matrix = np_matrix_new(snapshot, NULL);
    np_assume_capacities(matrix, &importer->settings);
    if (np_matrix_chosen(matrix, NP_BANDWIDTH).transport != NULL)
        mark_slow_hosts(matrix);
    note_unwired_hosts(snapshot);
}

cJSON *np_importer_formats(const np_importer *importer)
{
    cJSON *counts = cJSON_CreateObject();
    for (size_t row = 0; row < FORMAT_COUNT; row++) {
        uint32_t sources = 0;
        for (guint i = 0; i < importer->parts[row]->len; i++)
            sources += ((const part *)importer->parts[row]->pdata[i])->sources;
        if (sources > 0)
            cJSON_AddNumberToObject(counts, formats[row]->name, sources);
    }
    return counts;
}
