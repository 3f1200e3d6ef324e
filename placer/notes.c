#include "placer/notes.h"

#include "base/units.h"

void np_placement_note(np_placement *placement, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_ptr_array_add(placement->notes, g_strdup_vprintf(format, arguments));
    va_end(arguments);
}

static void note_slow_hosts(np_placement *placement, const np_rules *rules)
{
    const np_snapshot *snapshot = np_network_snapshot(placement->network);
    for (uint32_t i = 0; i < placement->host_count; i++) {
        const np_host *host = np_snapshot_host(snapshot, placement->hosts[i]);
        if (host->health == NP_SLOW)
            np_placement_note(placement, "%s is slow, and is used because %s.", host->name,
                              rules->required[placement->hosts[i]] ? "it is required"
                                                                   : "nothing else fits");
    }
    for (uint32_t i = 0; i < placement->spare_count; i++)
        if (rules->bar[placement->spares[i]] == NP_BARRED_SLOW)
            np_placement_note(placement, "The spare %s is slow; no healthy host is left.",
                              np_snapshot_host(snapshot, placement->spares[i])->name);
}

/* A host is slow by its mark, or if its port holds the order up and has under the slow share of any
 * port that the placement has. Stated wiring marks none. */
static bool has_slower_host(const np_placement *placement, const np_price *baseline)
{
    if (baseline->slow_hosts > placement->price.slow_hosts)
        return true;
    const np_network *network = placement->network;
    uint32_t link = baseline->longest_phase < baseline->phase_count
                        ? baseline->phases[baseline->longest_phase].directed_link
                        : NP_NONE;
    if (link == NP_NONE || link / 2 >= network->port_count)
        return false;
    uint32_t rails = network->fabric->rail_count;
    for (uint32_t i = 0; i < placement->host_count * rails; i++) {
        uint32_t port = np_fabric_port(network->fabric, placement->hosts[i / rails], i % rails);
        if (network->link_inverse_rate[2 * port + link % 2] >=
            NP_SLOW_SHARE * network->link_inverse_rate[link])
            return false;
    }
    return true;
}

static void note_slow_baselines(np_placement *placement)
{
    bool given = has_slower_host(placement, &placement->given);
    bool sorted = has_slower_host(placement, &placement->sorted);
    if (given || sorted)
        np_placement_note(placement, "Part of the gain over the %s is from leaving slow hosts out.",
                          given && sorted ? "given and the sorted order"
                          : given         ? "given order"
                                          : "sorted order");
}

static void note_idle_spread(np_placement *placement, const np_rules *rules, const char *level)
{
    const uint32_t *zone_of = rules->spread.zones.group_of;
    for (uint32_t i = 1; i < placement->host_count; i++)
        if (zone_of[placement->hosts[i]] != zone_of[placement->hosts[0]])
            return;
    const char *cause = "no other has room for a replica within the constraints";
    if (rules->spread.block_count == 1)
        cause = rules->nvlink.block_of != NULL
                    ? "no data-parallel replica stands apart from the others' NVLink groups"
                    : "its hosts do not divide into data-parallel replicas";
    np_placement_note(placement, "--spread %s left the whole job in one group, since %s.", level,
                      cause);
}

static void note_far_hosts(np_placement *placement, uint32_t near, const char *name)
{
    uint32_t far = 0;
    for (uint32_t i = 0; i < placement->host_count; i++)
        far += np_network_distance(placement->network, near, placement->hosts[i]) >=
               NP_UNKNOWN_DISTANCE;
    if (far > 0)
        np_placement_note(placement, "--near %s: no way from it is known to %u of the job's hosts.",
                          name, far);
}

static void note_age(np_placement *placement, const np_place_request *request)
{
    int64_t oldest = INT64_MAX;
    for (uint32_t i = 0; i < placement->host_count; i++)
        oldest = MIN(oldest, placement->network->measured_at[placement->hosts[i]]);
    if ((double)(request->now - oldest) > request->stale_after_s)
        np_placement_note(
            placement,
            "The snapshot is stale: figures for these hosts date from %s, and the network may "
            "have changed; run netplace check, or probe again.",
            np_date(oldest).text);
}

static void note_trace(np_placement *placement, const np_trace_doubts *doubts)
{
    if (doubts->steps_unknown)
        np_placement_note(placement, "The trace marks no steps, so all of it counts as one; "
                                     "--trace-steps says how many it has.");
    if (doubts->sends_unknown)
        np_placement_note(placement, "gloo's flight recorder leaves out sends. If the job has a "
                                     "pipeline, give the profiler's traces instead.");
    if (doubts->groups_guessed)
        np_placement_note(placement, "The trace does not name its calls' process groups, so they "
                                     "were inferred from sizes and peers.");
    if (doubts->other_bytes > 0)
        np_placement_note(placement,
                          "%s that a rank sends in a step follow no axis of the trace's mesh, and "
                          "are left out.",
                          np_quantity(doubts->other_bytes, NP_BYTES).text);
}

void np_placement_add_notes(np_placement *placement, const np_place_request *request,
                            const np_rules *rules)
{
    note_slow_hosts(placement, rules);
    note_slow_baselines(placement);
    if (request->job->backend == NP_BACKEND_GLOO && request->job->strategy > NP_DDP)
        np_placement_note(placement, "The job is priced for gloo on processors; for GPUs, give "
                                     "--gpu or --backend nccl.");
    note_trace(placement, &request->job->doubts);
    if (rules->spread.block_of != NULL)
        note_idle_spread(placement, rules, request->constraints.spread);
    if (rules->near != NP_NONE)
        note_far_hosts(placement, rules->near, request->constraints.near);
    if (placement->price.unknown_pairs > 0)
        np_placement_note(
            placement,
            "%u flows use pairs that were never measured, as no order without them was found; "
            "they are priced as the slowest known pair.",
            placement->price.unknown_pairs);
    if (request->now != 0 && request->stale_after_s > 0)
        note_age(placement, request);
}
