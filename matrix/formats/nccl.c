/* nccl-tests: runs on two hosts become cells, and larger ones group results. */
#include "base/units.h"
#include "matrix/formats/formats.h"
#include "matrix/formats/nccl_log.h"
#include <math.h>
#include <string.h>

enum { MAX_TESTS = 1 << 22 };

#define ENGINE "nccl-tests"
#define FAVOURITE "send-receive"

static bool recognises(const np_source *source)
{
    if (source->json != NULL)
        return np_nccl_is_json(source->json);
    return np_nccl_is_log(source->text);
}

static np_status read_tests(np_import *import, const np_source *source, np_error *err)
{
    if (import->state == NULL)
        import->state = g_ptr_array_new_with_free_func((GDestroyNotify)np_nccl_test_free);
    GPtrArray *tests = import->state;
    if (source->json != NULL)
        np_nccl_json_read(source->name, source->json, tests);
    else
        np_nccl_log_read(source->name, source->text, tests);
    if (tests->len > MAX_TESTS)
        return np_error_set(err, NP_ETOOBIG, "more than %d tests", MAX_TESTS);
    return NP_OK;
}

typedef struct {
    const np_nccl_test *test;
    GPtrArray *hosts; /* borrowed names, in rank order */
    uint32_t gpus;    /* the fewest on any of them; 0 where the log does not say */
} outcome;

static void outcome_clear(void *element)
{
    g_ptr_array_unref(((outcome *)element)->hosts);
}

static outcome outcome_of(const np_nccl_test *test, const GPtrArray *ranks)
{
    outcome found = {test, g_ptr_array_new(), 0};
    g_autoptr(GHashTable) counts = g_hash_table_new(g_str_hash, g_str_equal);
    for (guint i = 0; i < ranks->len; i++) {
        guint count = GPOINTER_TO_UINT(g_hash_table_lookup(counts, ranks->pdata[i]));
        if (count == 0)
            g_ptr_array_add(found.hosts, ranks->pdata[i]);
        g_hash_table_insert(counts, ranks->pdata[i], GUINT_TO_POINTER(count + 1));
    }
    for (guint i = 0; i < found.hosts->len; i++) {
        guint count = GPOINTER_TO_UINT(g_hash_table_lookup(counts, found.hosts->pdata[i]));
        found.gpus = MIN(count, i == 0 ? NP_MAX_GPUS_PER_HOST : found.gpus);
    }
    return found;
}

/* A test that died before it listed its devices ran where the one before it in its file did. */
static GArray *list_outcomes(const GPtrArray *tests, uint32_t only_gpus)
{
    GArray *outcomes = g_array_new(false, false, sizeof(outcome));
    g_array_set_clear_func(outcomes, outcome_clear);
    for (guint i = 0; i < tests->len; i++) {
        const np_nccl_test *test = tests->pdata[i];
        const np_nccl_test *before = tests->pdata[i - (i > 0)];
        bool follows = test->ranks->len == 0 && strcmp(before->source, test->source) == 0;
        outcome found = outcome_of(test, follows ? before->ranks : test->ranks);
        if (only_gpus == 0 || found.gpus == 0 || found.gpus == only_gpus)
            g_array_append_val(outcomes, found);
        else
            outcome_clear(&found);
    }
    return outcomes;
}

static bool is_pair(const outcome *at)
{
    return at->hosts->len == 2 && !at->test->split;
}

/* The value that stands most often, with one vote counting `favourite_weight` times. */
static const char *commonest(const GPtrArray *votes, guint favourite_weight)
{
    g_autoptr(GHashTable) counts = g_hash_table_new(g_str_hash, g_str_equal);
    const char *best = NULL;
    guint most = 0;
    for (guint i = 0; i < votes->len; i++) {
        bool favoured = strcmp(votes->pdata[i], FAVOURITE) == 0;
        guint count = GPOINTER_TO_UINT(g_hash_table_lookup(counts, votes->pdata[i])) +
                      (favoured ? favourite_weight : 1);
        g_hash_table_insert(counts, votes->pdata[i], GUINT_TO_POINTER(count));
        if (count > most) {
            most = count;
            best = votes->pdata[i];
        }
    }
    return best;
}

/* Send/receive, unless only a few pairs ran it. */
static const char *choose_collective(const GArray *outcomes, uint32_t gpus)
{
    g_autoptr(GPtrArray) votes = g_ptr_array_new();
    for (guint i = 0; i < outcomes->len; i++) {
        const outcome *at = &g_array_index(outcomes, outcome, i);
        if (is_pair(at) && at->gpus == gpus && at->test->failure == NULL)
            g_ptr_array_add(votes, (void *)at->test->collective);
    }
    return votes->len > 0 ? commonest(votes, 4) : FAVOURITE;
}

static const char *choose_transport(const GArray *outcomes)
{
    g_autoptr(GPtrArray) votes = g_ptr_array_new();
    for (guint i = 0; i < outcomes->len; i++)
        if (g_array_index(outcomes, outcome, i).test->transport != NULL)
            g_ptr_array_add(votes, (void *)g_array_index(outcomes, outcome, i).test->transport);
    return commonest(votes, 1);
}

typedef struct {
    np_import *import;
    GArray *outcomes;
    np_run *run; /* of the usual transport */
    const char
        *collectives[NP_MAX_GPUS_PER_HOST + 1]; /* what becomes cells, for each count of GPUs */
    uint64_t largest_bytes[NP_MAX_GPUS_PER_HOST + 1];
} sweep;

static void add_cells(np_run *run, const np_method *method, const uint32_t *hosts, double gbit)
{
    np_series *series = np_run_series(run, method);
    uint32_t flags = isnan(gbit) ? NP_SAMPLE_FAILED : 0;
    np_series_add(series, (np_sample){hosts[0], hosts[1], (float)gbit, .flags = flags});
    np_series_add(series, (np_sample){hosts[1], hosts[0], (float)gbit, .flags = flags});
}

static np_method method_of(const sweep *self, uint32_t gpus)
{
    return (np_method){NP_BANDWIDTH, .message_bytes = self->largest_bytes[gpus], .gpus = gpus};
}

static np_status add_hosts(sweep *self, np_run *run, const outcome *at, uint32_t *hosts,
                           np_error *err)
{
    const np_snapshot *snapshot = self->import->snapshot;
    for (guint i = 0; i < at->hosts->len; i++) {
        if (np_import_add_run_host(self->import, run, at->hosts->pdata[i], &hosts[i], err) != NP_OK)
            return np_error_prefix(err, "%s", at->test->source);
        np_host *host =
            np_snapshot_host(snapshot, np_snapshot_find_host(snapshot, at->hosts->pdata[i]));
        np_host_pad_gpus(host, at->gpus, at->test->gpu_model);
    }
    return NP_OK;
}

static void note_failure(np_snapshot *snapshot, const outcome *at)
{
    g_autoptr(GString) where = g_string_new(NULL);
    if (at->hosts->len == 2)
        g_string_printf(where, " between %s and %s", (const char *)at->hosts->pdata[0],
                        (const char *)at->hosts->pdata[1]);
    np_snapshot_note(snapshot, "%s: a run of nccl-tests%s failed, and gives no value: %s.",
                     at->test->source, where->str, at->test->failure);
}

static np_status add_outcome(sweep *self, const outcome *at, np_error *err)
{
    const np_nccl_test *test = at->test;
    np_snapshot *snapshot = self->import->snapshot;
    if (test->failure != NULL)
        note_failure(snapshot, at);
    else if (at->hosts->len == 1)
        np_snapshot_note(snapshot, "%s: a test ran on a single host, so it measured no link.",
                         test->source);
    else if (at->hosts->len == 2 && test->split)
        np_snapshot_note(
            snapshot,
            "%s: a test was split into several communicators, so it is a group result and no cell.",
            test->source);
    if (at->hosts->len < 2)
        return NP_OK;
    np_run *run = test->transport && test->failure == NULL
                      ? np_import_run(self->import, ENGINE, test->transport)
                      : self->run;
    if (run != self->run)
        np_snapshot_note(snapshot, "%s: a test ran over %s and not %s, so it is kept apart.",
                         test->source, run->transport, self->run->transport);
    g_autofree uint32_t *hosts = g_new0(uint32_t, at->hosts->len);
    NP_TRY(add_hosts(self, run, at, hosts, err));
    double gbit = test->failure == NULL ? test->peak_bus_gbit : NAN;
    bool is_cell = is_pair(at) && strcmp(test->collective, self->collectives[at->gpus]) == 0;
    np_method method = method_of(self, at->gpus);
    if (is_cell || (is_pair(at) && test->failure != NULL))
        add_cells(run, &method, hosts, gbit);
    if (!is_cell || test->failure != NULL)
        np_run_add_group(run, test->collective, hosts, at->hosts->len, at->gpus,
                         test->largest_bytes, gbit, test->failure);
    if (is_cell && test->failure == NULL && test->largest_bytes < method.message_bytes / 64)
        np_snapshot_note(snapshot,
                         "%s: its messages are far smaller than the other logs', so its "
                         "pair may only look slow.",
                         test->source);
    return NP_OK;
}

/* Sweeps name each log after its pair, which is all that a run that never started leaves. */
static void fail_pair_of_file(sweep *self, const char *source)
{
    g_autofree char *file = g_path_get_basename(source);
    uint32_t hosts[3];
    size_t count = 0;
    for (guint i = 0; i < self->run->hosts->len && count < 3; i++)
        if (np_name_mention(file, g_array_index(self->run->hosts, np_run_host, i).name) != NULL)
            hosts[count++] = i;
    if (count != 2)
        return;
    for (guint i = 0; i < self->run->series->len; i++)
        add_cells(self->run, &((np_series *)self->run->series->pdata[i])->method, hosts, NAN);
    np_run_add_group(self->run, "unknown", hosts, 2, 0, 0, NAN, "it never started");
}

/* An empty "a_b.err" beside "a_b.out" is no failure, so a file must end as the logs do. */
static void fail_pairs_without_devices(sweep *self)
{
    for (guint i = 0; i < self->outcomes->len; i++)
        if (g_array_index(self->outcomes, outcome, i).hosts->len == 0)
            fail_pair_of_file(self, g_array_index(self->outcomes, outcome, i).test->source);
    const np_nccl_test *first = ((GPtrArray *)self->import->state)->pdata[0];
    const GPtrArray *unread = self->import->unread;
    for (guint i = 0; i < unread->len; i++)
        if (g_strcmp0(strrchr(unread->pdata[i], '.'), strrchr(first->source, '.')) == 0)
            fail_pair_of_file(self, unread->pdata[i]);
}

static np_status plan_cells(sweep *self, np_error *err)
{
    const char *option = self->import->settings->collective;
    const char *wanted = option != NULL ? np_nccl_collective_in(option) : NULL;
    bool found = false;
    for (guint i = 0; i < self->outcomes->len; i++) {
        const outcome *at = &g_array_index(self->outcomes, outcome, i);
        if (!is_pair(at))
            continue;
        const char **collective = &self->collectives[at->gpus];
        if (*collective == NULL)
            *collective = wanted != NULL ? wanted : choose_collective(self->outcomes, at->gpus);
        if (strcmp(at->test->collective, *collective) != 0)
            continue;
        found = true;
        self->largest_bytes[at->gpus] = MAX(self->largest_bytes[at->gpus], at->test->largest_bytes);
    }
    if (option != NULL && (wanted == NULL || !found))
        return np_error_set(err, NP_EINVAL, "--collective: no log has %.40s on two hosts", option);
    return NP_OK;
}

static void note_cells(sweep *self)
{
    uint32_t gpus = NP_MAX_GPUS_PER_HOST;
    while (gpus > 0 && self->largest_bytes[gpus] == 0)
        gpus--;
    if (gpus == 0)
        return;
    np_pairs_set(&self->run->facts, "collective", self->collectives[gpus]);
    np_snapshot_note(self->import->snapshot,
                     "Cells are the peak bus bandwidth of %s with %s a host%s.",
                     strcmp(self->collectives[gpus], "unknown") != 0 ? self->collectives[gpus]
                                                                     : "an unnamed collective",
                     np_counted(gpus, "GPU").text,
                     self->run->series->len > 1 ? "; --sample-gpus picks another count" : "");
}

static np_status finish(np_import *import, np_error *err)
{
    g_autoptr(GArray) outcomes = list_outcomes(import->state, import->settings->gpus);
    g_autofree sweep *self = g_new0(sweep, 1);
    self->import = import;
    self->outcomes = outcomes;
    self->run = np_import_run(import, ENGINE, choose_transport(outcomes));
    NP_TRY(plan_cells(self, err));
    for (guint i = 0; i < outcomes->len; i++)
        NP_TRY(add_outcome(self, &g_array_index(outcomes, outcome, i), err));
    fail_pairs_without_devices(self);
    note_cells(self);

    /* A matrix takes the last run's transport. */
    GPtrArray *runs = import->snapshot->runs;
    g_ptr_array_add(runs, g_ptr_array_steal_index(runs, 0));
    if (outcomes->len == 0)
        np_snapshot_note(import->snapshot, "No nccl-tests log has that many --gpus on each host.");
    return NP_OK;
}

const np_import_format np_format_nccl = {
    ENGINE,
    recognises,
    read_tests,
    .gathers = true,
    .logs = true,
    .finish = finish,
    .free_state = (GDestroyNotify)g_ptr_array_unref,
};
