/* One probe, check or import, and what it measured. A run only grows. */
#pragma once

#include "base/units.h"
#include "matrix/host.h"

typedef enum {
    NP_BANDWIDTH,   /* payload, in Gbit/s */
    NP_LATENCY,     /* the median round trip, in us */
    NP_LATENCY_MIN, /* the least round trip */
    NP_LATENCY_P95,
    NP_LATENCY_P99,
    NP_RETRANSMITS, /* segments sent again, as a share of those sent */
} np_metric;

/* Indexed by np_metric; ends with NULL. */
extern const char *const np_metric_names[];

/* A bandwidth or a latency, in its most readable unit. */
np_phrase np_metric_phrase(np_metric metric, double value);

/* How a sample was taken. Zero means "not stated" for the size, streams and GPUs. */
typedef struct {
    np_metric metric;
    bool loaded; /* other flows may have shared its links, so it is never a matrix cell */
    uint32_t from_rail, to_rail;
    uint64_t message_bytes;
    uint32_t streams;
    uint32_t gpus; /* on each host */
} np_method;

enum {
    NP_SAMPLE_UNREACHABLE = 1 << 0, /* nothing got through; the value is NaN */
    NP_SAMPLE_FAILED = 1 << 1,      /* the test broke or stalled; the value is NaN */
    NP_SAMPLE_CPU_BOUND = 1 << 2,   /* the processor set the pace, not the network */
    NP_SAMPLE_UNSTEADY = 1 << 3,    /* time ran out before the rate settled */
    NP_SAMPLE_STALLED = 1 << 4,     /* with FAILED: it connected, and then its data never came */
};

typedef struct {
    uint32_t from, to; /* among the run's hosts */
    float value;
    float spread;   /* as a share of the value; 0 where unknown */
    uint32_t round; /* samples of one round ran at the same time; 0 where unknown */
    uint32_t flags;
} np_sample;

typedef struct {
    np_method method;
    GArray *samples; /* np_sample, in any order */
} np_series;

/* A collective over several hosts at once. */
typedef struct {
    char *collective; /* "all-reduce", ... */
    GArray *hosts;    /* uint32_t, among the run's hosts, in rank order */
    uint32_t gpus;    /* on each host */
    uint64_t message_bytes;
    double bus_gbit; /* NaN if it failed */
    char *failure;   /* NULL if it did not */
} np_group_sample;

/* One number read off one host, such as an error counter or a GPU's use. */
typedef struct {
    uint32_t host; /* among the run's hosts */
    char *device;  /* NULL for the host as a whole */
    char *name;
    double value;
    double at; /* seconds since 1970 */
} np_reading;

/* A run names hosts itself, since it outlives the snapshot that it was made for. */
typedef struct {
    char *name;
    char *identity; /* NULL where unknown */
} np_run_host;

typedef enum { NP_RUN_PROBE, NP_RUN_IMPORT, NP_RUN_CHECK } np_run_kind;

/* Indexed by np_run_kind; ends with NULL. */
extern const char *const np_run_kind_names[];

typedef struct {
    int64_t id; /* the store's; 0 until stored */
    np_run_kind kind;
    char *engine;    /* "tcp", "mpi", "nccl", or the imported format */
    char *transport; /* "tcp", "rdma", ...; "unknown" where the source does not say */
    int64_t started;
    np_pairs facts;    /* versions, the source file, settings */
    GArray *hosts;     /* np_run_host */
    GPtrArray *series; /* np_series */
    GArray *groups;    /* np_group_sample */
    GArray *readings;  /* np_reading */
    GHashTable *host_index;
} np_run;

/* Counted, because snapshots that extend one another share runs. */
np_run *np_run_new(np_run_kind kind, const char *engine, const char *transport, int64_t started);
np_run *np_run_ref(np_run *run);
void np_run_unref(np_run *run);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(np_run, np_run_unref)

/* These two find or add. */
uint32_t np_run_add_host(np_run *run, const char *name, const char *identity);
np_series *np_run_series(np_run *run, const np_method *method);

void np_series_add(np_series *series, np_sample sample);

/* These two copy their text and hosts. */
void np_run_add_group(np_run *run, const char *collective, const uint32_t *hosts, size_t count,
                      uint32_t gpus, uint64_t message_bytes, double bus_gbit, const char *failure);
void np_run_add_reading(np_run *run, uint32_t host, const char *device, const char *name,
                        double value, double at);
