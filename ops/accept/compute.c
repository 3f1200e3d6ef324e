/* Holds each GPU's matrix products against those of its model's other GPUs, and reads its clock
 * while it is hot. If any is in doubt all are loaded again, and a fault must show both times. */
#include "prober/launch/compute.h"
#include "matrix/readings.h"
#include "ops/accept/steps.h"
#include "prober/wire/message.h"
#include <math.h>

#define LOAD_SECONDS 3.0
#define LONGEST_LOAD_SECONDS 900.0 /* half of what an idle agent waits */
#define LOADS 2
#define FEWEST_PEERS 2

/* NVML's reasons of a hardware slowdown, heat and the power brake. A power cap is usual. */
#define SLOWED_BY_FAULT (NP_GPU_SLOWED & ~0x4U)

typedef struct {
    np_grade grade;
    char *text;
    bool beyond_doubt;
} complaint;

static const char *model_of(const np_acceptance *self, const np_compute_result *result)
{
    return np_snapshot_host(self->snapshot, result->host)->gpus[result->gpu].model ?: "";
}

/* The GPUs of one model that computed. */
typedef struct {
    double usual;
    guint count, wrong;
} peers;

static peers peers_of(const np_acceptance *self, const GArray *results, const char *model)
{
    g_autofree double *rates = g_new(double, results->len);
    peers found = {0};
    for (guint i = 0; i < results->len; i++) {
        const np_compute_result *one = &g_array_index(results, np_compute_result, i);
        if (one->failure != NULL || !g_str_equal(model_of(self, one), model))
            continue;
        rates[found.count++] = one->teraflops;
        found.wrong += one->wrong_values > 0;
    }
    found.usual = np_usual_value(rates, found.count);
    return found;
}

static char *miscalculation(const np_compute_result *one)
{
    return g_strdup_printf("computed %.0f values wrong", one->wrong_values);
}

static complaint find_fault(const np_acceptance *self, const np_compute_result *one, peers others)
{
    double clock = np_gpu_reading(self->heated, one->host, one->gpu, NP_READING_GPU_CLOCK);
    double reasons = np_gpu_reading(self->heated, one->host, one->gpu, NP_READING_GPU_THROTTLE);
    g_autofree char *at = isnan(clock) ? g_strdup("") : g_strdup_printf(" at %.0f MHz", clock);
    if (one->lost)
        return (complaint){others.count > 0 ? NP_FAIL : NP_UNKNOWN,
                           g_strdup_printf("was lost with its host: %s", one->failure), true};

    /* What most GPUs get wrong is the library's way of rounding. */
    if (one->wrong_values > 0 && 2 * others.wrong <= others.count)
        return (complaint){NP_FAIL, miscalculation(one), true};
    if ((uint32_t)fmax(reasons, 0) & SLOWED_BY_FAULT)
        return (complaint){NP_FAIL,
                           g_strdup_printf("runs%s, slowed by heat or by its hardware", at)};
    if (one->failure != NULL)
        return (complaint){one->loaded && others.count > 0 ? NP_FAIL : NP_UNKNOWN,
                           g_strdup_printf("did not compute: %s", one->failure)};

    if (one->wrong_values > 0)
        return (complaint){NP_UNKNOWN, miscalculation(one)};
    if (one->teraflops >= (1 - np_shared_tolerance(&self->test->promise)) * others.usual)
        return (complaint){NP_PASS};
    bool shared = np_gpu_reading(self->heated, one->host, one->gpu, NP_READING_GPU_PROCESSES) > 1;
    return (complaint){shared ? NP_UNKNOWN : NP_FAIL,
                       g_strdup_printf("does %.3g TFLOPS%s, where %.3g is usual%s", one->teraflops,
                                       at, others.usual,
                                       shared ? "; another process uses it" : "")};
}

static void report(np_acceptance *self, np_criterion *criterion, const np_compute_result *one,
                   complaint fault)
{
    np_criterion_fault(
        self, criterion,
        (np_shortcoming){fault.grade, one->host, NP_NONE,
                         g_strdup_printf("has GPU %u, which %s", one->gpu, fault.text),
                         np_reproduce_on(self, one->host,
                                         "dcgmi diag -r 3 -i %u; nvidia-smi -i %u "
                                         "-q -d CLOCK,PERFORMANCE",
                                         one->gpu, one->gpu)},
        NP_UNHEALTHY);
}

/* `strikes` counts the loads that found a GPU at fault. Returns whether one needs another. */
static bool judge_load(np_acceptance *self, np_criterion *criterion, const GArray *results,
                       int load, int *strikes)
{
    g_autoptr(GHashTable) models = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
    g_autofree complaint *faults = g_new0(complaint, results->len);
    const np_compute_result *all = (const np_compute_result *)results->data;
    bool again = false, computed = false;
    for (guint i = 0; i < results->len; i++) {
        const char *model = model_of(self, &all[i]);
        if (!g_hash_table_contains(models, model)) {
            peers found = peers_of(self, results, model);
            g_hash_table_insert(models, (char *)model, g_memdup2(&found, sizeof found));
        }
        faults[i] = find_fault(self, &all[i], *(peers *)g_hash_table_lookup(models, model));
        again |= faults[i].grade == NP_FAIL && !faults[i].beyond_doubt && load < LOADS;
        computed |= all[i].failure == NULL;
    }
    for (guint i = 0; i < results->len; i++) {
        g_autofree char *text = faults[i].text;
        int *own = &strikes[all[i].host * NP_WIRE_MAX_RAILS + all[i].gpu % NP_WIRE_MAX_RAILS];
        if (*own > 0 && all[i].failure != NULL)
            faults[i].grade = NP_FAIL;
        bool failed = faults[i].grade == NP_FAIL, proof = failed && faults[i].beyond_doubt;
        if (text == NULL || *own >= LOADS || (!computed && !failed))
            continue;
        *own += proof ? LOADS : failed;
        if (failed && *own < LOADS)
            faults[i].grade = NP_REMARK;
        if (proof || !again)
            report(self, criterion, &all[i], faults[i]);
    }
    return again;
}

static void sum_up(np_criterion *criterion, const GArray *results, double seconds)
{
    g_autofree double *rates = g_new(double, results->len);
    const char *failure = "no agent runs on the hosts";
    guint computed = 0;
    for (guint i = 0; i < results->len; i++) {
        const np_compute_result *one = &g_array_index(results, np_compute_result, i);
        rates[i] = one->teraflops;
        computed += one->failure == NULL;
        failure = one->failure ?: failure;
    }
    criterion->required = computed > 0 && results->len >= FEWEST_PEERS;
    if (computed == 0)
        np_criterion_say(criterion, NP_UNKNOWN, "no GPU could be loaded: %s", failure);
    else
        np_criterion_say(criterion, computed < FEWEST_PEERS ? NP_UNKNOWN : NP_PASS,
                         "%u of %u GPUs multiplied for %s; the median does %.3g TFLOPS in FP16",
                         computed, results->len, np_quantity(seconds, NP_DURATION).text,
                         np_usual_value(rates, results->len));
}

np_status np_judge_compute(np_acceptance *self, np_engine *engine, np_error *err)
{
    double seconds = fmin(fmax(self->request->soak_s, LOAD_SECONDS), LONGEST_LOAD_SECONDS);
    np_criterion *criterion = np_criterion_add(self, "compute", false);
    g_autofree int *strikes = g_new0(int, (size_t)engine->host_count *NP_WIRE_MAX_RAILS);
    for (int load = 1;; load++) {
        g_autoptr(np_run) readings = np_run_new(NP_RUN_CHECK, "", "", 0);
        g_autoptr(GArray) results = NULL;
        NP_TRY(np_agents_compute(engine, seconds, readings, &results, err));
        np_inspection_free(self->heated);
        self->heated = np_inspection_new(readings, self->snapshot);
        if (!judge_load(self, criterion, results, load, strikes)) {
            sum_up(criterion, results, seconds);
            return NP_OK;
        }
    }
}
