/* The state of one `cloud acquire`, which its steps share. */
#pragma once

#include "cloud/cloud.h"
#include "ops/place/place.h"
#include "sql/leases.h"

typedef enum {
    NP_SPENT_LAUNCH,
    NP_SPENT_WAIT,
    NP_SPENT_PROBE,
    NP_SPENT_KEEP,
    NP_SPENT_KINDS
} np_spent;

/* The values of np_acquire_options. Times are in seconds. */
typedef struct {
    uint32_t spare;
    uint32_t rounds;
    double hold;
    double boot_timeout;
    const char *ready_command;
    bool no_watchdog;
    double price;
    double compute_share;
    bool prepaid;
} np_acquire_settings;

typedef struct {
    np_context *context;       /* borrowed */
    np_options *options;       /* a copy; with --resume, completed from the lease */
    np_acquire_settings asked; /* of those options */
    np_cloud *cloud;
    np_lease *lease;
    np_lock *lock;
    struct np_renewal *renewal;
    uint32_t nodes;
    bool resumed;
    bool launch_unseen;    /* the cloud may be carrying out a launch that has failed here */
    bool emptied;          /* all that was launched has been released */
    np_placed_job *placed; /* NULL if an earlier process made the choice */
    double spent_s[NP_SPENT_KINDS];
} np_acquisition;
