/* The switches of a fabric, from round trips and rates. */
#pragma once

#include "prober/infer/liveness.h"
#include "prober/infer/votes.h"

#define NP_MAX_LEVELS 6 /* of groups below a root */

/* That can be divided: any division of three only sets one apart, as its own link does. */
#define NP_FEWEST_ITEMS 4

/* Votes that settle a question: odds of about a thousand to one. */
#define NP_DECISIVE 7.0

/* A group with less confidence is reported as doubtful. */
#define NP_SURE 0.95

/* The best guess at how some of a switch's ports go together, and how far it can be trusted. */
typedef struct {
    np_partition *blocks; /* over the division's ports; NULL where nothing suggests any */
    bool proven;          /* it is more than noise, and the tree has it */
    bool by_latency;      /* round trips support it */
    uint32_t doubts;      /* items that are not surely placed, and blocks not surely apart */
    uint32_t pinged_pairs;
    uint32_t flows, slowed_flows; /* drawn for this depth, and not explained by smaller groups */
} np_guess;

/* What is known, and what is in doubt, of how one switch's ports divide. */
typedef struct {
    uint32_t *ports; /* all that are below it */
    uint32_t port_count;
    np_guess lower;        /* at the smallest groups */
    np_guess upper;        /* at those that the smallest form in their turn */
    uint32_t queued_pings; /* that waited under load */
    float confidence;      /* that the ports really are under this switch */
} np_division;

/* Whether more flows are slowed than chance would slow. */
static inline bool np_guess_is_contended(const np_guess *guess)
{
    return 12 * guess->slowed_flows > guess->flows;
}

/* The same for the level above the groups, whose sums are steadier and seldom fill its links. */
static inline bool np_guess_is_suspect(const np_guess *upper)
{
    return 32 * upper->slowed_flows > upper->flows;
}

/* Whether flows are slowed inside a switch that has no groups to explain it. */
static inline bool np_division_hides_links(const np_division *division)
{
    const np_guess *upper = &division->upper;
    if (division->lower.proven)
        return !upper->proven && upper->slowed_flows > 3 && np_guess_is_suspect(upper);
    return division->lower.slowed_flows > 3 && np_guess_is_contended(&division->lower);
}

/* A forest with a root for each plane of rails. Its links have no rates yet. `ports` has what the
 * ports carry. `divisions` gets an np_division for each switch. */
np_fabric *np_groups_infer(const np_recording *recording, const np_liveness *liveness,
                           const np_usual_rate *usual, const np_capacity *ports,
                           GArray **divisions);

/* A forest with every usable port directly below its plane's root. */
np_fabric *np_groups_none(const np_recording *recording, const np_liveness *liveness);
