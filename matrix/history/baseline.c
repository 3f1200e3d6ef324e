#include "matrix/history/baseline.h"

#include "base/statistics.h"
#include "matrix/history/match.h"
#include <math.h>

typedef struct {
    uint32_t count;
    int64_t last_date; /* snapshots carry a measurement along, and it must count once */
} directed_link_history;

static void add_figure(directed_link_history *directed_link, double *values, const np_link *link,
                       np_direction way, double tolerance)
{
    bool measured = link->origin == NP_LINK_MEASURED || link->origin == NP_LINK_AT_LEAST;
    double gbit = link->gbit[way];
    if (!measured || isnan(gbit) ||
        gbit < (1 - tolerance) * np_median(values, directed_link->count) ||
        (directed_link->count > 0 && link->measured_at == directed_link->last_date))
        return;
    values[directed_link->count++] = gbit;
    directed_link->last_date = link->measured_at;
}

/* A single figure can overshoot. One that is above both the link's other direction and its peers
 * counts only as the higher of those, until a second measurement bears it out. */
static void doubt_lone_peaks(double *rates, const directed_link_history *directed_links,
                             size_t first, size_t end)
{
    g_autofree double *peers = g_new0(double, end - first + 1);
    for (size_t way = NP_UP; way <= NP_DOWN; way++) {
        size_t count = 0;
        for (size_t directed_link = first + way; directed_link < end; directed_link += 2)
            if (!isnan(rates[directed_link]))
                peers[count++] = rates[directed_link];
        double usual = np_median(peers, count);
        for (size_t directed_link = first + way; directed_link < end; directed_link += 2)
            if (directed_links[directed_link].count == 1)
                rates[directed_link] =
                    fmin(rates[directed_link], fmax(rates[directed_link ^ 1], usual));
    }
}

double *np_baseline_rates(const np_snapshot *snapshot, const GPtrArray *history, double tolerance)
{
    size_t count = 2 * (size_t)np_fabric_link_count(snapshot->fabric);
    g_autofree directed_link_history *directed_links = g_new0(directed_link_history, count);
    g_autofree double *values = g_new(double, count * history->len + 1);
    for (guint i = 0; i < history->len; i++) {
        const np_snapshot *then = history->pdata[i];
        g_autofree uint32_t *same = np_same_links(snapshot, then);
        for (size_t directed_link = 0; directed_link < count; directed_link++)
            if (same[directed_link / 2] != NP_NONE)
                add_figure(&directed_links[directed_link], values + directed_link * history->len,
                           np_fabric_link(then->fabric, same[directed_link / 2]), directed_link % 2,
                           tolerance);
    }
    double *rates = g_new0(double, count);
    for (size_t directed_link = 0; directed_link < count; directed_link++)
        rates[directed_link] =
            np_median(values + directed_link * history->len, directed_links[directed_link].count);
    size_t port_directed_links = 2 * (size_t)np_fabric_uplink(snapshot->fabric, 0);
    doubt_lone_peaks(rates, directed_links, 0, port_directed_links);
    doubt_lone_peaks(rates, directed_links, port_directed_links, count);
    return rates;
}

np_snapshot *np_baseline_pinned(const np_snapshot *snapshot)
{
    np_snapshot *promise = np_snapshot_extend(snapshot, snapshot->created);
    promise->id = snapshot->id;
    np_fabric *fabric = promise->fabric;
    for (uint32_t link = 0; fabric != NULL && link < np_fabric_link_count(fabric); link++)
        if (np_fabric_link(fabric, link)->origin == NP_LINK_DECLARED)
            np_fabric_link(fabric, link)->origin = NP_LINK_MEASURED;
    return promise;
}
