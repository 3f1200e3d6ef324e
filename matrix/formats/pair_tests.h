/* What perftest and the OSU benchmarks share: a log holds tests of one pair, and names no hosts. */
#pragma once

#include "matrix/formats/format.h"

typedef struct {
    np_metric metric;
    double value;   /* the best of its rows, in Gbit/s or as a round trip in us; NaN for none */
    uint64_t bytes; /* the size of that row's messages */
    uint32_t rail;
    bool backward;       /* the data went from the second host to the first */
    const char *ends[2]; /* what the log itself calls the hosts, or NULL */
} np_pair_test;

/* Keeps a row's value, if it is the test's best. */
void np_pair_test_add_row(np_pair_test *test, double bytes, double value);

/* Adds the sample. The pair is the two of --names that the file's name mentions, in that order; or
 * all of --names, if those are two; or the test's `ends`. `program` is for messages. */
NP_CHECKED np_status np_pair_test_store(np_import *import, np_run *run, const char *program,
                                        const char *source, const np_pair_test *test,
                                        np_error *err);
