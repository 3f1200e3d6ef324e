#include "matrix/history/age.h"

static bool has_samples(const np_run *run)
{
    for (guint i = 0; i < run->series->len; i++)
        if (((const np_series *)run->series->pdata[i])->samples->len > 0)
            return true;
    return false;
}

int64_t *np_host_measured_dates(const np_snapshot *snapshot)
{
    int64_t *dates = g_new0(int64_t, snapshot->hosts->len);

    /* A check lists hosts that it only inspected, so it speaks through the ports' dates alone. */
    for (guint i = 0; i < snapshot->runs->len; i++) {
        const np_run *run = snapshot->runs->pdata[i];
        if (run->kind == NP_RUN_CHECK || !has_samples(run))
            continue;
        g_autofree uint32_t *hosts = np_snapshot_map_hosts(snapshot, run);
        for (guint j = 0; j < run->hosts->len; j++)
            if (hosts[j] != NP_NONE)
                dates[hosts[j]] = MAX(dates[hosts[j]], run->started);
    }
    const np_fabric *fabric = snapshot->fabric;
    for (uint32_t host = 0; host < snapshot->hosts->len; host++) {
        int64_t oldest = fabric != NULL ? INT64_MAX : 0;
        for (uint32_t rail = 0; fabric != NULL && rail < fabric->rail_count; rail++)
            oldest = MIN(oldest, fabric->ports[np_fabric_port(fabric, host, rail)].measured_at);
        dates[host] = MAX(dates[host], oldest);
        if (dates[host] == 0)
            dates[host] = snapshot->created;
    }
    return dates;
}
