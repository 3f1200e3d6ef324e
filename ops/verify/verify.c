#include "ops/verify/verify.h"

#include "base/statistics.h"
#include "ops/probe/part.h"
#include "placer/traffic.h"
#include <math.h>

enum { MOST_REPEATS = 1000, MOST_FLOWS_A_HOST = 256, MOST_PACED_FLOWS_A_HOST = 32 };

/* How much longer than predicted a phase may take before it counts as stalled. */
#define PATIENCE 10

typedef struct {
    uint32_t repeats;
    double step_limit;
    bool despite_reservations;
} verify_settings;

const np_option_group np_verify_options = {
    "Timing",
    (const np_option[]){
        {"repeats", NP_OPTION_COUNT, "N", "3", "how many steps to time in each order",
         NP_INTO(verify_settings, repeats)},
        {"step-limit", NP_OPTION_DURATION, "TIME", "5s",
         "where a step would take longer, send a share of the bytes and scale the times up",
         NP_INTO(verify_settings, step_limit)},
        {"despite-reservations", NP_OPTION_FLAG, NULL, NULL,
         "also load links that reserved hosts use, which slows their jobs", .local = true,
         NP_INTO(verify_settings, despite_reservations)},
        {0},
    },
};

typedef struct {
    const uint32_t *hosts; /* by position */
    double predicted_s;
    double measured_s; /* the median step */
    double least_s, most_s;
    bool cpu_bound;
} timed_order;

typedef struct {
    np_placed_job *placed;
    np_current current;
    timed_order chosen, given;
    GArray *sweep; /* np_collective_trial */
    char *engine;
    verify_settings asked;
    double scale; /* the share of the job's bytes that was sent; the times are for all of them */
} verification;

typedef struct {
    verification *result;
    np_progress *progress;
    const np_snapshot *snapshot;
    np_engine *engine;
    uint32_t *agent_of; /* by the snapshot's host */
    const np_traffic *traffic;
} replay;

static void verification_clear(verification *result)
{
    np_placed_job_free(result->placed);
    np_current_clear(&result->current);
    g_clear_pointer(&result->sweep, g_array_unref);
    g_free(result->engine);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(verification, verification_clear)

static np_status explain_failure(const replay *self, const uint32_t *hosts, const np_job_flow *flow,
                                 np_error *err)
{
    const uint32_t ends[] = {hosts[flow->from], hosts[flow->to]};
    for (size_t i = 0; i < G_N_ELEMENTS(ends); i++) {
        const char *cause = self->engine->ops->lost(self->engine, self->agent_of[ends[i]]);
        if (cause != NULL)
            return np_error_set(err, NP_EFAILED, "%s: %s",
                                np_snapshot_host(self->snapshot, ends[i])->name, cause);
    }
    return np_error_set(err, NP_EFAILED, "the traffic from %s to %s did not all arrive",
                        np_snapshot_host(self->snapshot, ends[0])->name,
                        np_snapshot_host(self->snapshot, ends[1])->name);
}

/* Adds the time of the phase's last flow to `seconds`. */
static np_status time_phase(const replay *self, const np_traffic_phase *phase, timed_order *order,
                            double *seconds, np_error *err)
{
    double scale = self->result->scale;
    g_autofree np_probe_flow *flows = g_new0(np_probe_flow, phase->flow_count);
    for (size_t i = 0; i < phase->flow_count; i++) {
        const np_job_flow *flow = &phase->flows[i];
        flows[i].route = (np_route){self->agent_of[order->hosts[flow->from]],
                                    self->agent_of[order->hosts[flow->to]], flow->rail, flow->rail};
        flows[i].bytes = (uint64_t)ceil(flow->bytes * scale);
    }
    double expected = order->predicted_s * scale;
    bool paced = phase->flow_count <= (size_t)MOST_PACED_FLOWS_A_HOST * self->traffic->host_count;
    np_round round = {flows, phase->flow_count, .min_seconds = paced ? expected : 0,
                      .max_seconds = PATIENCE * (1 + expected)};
    NP_TRY(self->engine->ops->run(self->engine, &round, err));
    if (np_progress_cancelled(self->progress))
        return np_error_set(err, NP_EINTERRUPTED, "interrupted");
    double longest = 0;
    for (size_t i = 0; i < phase->flow_count; i++) {
        if (flows[i].flags & (NP_SAMPLE_FAILED | NP_SAMPLE_UNREACHABLE) || !(flows[i].seconds >= 0))
            return explain_failure(self, order->hosts, &phase->flows[i], err);
        longest = fmax(longest, flows[i].seconds);
        order->cpu_bound |= (flows[i].flags & NP_SAMPLE_CPU_BOUND) != 0;
    }
    *seconds += longest / scale;
    return NP_OK;
}

/* The orders take turns, so that a passing disturbance does not fall on one of them alone. */
static np_status time_orders(const replay *self, np_error *err)
{
    uint32_t repeats = self->result->asked.repeats;
    timed_order *orders[] = {&self->result->chosen, &self->result->given};
    g_autofree double *steps = g_new0(double, 2 * (size_t)repeats);
    for (uint32_t turn = 0; turn < 2 * repeats; turn++) {
        np_progress_step(self->progress, "timing steps", turn / (2.0 * repeats));
        for (uint32_t phase = 0; phase < self->traffic->phase_count; phase++)
            NP_TRY(time_phase(self, &self->traffic->phases[phase], orders[turn % 2],
                              &steps[turn % 2 * repeats + turn / 2], err));
    }
    np_progress_step(self->progress, "timing steps", 1);
    for (size_t i = 0; i < G_N_ELEMENTS(orders); i++) {
        orders[i]->measured_s = np_median(steps + i * repeats, repeats);
        orders[i]->least_s = np_quantile(steps + i * repeats, repeats, 0);
        orders[i]->most_s = np_quantile(steps + i * repeats, repeats, 1);
    }
    return NP_OK;
}

static np_status check_traffic(const np_traffic *traffic, np_error *err)
{
    if (traffic->phase_count == 0)
        return np_error_set(err, NP_EINVAL, "this job sends nothing between hosts");
    for (uint32_t i = 0; i < traffic->phase_count; i++)
        if (traffic->phases[i].flow_count > (size_t)MOST_FLOWS_A_HOST * traffic->host_count)
            return np_error_set(err, NP_ETOOBIG,
                                "the %s has more than %d flows a host, the most that can be timed",
                                traffic->phases[i].name, MOST_FLOWS_A_HOST);
    return NP_OK;
}

static np_status run_on_agents(np_context *context, const np_options *options,
                               const np_snapshot *reachable, verification *result, np_error *err)
{
    const np_snapshot *snapshot = np_network_snapshot(result->placed->placement->network);
    g_autoptr(np_snapshot) loaded = np_snapshot_new(snapshot->created);
    g_autofree uint32_t *agent_of = g_new0(uint32_t, snapshot->hosts->len);
    for (uint32_t i = 0; i < 2 * result->placed->job->host_count; i++) {
        uint32_t host = (i % 2 ? result->given : result->chosen).hosts[i / 2];
        const char *name = np_snapshot_host(snapshot, host)->name;
        if (reachable != NULL && np_snapshot_find_host(reachable, name) == NP_NONE)
            return np_error_set(err, NP_EINVAL,
                                "%s is not in the inventory of cluster %s; list hosts that are",
                                name, context->cluster);
        agent_of[host] = np_snapshot_add_host(loaded, name);
    }
    g_autoptr(np_lock) lock = NULL;
    g_autoptr(np_engine) engine = NULL;
    g_autoptr(np_traffic) traffic = NULL;
    if (!result->asked.despite_reservations)
        NP_TRY(np_probe_refuse_reserved(context, loaded, err));
    NP_TRY(np_context_lock(context, "verify", 0, &lock, err));
    np_launch_settings launch = np_launch_settings_read(options);
    NP_TRY(np_agents_start_as_job(loaded, &launch, context->progress, result->sweep->len > 0,
                                  &engine, err));
    NP_TRY(np_traffic_new(result->placed->job, engine->rail_count, NP_NONE, &traffic, err));
    NP_TRY(check_traffic(traffic, err));
    result->engine = g_strdup(engine->name);
    const char *measured =
        np_matrix_chosen(np_network_matrix(result->placed->placement->network), NP_BANDWIDTH)
            .transport;
    if (measured != NULL && !g_str_equal(measured, engine->transport))
        np_progress_note(context->progress,
                         "The predictions rest on samples over %s, and this run uses %s.", measured,
                         engine->transport);
    NP_TRY(time_orders(&(replay){result, context->progress, snapshot, engine, agent_of, traffic},
                       err));
    g_autofree uint32_t *ranked = g_new0(uint32_t, traffic->host_count);
    for (uint32_t i = 0; i < traffic->host_count; i++)
        ranked[i] = agent_of[result->chosen.hosts[i]];
    return np_collectives_run(result->sweep, engine, ranked, traffic->host_count,
                              result->asked.step_limit, context->progress, err);
}

static np_status choose_orders(np_context *context, const np_options *options, verification *result,
                               np_error *err)
{
    NP_TRY(np_current_load(context, options, &result->current, err));
    np_network *network = result->current.network;
    const np_placed_job *listed = result->current.priced;
    NP_TRY(np_op_place(context, result->current.request, &result->placed, err));
    const np_placement *chosen = result->placed->placement;
    result->chosen = (timed_order){chosen->hosts, chosen->price.seconds};
    result->given = (timed_order){chosen->given_hosts, chosen->given.seconds};
    if (listed != NULL)
        result->given = (timed_order){listed->placement->hosts, listed->placement->price.seconds};
    if (result->given.hosts == NULL || !np_matrix_has(np_network_matrix(network), NP_BANDWIDTH))
        return np_error_set(err, NP_EINVAL,
                            "this snapshot cannot predict a step's time; run netplace probe first");
    if (isinf(result->given.predicted_s))
        return np_error_set(
            err, NP_EINVAL,
            "the order as given sends over a pair that is unreachable; name another with --order");
    return NP_OK;
}

static void add_order(cJSON *json, const char *key, const timed_order *order,
                      const np_placement *placement)
{
    cJSON *entry = cJSON_AddObjectToObject(json, key);
    cJSON_AddNumberToObject(entry, "predicted_seconds", order->predicted_s);
    cJSON_AddNumberToObject(entry, "measured_seconds", order->measured_s);
    cJSON_AddNumberToObject(entry, "least_seconds", order->least_s);
    cJSON_AddNumberToObject(entry, "most_seconds", order->most_s);
    cJSON_AddBoolToObject(entry, "processor_bound", order->cpu_bound);
    cJSON *hosts = cJSON_AddArrayToObject(entry, "hosts");
    for (uint32_t i = 0; i < placement->host_count; i++)
        np_json_append_text(
            hosts,
            np_snapshot_host(np_network_snapshot(placement->network), order->hosts[i])->name);
}

static cJSON *verification_to_json(const verification *result)
{
    cJSON *json = cJSON_CreateObject();
    np_json_add_text(json, "engine", result->engine);
    cJSON_AddNumberToObject(json, "repeats", result->asked.repeats);
    cJSON_AddNumberToObject(json, "share_sent", result->scale);
    add_order(json, "chosen", &result->chosen, result->placed->placement);
    add_order(json, "given", &result->given, result->placed->placement);
    cJSON_AddItemToObject(json, "collectives", np_collectives_to_json(result->sweep));
    return json;
}

np_status np_op_verify(np_context *context, const np_options *options, const np_snapshot *reachable,
                       cJSON **out, np_error *err)
{
    g_auto(verification) result = {0};
    np_options_bind(options, &np_verify_options, &result.asked);
    double limit = result.asked.step_limit;
    if (result.asked.repeats < 1 || result.asked.repeats > MOST_REPEATS || limit == 0)
        return np_error_set(err, NP_EINVAL, "--repeats is 1 to %d, and --step-limit is more than 0",
                            MOST_REPEATS);
    NP_TRY(np_collectives_plan(options, &result.sweep, err));
    NP_TRY(choose_orders(context, options, &result, err));
    result.scale = fmin(limit / fmax(result.chosen.predicted_s, result.given.predicted_s), 1);
    NP_TRY(run_on_agents(context, options, reachable, &result, err));
    *out = verification_to_json(&result);
    return NP_OK;
}
