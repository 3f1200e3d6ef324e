/* A transfer waits for the network only while some link of its path is full. So it can wait no
 * longer than the busiest of those links takes for all its bytes, of every transfer, at its usual
 * rate. One that waits longer is slow. The link to blame is the one that the most slow transfers
 * cross, both ways, and the fewest others. */
#include "base/statistics.h"
#include "base/units.h"
#include "prober/check/watch.h"
#include <math.h>

#define LEAST_WAIT 0.2       /* of the window; a shorter one is mostly the clock's grain */
#define LEAST_BYTES 262144.0 /* that say anything of a path's rate */
#define HEADER_ROOM 1.15     /* a port counts headers and acknowledgements too */
#define FASTER_HOSTS 0.25    /* the quantile that shows what this job gets from a sound network */
#define LONE_SLOWNESS 2      /* of a transfer that no other bears out */

typedef struct {
    np_job_transfer transfer;
    uint32_t path[NP_MAX_PATH], length;
    double slowness;
    enum { IDLE, FINE, SLOW, EXPLAINED } state;
} traced;

typedef struct {
    const np_job_window *window;
    const double *capacity;
    traced *all, *end;
    double *bytes; /* for each directed link; infinite where a host below it was not watched */
} ledger;

static double gbit_of(double bytes, double seconds)
{
    return bytes / NP_BYTES_PER_GBIT / seconds;
}

/* What a port moved besides, as to storage, may have crossed every uplink above it. */
static void add_other_traffic(ledger *self)
{
    const np_job_window *window = self->window;
    const np_fabric *fabric = window->fabric;
    for (uint32_t way = 0; way < 2 * np_fabric_uplink(fabric, 0); way++) {
        double more = window->answered[way / 2 / fabric->rail_count]
                          ? fmax(window->bytes[way] - HEADER_ROOM * self->bytes[way], 0)
                          : INFINITY;
        self->bytes[way] += more;
        for (uint32_t at = fabric->ports[way / 2].parent; at != NP_NONE;
             at = fabric->switches[at].uplink.parent)
            self->bytes[2 * np_fabric_uplink(fabric, at) + way % 2] += more;
    }
}

/* At worst, all that crosses a hashed link takes one of its members. */
static void weigh(const ledger *self, traced *one)
{
    double explained = 0;
    for (uint32_t k = 0; k < one->length; k++) {
        uint32_t way = one->path[k];
        uint32_t members = MAX(np_fabric_link(self->window->fabric, way / 2)->members, 1);
        double seconds = gbit_of(self->bytes[way], 1) * members / self->capacity[way];
        explained = isnan(seconds) ? INFINITY : fmax(explained, seconds);
    }
    bool waited = one->transfer.waited_s >= LEAST_WAIT * self->window->seconds;
    one->slowness = waited && explained > 0 ? one->transfer.waited_s / explained : 0;
    one->state =
        isfinite(explained) && (waited || one->transfer.bytes >= LEAST_BYTES) ? FINE : IDLE;
}

/* Processors and limits on single streams slow every host alike, and that is no link's fault. */
static double usual_slowness(const ledger *self)
{
    const np_fabric *fabric = self->window->fabric;
    g_autofree double *worst = g_new0(double, fabric->host_count);
    for (const traced *one = self->all; one < self->end; one++) {
        double *own = &worst[one->transfer.from / fabric->rail_count];
        *own = fmax(*own, fmax(one->slowness, 1));
    }
    size_t count = 0;
    for (uint32_t host = 0; host < fabric->host_count; host++)
        if (worst[host] > 0)
            worst[count++] = worst[host];
    return np_quantile(worst, count, FASTER_HOSTS);
}

/* For each link, the slow transfers that cross it less the fine ones; 0 unless slow both ways. */
static int *score_links(const ledger *self)
{
    uint32_t links = np_fabric_link_count(self->window->fabric);
    int *scores = g_new0(int, links);
    g_autofree bool *slow = g_new0(bool, 2 * (size_t)links);
    for (const traced *one = self->all; one < self->end; one++)
        for (uint32_t k = 0; k < one->length; k++) {
            scores[one->path[k] / 2] += (one->state == SLOW) - (one->state == FINE);
            slow[one->path[k]] |= one->state == SLOW;
        }
    for (size_t link = 0; link < links; link++)
        scores[link] *= slow[2 * link] && slow[2 * link + 1];
    return scores;
}

static bool crosses(const traced *one, uint32_t link, uint32_t *way)
{
    for (uint32_t k = 0; k < one->length; k++)
        if (one->path[k] / 2 == link) {
            *way = one->path[k];
            return true;
        }
    return false;
}

static bool explains_as_much(const ledger *self, uint32_t link, uint32_t other)
{
    uint32_t way = 0;
    for (const traced *one = self->all; one < self->end; one++)
        if (one->state == SLOW && crosses(one, link, &way) && !crosses(one, other, &way))
            return false;
    return true;
}

static void blame(const ledger *self, uint32_t link, double confidence, np_job_verdict *verdict)
{
    double waited[2] = {0};
    uint32_t way = 0;
    for (const traced *one = self->all; one < self->end; one++)
        if (one->state == SLOW && crosses(one, link, &way))
            waited[way % 2] = fmax(waited[way % 2], one->transfer.waited_s);
    for (way = 2 * link; way < 2 * link + 2; way++)
        verdict->gbit[way] = gbit_of(self->bytes[way], waited[way % 2]);
    verdict->confidence[link] = confidence;
}

/* Links in series explain the same. Then a port is named before the uplinks above it, since another
 * host mends either fault; of uplinks, all are. Returns whether there was one. */
static bool blame_best(ledger *self, np_job_verdict *verdict)
{
    const np_fabric *fabric = self->window->fabric;
    g_autofree int *scores = score_links(self);
    uint32_t best = 0, way = 0, links = np_fabric_link_count(fabric);
    for (uint32_t link = 1; link < links; link++)
        best = scores[link] > scores[best] ? link : best;
    if (scores[best] <= 0)
        return false;
    bool alone = true;
    for (uint32_t link = best + 1; link < links; link++) {
        if (scores[link] != scores[best] || !explains_as_much(self, best, link))
            continue;
        alone = false;
        if (best >= np_fabric_uplink(fabric, 0) || link < np_fabric_uplink(fabric, 0))
            blame(self, link, NP_WATCH_POSSIBLE, verdict);
    }
    blame(self, best, alone ? NP_WATCH_LIKELY : NP_WATCH_POSSIBLE, verdict);
    for (traced *one = self->all; one < self->end; one++)
        if (one->state == SLOW && crosses(one, best, &way))
            one->state = EXPLAINED;
    return true;
}

/* What a fine transfer got while it waited, each of its links can carry. */
static void clear_links(const ledger *self, np_job_verdict *verdict)
{
    for (const traced *one = self->all; one < self->end; one++)
        for (uint32_t k = 0; one->state == FINE && k < one->length; k++) {
            uint32_t way = one->path[k];
            verdict->cleared[way / 2] = true;
            verdict->gbit[way] =
                fmax(verdict->gbit[way], gbit_of(self->bytes[way], self->window->seconds));
        }
}

void np_judge_waits(const np_job_window *window, const double *capacity, double tolerance,
                    np_job_verdict *verdict)
{
    guint count = window->transfers->len;
    g_autofree traced *all = g_new0(traced, count);
    g_autofree double *bytes = g_new0(double, 2 * (size_t)np_fabric_link_count(window->fabric));
    ledger self = {window, capacity, all, all + count, bytes};
    for (traced *one = all; one < self.end; one++) {
        one->transfer = g_array_index(window->transfers, np_job_transfer, one - all);
        one->length =
            np_fabric_path(window->fabric, one->transfer.from, one->transfer.to, one->path);
        for (uint32_t k = 0; k < one->length; k++)
            bytes[one->path[k]] += one->transfer.bytes;
    }
    add_other_traffic(&self);
    for (traced *one = all; one < self.end; one++)
        weigh(&self, one);
    verdict->slowness = usual_slowness(&self);
    for (traced *one = all; one < self.end; one++)
        if (one->slowness * (1 - tolerance) > verdict->slowness)
            one->state = SLOW;
    clear_links(&self, verdict);
    while (blame_best(&self, verdict))
        continue;
    for (const traced *one = all; one < self.end; one++)
        if (one->state == SLOW && one->slowness > LONE_SLOWNESS * verdict->slowness)
            g_array_append_val(verdict->slow_pairs, one->transfer);
}
