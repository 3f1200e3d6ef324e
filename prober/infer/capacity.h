/* What each link carries in each direction. Directed links are numbered as in np_fabric_path. */
#pragma once

#include "prober/infer/recording.h"
#include "prober/infer/tree.h"

/* What the run's own flows say of all ports. */
typedef struct {
    double gbit;      /* the rate of a flow that nothing slows; 0 until there is one */
    double tolerance; /* two rates that differ by a smaller share may be the same */
    bool cpu_bound;   /* most such flows waited for a processor */
} np_usual_rate;

np_usual_rate np_usual_rate_infer(const np_recording *recording);

typedef struct {
    double gbit;

    /* Rounds are counted from 1, and 0 is never. */
    uint32_t carried_in; /* the last round in which it carried that much */
    uint32_t full_in;    /* and the last in which it was also offered more */
    uint32_t changed_in; /* and the last in which it refuted its belief */

    double former_gbit; /* what it was seen to carry before that; 0 if nothing */

    /* Tests in a row that gave another rate, too few to believe yet, and the best of them. */
    uint32_t dissent;
    double dissenting_gbit;
    uint32_t
        suspect; /* the last such test's other port, counted from 1, unless that was proven fast */

    bool wavered;     /* it was once full at a far lower rate, as when strangers share it */
    uint32_t samples; /* that `gbit` is the mean of */
    bool given;       /* `gbit` is the known fabric's, and stands until it is refuted */
} np_capacity;

/* One for each directed link. With `known`, the tree's own rates are the starting point. Free with
 * g_free. */
np_capacity *np_capacities_infer(const np_recording *recording, const np_tree *tree,
                                 const np_usual_rate *usual, bool known);

/* What a link carried in a round, counted from 0, as far as is known now. A rate that was only
 * assumed gives way to two tests, though they may be too few to blame a port. */
static inline double np_capacity_then(const np_capacity *capacity, uint32_t r)
{
    if (capacity->carried_in == 0 && capacity->dissent > 1)
        return MIN(capacity->gbit, capacity->dissenting_gbit);
    return r + 1 < capacity->changed_in ? MAX(capacity->former_gbit, capacity->gbit)
                                        : capacity->gbit;
}

/* Whether a flow's rate is the network's doing. */
static inline bool np_flow_tells(const np_recorded_flow *flow)
{
    return flow->gbit > 0 && !(flow->flags & NP_SAMPLE_CPU_BOUND);
}
