/* For a job whose pairs are not known, as with RDMA. In a collective all ports move the same bytes,
 * but sound ones do so in bursts, and those that a slow link holds back never get fast. A slow NIC
 * holds back both of its own directions, and one direction of each neighbour. */
#include "base/statistics.h"
#include "prober/check/watch.h"
#include <math.h>

#define HELD_BELOW 0.5 /* of its peers' peak: a slice may be longer than a burst, so peaks vary */
#define LIKE_BYTES 0.8 /* a port that moves less than this of its peers' may have less to send */
#define FEWEST_PORTS 4 /* so that most are out of one slow link's reach */

/* Of the directed ports of one rail that have a peak; NaN if they are too few. */
static double usual_of(const np_job_window *window, const double *values, uint32_t rail,
                       double quantile)
{
    const np_fabric *fabric = window->fabric;
    g_autofree double *known = g_new(double, 2 * (size_t)fabric->host_count);
    size_t count = 0;
    for (uint32_t i = 0; i < 2 * fabric->host_count; i++) {
        uint32_t way = 2 * np_fabric_port(fabric, i / 2, rail) + i % 2;
        if (window->peak_gbit[way] > 0)
            known[count++] = values[way];
    }
    return count / 2 >= FEWEST_PORTS ? np_quantile(known, count, quantile) : NAN;
}

/* For each directed link, the sum of the peaks that are held back below it. */
static double *find_held(const np_job_window *window, const double *capacity, double tolerance,
                         uint32_t rail)
{
    const np_fabric *fabric = window->fabric;
    double *held = g_new0(double, 2 * (size_t)np_fabric_link_count(fabric));
    double peak = usual_of(window, window->peak_gbit, rail, 0.75);
    double bytes = usual_of(window, window->bytes, rail, 0.5);
    for (uint32_t i = 0; i < 2 * fabric->host_count; i++) {
        uint32_t way = 2 * np_fabric_port(fabric, i / 2, rail) + i % 2;
        double own = window->peak_gbit[way];
        if (!(own < HELD_BELOW * peak && own < (1 - tolerance) * capacity[way] &&
              window->bytes[way] >= LIKE_BYTES * bytes))
            continue;
        held[way] = own;
        for (uint32_t at = fabric->ports[way / 2].parent; at != NP_NONE;
             at = fabric->switches[at].uplink.parent)
            held[2 * np_fabric_uplink(fabric, at) + way % 2] += own;
    }
    return held;
}

/* The only link that is held both ways with no such link below it, or NP_NONE. So is it where an
 * uplink is simply full. */
static uint32_t find_culprit(const np_fabric *fabric, const double *held, const double *capacity,
                             double tolerance)
{
    uint32_t links = np_fabric_link_count(fabric), culprit = NP_NONE, count = 0;
    g_autofree bool *above_one = g_new0(bool, links);
    for (size_t link = 0; link < links; link++) {
        const np_link *own = np_fabric_link(fabric, (uint32_t)link);
        for (size_t way = 2 * link; own->parent != NP_NONE && way < 2 * link + 2; way++)
            if (held[way] > 0 && !(held[way] < (1 - tolerance) * capacity[way]))
                return NP_NONE;
        if (own->parent != NP_NONE && held[2 * link] > 0 && held[2 * link + 1] > 0)
            above_one[np_fabric_uplink(fabric, own->parent)] = true;
    }
    for (size_t link = 0; link < links; link++)
        if (held[2 * link] > 0 && held[2 * link + 1] > 0 && !above_one[link] &&
            np_fabric_link(fabric, (uint32_t)link)->parent != NP_NONE) {
            culprit = (uint32_t)link;
            count++;
        }
    return count == 1 ? culprit : NP_NONE;
}

void np_judge_peaks(const np_job_window *window, const double *capacity, double tolerance,
                    np_job_verdict *verdict)
{
    const np_fabric *fabric = window->fabric;
    for (size_t port = 0; port < np_fabric_uplink(fabric, 0); port++) {
        bool fast = true;
        for (size_t way = 2 * port; way < 2 * port + 2; way++) {
            fast &= window->peak_gbit[way] >= (1 - tolerance) * capacity[way];
            verdict->gbit[way] = window->peak_gbit[way];
        }
        verdict->cleared[port] = fast;
    }
    bool waits_tell = np_job_window_is_tcp(window);
    for (uint32_t rail = 0; !waits_tell && rail < fabric->rail_count; rail++) {
        g_autofree double *held = find_held(window, capacity, tolerance, rail);
        size_t link = find_culprit(fabric, held, capacity, tolerance);
        for (size_t way = 2 * link; link != NP_NONE && way < 2 * link + 2; way++) {
            verdict->confidence[link] = NP_WATCH_POSSIBLE;
            verdict->gbit[way] = held[way];
        }
    }
}
