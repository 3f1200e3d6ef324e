#include "prober/plan/draft.h"

#include "base/units.h"
#include <math.h>

#define HINT_TURNS 3

static void round_clear(void *element)
{
    g_free(((np_logged_round *)element)->flows);
}

np_survey *np_survey_new(np_engine *engine, const np_survey_settings *settings,
                         np_progress *progress)
{
    size_t ports = (size_t)engine->host_count * engine->rail_count;
    np_survey *survey = g_new(np_survey, 1);
    *survey = (np_survey){
        .engine = engine,
        .progress = progress,
        .settings = *settings,
        .random = np_random_seeded(settings->seed, 0),
        .found = {.started = np_date_now(),
                  .log = g_array_new(false, false, sizeof(np_logged_round)),
                  .idle = g_array_new(false, false, sizeof(np_logged_ping)),
                  .faults = g_new0(np_fault, engine->host_count),
                  .notes = g_ptr_array_new_with_free_func(g_free)},
        .absent = g_new0(bool, ports),
        .ports = g_new0(np_port_state, ports),
        .replayed = g_hash_table_new(NULL, NULL),
        .budget = {.gbit = INFINITY, .careful = settings->shared_machine},
    };
    g_array_set_clear_func(survey->found.log, round_clear);
    np_sketch_init(&survey->sketch, engine->host_count, engine->rail_count);
    np_survey_refit(survey);
    return survey;
}

void np_survey_free(np_survey *survey)
{
    if (survey == NULL)
        return;
    np_findings *found = &survey->found;
    for (uint32_t host = 0; host < survey->sketch.host_count; host++)
        g_free(found->faults[host].reason);
    g_free(found->faults);
    g_array_unref(found->log);
    g_array_unref(found->idle);
    g_ptr_array_unref(found->notes);
    np_tree_free(found->tree);
    np_fabric_free(found->declared);
    g_free(found->known.lanes);
    g_free(found->priors);
    np_sketch_clear(&survey->sketch);
    g_free(survey->absent);
    g_hash_table_unref(survey->replayed);
    g_free(survey->ports);
    g_free(survey);
}

void np_survey_declare(np_survey *survey, const np_fabric *declared)
{
    survey->found.declared = np_fabric_copy(declared);
    np_sketch_plant(&survey->sketch, declared);
    survey->follows_declaration = true;
}

double np_survey_capacity(const np_survey *survey, uint32_t lane)
{
    const np_findings *found = &survey->found;
    const np_lane *known = &found->known.lanes[lane];
    if (known->proofs > 0 || (found->priors != NULL && found->priors[lane].gbit > 0))
        return known->gbit;
    double carried = fmax(known->gbit, found->known.lanes[lane ^ 1].gbit);
    if (lane / 2 >= found->tree->port_count && carried > 0)
        return carried;
    return found->top_gbit > 0 ? found->top_gbit : 1;
}

double np_survey_inflow(const np_survey *survey, uint32_t node, np_direction way)
{
    const np_tree *tree = survey->found.tree;
    double gbit = 0;
    for (uint32_t i = 0; i < np_tree_width(tree, node); i++)
        gbit += np_survey_capacity(survey, 2 * np_tree_children(tree, node)[i] + way);
    return gbit;
}

bool np_survey_must_stop(np_survey *survey)
{
    double deadline = survey->settings.deadline;
    survey->cut_short |=
        np_progress_cancelled(survey->progress) || (deadline > 0 && np_clock() > deadline);
    return survey->cut_short;
}

static np_tree *without_absent_ports(const np_survey *survey)
{
    np_fabric *fabric = np_fabric_copy(survey->found.tree->fabric);
    for (uint32_t port = 0; port < survey->found.tree->port_count; port++)
        if (survey->absent[port])
            fabric->ports[port].parent = NP_NONE;
    return np_tree_new(fabric);
}

void np_survey_refit(np_survey *survey)
{
    np_findings *found = &survey->found;
    if (survey->sketch.edited) {
        np_tree *tree = found->priors != NULL
                            ? without_absent_ports(survey)
                            : np_sketch_commit(&survey->sketch, survey->absent, found->log->len);
        np_tree_free(found->tree);
        found->tree = tree;
        survey->sketch.edited = false;
    }
    g_free(found->known.lanes);
    found->known = np_capacities_estimate(found->tree, found->log, found->priors);
}

static void show_progress(const np_survey *survey, const char *stage)
{
    const np_findings *found = &survey->found;
    uint32_t ports = 2 * found->tree->port_count;
    uint32_t lanes = np_tree_lane_count(found->tree);
    double done = 0;
    for (uint32_t lane = 0; lane < lanes; lane++)
        if (found->known.lanes[lane].proofs > 0)
            done += lane < ports ? 0.3 / ports : 0.4 / (lanes - ports);
    np_progress_step(survey->progress, stage, done + 0.25 * (1 - exp(found->log->len / -10.0)));
}

/* In the order in which they build on each other. Each plans a round, or else edits the tree. */
static const struct {
    void (*plan)(np_draft *draft);
    void (*revise)(np_survey *survey);
    const char *stage;
    bool on_fixed_tree;
} planners[] = {
    {NULL, np_prune_everything},
    {np_plan_shuffles, NULL, "finding shared links"},
    {NULL, np_prune_series},
    {np_plan_many_ports, NULL, "measuring NICs", true},
    {NULL, np_prune_hopeless},
    {NULL, np_propose_trials},
    {np_plan_gauges, NULL, "measuring shared links", true},
    {NULL, np_prune_unproven},
    {NULL, np_ask_strays_again},
    {np_plan_last_shuffles, NULL, "checking the tree"},
    {np_plan_ports, NULL, "measuring NICs", true},
    {np_plan_replay, NULL, "checking the tree"},
};

static np_status step(np_survey *survey, bool *done, np_error *err)
{
    for (size_t i = 0; i < G_N_ELEMENTS(planners); i++) {
        if (survey->found.priors != NULL && !planners[i].on_fixed_tree)
            continue;
        if (planners[i].revise != NULL) {
            planners[i].revise(survey);
            if (!survey->sketch.edited)
                continue;
            np_survey_refit(survey);
            return NP_OK;
        }
        g_autoptr(np_draft) draft = np_draft_new(survey, NP_ROUND_SHUFFLE);
        planners[i].plan(draft);
        if (draft->flows->len > 0) {
            show_progress(survey, planners[i].stage);
            return np_draft_run(draft, err);
        }
    }
    *done = true;
    return NP_OK;
}

/* Whether flows keep slowing each other, and pings have made nothing of it. */
static bool needs_fan_out(const np_survey *survey, bool done)
{
    const np_tree *tree = survey->found.tree;
    bool flat = tree->nodes[0].groups == 0 && survey->found.priors == NULL;
    return !survey->fanned_out && survey->slow_shuffles >= NP_SLOW_SHUFFLES &&
           (!survey->saw_queues || (done && flat));
}

np_status np_survey_settle(np_survey *survey, np_error *err)
{
    for (bool done = false; !done && !np_survey_must_stop(survey);) {
        NP_TRY(step(survey, &done, err));
        if (!needs_fan_out(survey, done))
            continue;
        survey->ignores_pings |= survey->saw_queues;
        survey->saw_queues = done = false;
        survey->fanned_out = true;
        NP_TRY(np_fan_out(survey, err));
    }
    return NP_OK;
}

np_status np_survey_run(np_survey *survey, np_error *err)
{
    NP_TRY(np_roll_call_open(survey, err));
    NP_TRY(np_pairs_open(survey, err));
    NP_TRY(np_survey_settle(survey, err));
    for (int turn = 0; turn < HINT_TURNS; turn++) {
        NP_TRY(np_follow_hints(survey, err));
        if (!survey->sketch.edited)
            break;
        np_survey_refit(survey);
        NP_TRY(np_survey_settle(survey, err));
    }
    NP_TRY(np_pairs_check(survey, err));
    if (survey->settings.sustain_seconds > 0)
        NP_TRY(np_sustain(survey, err));
    NP_TRY(np_roll_call_close(survey, err));
    np_progress_step(survey->progress, "probing", 1);
    return NP_OK;
}

bool np_survey_cut_short(const np_survey *survey)
{
    return survey->cut_short;
}

static void note_what_is_missing(const np_survey *survey, np_snapshot *snapshot)
{
    const np_tree *tree = survey->found.tree;
    uint32_t open[2] = {0};
    for (uint32_t link = 0; link < np_fabric_link_count(tree->fabric); link++) {
        const np_lane *lanes = &survey->found.known.lanes[2 * (size_t)link];
        if (np_fabric_link(tree->fabric, link)->parent != NP_NONE)
            open[link >= tree->port_count] +=
                lanes[NP_UP].proofs == 0 || lanes[NP_DOWN].proofs == 0;
    }
    np_snapshot_note(snapshot,
                     "The probe %s after %u rounds: %u NICs and %u shared links are not measured "
                     "both ways, and more links may be unseen. --resume goes on from here.",
                     np_progress_cancelled(survey->progress) ? "was interrupted"
                                                             : "ran out of time",
                     survey->found.log->len, open[0], open[1]);
}

static void note_unexplained(const np_survey *survey, np_snapshot *snapshot)
{
    g_autoptr(GString) pairs = g_string_new(NULL);
    for (uint32_t i = 0; i < MIN(survey->unexplained, NP_PAIRS_NAMED); i++) {
        np_port_pair pair = survey->first_unexplained[i];
        np_route route = np_route_between(survey, pair.from, pair.to);
        g_string_append_printf(pairs, "%s%s to %s", i > 0 ? ", " : "",
                               np_snapshot_host(snapshot, route.from)->name,
                               np_snapshot_host(snapshot, route.to)->name);
    }
    np_snapshot_note(
        snapshot,
        "The shared links do not explain %u pair%s (%s%s), so the measured rates stand.%s",
        survey->unexplained, survey->unexplained == 1 ? "" : "s", pairs->str,
        survey->unexplained > NP_PAIRS_NAMED ? " and more" : "",
        survey->every_pair ? "" : " --exhaustive would find any others.");
}

void np_survey_report(const np_survey *survey, np_snapshot *snapshot)
{
    const np_findings *found = &survey->found;
    g_ptr_array_set_size(snapshot->runs, 0);
    g_ptr_array_set_size(snapshot->notes, 0);
    g_autoptr(np_run) run = np_findings_run(found, survey->engine, snapshot);
    np_snapshot_add_run(snapshot, run);
    np_snapshot_set_fabric(snapshot, np_findings_fabric(found, snapshot));
    np_findings_health(found, snapshot);
    /* A survey ends on a round that its tree had already explained. */
    guint rounds = found->log->len;
    snapshot->evidence = (np_evidence){
        .loaded = rounds > 0,
        .cut_short = survey->cut_short,
        .unexplained = survey->unexplained > 0,
        .cpu_bound = survey->budget.host_bound,
        .one_machine = snapshot->evidence.one_machine,
        .held_out_flows =
            rounds > 0 ? g_array_index(found->log, np_logged_round, rounds - 1).count : 0,
        .held_out_error = fmax(snapshot->fabric->residual, 0),
    };
    for (guint i = 0; i < found->notes->len; i++)
        np_snapshot_note(snapshot, "%s", (const char *)found->notes->pdata[i]);
    if (survey->unexplained > 0)
        note_unexplained(survey, snapshot);
    if (survey->budget.host_bound)
        np_snapshot_note(snapshot, "The hosts' processors set the pace, so the network may be "
                                   "faster than these rates.");
    else if (survey->budget.ever_crowded)
        np_snapshot_note(
            snapshot,
            "The hosts' processors could move about %s in all, so faster links cannot be seen.",
            np_quantity(survey->budget.most_gbit, NP_RATE).text);
    if (survey->cut_short)
        note_what_is_missing(survey, snapshot);
}
