/* Plan a round, run it, add it to the recording, fit the fabric, and ask what is still in doubt. */
#include "prober/plan/survey.h"

#include "base/units.h"
#include "prober/infer/held_out.h"
#include "prober/infer/report.h"
#include "prober/plan/compare.h"
#include "prober/plan/links.h"
#include "prober/plan/traffic.h"
#include <math.h>
#include <string.h>

#define MAX_SWEEP_PAIRS (1U << 24)
#define JOB_ROUNDS 8
#define MANY_PORTS 400
#define ROUNDS_A_FIT 3
#define SUSTAIN_STEP_SECONDS 5.0 /* between chances to stop */
#define FEWEST_SHARED_FLOWS 8    /* fewer would hardly fill a shared link */

struct np_survey {
    np_engine *engine;
    np_survey_settings settings;
    np_progress *progress;
    np_recording *recording;
    np_fabric *declared, *known;
    np_planner planner;
    double crowded_gbit; /* of a flow, if the last round was the first to wait for processors */
    bool bound_alone;
};

typedef struct {
    np_draft *(*plan)(np_planner *planner);
    const char *stage;
} question;

/* The first that has anything to ask gets the next round. */
static const question mapping[] = {
    {np_plan_control, "looking for hash collisions"},
    {np_plan_quiet_ports, "finding the hosts that answer"},
    {np_plan_pings, "timing idle paths"},
    {np_plan_first_permutations, "looking for shared links"},
    {np_plan_few_ports, "measuring NICs"},
    {np_plan_more_permutations, "looking for shared links"},
    {np_plan_ports, "measuring NICs"},
    {np_plan_saturation, "measuring shared links"},
    {np_plan_one_stream, "looking for hash collisions"},
    {np_plan_doubted_pairs, "retesting slow pairs"},
    {0},
};
static const question remeasuring[] = {
    {np_plan_quiet_ports, "finding the hosts that answer"},
    {np_plan_ports, "measuring NICs"},
    {np_plan_saturation, "measuring shared links"},
    {np_plan_doubted_pairs, "retesting slow pairs"},
    {0},
};
static const question testing[] = {{np_plan_held_out, "testing the answer"}, {0}};

static bool have_same_switches(const np_tree *a, const np_tree *b)
{
    bool same = a->fabric->switch_count == b->fabric->switch_count;
    for (uint32_t node = 0; same && node < a->fabric->switch_count; node++)
        same = a->nodes[node].key == b->nodes[node].key;
    return same;
}

/* What was asked of uplinks is forgotten if they are other links now. */
static void fit_anew(np_survey *survey)
{
    np_planner *planner = &survey->planner;
    g_autoptr(np_fit) old = planner->fit;
    planner->fit = np_fit_new(survey->recording, survey->known);
    const np_tree *tree = planner->fit->tree;
    if (old != NULL && (survey->known != NULL || have_same_switches(old->tree, tree)))
        return;
    uint32_t count = 2 * np_fabric_link_count(tree->fabric);
    planner->doubts = g_renew(np_link_doubt, planner->doubts, count + 1);
    for (uint32_t link = old != NULL ? 2 * tree->port_count : 0; link < count; link++)
        planner->doubts[link] = (np_link_doubt){survey->known == NULL};
}

static void note_lost_hosts(np_survey *survey)
{
    for (uint32_t host = 0; host < survey->engine->host_count; host++)
        survey->recording->lost[host] = survey->engine->ops->lost(survey->engine, host) != NULL;
}

static void start_over(np_survey *survey)
{
    note_lost_hosts(survey);
    g_clear_pointer(&survey->planner.fit, np_fit_free);
    fit_anew(survey);
}

np_survey *np_survey_new(np_engine *engine, const np_survey_settings *settings,
                         np_progress *progress)
{
    np_survey *survey = g_new(np_survey, 1);
    np_recording *recording =
        np_recording_new(engine->name, engine->transport, engine->host_count, engine->rail_count);
    recording->seed = settings->seed;
    recording->started = np_date_now();
    recording->streams = engine->streams;
    recording->gpus = engine->gpus;
    *survey = (np_survey){engine, *settings, progress, recording,
                          .planner = {recording, .random = np_random_seeded(settings->seed, 0),
                                      .most_gbit = settings->shared_machine ? 0 : INFINITY}};
    start_over(survey);
    return survey;
}

void np_survey_free(np_survey *survey)
{
    if (survey == NULL)
        return;
    np_fit_free(survey->planner.fit);
    g_free(survey->planner.doubts);
    np_pair_map_clear(&survey->planner.pinged);
    np_recording_free(survey->recording);
    np_fabric_free(survey->declared);
    np_fabric_free(survey->known);
    g_free(survey);
}

void np_survey_declare(np_survey *survey, const np_fabric *declared)
{
    np_fabric_free(survey->declared);
    survey->declared = np_fabric_copy(declared);
}

static np_port_pair ports_of(const np_survey *survey, np_route route)
{
    uint32_t rails = survey->engine->rail_count;
    return (np_port_pair){route.from * rails + route.from_rail, route.to * rails + route.to_rail};
}

static void record(np_survey *survey, const np_draft *draft, const np_round *round)
{
    np_recorded_round kept = {draft->kind,
                              draft->depth,
                              (uint32_t)round->flow_count,
                              (uint32_t)round->ping_count,
                              g_new(np_recorded_flow, round->flow_count),
                              g_new(np_recorded_ping, round->ping_count)};
    uint32_t usual = survey->recording->streams = survey->engine->streams;
    for (size_t i = 0; i < round->flow_count; i++) {
        const np_probe_flow *flow = &round->flows[i];
        np_port_pair pair = ports_of(survey, flow->route);
        kept.flows[i] = (np_recorded_flow){pair.from,
                                           pair.to,
                                           flow->streams > 0 && usual > 0 ? flow->streams : usual,
                                           (float)flow->gbit,
                                           (float)fmax(flow->spread, 0),
                                           (float)flow->retransmits,
                                           flow->flags};
    }
    for (size_t i = 0; i < round->ping_count; i++) {
        const np_probe_ping *ping = &round->pings[i];
        np_port_pair pair = ports_of(survey, ping->route);
        kept.pings[i] = (np_recorded_ping){pair.from,           pair.to,
                                           (float)ping->min_us, (float)ping->p50_us,
                                           (float)ping->p95_us, (float)ping->p99_us};
    }
    np_recording_add(survey->recording, kept);
    note_lost_hosts(survey);
}

/* Where hosts share their processors, later rounds move less if this one's flows had to wait, and a
 * little more if they did not. If moving less does not speed the flows up, each host is bound by a
 * processor of its own, and all may send at once. */
static void pace(np_survey *survey, const GArray *flows)
{
    np_planner *planner = &survey->planner;
    double gbit = 0;
    guint waited = 0;
    for (guint i = 0; i < flows->len; i++) {
        gbit += fmax(g_array_index(flows, np_probe_flow, i).gbit, 0);
        waited += (g_array_index(flows, np_probe_flow, i).flags & NP_SAMPLE_CPU_BOUND) != 0;
    }
    double least = FEWEST_SHARED_FLOWS * planner->fit->usual.gbit;
    if (flows->len == 0 || survey->bound_alone)
        return;
    if (planner->most_gbit == 0)
        planner->most_gbit = fmax(2 * least, gbit);
    if (3 * waited <= flows->len) {
        planner->most_gbit *= gbit > 0.8 * planner->most_gbit ? 1.1 : 1;
    } else if (isinf(planner->most_gbit)) {
        survey->crowded_gbit = gbit / flows->len;
        planner->most_gbit = fmax(gbit / 2, least);
        return;
    } else {
        survey->bound_alone =
            gbit / flows->len < (1 + planner->fit->usual.tolerance) * survey->crowded_gbit;
        planner->most_gbit =
            survey->bound_alone ? INFINITY : fmax(0.85 * planner->most_gbit, least);
    }
    survey->crowded_gbit = 0;
}

static bool keeps_the_tree(const np_survey *survey, np_round_kind kind)
{
    const np_fit *fit = survey->planner.fit;
    for (uint32_t port = 0; port < fit->tree->port_count; port++) {
        const np_capacity *ways = &fit->capacities[2 * (size_t)port];
        if (MAX(ways[0].changed_in, ways[1].changed_in) == survey->recording->rounds->len ||
            (fit->tree->position[port] != NP_NONE && !np_port_is_usable(&fit->liveness, port)))
            return false;
    }
    return kind != NP_ROUND_IDLE && !np_round_is_permutation(kind);
}

static bool must_stop(np_survey *survey)
{
    survey->recording->cut_short |=
        np_progress_cancelled(survey->progress) ||
        (survey->settings.deadline > 0 && np_clock() > survey->settings.deadline);
    return survey->recording->cut_short;
}

static np_status measure(np_survey *survey, const np_draft *draft, np_error *err)
{
    np_round round = {(np_probe_flow *)draft->flows->data,
                      draft->flows->len,
                      (np_probe_ping *)draft->pings->data,
                      draft->pings->len,
                      draft->seconds,
                      draft->seconds};
    NP_TRY(survey->engine->ops->run(survey->engine, &round, err));

    /* A round that was cancelled ended early, and its rates mean nothing. */
    if (np_progress_cancelled(survey->progress))
        return NP_OK;
    record(survey, draft, &round);
    return survey->settings.after_round != NULL
               ? survey->settings.after_round(survey->settings.self, err)
               : NP_OK;
}

/* Takes the draft over. */
static np_status run_round(np_survey *survey, np_draft *planned, np_error *err)
{
    g_autoptr(np_draft) draft = planned;
    if (draft == NULL || must_stop(survey))
        return NP_OK;
    NP_TRY(measure(survey, draft, err));

    /* On a large fabric a fit costs as much as a round, and one round of these changes little. */
    if ((draft->kind == NP_ROUND_FOCUSED || draft->kind == NP_ROUND_MATCHED) &&
        draft->tree->attached > MANY_PORTS && survey->recording->rounds->len % ROUNDS_A_FIT != 0)
        return NP_OK;
    if (draft->kind != NP_ROUND_IDLE && !np_round_is_permutation(draft->kind))
        np_fit_update(survey->planner.fit);
    if (!keeps_the_tree(survey, draft->kind))
        fit_anew(survey);
    pace(survey, draft->flows);
    return NP_OK;
}

/* Every question limits its own rounds. This limit holds even if the tree never stops changing. */
static uint32_t most_rounds(const np_survey *survey)
{
    uint32_t ports = np_recording_ports(survey->recording);
    return 60 + 20 * g_bit_storage(ports) + (isinf(survey->planner.most_gbit) ? 0 : ports);
}

static np_status settle(np_survey *survey, const question *questions, np_error *err)
{
    for (const question *next = questions; next->plan != NULL;) {
        np_draft *draft = next->plan(&survey->planner);
        if (draft == NULL) {
            next++;
            continue;
        }
        if (must_stop(survey) ||
            (questions != testing &&
             survey->recording->rounds->len >= survey->planner.first_round + most_rounds(survey))) {
            np_draft_free(draft);
            return NP_OK;
        }
        np_progress_step(survey->progress, next->stage, NAN);
        NP_TRY(run_round(survey, draft, err));
        next = questions;
    }
    return NP_OK;
}

/* A host that dies at any time before this is never placed. */
static np_status call_the_roll(np_survey *survey, np_error *err)
{
    static const question quiet[] = {{np_plan_quiet_ports, "finding the hosts that answer"}, {0}};
    NP_TRY(run_round(survey, np_plan_liveness(&survey->planner), err));
    return settle(survey, quiet, err);
}

/* The fit stays as it is meanwhile, since these can be very many rounds. */
static np_status load_pairs(np_survey *survey, np_round_kind kind, GArray *waiting, uint32_t most,
                            const char *stage, np_error *err)
{
    double seconds = kind == NP_ROUND_SUSTAINED ? survey->settings.sustain_seconds : 0;
    uint32_t steps = seconds > 0 ? (uint32_t)fmax(4, ceil(seconds / SUSTAIN_STEP_SECONDS)) : 1;
    double total = waiting->len;
    for (uint32_t turn = 0; turn < most && waiting->len > 0 && !must_stop(survey); turn++) {
        double done = total - waiting->len;
        g_autoptr(np_draft) draft = np_plan_listed_pairs(&survey->planner, kind, waiting);
        for (uint32_t step = 0; draft != NULL && step < steps && !must_stop(survey); step++) {
            np_progress_step(survey->progress, stage,
                             (done + (double)draft->flows->len * step / steps) / total);
            draft->seconds = seconds / steps;
            NP_TRY(measure(survey, draft, err));
        }
    }
    fit_anew(survey);
    survey->planner.first_round = survey->recording->rounds->len;
    return NP_OK;
}

static np_status measure_every_pair(np_survey *survey, np_error *err)
{
    uint32_t ports = np_recording_ports(survey->recording);
    uint32_t rails = survey->engine->rail_count;
    if ((uint64_t)ports * survey->engine->host_count > MAX_SWEEP_PAIRS)
        return np_error_set(err, NP_ETOOBIG, "an exhaustive probe takes at most %u pairs",
                            MAX_SWEEP_PAIRS);
    g_autoptr(GArray) pairs = g_array_new(false, false, sizeof(np_port_pair));
    for (uint32_t shift = rails; shift < ports; shift += rails)
        for (uint32_t from = 0; from < ports; from++)
            g_array_append_vals(pairs, &(np_port_pair){from, (from + shift) % ports}, 1);
    NP_TRY(load_pairs(survey, NP_ROUND_PAIRS, pairs, UINT32_MAX, "measuring every pair", err));
    g_autoptr(GArray) doubted = g_array_copy(survey->planner.fit->doubted_pairs);
    return load_pairs(survey, NP_ROUND_PAIRS, doubted, UINT32_MAX, "retesting slow pairs", err);
}

np_status np_survey_run(np_survey *survey, np_error *err)
{
    /* It also lets addresses resolve, which would otherwise count as latency. */
    if (survey->engine->rail_count > 1)
        NP_TRY(call_the_roll(survey, err));
    NP_TRY(settle(survey, mapping, err));
    if (survey->settings.exhaustive)
        NP_TRY(measure_every_pair(survey, err));
    if (survey->settings.sustain_seconds > 0) {
        g_autoptr(GArray) pairs = np_neighbour_pairs(survey->planner.fit->tree);
        NP_TRY(
            load_pairs(survey, NP_ROUND_SUSTAINED, pairs, UINT32_MAX, "sustaining the load", err));
    }
    NP_TRY(settle(survey, testing, err));
    np_held_out test = np_held_out_test(survey->planner.fit);
    survey->planner.refuted = np_held_out_refutes(&test);
    if (survey->settings.sustain_seconds == 0 && !survey->settings.exhaustive)
        NP_TRY(settle(survey, mapping, err));
    NP_TRY(call_the_roll(survey, err));
    np_progress_step(survey->progress, "testing the answer", 1);
    return NP_OK;
}

bool np_survey_cut_short(const np_survey *survey)
{
    return survey->recording->cut_short;
}

const char *np_survey_fault(const np_survey *survey, uint32_t host)
{
    const char *fault = survey->engine->ops->lost(survey->engine, host);
    for (uint32_t rail = 0; fault == NULL && rail < survey->engine->rail_count; rail++)
        fault = np_fit_fault(survey->planner.fit, host * survey->engine->rail_count + rail);
    return fault;
}

void np_survey_report(const np_survey *survey, np_snapshot *snapshot)
{
    for (uint32_t host = 0; host < snapshot->hosts->len; host++)
        if (survey->recording->lost[host] &&
            np_snapshot_host(snapshot, host)->health < NP_UNREACHABLE)
            np_host_set_health(np_snapshot_host(snapshot, host), NP_UNREACHABLE,
                               np_survey_fault(survey, host));

    /* Planning keeps a tree for as long as it can. The answer owes nothing to that. */
    g_autoptr(np_fit) fit = np_fit_new(survey->recording, NULL);
    np_fit_report(fit, survey->declared, snapshot);
}

np_status np_survey_replay(const np_run *run, np_snapshot *snapshot, np_error *err)
{
    g_autoptr(np_recording) recording = NULL;
    NP_TRY(np_recording_from_run(run, snapshot, &recording, err));
    g_autoptr(np_fit) fit = np_fit_new(recording, NULL);
    np_fit_report(fit, NULL, snapshot);
    return NP_OK;
}

np_run *np_survey_unfinished(const np_survey *survey, const np_snapshot *hosts)
{
    return np_recording_to_run(survey->recording, hosts, NULL);
}

void np_survey_resume(np_survey *survey, const np_run *run, const np_snapshot *hosts)
{
    g_autoptr(np_recording) kept = NULL;
    np_error refusal;
    if (np_recording_from_run(run, hosts, &kept, &refusal) != NP_OK ||
        kept->rail_count != survey->engine->rail_count) {
        np_progress_note(
            survey->progress,
            "The unfinished probe's rounds cannot be used, so this one starts afresh.");
        return;
    }
    GArray *none = survey->recording->rounds;
    survey->recording->rounds = kept->rounds;
    kept->rounds = none;
    survey->recording->started = kept->started;
    survey->recording->streams = kept->streams;
    start_over(survey);
}

np_status np_survey_adopt(np_survey *survey, const np_fabric *fabric, np_error *err)
{
    if (fabric->kind != NP_FABRIC_TREE || fabric->host_count != survey->engine->host_count ||
        fabric->rail_count != survey->engine->rail_count)
        return np_error_set(err, NP_EINVAL,
                            "the known fabric is not a tree of %u hosts and %u rails",
                            survey->engine->host_count, survey->engine->rail_count);
    survey->known = np_fabric_copy(fabric);
    start_over(survey);
    return call_the_roll(survey, err);
}

static void doubt_link(np_survey *survey, uint32_t link)
{
    for (int way = NP_UP; way <= NP_DOWN; way++)
        survey->planner.doubts[2 * link + way] =
            (np_link_doubt){survey->recording->rounds->len + 1};
}

np_status np_survey_remeasure(np_survey *survey, const uint32_t *links, size_t count, np_error *err)
{
    for (size_t i = 0; i < count; i++)
        doubt_link(survey, links[i]);
    survey->planner.first_round = survey->recording->rounds->len;
    return settle(survey, remeasuring, err);
}

double np_survey_directed_link_gbit(const np_survey *survey, uint32_t directed_link)
{
    return np_link_is_settled(&survey->planner, directed_link)
               ? survey->planner.fit->capacities[directed_link].gbit
               : NAN;
}

/* The uplinks of a path, or with `ports` all of its links. */
static void doubt_path(np_survey *survey, np_port_pair pair, bool ports)
{
    const np_tree *tree = survey->planner.fit->tree;
    uint32_t path[NP_MAX_PATH];
    for (uint32_t k = np_fabric_path(tree->fabric, pair.from, pair.to, path); k-- > 0;)
        if (ports || !np_tree_is_port(tree, path[k]))
            doubt_link(survey, path[k] / 2);
}

static bool got_worse(const np_tree *before, const np_fit *fit)
{
    if (!have_same_switches(before, fit->tree))
        return true;
    for (uint32_t link = 0; link < 2 * np_fabric_link_count(before->fabric); link++)
        if (np_fabric_directed_link_gbit(fit->tree->fabric, link) <
            (1 - fit->usual.tolerance) * np_fabric_directed_link_gbit(before->fabric, link))
            return true;
    return false;
}

np_status np_survey_confirm(np_survey *survey, const np_route *routes, size_t count, bool *changed,
                            np_error *err)
{
    const np_planner *planner = &survey->planner;
    g_autoptr(np_tree) before = np_tree_new(np_fabric_copy(planner->fit->tree->fabric));
    guint slow_pairs = planner->fit->slow_pairs->len;
    g_autoptr(GArray) pairs = g_array_new(false, false, sizeof(np_port_pair));
    for (size_t i = 0; i < count; i++) {
        np_port_pair pair = ports_of(survey, routes[i]);
        g_array_append_vals(pairs, &pair, routes[i].from != routes[i].to);
        doubt_path(survey, pair, false);
    }
    NP_TRY(load_pairs(survey, NP_ROUND_JOB, pairs, JOB_ROUNDS, "confirming the placement", err));
    for (guint i = 0; i < planner->fit->doubted_pairs->len; i++)
        doubt_path(survey, g_array_index(planner->fit->doubted_pairs, np_port_pair, i), true);
    NP_TRY(settle(survey, remeasuring, err));
    NP_TRY(call_the_roll(survey, err));
    *changed = got_worse(before, planner->fit) || planner->fit->slow_pairs->len > slow_pairs;
    np_progress_step(survey->progress, "confirming the placement", 1);
    return NP_OK;
}
