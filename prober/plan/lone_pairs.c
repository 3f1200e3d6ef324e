/* Lone pairs: the spot checks of the tree, and the cells that it does not explain. */
#include "prober/plan/draft.h"

#include "base/statistics.h"
#include <math.h>

#define OPENING_FLOWS 3
#define SPOT_ROUNDS 1
#define RETEST_ROUNDS 8
#define SWEEP_PORTS 64  /* up to here, an unexplained pair calls for measuring them all */
#define WIDER_ROUNDS 16 /* beyond, for this many more rounds of random pairs */
#define MAX_SWEEP_PAIRS (1U << 26)
#define PAIRS_SCANNED_A_PORT 64

static uint32_t any_port_of_rail(np_survey *survey, uint32_t rail)
{
    return np_random_below(&survey->random, survey->engine->host_count) *
               survey->engine->rail_count +
           rail;
}

/* The median of a few flows between random hosts; 0 if most fail. No port is blamed, since rails
 * that do not reach each other are no fault. */
static np_status try_across_rails(np_survey *survey, double *gbit, np_error *err)
{
    np_probe_flow flows[OPENING_FLOWS];
    np_round round = {.flows = flows};
    const bool *absent = survey->absent;
    uint32_t rails = survey->engine->rail_count;
    for (uint32_t draw = 0; draw < 64 && round.flow_count < MIN(OPENING_FLOWS, rails); draw++) {
        uint32_t from = any_port_of_rail(survey, (uint32_t)round.flow_count);
        uint32_t to = any_port_of_rail(survey, (uint32_t)(round.flow_count + 1) % rails);
        if (!absent[from] && !absent[to] && !np_same_host(survey, from, to))
            flows[round.flow_count++] = (np_probe_flow){np_route_between(survey, from, to)};
    }
    NP_TRY(survey->engine->ops->run(survey->engine, &round, err));
    np_logged_round logged = {NP_ROUND_PAIRS, false, (uint32_t)round.flow_count,
                              g_new0(np_logged_flow, OPENING_FLOWS)};
    double rates[OPENING_FLOWS];
    for (uint32_t i = 0; i < logged.count; i++) {
        np_port_pair pair = np_ports_of(survey, flows[i].route);
        rates[i] = fmax(flows[i].gbit, 0);
        logged.flows[i] = (np_logged_flow){pair.from, pair.to, (float)flows[i].gbit,
                                           .retransmits = NAN, .flags = flows[i].flags};
    }
    g_array_append_val(survey->found.log, logged);
    *gbit = fmax(np_median(rates, logged.count), 0);
    return NP_OK;
}

static np_status join_rails(np_survey *survey, np_error *err)
{
    double gbit = 0;
    NP_TRY(try_across_rails(survey, &gbit, err));
    bool joined = gbit > NP_SLOW_SHARE * survey->found.top_gbit;
    if (joined)
        np_sketch_join_rails(&survey->sketch);
    np_survey_refit(survey);
    if (gbit == 0)
        np_findings_note(&survey->found, "Rails do not reach each other.");
    else if (!joined)
        np_findings_note(&survey->found, "Crossing rails gets %.0f%% of the rate within one.",
                         100 * gbit / survey->found.top_gbit);
    return NP_OK;
}

/* Each port to the next of a random ring on its rail. */
static GArray *random_pairs(np_survey *survey)
{
    const np_tree *tree = survey->found.tree;
    uint32_t rails = survey->engine->rail_count;
    g_autofree uint32_t *ports = np_tree_shuffled(tree, 0, tree->attached, &survey->random);
    uint32_t last[NP_MAX_RAILS];
    for (uint32_t i = 0; i < tree->attached; i++)
        last[ports[i] % rails] = ports[i];
    GArray *pairs = g_array_new(false, false, sizeof(np_port_pair));
    for (uint32_t i = 0; i < tree->attached; i++) {
        np_port_pair pair = {last[ports[i] % rails], ports[i]};
        if (pair.from != pair.to)
            g_array_append_val(pairs, pair);
        last[ports[i] % rails] = ports[i];
    }
    return pairs;
}

np_status np_pairs_open(np_survey *survey, np_error *err)
{
    g_autoptr(GArray) pairs = random_pairs(survey);

    /* They may share links that are yet to be found, so they prove no port's rate. */
    g_autoptr(np_draft) draft = np_draft_new(survey, NP_ROUND_SHUFFLE);
    for (guint i = 0; i < pairs->len && draft->flows->len < OPENING_FLOWS; i++) {
        np_port_pair pair = g_array_index(pairs, np_port_pair, i);
        if (np_draft_is_clear(draft, pair.from, pair.to))
            np_draft_add(draft, pair.from, pair.to, 1);
    }
    NP_TRY(np_draft_run(draft, err));
    if (survey->engine->rail_count > 1 && !np_survey_must_stop(survey))
        NP_TRY(join_rails(survey, err));
    return NP_OK;
}

/* Moves into the draft those of the last pairs that fit, and drops those with a port that is gone.
 */
static void pack(np_draft *draft, GArray *pairs)
{
    const bool *absent = draft->survey->absent;
    guint scanned = MIN(pairs->len, PAIRS_SCANNED_A_PORT * draft->tree->port_count);
    for (guint i = pairs->len; scanned-- > 0;) {
        np_port_pair pair = g_array_index(pairs, np_port_pair, --i);
        if (!absent[pair.from] && !absent[pair.to]) {
            if (!np_draft_is_clear(draft, pair.from, pair.to))
                continue;
            double gbit = np_draft_room(draft, pair.from, pair.to, NP_NONE);
            if (!np_draft_affords(draft, gbit))
                continue;
            np_draft_add(draft, pair.from, pair.to, gbit);
        }
        g_array_remove_index_fast(pairs, i);
    }
}

np_status np_pairs_measure(np_survey *survey, GArray *pairs, np_round_kind kind,
                           uint32_t max_rounds, np_error *err)
{
    double total = pairs->len;
    for (uint32_t round = 0; round < max_rounds && pairs->len > 0 && !np_survey_must_stop(survey);
         round++) {
        if (max_rounds == UINT32_MAX)
            np_progress_step(survey->progress, "measuring every pair", 1 - pairs->len / total);
        g_autoptr(np_draft) draft = np_draft_new(survey, kind);
        draft->keeps_fit = max_rounds == UINT32_MAX;
        pack(draft, pairs);
        if (draft->flows->len == 0)
            break;
        NP_TRY(np_draft_run(draft, err));
        const GArray *log = survey->found.log;
        if (np_survey_must_stop(survey) ||
            !g_array_index(log, np_logged_round, log->len - 1).crowded)
            continue;
        for (guint i = 0; i < draft->flows->len; i++) {
            np_port_pair pair =
                np_ports_of(survey, g_array_index(draft->flows, np_probe_flow, i).route);
            g_array_append_val(pairs, pair);
        }
    }
    return NP_OK;
}

typedef struct {
    np_port_pair pair;
    uint32_t samples, surprises;
} tally;

static int by_pair(const void *first, const void *second)
{
    const np_port_pair *a = first;
    const np_port_pair *b = second;
    return a->from != b->from ? (int)a->from - (int)b->from : (int)a->to - (int)b->to;
}

/* One for each pair that has been measured alone, in order. */
static GArray *tally_pairs(const np_findings *found)
{
    GArray *tallies = g_array_new(false, false, sizeof(tally));
    for (guint r = 0; r < found->log->len; r++) {
        const np_logged_round *round = &g_array_index(found->log, np_logged_round, r);
        g_autofree bool *alone = np_findings_alone(found, round);
        for (uint32_t i = 0; round->kind != NP_ROUND_SINGLE && i < round->count; i++) {
            const np_logged_flow *flow = &round->flows[i];
            tally one = {{flow->from, flow->to}, 1, np_findings_surprise(found, flow)};
            if (alone[i] && !np_findings_outdated(found, flow, r))
                g_array_append_val(tallies, one);
        }
    }
    g_array_sort(tallies, by_pair);
    tally *all = (tally *)tallies->data;
    guint kept = 0;
    for (guint i = 0; i < tallies->len; i++) {
        if (kept > 0 && by_pair(&all[kept - 1], &all[i]) == 0) {
            all[kept - 1].samples++;
            all[kept - 1].surprises += all[i].surprises;
        } else {
            all[kept++] = all[i];
        }
    }
    return g_array_set_size(tallies, kept);
}

np_status np_pairs_retest(np_survey *survey, np_error *err)
{
    for (uint32_t pass = 0;; pass++) {
        g_autoptr(GArray) tallies = tally_pairs(&survey->found);
        g_autoptr(GArray) doubtful = g_array_new(false, false, sizeof(np_port_pair));
        survey->unexplained = 0;
        for (guint i = 0; i < tallies->len; i++) {
            const tally *seen = &g_array_index(tallies, tally, i);
            uint32_t explained = seen->samples - seen->surprises;
            if (seen->surprises >= 2 && seen->surprises > explained) {
                if (survey->unexplained < NP_PAIRS_NAMED)
                    survey->first_unexplained[survey->unexplained] = seen->pair;
                survey->unexplained++;
            } else if (seen->surprises >= explained) {
                g_array_append_val(doubtful, seen->pair);
            }
        }
        if (doubtful->len == 0 || pass == 2 || np_survey_must_stop(survey))
            return NP_OK;
        NP_TRY(np_pairs_measure(survey, doubtful, NP_ROUND_PAIRS, RETEST_ROUNDS, err));
    }
}

static np_status sweep(np_survey *survey, np_error *err)
{
    const np_tree *tree = survey->found.tree;
    uint32_t rails = survey->engine->rail_count;
    if ((uint64_t)tree->attached * survey->engine->host_count > MAX_SWEEP_PAIRS)
        return np_error_set(err, NP_ETOOBIG, "an exhaustive probe takes at most %u pairs",
                            MAX_SWEEP_PAIRS);
    g_autoptr(GArray) done = tally_pairs(&survey->found);
    g_autoptr(GArray) pairs = g_array_new(false, false, sizeof(np_port_pair));
    for (uint32_t shift = rails; shift < tree->port_count; shift += rails) {
        for (uint32_t from = 0; from < tree->port_count; from++) {
            np_port_pair pair = {from, (from + shift) % tree->port_count};
            if (!g_array_binary_search(done, &pair, by_pair, NULL))
                g_array_append_val(pairs, pair);
        }
    }
    survey->every_pair = true;
    NP_TRY(np_pairs_measure(survey, pairs, NP_ROUND_PAIRS, UINT32_MAX, err));
    np_survey_refit(survey);
    if (pairs->len > 0)
        np_findings_note(&survey->found, "%u pairs were not measured.", pairs->len);
    return NP_OK;
}

static np_status measure_random(np_survey *survey, np_round_kind kind, uint32_t rounds,
                                np_error *err)
{
    for (uint32_t round = 0; round < rounds; round++) {
        g_autoptr(GArray) pairs = random_pairs(survey);
        NP_TRY(np_pairs_measure(survey, pairs, kind, 1, err));
    }
    return NP_OK;
}

np_status np_pairs_check(np_survey *survey, np_error *err)
{
    if (survey->engine->streams > 1)
        NP_TRY(measure_random(survey, NP_ROUND_SINGLE, 1, err));
    NP_TRY(measure_random(survey, NP_ROUND_PAIRS, SPOT_ROUNDS, err));
    NP_TRY(np_survey_settle(survey, err));
    NP_TRY(np_pairs_retest(survey, err));
    bool small = survey->found.tree->attached <= SWEEP_PORTS;
    if (survey->settings.exhaustive || (survey->unexplained > 0 && small))
        NP_TRY(sweep(survey, err));
    else if (survey->unexplained > 0)
        NP_TRY(measure_random(survey, NP_ROUND_PAIRS, WIDER_ROUNDS, err));
    return survey->every_pair || survey->unexplained > 0 ? np_pairs_retest(survey, err) : NP_OK;
}
