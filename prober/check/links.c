/* Ports and uplinks, the stalest first. Nothing counts as changed until it is measured twice. */
#include "base/units.h"
#include "matrix/history/diff.h"
#include "prober/check/check.h"
#include "prober/plan/survey.h"
#include <math.h>

/* Links of one age are measured together, and each such batch costs rounds of its own. */
enum { OLDEST_BATCHES = 3 };

#define CONFIRMING_SHARE 0.25 /* of the budget, held back for second measurements */
#define PAUSE_S 0.25
#define AS_BEFORE 0.9

static bool is_known(const np_link *link)
{
    return link->origin == NP_LINK_MEASURED || link->origin == NP_LINK_AT_LEAST;
}

static int64_t rank_of(const np_link *link)
{
    return is_known(link) && np_link_is_sure(link) ? link->measured_at : 0;
}

static int stalest_first(const void *a, const void *b, void *fabric)
{
    int64_t first = rank_of(np_fabric_link(fabric, *(const uint32_t *)a));
    int64_t second = rank_of(np_fabric_link(fabric, *(const uint32_t *)b));
    return (first > second) - (first < second);
}

/* For each link, whether there are hosts that may be used on both sides of it. */
static bool *find_reachable(const np_guard *guard, const np_fabric *open)
{
    uint32_t ports = np_fabric_uplink(open, 0);
    g_autofree uint32_t *below = g_new0(uint32_t, np_fabric_link_count(open));
    g_autofree uint32_t *root = g_new0(uint32_t, np_fabric_link_count(open));
    for (uint32_t port = 0; port < ports; port++) {
        if (guard->engine.ops->lost(&guard->engine, port / open->rail_count) != NULL)
            continue;
        uint32_t top = port;
        for (below[top]++; np_fabric_link(open, top)->parent != NP_NONE; below[top]++)
            top = np_fabric_uplink(open, np_fabric_link(open, top)->parent);
        for (uint32_t link = port; link != top;
             link = np_fabric_uplink(open, np_fabric_link(open, link)->parent))
            root[link] = top;
    }
    bool *reachable = g_new0(bool, np_fabric_link_count(open));
    for (uint32_t link = 0; link < np_fabric_link_count(open); link++)
        reachable[link] = np_fabric_link(open, link)->parent != NP_NONE && below[link] > 0 &&
                          below[root[link]] > below[link];
    return reachable;
}

static GArray *list_waiting(const np_check *check, const np_fabric *open)
{
    g_autofree bool *reachable = find_reachable(check->guard, open);
    GArray *links = g_array_new(false, false, sizeof(uint32_t));
    for (uint32_t link = 0; link < np_fabric_link_count(open); link++)
        if (check->links[link] != NP_LINK_CHECKED && reachable[link])
            g_array_append_val(links, link);
    g_array_sort_with_data(links, stalest_first, check->snapshot->fabric);
    return links;
}

bool np_check_is_degraded(const np_check *check, uint32_t link, const double gbit[2])
{
    const double *usual = &check->baseline[2 * (size_t)link];
    return gbit[NP_UP] < (1 - check->tolerance) * usual[NP_UP] ||
           gbit[NP_DOWN] < (1 - check->tolerance) * usual[NP_DOWN];
}

static void read_rates(const np_survey *survey, uint32_t link, double gbit[2])
{
    gbit[NP_UP] = np_survey_directed_link_gbit(survey, 2 * link + NP_UP);
    gbit[NP_DOWN] = np_survey_directed_link_gbit(survey, 2 * link + NP_DOWN);
}

static bool differs(const np_link *link, const double gbit[2])
{
    return np_has_moved(link->gbit[NP_UP], gbit[NP_UP], 0.01) ||
           np_has_moved(link->gbit[NP_DOWN], gbit[NP_DOWN], 0.01);
}

static void accept(np_check *check, uint32_t index, const double gbit[2])
{
    np_link *link = np_fabric_link(check->snapshot->fabric, index);
    double before[2] = {link->gbit[NP_UP], link->gbit[NP_DOWN]};
    bool was_measured = link->origin == NP_LINK_MEASURED;
    check->links[index] = NP_LINK_CHECKED;
    check->changed[index] = differs(link, gbit);
    for (int way = NP_UP; way <= NP_DOWN; way++)
        link->gbit[way] = isnan(gbit[way]) ? link->gbit[way] : gbit[way];
    if (!isnan(gbit[NP_UP]) || !isnan(gbit[NP_DOWN]))
        link->origin = NP_LINK_MEASURED;
    link->measured_at = check->snapshot->created;
    link->confidence = (1 + link->confidence) / 2;
    double grown = fmax(gbit[NP_UP] / before[NP_UP], gbit[NP_DOWN] / before[NP_DOWN]);
    if (!np_check_is_degraded(check, index, link->gbit) && was_measured &&
        grown * (1 - check->tolerance) > 1)
        np_changes_add_link(check->changes, check->snapshot, NULL, index, before, gbit);
}

/* Accepts the links that are as they were, and lists the others with what they gave. */
static void sort_out(np_check *check, const np_survey *survey, const uint32_t *links, size_t count,
                     bool complete, GArray *suspects, double *first_rates)
{
    for (size_t i = 0; i < count; i++) {
        const np_link *link = np_fabric_link(check->snapshot->fabric, links[i]);
        double *gbit = &first_rates[2 * (size_t)links[i]];
        read_rates(survey, links[i], gbit);

        /* A link that nothing can fill is sound if it carries what it did, or is still not full. */
        const double *carried = &check->guard->most_carried[2 * (size_t)links[i]];
        bool sound = true;
        for (int way = NP_UP; way <= NP_DOWN; way++)
            sound &= !isnan(gbit[way]) ||
                     (is_known(link) && carried[way] >= AS_BEFORE * link->gbit[way]);
        sound |= complete && link->origin == NP_LINK_AT_LEAST;
        if (np_check_is_degraded(check, links[i], gbit) ||
            (is_known(link) && differs(link, gbit))) {
            check->links[links[i]] = NP_LINK_UNCONFIRMED;
            g_array_append_val(suspects, links[i]);
        } else if (sound) {
            accept(check, links[i], gbit);
        }
    }
}

static np_status start_survey(const np_check *check, const np_fabric *fabric, np_survey **out,
                              np_error *err)
{
    np_survey_settings settings = {.seed = check->seed + check->guard->rounds};
    *out = np_survey_new(&check->guard->engine, &settings, check->progress);
    return np_survey_adopt(*out, fabric, err);
}

/* With other partners, after a pause, and knowing of every suspect what it gave. Disturbances only
 * ever lower a rate, so of two figures the higher is the truer. */
static np_status measure_again(np_check *check, const GArray *suspects, double *rates, bool *seen,
                               np_error *err)
{
    const uint32_t *links = (const uint32_t *)suspects->data;
    g_autoptr(np_fabric) open = np_guard_open_fabric(check->guard);
    for (guint i = 0; i < 2 * suspects->len; i++)
        if (!isnan(rates[2 * links[i / 2] + i % 2]))
            np_fabric_link(open, links[i / 2])->gbit[i % 2] = rates[2 * links[i / 2] + i % 2];
    g_usleep((gulong)(PAUSE_S * G_USEC_PER_SEC));
    g_autoptr(np_survey) survey = NULL;
    NP_TRY(start_survey(check, open, &survey, err));
    NP_TRY(np_survey_remeasure(survey, links, suspects->len, err));
    for (guint i = 0; i < 2 * suspects->len && !np_survey_cut_short(survey); i++) {
        uint32_t directed_link = 2 * links[i / 2] + i % 2;
        double gbit = np_survey_directed_link_gbit(survey, directed_link);
        seen[directed_link] |= !isnan(gbit) && !isnan(rates[directed_link]);
        rates[directed_link] = fmax(rates[directed_link], gbit);
    }
    return NP_OK;
}

/* A directed link that has just carried its usual rate is not degraded, whatever else held it back.
 */
static void accept_confirmed(np_check *check, uint32_t link, const double *rates, const bool *seen)
{
    double gbit[2];
    for (int way = NP_UP; way <= NP_DOWN; way++) {
        size_t directed_link = 2 * (size_t)link + (size_t)way;
        double least = (1 - check->tolerance) * check->baseline[directed_link];
        double carried = check->guard->most_carried[directed_link];
        gbit[way] = seen[directed_link] ? rates[directed_link] : NAN;
        if (rates[directed_link] < least && carried >= least)
            gbit[way] = fmin(carried, check->baseline[directed_link]);
    }
    if (!isnan(gbit[NP_UP]) || !isnan(gbit[NP_DOWN]))
        accept(check, link, gbit);
}

/* What still looks degraded the second time is measured a third, if the budget allows. */
static np_status confirm(np_check *check, const GArray *suspects, double *rates, np_error *err)
{
    if (suspects->len == 0)
        return NP_OK;
    g_autofree bool *seen = g_new0(bool, 2 * (size_t)np_fabric_link_count(check->snapshot->fabric));
    NP_TRY(measure_again(check, suspects, rates, seen, err));
    g_autoptr(GArray) degraded = g_array_new(false, false, sizeof(uint32_t));
    for (guint i = 0; i < suspects->len; i++) {
        uint32_t link = g_array_index(suspects, uint32_t, i);
        if (np_check_is_degraded(check, link, &rates[2 * (size_t)link]))
            g_array_append_val(degraded, link);
    }
    np_status status = degraded->len > 0 ? measure_again(check, degraded, rates, seen, err) : NP_OK;
    for (guint i = 0; i < suspects->len; i++)
        accept_confirmed(check, g_array_index(suspects, uint32_t, i), rates, seen);
    return status;
}

static np_status check_batch(np_check *check, np_survey *survey, const uint32_t *links,
                             size_t count, double started, np_error *err)
{
    np_guard *guard = check->guard;
    double deadline = guard->deadline;
    double max_bytes = guard->max_bytes;
    guard->deadline = started + (deadline - started) * (1 - CONFIRMING_SHARE);
    guard->max_bytes *= 1 - CONFIRMING_SHARE;
    np_status status = np_survey_remeasure(survey, links, count, err);
    guard->deadline = deadline;
    guard->max_bytes = max_bytes;
    if (status != NP_OK && guard->state == NP_GUARD_OPEN)
        return status;
    g_autoptr(GArray) suspects = g_array_new(false, false, sizeof(uint32_t));
    g_autofree double *rates =
        g_new0(double, 2 * (size_t)np_fabric_link_count(check->snapshot->fabric));
    sort_out(check, survey, links, count, status == NP_OK && !np_survey_cut_short(survey), suspects,
             rates);
    if (guard->state != NP_GUARD_NEWLY_BUSY)
        NP_TRY(confirm(check, suspects, rates, err));
    return status;
}

static void note_faults(np_check *check, const np_survey *survey)
{
    const np_guard *guard = check->guard;
    for (uint32_t host = 0; host < guard->engine.host_count; host++) {
        const char *fault = np_survey_fault(survey, host);
        np_host *described = np_snapshot_host(check->snapshot, host);
        if (fault != NULL && guard->busy[host] == NULL && guard->inner_host[host] != NP_NONE &&
            described->health <= NP_SLOW && !np_progress_cancelled(check->progress))
            np_host_set_health(described, NP_UNREACHABLE, fault);
    }
}

static np_status check_waiting(np_check *check, double started, np_error *err)
{
    g_autoptr(np_fabric) open = np_guard_open_fabric(check->guard);
    g_autoptr(GArray) waiting = list_waiting(check, open);
    const uint32_t *links = (const uint32_t *)waiting->data;
    for (size_t first = 0, end = 0, batch = 0; first < waiting->len; first = end, batch++) {
        while (end < waiting->len &&
               (batch == OLDEST_BATCHES || stalest_first(&links[first], &links[end], open) == 0))
            end++;
        g_autoptr(np_fabric) open_now = np_guard_open_fabric(check->guard);
        g_autoptr(np_survey) survey = NULL;
        NP_TRY(start_survey(check, open_now, &survey, err));
        np_status status = check_batch(check, survey, links + first, end - first, started, err);
        note_faults(check, survey);
        NP_TRY(status);
    }
    return NP_OK;
}

/* Also those that could not be measured this time, or a job that lands on a fault would end its
 * alarm. Hosts that are no longer listed, or no longer answer, are reported as such. */
static void report_degraded(np_check *check)
{
    const np_fabric *fabric = check->snapshot->fabric;
    uint32_t fallen = 0;
    for (uint32_t index = 0; index < np_fabric_link_count(fabric); index++) {
        const np_link *link = np_fabric_link(fabric, index);
        uint32_t host = index / fabric->rail_count;
        bool gone = index < np_fabric_uplink(fabric, 0) && check->links[index] != NP_LINK_CHECKED &&
                    (check->guard->inner_host[host] == NP_NONE ||
                     np_snapshot_host(check->snapshot, host)->health > NP_SLOW);
        if (gone || link->origin != NP_LINK_MEASURED ||
            !np_check_is_degraded(check, index, link->gbit))
            continue;
        np_changes_add_link(check->changes, check->snapshot, NULL, index,
                            &check->baseline[2 * (size_t)index], link->gbit);
        if (check->links[index] != NP_LINK_CHECKED && !np_link_is_sure(link))
            np_changes_last(check->changes)->confidence = link->confidence;
        fallen++;
    }
    if (fallen > 2 && 2 * fallen > np_fabric_link_count(fabric))
        np_snapshot_note(check->snapshot,
                         "%u links have fallen together, so look for a common cause before "
                         "replacing hosts.",
                         fallen);
}

static np_status check_all(np_check *check, np_error *err)
{
    np_guard *guard = check->guard;
    double started = np_clock();

    /* Each new start follows a host that became busy, and none becomes idle again. */
    for (uint32_t start = 0; start <= guard->engine.host_count; start++) {
        guard->state = NP_GUARD_OPEN;
        np_status status = check_waiting(check, started, err);
        if (guard->state != NP_GUARD_NEWLY_BUSY)
            return guard->state == NP_GUARD_OPEN ? status : NP_OK;
    }
    return NP_OK;
}

np_status np_check_links(np_check *check, np_error *err)
{
    NP_TRY(check_all(check, err));
    report_degraded(check);
    return NP_OK;
}
