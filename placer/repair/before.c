#include "placer/repair/before.h"

#include "base/statistics.h"
#include <math.h>

static double seconds_on(const np_network *network, const np_place_request *request,
                         const uint32_t *hosts)
{
    g_auto(np_price) price = {0};
    np_error unpriced;
    return np_place_price(network, request, hosts, &price, &unpriced) == NP_OK ? price.seconds
                                                                               : NAN;
}

/* The median of the links of one level, where ports are level 0. */
static double usual_gbit(const np_fabric *fabric, const uint32_t *levels, uint32_t level)
{
    uint32_t ports = np_fabric_uplink(fabric, 0);
    g_autofree double *rates = g_new(double, np_fabric_link_count(fabric));
    size_t known = 0;
    for (uint32_t link = 0; link < np_fabric_link_count(fabric); link++) {
        rates[known] = np_fabric_link(fabric, link)->gbit[NP_UP];
        known += (link < ports ? 0 : levels[link - ports]) == level && !isnan(rates[known]);
    }
    return np_median(rates, known);
}

static void raise_to(np_link *link, double gbit)
{
    link->gbit[NP_UP] = fmax(link->gbit[NP_UP], gbit);
    link->gbit[NP_DOWN] = fmax(link->gbit[NP_DOWN], gbit);
}

/* Makes the ports of the replaced or slow hosts, and the slow uplinks, as fast as most. Returns
 * whether there are any. A declared uplink is narrow by design. */
static bool undo_faults(np_snapshot *snapshot, const uint32_t *old, const uint32_t *now,
                        uint32_t count)
{
    np_fabric *fabric = snapshot->fabric;
    g_autofree uint32_t *levels = np_fabric_levels(fabric);
    double usual[NP_MAX_DEPTH + 1];
    for (uint32_t level = 0; level <= NP_MAX_DEPTH; level++)
        usual[level] = usual_gbit(fabric, levels, level);
    bool any = false;
    for (uint32_t i = 0; i < count; i++) {
        np_host *host = np_snapshot_host(snapshot, old[i]);
        if (old[i] == now[i] && host->health == NP_HEALTHY)
            continue;
        for (uint32_t rail = 0; rail < fabric->rail_count; rail++)
            raise_to(&fabric->ports[np_fabric_port(fabric, old[i], rail)], usual[0]);
        np_host_set_health(host, NP_HEALTHY, NULL);
        any = true;
    }
    for (uint32_t i = 0; i < fabric->switch_count; i++) {
        np_link *uplink = &fabric->switches[i].uplink;
        double due = usual[MIN(levels[i], NP_MAX_DEPTH)];
        if (uplink->origin != NP_LINK_MEASURED ||
            !(fmin(uplink->gbit[NP_UP], uplink->gbit[NP_DOWN]) < NP_SLOW_SHARE * due))
            continue;
        raise_to(uplink, due);
        any = true;
    }
    return any;
}

np_status np_price_old_hosts(np_network *network, const np_place_request *request,
                             const uint32_t *old, np_repair *repair, np_error *err)
{
    const np_snapshot *snapshot = np_network_snapshot(network);
    const np_fabric *fabric = snapshot->fabric;
    bool wired = fabric != NULL, works = true;
    for (const uint32_t *host = old; host < old + request->job->host_count; host++) {
        works &= np_snapshot_host(snapshot, *host)->health <= NP_SLOW;
        wired = wired && fabric->ports[np_fabric_port(fabric, *host, 0)].parent != NP_NONE;
    }
    if (repair->replacements->len > 0)
        repair->faulty_seconds = works ? seconds_on(network, request, old) : INFINITY;
    g_autoptr(np_snapshot) sound = wired ? np_snapshot_extend(snapshot, snapshot->created) : NULL;
    if (sound == NULL ||
        !undo_faults(sound, old, repair->placement->hosts, request->job->host_count))
        return NP_OK;

    /* The samples show the fault too. */
    g_ptr_array_set_size(sound->runs, 0);
    g_autoptr(np_network) mended = NULL;
    NP_TRY(np_network_like(network, sound, &mended, err));
    repair->sound_seconds = seconds_on(mended, request, old);
    return NP_OK;
}
