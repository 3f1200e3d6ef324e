/* Finds the link that holds a running job back, from what its hosts count. */
#pragma once

#include "prober/check/guard.h"

/* A finding counts only if each of these windows has it. */
#define NP_WATCH_WINDOWS 2

/* The confidence of a link that was found slow under a job, until it is measured. */
#define NP_WATCH_LIKELY 0.7
#define NP_WATCH_POSSIBLE 0.5

/* A job's connections from one port to another. */
typedef struct {
    uint32_t from, to;
    double bytes, waited_s;
} np_job_transfer;

/* What a port in trouble has more of than its peers. None of them tells a rate. */
typedef enum {
    NP_SIGN_RETRANSMITS,
    NP_SIGN_PAUSES,
    NP_SIGN_MARKS,
    NP_SIGN_QUEUE,
    NP_SIGNS
} np_sign;

/* What a snapshot's ports did in one window. */
typedef struct {
    const np_fabric *fabric;
    double seconds;
    bool *answered;            /* for each host */
    double *bytes, *peak_gbit; /* for each directed link of a port; NaN where unknown */
    GArray *transfers;         /* np_job_transfer */
    double *signs[NP_SIGNS];   /* for each port, events or microseconds; NaN where unknown */
} np_job_window;

/* `run` is from np_agents_watch. Borrows the snapshot's fabric. */
np_job_window np_job_window_read(const np_snapshot *snapshot, const np_run *run);
void np_job_window_clear(np_job_window *window);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(np_job_window, np_job_window_clear)

/* Whether the transfers are the job's own traffic. */
bool np_job_window_is_tcp(const np_job_window *window);

/* Marks the hosts that took part in a job: one that waits for a slow peer can seem idle for long.
 * Returns whether anything moved. */
bool np_job_window_mark_busy(const np_job_window *window, np_guard *guard);

typedef struct {
    bool *cleared;      /* for each link, that the job uses it and it holds nothing back */
    double *confidence; /* for each link, that it is slow; 0 where nothing says so */
    double *gbit;       /* for each directed link, what it was seen to carry while it was needed */
    GArray *slow_pairs; /* np_job_transfer that no one link explains */
    double slowness;    /* how much longer than their links explain the faster hosts wait */
    unsigned *signs;    /* for each port, a bit for each np_sign by which it stands out */
} np_job_verdict;

np_job_verdict np_job_verdict_new(const np_fabric *fabric);
void np_job_verdict_clear(np_job_verdict *verdict);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(np_job_verdict, np_job_verdict_clear)

/* `capacity` is for each directed link, and NaN where it is unknown. */
typedef void np_job_judge(const np_job_window *window, const double *capacity, double tolerance,
                          np_job_verdict *verdict);

/* The first calls the others, which are in waits.c and peaks.c. */
np_job_judge np_job_window_judge, np_judge_waits, np_judge_peaks;

/* signs.c: pings each busy port from its two neighbours, and appends the shorter round trip. */
NP_CHECKED np_status np_ping_busy_ports(np_guard *guard, np_run *window, np_error *err);
void np_judge_signs(const np_job_window *window, np_job_verdict *verdict);
