/* How well a fit predicts traffic that it has not seen. */
#pragma once

#include "prober/infer/fit.h"

typedef struct {
    uint32_t flows;
    uint32_t misses; /* flows that are further off than noise and hashing allow */
    double error;    /* the median, as a share of the prediction; NaN with no flows */
} np_held_out;

np_held_out np_held_out_test(const np_fit *fit);

/* Whether too many flows were missed for the fabric to be the whole truth. */
static inline bool np_held_out_refutes(const np_held_out *test)
{
    return test->misses > 2 && 5 * test->misses > test->flows;
}
