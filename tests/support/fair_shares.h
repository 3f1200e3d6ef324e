/* Weighted max-min fair rates, which is where congestion control settles. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define TEST_MOST_LIMITS 12

/* Limits are numbered; one is anything that caps the sum of some streams, such as a link. */
typedef struct {
    double weight;
    uint32_t limit_count; /* at least 1 */
    uint32_t limits[TEST_MOST_LIMITS];

    /* Results. */
    double gbit;
    uint32_t bottleneck;
} test_stream;

void test_share_fairly(test_stream *streams, size_t stream_count, const double *limit_gbit,
                       size_t limit_count);
