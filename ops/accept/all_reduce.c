/* An all-reduce over the hosts that are kept. NCCL's stands for the job's. Any other library adds
 * up on a processor and may use one connection, so there the ring's own flows may speak for it. */
#include "ops/accept/steps.h"
#include "prober/launch/collective.h"
#include <math.h>

#define ITERATION_SECONDS 0.5
#define MOST_BYTES 0x1p32 /* twice of which fits any GPU that is rented for training */
#define PATIENCE_SECONDS 120
#define TRIES 2

typedef struct {
    double bus_gbit; /* NaN if it did not run */
    uint64_t wrong_values;
    bool on_gpus;
    np_error failure;
} outcome;

static np_status time_it(np_engine *engine, const uint32_t *hosts, uint32_t count, double due_gbit,
                         double enough_gbit, outcome *out)
{
    out->on_gpus = engine->gpus > 0;
    np_collective_trial trial = {
        NP_TIME_ALL_REDUCE,
        hosts,
        count,
        (uint64_t)fmin(due_gbit * NP_BYTES_PER_GBIT * ITERATION_SECONDS / 2, MOST_BYTES),
        1,
        out->on_gpus ? 5 : 1,
        PATIENCE_SECONDS};
    for (int attempt = 0; attempt < (out->on_gpus ? TRIES : 1) && !(out->bus_gbit >= enough_gbit);
         attempt++) {
        NP_TRY(np_agents_collective(engine, &trial, &out->failure));
        out->bus_gbit = fmax(out->bus_gbit, trial.bus_gbit);
        out->wrong_values += trial.wrong_values;
    }
    return NP_OK;
}

/* A probe overrides some of NCCL's settings, and a job's all-reduce must have the user's. */
static np_status time_as_job(const np_acceptance *self, const GArray *hosts, double due_gbit,
                             double enough_gbit, outcome *out)
{
    g_autoptr(np_snapshot) named = np_snapshot_new(np_date_now());
    g_autofree uint32_t *order = g_new(uint32_t, hosts->len);
    for (guint i = 0; i < hosts->len; i++) {
        const np_host *host = np_snapshot_host(self->snapshot, g_array_index(hosts, uint32_t, i));
        order[i] = np_snapshot_add_host(named, host->name);
        np_pairs_set_all(&np_snapshot_host(named, order[i])->labels, &host->labels);
    }
    g_autoptr(np_engine) engine = NULL;
    NP_TRY(np_agents_start_as_job(named, &self->request->probe.launch, self->test->progress, true,
                                  &engine, &out->failure));
    return time_it(engine, order, hosts->len, due_gbit, enough_gbit, out);
}

static char *by_nccl_tests(const np_acceptance *self, const GArray *hosts)
{
    GString *command = g_string_new("mpirun --host ");
    for (guint i = 0; i < hosts->len; i++) {
        const np_host *host = np_snapshot_host(self->snapshot, g_array_index(hosts, uint32_t, i));
        g_string_append_printf(command, "%s%s:%u", i > 0 ? "," : "", host->name, host->gpu_count);
    }
    return g_string_free(g_string_append(command, " all_reduce_perf -b 4G -e 4G -g 1"), false);
}

static void report(np_acceptance *self, const GArray *hosts, const np_rate_result *ring,
                   const outcome *timed, bool for_gpus)
{
    uint32_t rails = self->test->engine.rail_count;
    double least = (1 - np_ring_tolerance(&self->test->promise)) * rails * ring->promised_gbit;
    bool by_ring =
        !timed->on_gpus && !(timed->bus_gbit >= least) && !(timed->bus_gbit >= rails * ring->gbit);
    np_rate_result result = {ring->verdict, by_ring ? rails * ring->gbit : timed->bus_gbit,
                             rails * ring->promised_gbit, .cpu_bound = ring->cpu_bound};
    if (result.gbit >= least)
        result.verdict = NP_RATE_MET;
    else if (timed->on_gpus)
        result.verdict = NP_RATE_SHORT;
    np_criterion *criterion = np_criterion_of_rate(self, "all-reduce", &result);
    if (for_gpus && isnan(timed->bus_gbit)) {
        criterion->grade = ring->verdict == NP_RATE_SHORT ? criterion->grade : NP_UNKNOWN;
        np_criterion_say(criterion, NP_UNKNOWN,
                         "a ring of flows carries %s, but no library ran it: %s",
                         np_quantity(rails * ring->gbit, NP_RATE).text, timed->failure.message);
    } else if (timed->wrong_values > 0) {
        np_criterion_say(criterion, NP_FAIL, "%" G_GUINT64_FORMAT " values arrived wrong",
                         timed->wrong_values);
    } else {
        np_criterion_say(criterion, NP_PASS,
                         "%s %s over %u hosts, %.0f%% of what the links allow%s",
                         by_ring ? "its ring of flows carries" : "a bus bandwidth of",
                         np_quantity(result.gbit, NP_RATE).text, hosts->len,
                         100 * result.gbit / result.promised_gbit, np_why_unknown(self, &result));
    }
    np_criterion_fails_by(self, criterion, timed->on_gpus ? NULL : ring->routes);
    if (criterion->grade == NP_FAIL && timed->on_gpus)
        g_array_index(criterion->faults, np_shortcoming, 0).reproduce = by_nccl_tests(self, hosts);
}

np_status np_judge_all_reduce(np_acceptance *self, np_engine *engine, const GArray *hosts,
                              const np_rate_result *ring, np_error *err)
{
    if (hosts->len < 2 || !(ring->gbit > 0)) {
        np_criterion *criterion = np_criterion_add(self, "all-reduce", true);
        bool broken = ring->verdict == NP_RATE_SHORT;
        np_criterion_say(criterion, broken ? NP_FAIL : NP_UNKNOWN, "%s",
                         broken ? "a flow of its ring carries nothing"
                                : "it takes two sound hosts");
        np_criterion_fails_by(self, criterion, ring->routes);
        return NP_OK;
    }
    np_progress_step(self->test->progress, "timing an all-reduce", NAN);
    uint32_t rails = self->test->engine.rail_count;
    double enough = (1 - np_ring_tolerance(&self->test->promise)) * rails * ring->promised_gbit;
    outcome timed = {NAN};
    np_status status =
        engine != NULL
            ? time_it(engine, (const uint32_t *)hosts->data, hosts->len, ring->gbit, enough, &timed)
            : time_as_job(self, hosts, rails * ring->gbit, enough, &timed);
    if (np_progress_cancelled(self->test->progress))
        return np_error_set(err, NP_EINTERRUPTED, "interrupted; no verdict was stored");
    timed.on_gpus &= status == NP_OK;
    report(self, hosts, ring, &timed, engine == NULL);
    return NP_OK;
}
