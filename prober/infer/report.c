#include "prober/infer/report.h"

#include "base/statistics.h"
#include "base/units.h"
#include "prober/infer/held_out.h"
#include "prober/infer/pairs.h"
#include "prober/infer/wiring.h"
#include <math.h>

#define PAIRS_NAMED 4

const char *np_fit_fault(const np_fit *fit, uint32_t port)
{
    if (fit->recording->lost[port / fit->recording->rail_count])
        return "its agent was lost";
    if (fit->liveness.ports[port] == NP_PORT_STALLS)
        return "pings pass and flows stall; check that the path carries its MTU";
    return fit->liveness.ports[port] == NP_PORT_DEAD ? "no ping gets through" : NULL;
}

static void worsen(np_host *host, np_health health, const char *reason)
{
    if (health > host->health)
        np_host_set_health(host, health, reason);
}

static void report_faults(const np_fit *fit, np_host *host, uint32_t first_port)
{
    uint32_t rails = fit->recording->rail_count;
    g_assert(rails > 0);
    uint32_t dead = 0;
    for (uint32_t rail = 0; rail < rails; rail++)
        dead += fit->liveness.ports[first_port + rail] == NP_PORT_DEAD;
    if (dead == rails)
        worsen(host, NP_UNREACHABLE, np_fit_fault(fit, first_port));
    for (uint32_t rail = 0; rail < rails; rail++) {
        const char *fault = np_fit_fault(fit, first_port + rail);
        if (fault == NULL)
            continue;
        g_autofree char *on_rail = g_strdup_printf("on rail %u, %s", rail, fault);
        worsen(host, NP_UNHEALTHY, rails > 1 ? on_rail : fault);
    }
}

static void report_slow_port(const np_fit *fit, np_host *host, uint32_t port, double median)
{
    uint32_t rails = fit->recording->rail_count;
    const np_capacity *ways = &fit->capacities[2 * (size_t)port];
    bool slow[2];
    for (int way = NP_UP; way <= NP_DOWN; way++)
        slow[way] = ways[way].full_in > 0 && ways[way].gbit < NP_SLOW_SHARE * median;
    if (!slow[NP_UP] && !slow[NP_DOWN])
        return;
    const char *device = port % rails < host->nic_count ? host->nics[port % rails].device : NULL;
    g_autoptr(GString) reason = g_string_new(device != NULL ? device : "its NIC");
    if (rails > 1)
        g_string_append_printf(reason, " (rail %u)", port % rails);
    g_string_append_printf(reason, " %s %s, where most get %s",
                           slow[NP_UP] == slow[NP_DOWN] ? "carries"
                           : slow[NP_UP]                ? "sends"
                                                        : "receives",
                           np_quantity(ways[!slow[NP_UP]].gbit, NP_RATE).text,
                           np_quantity(median, NP_RATE).text);
    worsen(host, NP_SLOW, reason->str);
}

static void report_health(const np_fit *fit, np_snapshot *snapshot)
{
    g_autoptr(GArray) rates = g_array_new(false, false, sizeof(double));
    for (uint32_t link = 0; link < 2 * fit->tree->port_count; link++)
        if (fit->capacities[link].carried_in > 0)
            g_array_append_val(rates, fit->capacities[link].gbit);
    double median = np_median((double *)rates->data, rates->len);
    uint32_t rails = fit->recording->rail_count;
    for (uint32_t index = 0; index < snapshot->hosts->len; index++) {
        report_faults(fit, np_snapshot_host(snapshot, index), index * rails);
        for (uint32_t rail = 0; rail < rails; rail++)
            report_slow_port(fit, np_snapshot_host(snapshot, index), index * rails + rail, median);
    }
}

static void note_slow_pairs(const np_fit *fit, np_snapshot *snapshot)
{
    guint count = fit->slow_pairs->len;
    uint32_t rails = fit->recording->rail_count;
    g_assert(rails > 0);
    g_autoptr(GString) names = g_string_new(NULL);
    for (guint i = 0; i < MIN(count, PAIRS_NAMED); i++) {
        np_port_pair pair = g_array_index(fit->slow_pairs, np_port_pair, i);
        g_string_append_printf(names, "%s%s to %s", i > 0 ? ", " : "",
                               np_snapshot_host(snapshot, pair.from / rails)->name,
                               np_snapshot_host(snapshot, pair.to / rails)->name);
    }
    if (count > 0)
        np_snapshot_note(snapshot,
                         "The shared links do not explain %u pair%s (%s%s), so the measured rates "
                         "stand. Only --exhaustive tries every pair.",
                         count, count == 1 ? "" : "s", names->str,
                         count > PAIRS_NAMED ? " and more" : "");
}

/* The ports and the uplinks that lack a rate in some direction. */
static void count_unmeasured(const np_fit *fit, uint32_t counts[2])
{
    const np_tree *tree = fit->tree;
    for (uint32_t link = 0; link < np_fabric_link_count(tree->fabric); link++)
        if (np_fabric_link(tree->fabric, link)->parent != NP_NONE && tree->attached > 1)
            counts[link >= tree->port_count] += fit->capacities[2 * link].carried_in == 0 ||
                                                fit->capacities[2 * link + 1].carried_in == 0;
}

static void note_burst_credits(const np_fit *fit, np_snapshot *snapshot)
{
    uint32_t slowed = 0;
    for (uint32_t port = 0; port < fit->tree->port_count; port++) {
        const np_capacity *up = &fit->capacities[2 * port + NP_UP];
        slowed +=
            up->changed_in > 0 && up->gbit < NP_SLOW_SHARE * fit->usual.gbit &&
            np_recording_round(fit->recording, up->changed_in - 1)->kind == NP_ROUND_SUSTAINED;
    }
    if (slowed > 0)
        np_snapshot_note(snapshot,
                         "%u NICs slowed down under sustained load, as burst credits do. They have "
                         "the sustained rates; a short test gets %s.",
                         slowed, np_quantity(fit->usual.gbit, NP_RATE).text);
}

/* Returns whether flows were slowed, or hosts were placed, in a way that the tree is unsure of. */
static bool note_doubts(const np_fit *fit, np_snapshot *snapshot)
{
    uint32_t unexplained = 0;
    uint32_t unsure = 0;
    for (guint node = 0; node < fit->divisions->len; node++) {
        const np_division *division = &g_array_index(fit->divisions, np_division, node);
        unexplained += np_division_hides_links(division) ? division->port_count : 0;
        unsure += division->confidence < NP_SURE ||
                  (division->lower.proven && division->lower.doubts > 0 &&
                   fit->tree->nodes[node].loose > 0);
    }
    if (unexplained > 0)
        np_snapshot_note(snapshot,
                         "Flows among %u NICs slow each other, and no group explains it. They may "
                         "share links that were not found.",
                         unexplained);
    if (unsure > 0)
        np_snapshot_note(snapshot, "%u groups each have a host that may belong elsewhere.", unsure);
    return unexplained > 0 || unsure > 0;
}

static void report_evidence(const np_fit *fit, np_snapshot *snapshot)
{
    np_evidence *evidence = &snapshot->evidence;
    np_held_out test = np_held_out_test(fit);
    evidence->loaded = fit->usual.gbit > 0;
    evidence->cut_short = fit->recording->cut_short;
    evidence->cpu_bound = fit->usual.cpu_bound;
    evidence->held_out_flows = test.flows;
    evidence->held_out_error = test.flows > 0 ? test.error : 0;
    snapshot->fabric->residual = test.error;
    evidence->unexplained = !evidence->cut_short && note_doubts(fit, snapshot);
    evidence->unexplained |= np_held_out_refutes(&test) || fit->slow_pairs->len > 0;
    if (np_held_out_refutes(&test))
        np_snapshot_note(snapshot,
                         "The fabric that was found mispredicts %u of %u test flows. Other traffic "
                         "may share its links, or it has links that were not found.",
                         test.misses, test.flows);
    if (evidence->cpu_bound)
        np_snapshot_note(snapshot, "The hosts were CPU-bound, so the network may be "
                                   "faster than these rates.");
    uint32_t open[2] = {0};
    count_unmeasured(fit, open);
    if (evidence->cut_short)
        np_snapshot_note(snapshot,
                         "The probe ran out of time after %u rounds: %u NICs and %u shared links "
                         "are not measured both ways, and more links may be unseen. --resume goes "
                         "on from here.",
                         fit->recording->rounds->len, open[0], open[1]);
}

void np_fit_report(const np_fit *fit, const np_fabric *declared, np_snapshot *snapshot)
{
    g_autofree bool *alone = np_pairs_alone(fit);
    g_autoptr(np_run) run = np_recording_to_run(fit->recording, snapshot, alone);
    g_ptr_array_set_size(snapshot->runs, 0);
    np_snapshot_add_run(snapshot, run);
    np_snapshot_set_fabric(snapshot, np_fit_wiring(fit, declared, snapshot));
    report_health(fit, snapshot);
    bool apart = false;
    for (uint32_t rail = 0; rail < fit->recording->rail_count; rail++)
        apart |= fit->liveness.plane[rail] != 0;
    if (apart && fit->recording->rounds->len > 0)
        np_snapshot_note(snapshot, "Rails do not reach each other.");
    note_slow_pairs(fit, snapshot);
    note_burst_credits(fit, snapshot);
    report_evidence(fit, snapshot);
}
