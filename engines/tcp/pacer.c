#include "engines/tcp/pacer.h"

#include <math.h>

#define MAX_LATENESS_SECONDS 6e-3 /* a longer queue might overflow */
#define LATENESS_MEMORY_SECONDS 0.1
#define SPARE_SEGMENTS 4
#define SETTLE_SECONDS 4e-3
#define NO_QUEUE_SECONDS 0.05 /* a policer never lets one stand */
#define MAX_SETTLE_SECONDS 0.3

/* A shaper lets a burst through first, and that is surely over once a queue stands. */
bool np_pacer_has_settled(const np_pacer *pacer, double age)
{
    double in_flight = pacer->rate * (pacer->rtt_seconds + pacer->delay_back);
    bool stands = pacer->heard && pacer->waiting > in_flight + 2 * pacer->segment;
    double needed =
        stands ? SETTLE_SECONDS + 2 * pacer->delay_back : NO_QUEUE_SECONDS + 8 * pacer->delay_back;
    return age > fmin(needed, MAX_SETTLE_SECONDS);
}

/* Keeps in flight what was acknowledged in the last NP_QUEUE_SECONDS, plus a few segments. That
 * holds a short standing queue at the bottleneck, and the spare segments make flows share it
 * equally. */
double np_pacer_tick(np_pacer *pacer, double acknowledged, double elapsed)
{
    pacer->lateness *= exp(-elapsed / LATENESS_MEMORY_SECONDS);
    if (pacer->waiting == 0)
        pacer->lateness =
            fmin(fmax(pacer->lateness, elapsed - NP_TICK_SECONDS), MAX_LATENESS_SECONDS);
    double horizon =
        NP_QUEUE_SECONDS + pacer->lateness + 2 * pacer->rtt_seconds + 1.5 * pacer->delay_back;
    if (pacer->waiting == 0 && elapsed > 2 * NP_TICK_SECONDS) {
        pacer->starved_seconds += fmax(elapsed - horizon, 0);
        elapsed = 2 * NP_TICK_SECONDS;
    }
    pacer->rate = pacer->rate * exp(-elapsed / horizon) + acknowledged / horizon;
    double more = floor((pacer->rate * horizon - pacer->waiting) / pacer->segment) + SPARE_SEGMENTS;
    /* Whole windows sent at once would take turns at a shared link, and not mix. */
    if (pacer->waiting > 0)
        more = fmin(more, ceil(1.8 * pacer->rate * elapsed / pacer->segment));
    return pacer->segment * fmax(more, 0);
}

/* One write may cross a shaper whole, and arrive as a lump that is long beside the window. */
double np_pacer_piece(const np_pacer *pacer)
{
    return pacer->segment * fmax(ceil(2 * pacer->rate * NP_TICK_SECONDS / pacer->segment), 2);
}
