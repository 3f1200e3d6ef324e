/* A failure counts against a port only if it came after the port's last success, and if the partner
 * has had a success since then. So a dead port never gets its partners blamed. */
#include "prober/infer/liveness.h"

#include "base/sets.h"
#include <math.h>

#define FAILURES_TO_BLAME 3 /* one can be the pair's, and two the luck of the draw */

typedef struct {
    uint32_t succeeded; /* in this round, counted from 1 */
    uint32_t failures;
    uint32_t partner; /* in the last of those */
} tally;

/* Retests of one pair count once, since the fault may be the pair's. */
static void blame(tally *own, const tally *other, uint32_t partner, uint32_t number)
{
    if (number <= own->succeeded || other->succeeded <= own->succeeded)
        return;
    own->failures += own->failures == 0 || own->partner != partner;
    own->partner = partner;
}

static void note_outcome(tally *a, tally *b, const uint32_t ends[2], uint32_t number, bool passed,
                         bool blaming)
{
    if (passed && !blaming)
        a->succeeded = b->succeeded = number;
    if (passed || !blaming)
        return;
    blame(a, b, ends[1], number);
    blame(b, a, ends[0], number);
}

/* A port that answers pings and refuses every flow must not get its partners called dead. */
static void note_refusal(tally *any, const tally *flows, const uint32_t ends[2], uint32_t number)
{
    tally after[] = {any[ends[0]], any[ends[1]]};
    note_outcome(&after[0], &after[1], ends, number, false, true);
    for (int end = 0; end < 2; end++) {
        const tally *partner = &flows[2 * (size_t)ends[!end]];
        if (partner[NP_UP].succeeded + partner[NP_DOWN].succeeded > 0)
            any[ends[end]] = after[end];
    }
}

/* `any` is by port, and `flows` by port and direction. */
static void count(const np_recording *recording, tally *any, tally *flows, bool blaming)
{
    uint32_t rails = recording->rail_count;
    for (uint32_t r = 0; r < recording->rounds->len; r++) {
        const np_recorded_round *round = np_recording_round(recording, r);
        EACH_PING (ping, round)
            if (ping->from % rails == ping->to % rails)
                note_outcome(&any[ping->from], &any[ping->to], (uint32_t[]){ping->from, ping->to},
                             r + 1, !isnan(ping->p50_us), blaming);
        EACH_FLOW (flow, round) {
            /* A host that was too busy to send says nothing of its port. */
            if (!(flow->gbit > 0) && (flow->flags & NP_SAMPLE_CPU_BOUND))
                continue;
            uint32_t ends[] = {flow->from, flow->to};
            note_outcome(&flows[2 * flow->from + NP_UP], &flows[2 * flow->to + NP_DOWN], ends,
                         r + 1, flow->gbit > 0, blaming);
            if (flow->gbit > 0)
                note_outcome(&any[flow->from], &any[flow->to], ends, r + 1, true, blaming);
            else if (blaming && (flow->flags & NP_SAMPLE_UNREACHABLE))
                note_refusal(any, flows, ends, r + 1);
        }
    }
}

static void find_planes(const np_recording *recording, uint32_t *plane)
{
    uint32_t rails = recording->rail_count;
    g_autofree uint32_t *sets = np_sets_new(rails);
    for (uint32_t r = 0; rails > 1 && r < recording->rounds->len; r++)
        EACH_PING (ping, np_recording_round(recording, r)) {
            uint32_t a = np_sets_find(sets, ping->from % rails);
            uint32_t b = np_sets_find(sets, ping->to % rails);
            if (!isnan(ping->p50_us))
                sets[MAX(a, b)] = MIN(a, b);
        }
    for (uint32_t rail = 0; rail < rails; rail++)
        plane[rail] = np_sets_find(sets, rail);
}

np_liveness np_liveness_infer(const np_recording *recording)
{
    uint32_t ports = np_recording_ports(recording);
    g_autofree tally *any = g_new0(tally, ports + 1);
    g_autofree tally *flows = g_new0(tally, 2 * (size_t)ports + 1);
    count(recording, any, flows, false);
    count(recording, any, flows, true);
    np_liveness liveness = {g_new0(np_port_state, ports + 1)};
    for (uint32_t port = 0; port < ports; port++) {
        uint32_t stalls = MAX(flows[2 * port + NP_UP].failures, flows[2 * port + NP_DOWN].failures);
        if (recording->lost[port / recording->rail_count] ||
            any[port].failures >= FAILURES_TO_BLAME)
            liveness.ports[port] = NP_PORT_DEAD;
        else if (any[port].failures > 0)
            liveness.ports[port] = NP_PORT_QUIET;
        else if (stalls >= FAILURES_TO_BLAME)
            liveness.ports[port] = NP_PORT_STALLS;
    }
    find_planes(recording, liveness.plane);
    return liveness;
}
