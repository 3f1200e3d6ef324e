#include "prober/infer/findings.h"

#include "base/statistics.h"
#include <math.h>
#include <string.h>

#define LEAST_SURPRISE 0.15
#define NEAR_FASTEST 0.8
#define SAMPLE_ERROR 0.2

void np_findings_note(np_findings *findings, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_ptr_array_add(findings->notes, g_strdup_vprintf(format, arguments));
    va_end(arguments);
}

void np_findings_raise_top(np_findings *findings, const np_logged_round *round)
{
    g_autofree double *rates = g_new(double, round->count + 1);
    size_t count = 0;
    double fastest = 0;
    for (uint32_t i = 0; i < round->count; i++) {
        if (round->flows[i].gbit > 0)
            rates[count++] = round->flows[i].gbit;
        if (np_flow_is_steady(&round->flows[i]))
            fastest = fmax(fastest, round->flows[i].gbit);
    }
    fastest = fmax(fastest, np_median(rates, count));

    /* The fastest of many noisy samples is too high, so those near it are outvoted. */
    size_t first = 0;
    while (first < count && rates[first] < NEAR_FASTEST * fastest)
        first++;
    double top = fmin(np_median(rates + first, count - first), fastest);
    if (top > (1 + SAMPLE_ERROR / sqrt((double)(count - first))) * findings->top_gbit)
        findings->top_gbit = top;
}

bool *np_findings_alone(const np_findings *findings, const np_logged_round *round)
{
    const np_tree *tree = findings->tree;
    bool *alone = g_new0(bool, round->count + 1);
    if (round->crowded || round->kind == NP_ROUND_SHUFFLE || round->kind == NP_ROUND_GAUGE)
        return alone;
    g_autofree uint32_t *flows = g_new0(uint32_t, np_tree_lane_count(tree));
    g_autofree double *load = g_new0(double, np_tree_lane_count(tree));
    uint32_t lanes[NP_MAX_PATH];
    for (const np_logged_flow *flow = round->flows; flow < round->flows + round->count; flow++) {
        for (uint32_t k = np_fabric_path(tree->fabric, flow->from, flow->to, lanes); k-- > 0;) {
            flows[lanes[k]]++;
            load[lanes[k]] += fmax(flow->gbit, 0);
        }
    }
    for (uint32_t i = 0; i < round->count; i++) {
        const np_logged_flow *flow = &round->flows[i];
        /* One that lost the processor to other work did not have the way to itself either. */
        alone[i] = tree->position[flow->from] != NP_NONE && tree->position[flow->to] != NP_NONE &&
                   !((flow->flags & NP_SAMPLE_CPU_BOUND) && np_findings_surprise(findings, flow));
        for (uint32_t k = np_fabric_path(tree->fabric, flow->from, flow->to, lanes); k-- > 0;) {
            uint32_t back = lanes[k] ^ 1;
            alone[i] &= flows[lanes[k]] == 1 && NP_SHORT * NP_ROOM_FOR_ACKS * load[back] <=
                                                    findings->known.lanes[back].gbit;
        }
    }
    return alone;
}

bool np_findings_surprise(const np_findings *findings, const np_logged_flow *flow)
{
    double lone = np_lone_gbit(findings->tree, findings->known.lanes, flow->from, flow->to);
    return lone > 0 &&
           !(fabs(flow->gbit / lone - 1) <= fmax(LEAST_SURPRISE, 4 * findings->known.noise));
}

static void add_sample(np_run *run, np_method method, uint32_t rails, np_sample between_ports)
{
    np_sample sample = between_ports;
    method.from_rail = sample.from % rails;
    method.to_rail = sample.to % rails;
    sample.from /= rails;
    sample.to /= rails;
    np_series_add(np_run_series(run, &method), sample);
}

bool np_findings_outdated(const np_findings *findings, const np_logged_flow *flow, uint32_t round)
{
    uint32_t lanes[NP_MAX_PATH];
    uint32_t count = np_fabric_path(findings->tree->fabric, flow->from, flow->to, lanes);
    for (uint32_t k = 0; findings->priors != NULL && k < count; k++)
        if (round < findings->priors[lanes[k]].since && np_findings_surprise(findings, flow))
            return true;
    return false;
}

static void add_round(np_run *run, const np_findings *findings, const np_engine *engine, uint32_t r)
{
    const np_logged_round *round = &g_array_index(findings->log, np_logged_round, r);
    g_autofree bool *alone = np_findings_alone(findings, round);
    for (uint32_t i = 0; i < round->count; i++) {
        const np_logged_flow *flow = &round->flows[i];
        if (alone[i] && np_findings_outdated(findings, flow, r))
            continue;
        np_method method = {.metric = NP_BANDWIDTH,
                            .loaded = !alone[i],
                            .streams = round->kind == NP_ROUND_SINGLE ? 1 : engine->streams,
                            .gpus = engine->gpus};
        np_sample sample = {flow->from, flow->to, flow->gbit, flow->spread, r + 1, flow->flags};
        add_sample(run, method, engine->rail_count, sample);
        if (!alone[i] || !(flow->retransmits >= 0))
            continue;
        method.metric = NP_RETRANSMITS;
        add_sample(run, method, engine->rail_count,
                   (np_sample){flow->from, flow->to, flow->retransmits, 0, r + 1, 0});
    }
}

static void add_ping(np_run *run, const np_engine *engine, const np_logged_ping *ping)
{
    const np_metric metrics[] = {NP_LATENCY, NP_LATENCY_MIN, NP_LATENCY_P95, NP_LATENCY_P99};
    const float values[] = {ping->p50_us, ping->min_us, ping->p95_us, ping->p99_us};
    bool lost = isnan(ping->p50_us);
    for (size_t i = 0; i < (lost ? 1 : G_N_ELEMENTS(metrics)); i++)
        add_sample(run, (np_method){.metric = metrics[i], .gpus = engine->gpus}, engine->rail_count,
                   (np_sample){ping->from, ping->to, values[i],
                               .flags = lost ? NP_SAMPLE_UNREACHABLE : 0});
}

np_run *np_findings_run(const np_findings *findings, const np_engine *engine,
                        const np_snapshot *snapshot)
{
    np_run *run = np_run_new(NP_RUN_PROBE, engine->name, engine->transport, findings->started);
    for (uint32_t host = 0; host < snapshot->hosts->len; host++)
        np_run_add_host(run, np_snapshot_host(snapshot, host)->name,
                        np_snapshot_host(snapshot, host)->identity);
    g_autoptr(GString) kinds = g_string_new(NULL);
    for (uint32_t r = 0; r < findings->log->len; r++) {
        const np_logged_round *round = &g_array_index(findings->log, np_logged_round, r);
        g_string_append_c(kinds, (char)(round->crowded ? NP_ROUND_SHUFFLE : round->kind));
        add_round(run, findings, engine, r);
    }
    for (guint i = 0; i < findings->idle->len; i++)
        add_ping(run, engine, &g_array_index(findings->idle, np_logged_ping, i));
    np_pairs_set(&run->facts, NP_ROUNDS_FACT, kinds->str);
    np_pairs_set(&run->facts, "netplace", NP_VERSION);
    return run;
}

static void replay_series(GArray **rounds, size_t round_count, const np_series *series,
                          const uint32_t *host, uint32_t rails)
{
    const np_method *method = &series->method;
    if (method->metric != NP_BANDWIDTH || method->from_rail >= rails || method->to_rail >= rails)
        return;
    for (guint i = 0; i < series->samples->len; i++) {
        np_sample sample = g_array_index(series->samples, np_sample, i);
        if (host[sample.from] == NP_NONE || host[sample.to] == NP_NONE ||
            sample.round - 1 >= round_count || !(sample.value > 0))
            continue;
        np_logged_flow flow = {host[sample.from] * rails + method->from_rail,
                               host[sample.to] * rails + method->to_rail,
                               sample.value,
                               sample.spread,
                               NAN,
                               sample.flags};
        g_array_append_val(rounds[sample.round - 1], flow);
    }
}

void np_findings_replay(np_findings *findings, const np_run *run, const np_snapshot *snapshot)
{
    const char *kinds = np_pairs_get(&run->facts, NP_ROUNDS_FACT);
    size_t count = kinds != NULL ? strlen(kinds) : 0;
    g_autofree uint32_t *host = np_snapshot_map_hosts(snapshot, run);
    g_autofree GArray **rounds = g_new0(GArray *, count + 1);
    for (size_t r = 0; r < count; r++)
        rounds[r] = g_array_new(false, false, sizeof(np_logged_flow));
    for (guint i = 0; i < run->series->len; i++)
        replay_series(rounds, count, run->series->pdata[i], host,
                      findings->tree->fabric->rail_count);
    for (size_t r = 0; r < count; r++) {
        np_logged_round round = {.kind = (np_round_kind)kinds[r], .count = rounds[r]->len};
        round.flows = (np_logged_flow *)g_array_free(rounds[r], false);
        np_findings_raise_top(findings, &round);
        g_array_append_val(findings->log, round);
    }
    findings->started = run->started;
}
