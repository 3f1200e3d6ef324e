/* Takes what every window of a watch agrees on into the check. */
#include "base/units.h"
#include "prober/check/check.h"
#include <math.h>

#define MOST_PAIRS 16

static void set_rates(np_check *check, uint32_t index, const double gbit[2], double confidence)
{
    np_link *link = np_fabric_link(check->snapshot->fabric, index);
    link->gbit[NP_UP] = gbit[NP_UP];
    link->gbit[NP_DOWN] = gbit[NP_DOWN];
    link->origin = NP_LINK_MEASURED;
    link->measured_at = check->snapshot->created;
    link->confidence = confidence;
    check->changed[index] = true;
}

static void take_link(np_check *check, const np_job_verdict *verdicts, uint32_t index)
{
    const np_link *link = np_fabric_link(check->snapshot->fabric, index);
    const double *usual = &check->baseline[2 * (size_t)index];
    double confidence = 1, before[] = {link->gbit[NP_UP], link->gbit[NP_DOWN]};
    double most[] = {NAN, NAN};
    bool cleared = false, doubted = false;
    for (const np_job_verdict *one = verdicts; one < verdicts + NP_WATCH_WINDOWS; one++) {
        confidence = fmin(confidence, one->confidence[index]);
        doubted |= one->confidence[index] > 0;
        cleared |= one->cleared[index];
        for (int way = NP_UP; way <= NP_DOWN; way++)
            most[way] = fmax(most[way], one->gbit[2 * (size_t)index + (size_t)way]);
    }
    bool known = link->origin == NP_LINK_MEASURED && np_check_is_degraded(check, index, before);
    if (confidence > 0 && np_check_is_degraded(check, index, most)) {
        check->links[index] = NP_LINK_WATCHED;
        if (!known)
            set_rates(check, index, most, confidence);
    } else if (doubted) {
        check->links[index] = NP_LINK_UNCONFIRMED;
    } else if (cleared) {
        check->links[index] = NP_LINK_WATCHED;
        if (known && most[NP_UP] + most[NP_DOWN] > 0 && !np_check_is_degraded(check, index, most)) {
            double now[] = {fmin(most[NP_UP], usual[NP_UP]), fmin(most[NP_DOWN], usual[NP_DOWN])};
            set_rates(check, index, now, NP_WATCH_LIKELY);
            np_changes_add_link(check->changes, check->snapshot, NULL, index, before, now);
        }
    }
}

/* With no rate to go by, a sign raises no alarm. */
static void take_signs(np_check *check, const np_job_verdict *verdicts, uint32_t port)
{
    static const char *const words[] = {"retransmits", "pause frames", "ECN marks", "queueing"};
    unsigned signs = ~0U;
    for (int i = 0; i < NP_WATCH_WINDOWS; i++)
        signs &= verdicts[i].signs[port];
    if (signs == 0)
        return;
    g_autoptr(GString) list = g_string_new(NULL);
    for (np_sign sign = 0; sign < NP_SIGNS; sign++)
        if (signs >> sign & 1)
            g_string_append_printf(list, "%s%s", list->len > 0 ? " and " : "", words[sign]);
    uint32_t rails = check->snapshot->fabric->rail_count;
    const np_host *host = np_snapshot_host(check->snapshot, port / rails);
    np_snapshot_note(check->snapshot, "Under the job, %s of %s has far more %s than its peers.",
                     host->nics[port % rails].device, host->name, list->str);
}

static bool has_pair(const np_job_verdict *verdict, const np_job_transfer *pair)
{
    for (guint i = 0; i < verdict->slow_pairs->len; i++) {
        const np_job_transfer *one = &g_array_index(verdict->slow_pairs, np_job_transfer, i);
        if (one->from == pair->from && one->to == pair->to)
            return true;
    }
    return false;
}

static void take_pairs(np_check *check, const np_job_verdict *verdicts)
{
    uint32_t rails = check->snapshot->fabric->rail_count;
    const GArray *pairs = verdicts[NP_WATCH_WINDOWS - 1].slow_pairs;
    for (guint i = 0; i < MIN(pairs->len, MOST_PAIRS); i++) {
        const np_job_transfer *pair = &g_array_index(pairs, np_job_transfer, i);
        np_route route = {pair->from / rails, pair->to / rails, pair->from % rails,
                          pair->to % rails};
        double gbit = pair->bytes / NP_BYTES_PER_GBIT / pair->waited_s;
        double wired = np_guard_wired_gbit(check->guard, route);
        if (!has_pair(verdicts, pair) || !(gbit < (1 - check->tolerance) * wired))
            continue;
        np_changes_add_pair(check->changes, np_snapshot_host(check->snapshot, route.from)->name,
                            np_snapshot_host(check->snapshot, route.to)->name, NP_BANDWIDTH, wired,
                            gbit);
        np_changes_last(check->changes)->confidence = NP_WATCH_POSSIBLE;
    }
}

void np_check_watched(np_check *check)
{
    const np_fabric *fabric = check->snapshot->fabric;
    np_job_verdict verdicts[NP_WATCH_WINDOWS];
    double slowness = INFINITY;
    for (int i = 0; i < NP_WATCH_WINDOWS; i++) {
        g_auto(np_job_window) window = np_job_window_read(check->snapshot, check->windows[i]);
        verdicts[i] = np_job_verdict_new(fabric);
        np_job_window_judge(&window, check->baseline, check->tolerance, &verdicts[i]);
        slowness = fmin(slowness, verdicts[i].slowness);
    }
    for (uint32_t link = 0; link < np_fabric_link_count(fabric); link++)
        if (check->guard->closed[link])
            take_link(check, verdicts, link);
    take_pairs(check, verdicts);
    for (uint32_t port = 0; port < np_fabric_uplink(fabric, 0); port++)
        take_signs(check, verdicts, port);
    if (slowness * (1 - check->tolerance) > 1)
        np_snapshot_note(check->snapshot,
                         "Throughout the running job, transfers take %.1f times as long as their "
                         "links explain. Either all links have slowed, or the job is CPU-bound or "
                         "limited for each stream.",
                         slowness);
    for (int i = 0; i < NP_WATCH_WINDOWS; i++)
        np_job_verdict_clear(&verdicts[i]);
}
