/* A machine, as one snapshot knows it. */
#pragma once

#include "base/pairs.h"
#include <stdint.h>

#define NP_NONE UINT32_MAX /* no host, switch or rail */
#define NP_MAX_GPUS_PER_HOST 1024

/* A host, a NIC or an uplink is slow below this share of its peers' median rate, and a pair below
 * this share of what its links allow: in a probe, a check, an import and a diagnosis alike. */
#define NP_SLOW_SHARE 0.75

#define NP_LABEL_DRAINED "drained" /* its value says why no job may have the host */

typedef enum {
    NP_HEALTHY,
    NP_SLOW,        /* works, well below its peers; placed only when nothing else fits */
    NP_UNHEALTHY,   /* answers, but has a fault such as a missing GPU; never placed */
    NP_UNREACHABLE, /* never placed */
} np_health;

/* Starts the reason of a host that `accept` returned. */
#define NP_FAILED_ACCEPTANCE "it failed acceptance: "

/* Indexed by np_health; ends with NULL. */
extern const char *const np_health_names[];

typedef struct {
    char *device; /* "eth0", "mlx5_3"; NULL where unknown, like the address */
    char *address;
    double line_gbit; /* what the device says of itself; NaN where unknown */
} np_nic;

typedef struct {
    char *uuid; /* NULL where unknown, like the model */
    char *model;
    double memory_bytes; /* NaN where unknown */
} np_gpu;

typedef struct {
    char *name;       /* unique in its snapshot; what ssh and launch files use */
    char *identity;   /* the machine's own, since clouds reuse names; NULL where unknown */
    np_pairs aliases; /* by kind: "hostname", "instance-id", ... */
    np_pairs labels;  /* declared by users and providers; selectors match these */
    np_pairs facts;   /* observed: versions, MTU, the wiring inside the host, ... */
    np_nic *nics;     /* one for each rail */
    uint32_t nic_count;
    np_gpu *gpus;
    uint32_t gpu_count;
    np_health health;
    char *health_reason; /* NULL when healthy */
    bool busy;           /* declared to be running someone's job; never placed */
} np_host;

np_host *np_host_new(const char *name);
np_host *np_host_copy(const np_host *host);
void np_host_free(np_host *host);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(np_host, np_host_free)

void np_host_add_nic(np_host *host, const char *device, const char *address, double line_gbit);
void np_host_add_gpu(np_host *host, const char *uuid, const char *model, double memory_bytes);

/* Adds GPUs of this model, which may be NULL, until the host has `count`. */
void np_host_pad_gpus(np_host *host, uint32_t count, const char *model);
void np_host_forget_nics(np_host *host);
void np_host_forget_gpus(np_host *host);
void np_host_set_health(np_host *host, np_health health, const char *reason);

/* Whether a job may run there at all. */
bool np_host_usable(const np_host *host);
