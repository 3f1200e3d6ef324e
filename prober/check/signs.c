/* Retransmits, pauses, ECN marks and queues. A sound fabric under a job has them all, so only a
 * port with far more than its peers stands out. That bears out a port whose rate is in doubt. */
#include "base/statistics.h"
#include "matrix/readings.h"
#include "prober/check/watch.h"
#include <math.h>

#define PINGS 10
#define FEWEST_PORTS 4
#define USUAL_QUANTILE 0.75
#define FAR_MORE 10
#define LEAST 100 /* events in a window, or microseconds; less slows no collective */

/* Neighbours in the tree are a placed job's ring, and any ring crosses the same ports. */
static GArray *ring_of_pings(const np_guard *guard)
{
    const np_fabric *fabric = guard->snapshot->fabric;
    g_autofree uint32_t *hosts = np_fabric_sorted_hosts(fabric);
    uint32_t count = 0;
    for (uint32_t i = 0; i < fabric->host_count; i++) {
        uint32_t host = hosts[count] = hosts[i], inner = guard->inner_host[host];
        count += guard->busy[host] != NULL && inner != NP_NONE &&
                 guard->inner->ops->lost(guard->inner, inner) == NULL;
    }
    GArray *pings = g_array_new(false, false, sizeof(np_probe_ping));
    for (uint32_t i = 0; count >= FEWEST_PORTS && i < count * fabric->rail_count; i++) {
        uint32_t at = i / fabric->rail_count, rail = i % fabric->rail_count;
        np_probe_ping ping = {{hosts[at], hosts[(at + 1) % count], rail, rail}, PINGS};
        g_array_append_val(pings, ping);
    }
    return pings;
}

np_status np_ping_busy_ports(np_guard *guard, np_run *window, np_error *err)
{
    g_autoptr(GArray) ring = ring_of_pings(guard);
    np_round round = {.pings = (np_probe_ping *)ring->data, .ping_count = ring->len};
    if (ring->len > 0)
        NP_TRY(guard->engine.ops->run(&guard->engine, &round, err));
    for (guint i = 0; i < ring->len; i++) {
        const np_probe_ping *in = &round.pings[i];
        const np_probe_ping *out = &round.pings[(i + guard->engine.rail_count) % ring->len];
        const np_host *host = np_snapshot_host(guard->snapshot, in->route.to);
        if (in->route.to_rail >= host->nic_count || isnan(in->p50_us + out->p50_us))
            continue;
        g_auto(GStrv) devices = g_strsplit(host->nics[in->route.to_rail].device ?: "", "+", 2);
        np_run_add_reading(window, np_run_add_host(window, host->name, host->identity), devices[0],
                           NP_READING_QUEUE, fmin(in->p50_us, out->p50_us), 0);
    }
    return NP_OK;
}

/* Of the ports that the job uses; NaN if they are too few. */
static double usual_of(const np_job_window *window, const double *values)
{
    uint32_t ports = np_fabric_uplink(window->fabric, 0);
    g_autofree double *known = g_new(double, ports);
    size_t count = 0;
    for (size_t port = 0; port < ports; port++)
        if (!isnan(values[port]) && window->peak_gbit[2 * port] > 0)
            known[count++] = values[port];
    return count >= FEWEST_PORTS ? np_quantile(known, count, USUAL_QUANTILE) : NAN;
}

void np_judge_signs(const np_job_window *window, np_job_verdict *verdict)
{
    for (np_sign sign = 0; sign < NP_SIGNS; sign++) {
        const double *values = window->signs[sign];
        double usual = usual_of(window, values);
        for (uint32_t port = 0; port < np_fabric_uplink(window->fabric, 0); port++) {
            if (!(values[port] > FAR_MORE * usual && values[port] >= LEAST))
                continue;
            verdict->signs[port] |= 1U << sign;
            if (verdict->confidence[port] > 0)
                verdict->confidence[port] = NP_WATCH_LIKELY;
        }
    }
}
