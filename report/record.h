/* What a cluster's runs, old and new, hold about the hosts of one snapshot. */
#pragma once

#include "matrix/matrix.h"

typedef struct {
    uint32_t host; /* the snapshot's */
    const char *device;
    double at, value;
} np_recorded_reading;

typedef struct {
    uint32_t from, to; /* the snapshot's */
    int64_t at;
    float value;
    uint32_t flags, streams;
} np_recorded_sample;

/* np_recorded_reading elements of one name, by host, device and time. They borrow from `runs`. */
GArray *np_record_readings(const np_snapshot *snapshot, const GPtrArray *runs, const char *name);

/* Where the readings of the host and device at `first` end. */
guint np_record_device_end(const GArray *readings, guint first);

/* Where a host's readings start, or would. */
guint np_record_host_start(const GArray *readings, uint32_t host);

/* np_recorded_sample elements of lone pairs with the transport and GPUs of `like`. */
GArray *np_record_samples(const np_snapshot *snapshot, const GPtrArray *runs, np_metric metric,
                          np_matrix_choice like);

/* Orders them by sender, receiver and time, and returns them. */
GArray *np_record_by_pair(GArray *samples);

typedef struct {
    double at, median, least, most;
} np_run_figures;

/* What the samples with a value give in each run: np_run_figures elements, oldest first. */
GArray *np_record_by_run(const GArray *samples);
