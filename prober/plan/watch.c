#include "prober/plan/watch.h"

#include "base/statistics.h"
#include "base/units.h"
#include "prober/infer/parts.h"
#include <math.h>

#define LEAST_LANDMARKS 12
#define MOST_LANDMARKS 128
#define ENVOY_DRAWS 64
#define PINGS_A_PAIR 3 /* their median outvotes one that slips through a queue, or is held up */
#define FAR_SHARE                                                                                  \
    0.1 /* of the median wait, which may span several queues; a shorter wait may be a hiccup */
#define HESITANT_SHARE 8 /* with one such ping in this many, a port is not surely far */
#define QUEUES_SAMPLED 4096
#define SLOWED 0.83 /* noise seldom puts two flows of one node below this */
#define PACKET_BYTES 1500

/* How full the fullest lane is, from a port up to a unit's link, with `gbit` on each lane. */
static double fullness_of(const np_draft *draft, const double *gbit, np_pinger pinger)
{
    double fullest = 0;
    for (uint32_t link = pinger.port;;) {
        for (uint32_t lane = 2 * link; lane < 2 * link + 2; lane++)
            fullest = fmax(fullest, isinf(draft->taken[lane])
                                        ? INFINITY
                                        : gbit[lane] / np_survey_capacity(draft->survey, lane));
        if (link == pinger.unit)
            return fullest;
        link = draft->tree->port_count + np_fabric_link(draft->tree->fabric, link)->parent;
    }
}

/* The port of a unit that is least likely to meet a queue within it. */
static np_pinger envoy_of(const np_draft *draft, uint32_t unit)
{
    const np_tree *tree = draft->tree;
    np_node self = np_tree_unit(tree, unit);
    uint32_t start = (uint32_t)(self.key % self.count);
    uint32_t draws = MIN(self.count, ENVOY_DRAWS);
    np_pinger best = {unit, tree->order[self.first + start]};
    double least = INFINITY;
    for (uint32_t k = 0; self.count > 1 && k < draws && least > NP_BLINDING / 2; k++) {
        uint32_t port = tree->order[self.first + (start + k * self.count / draws) % self.count];
        uint32_t leaf = tree->port_count + tree->fabric->ports[port].parent;
        double full =
            fullness_of(draft, draft->taken, (np_pinger){leaf == unit ? port : leaf, port}) +
            !np_draft_is_idle(draft, port) + (draft->taken[2 * port + NP_UP] > 0);
        if (full < least) {
            least = full;
            best.port = port;
        }
    }
    return best;
}

static int by_key(const void *first, const void *second, void *salt)
{
    uint64_t a = np_random_seeded(GPOINTER_TO_UINT(salt), *(const uint32_t *)first).state;
    uint64_t b = np_random_seeded(GPOINTER_TO_UINT(salt), *(const uint32_t *)second).state;
    return (a > b) - (a < b);
}

/* Those that are surely members and have no queue of their own make the best landmarks. Otherwise
 * the same ones serve until a draw shows nothing, since on Ethernet each new pair costs every host
 * a broadcast. */
static void add_members(const np_draft *draft, np_watch *watch)
{
    watch->members = np_tree_width(draft->tree, watch->node);
    g_autofree uint32_t *units =
        g_memdup2(np_tree_children(draft->tree, watch->node), watch->members * sizeof *units);
    uint32_t blanks =
        watch->kind == NP_WATCH_GAUGE ? 0 : np_survey_group(draft->survey, watch->node)->blanks;
    g_qsort_with_data(units, (int)watch->members, sizeof *units, by_key, GUINT_TO_POINTER(blanks));

    /* Slowed ports are behind whatever link the last landmarks all missed. */
    bool slowed_first = watch->kind == NP_WATCH_REPLAY &&
                        !np_survey_group(draft->survey, watch->node)->showed_parts;
    for (uint32_t rank = 0; rank < 4; rank++) {
        for (uint32_t i = 0; i < watch->members; i++) {
            bool doubtful =
                watch->kind == NP_WATCH_GAUGE && !np_survey_is_vouched(draft->survey, units[i]);
            bool busy = units[i] < draft->tree->port_count && !np_draft_is_idle(draft, units[i]);
            if (2U * doubtful + (busy != slowed_first) != rank)
                continue;
            np_pinger pinger = envoy_of(draft, units[i]);
            g_array_append_val(watch->pingers, pinger);
        }
    }
}

/* With `deep`, a candidate's children ping in its place, since it may hold any of them wrongly. */
static void add_outsider(const np_draft *draft, np_watch *watch, uint32_t unit, bool deep)
{
    const np_tree *tree = draft->tree;
    if (deep && np_tree_unit(tree, unit).groups > 0 && !np_survey_unit(draft->survey, unit)->seen) {
        for (uint32_t i = 0; i < np_tree_width(tree, unit - tree->port_count); i++)
            add_outsider(draft, watch, np_tree_children(tree, unit - tree->port_count)[i], deep);
        return;
    }
    np_pinger pinger = envoy_of(draft, unit);
    g_array_append_val(watch->pingers, pinger);
}

/* Asking all leaves is for the few that look like a piece of another. */
static void add_outsiders(const np_draft *draft, np_watch *watch)
{
    const np_tree *tree = draft->tree;
    const np_dossier *dossier = np_survey_group(draft->survey, watch->node);
    bool deep = tree->nodes[watch->node].groups == 0 &&
                (np_tree_is_short(tree, watch->node) || dossier->on_trial || dossier->misses > 0);
    for (uint32_t below = watch->node, node = np_tree_above(tree, below); node != NP_NONE;
         below = node, node = np_tree_above(tree, node))
        for (uint32_t i = 0; i < np_tree_width(tree, node); i++)
            if (np_tree_children(tree, node)[i] != tree->port_count + below)
                add_outsider(draft, watch, np_tree_children(tree, node)[i], deep);
}

static uint32_t count_landmarks(const np_draft *draft, const np_watch *watch)
{
    uint32_t wanted = MAX(LEAST_LANDMARKS, (uint32_t)sqrt(draft->tree->nodes[watch->node].count));
    if (watch->kind == NP_WATCH_GAUGE && np_survey_group(draft->survey, watch->node)->seen)
        wanted = NP_OUTER_LANDMARKS;
    else if (!isfinite(draft->survey->budget.gbit))
        wanted *= 2;
    return MIN(MIN(wanted, MOST_LANDMARKS), watch->members);
}

/* A round trip serves both ends, so of two landmarks only the later pings. */
static uint32_t landmarks_of_row(const np_watch *watch, uint32_t row)
{
    return MIN(watch->landmarks, row < watch->members ? row : NP_OUTER_LANDMARKS);
}

void np_watch_add(np_draft *draft, np_watch watch)
{
    watch.pingers = g_array_new(false, false, sizeof(np_pinger));
    add_members(draft, &watch);
    if (watch.kind == NP_WATCH_GAUGE)
        add_outsiders(draft, &watch);
    watch.landmarks = count_landmarks(draft, &watch);
    watch.first_ping = draft->pings->len;
    const np_pinger *pingers = (const np_pinger *)watch.pingers->data;
    uint32_t count = isfinite(draft->survey->budget.gbit) ? 1 : PINGS_A_PAIR;
    for (uint32_t row = 0; row < watch.pingers->len; row++) {
        for (uint32_t j = 0; j < landmarks_of_row(&watch, row); j++) {
            np_probe_ping ping = {
                np_route_between(draft->survey, pingers[row].port, pingers[j].port), count};
            if (ping.route.from != ping.route.to)
                g_array_append_val(draft->pings, ping);
        }
    }
    g_array_append_val(draft->watches, watch);
}

typedef struct {
    double near_us, far_us; /* a wait between the two tells nothing */
} thresholds;

static thresholds find_thresholds(const np_draft *draft)
{
    /* A busy link that is not full may still keep a ping waiting behind a packet or two. */
    const np_survey *survey = draft->survey;
    if (survey->ignores_pings)
        return (thresholds){INFINITY, INFINITY};
    double near_us =
        2 * survey->idle_us + 2 * PACKET_BYTES / (survey->found.top_gbit * NP_BYTES_PER_GBIT) * 1e6;
    double waits[QUEUES_SAMPLED];
    size_t count = 0;
    for (guint i = 0; i < draft->pings->len; i += 1 + draft->pings->len / QUEUES_SAMPLED)
        if (g_array_index(draft->pings, np_probe_ping, i).p50_us >= near_us)
            waits[count++] = g_array_index(draft->pings, np_probe_ping, i).p50_us;
    return (thresholds){near_us, FAR_SHARE * np_median(waits, count)};
}

static void read_pings(const np_sighting *seen, thresholds limits)
{
    const np_watch *watch = seen->watch;
    size_t landmarks = watch->landmarks;
    const np_probe_ping *ping = (const np_probe_ping *)seen->draft->pings->data + watch->first_ping;
    for (uint32_t row = 0; row < watch->pingers->len; row++) {
        uint32_t hesitant = 0;
        for (uint32_t j = 0; j < landmarks_of_row(watch, row); j++) {
            if (np_same_host(seen->survey, seen->pingers[row].port, seen->pingers[j].port))
                continue;
            seen->near[row * landmarks + j] = ping->p50_us < limits.near_us;
            hesitant += ping->p50_us >= limits.near_us && ping->p50_us < limits.far_us;
            ping++;
        }
        if (HESITANT_SHARE * hesitant > landmarks_of_row(watch, row))
            seen->fullness[row] = INFINITY;
        for (uint32_t j = 0; row < landmarks && j <= row; j++)
            seen->near[j * landmarks + row] = j == row || seen->near[row * landmarks + j];
    }
}

static void read_watch(np_sighting seen, const double *load, thresholds limits)
{
    const np_watch *watch = seen.watch;
    size_t count = watch->pingers->len;
    g_autofree bool *near = g_new0(bool, count * watch->landmarks);
    g_autofree double *fullness = g_new0(double, count);
    g_autofree uint32_t *part = g_new0(uint32_t, count);
    seen.pingers = (const np_pinger *)watch->pingers->data;
    seen.near = near;
    seen.fullness = fullness;
    seen.part = part;
    for (size_t i = 0; i < count; i++)
        fullness[i] = seen.survey->absent[seen.pingers[i].port]
                          ? INFINITY
                          : fullness_of(seen.draft, load, seen.pingers[i]);
    read_pings(&seen, limits);
    seen.part_count = np_parts_find(near, watch->members, watch->landmarks, part);
    if (watch->kind == NP_WATCH_GAUGE)
        np_gauge_seen(&seen);
    else
        np_shuffle_seen(&seen);
}

/* A flow that was not steady may have moved more than was counted. */
static void raise_unsteady_loads(const np_draft *draft, const np_logged_round *round, double *load)
{
    uint32_t lanes[NP_MAX_PATH];
    for (uint32_t i = 0; i < round->count; i++) {
        const np_logged_flow *flow = &round->flows[i];
        double unseen = g_array_index(draft->offered, double, i) - flow->gbit;
        if (np_flow_is_steady(flow) || !(unseen > 0))
            continue;
        for (uint32_t k = np_fabric_path(draft->tree->fabric, flow->from, flow->to, lanes);
             k-- > 0;)
            load[lanes[k]] += unseen / 2;
    }
}

void np_watch_read(const np_draft *draft, const np_logged_round *round)
{
    if (draft->watches->len == 0)
        return;
    g_autofree double *load = np_round_loads(draft->tree, round);
    g_autofree bool *unexplained = np_round_unexplained(draft->survey, round, SLOWED);
    if (draft->kind == NP_ROUND_GAUGE)
        raise_unsteady_loads(draft, round, load);
    thresholds limits = find_thresholds(draft);
    for (guint i = 0; i < draft->watches->len; i++)
        read_watch((np_sighting){draft->survey, draft, round, unexplained,
                                 &g_array_index(draft->watches, np_watch, i)},
                   load, limits);
}
