/* The rounds of a probe, as they were measured. Inference reads nothing else, so a stored recording
 * gives the same fabric again. Ports are numbered host * rails + rail. */
#pragma once

#include "matrix/snapshot.h"

/* The fact of a run that has a letter for each of its rounds. */
#define NP_ROUNDS_FACT "rounds"

typedef enum {
    NP_ROUND_IDLE = 'i',        /* pings alone */
    NP_ROUND_PERMUTATION = 's', /* in each group of one depth, every port sends to another */
    NP_ROUND_FOCUSED = 'f',    /* the same, with one end of each flow in a third of its subgroups */
    NP_ROUND_MATCHED = 'm',    /* the same, with each subgroup sending to just one other */
    NP_ROUND_SATURATION = 'g', /* overloads chosen uplinks, and no others */
    NP_ROUND_PORTS = 'p',      /* flows that share no known link, to test their ports */
    NP_ROUND_PAIRS = 'x',      /* the same, to test the pairs themselves */
    NP_ROUND_ONE_STREAM = '1', /* single streams, as many as each uplink should carry */
    NP_ROUND_CONTROL = 'c',    /* their pairs again, with too many streams to collide */
    NP_ROUND_SUSTAINED = 'l',  /* a long load that every link has room for */
    NP_ROUND_JOB = 'j',        /* a placement's own pairs, as many as the links have room for */
    NP_ROUND_HELD_OUT = 't',   /* random traffic that tests the fit, and is never part of it */
} np_round_kind;

static inline bool np_round_is_permutation(np_round_kind kind)
{
    return kind == NP_ROUND_PERMUTATION || kind == NP_ROUND_FOCUSED || kind == NP_ROUND_MATCHED;
}

typedef struct {
    uint32_t from, to;
    uint32_t streams; /* 0 where the engine has no such thing */
    float gbit;       /* NaN if it failed */
    float spread, retransmits;
    uint32_t flags; /* NP_SAMPLE_... */
} np_recorded_flow;

typedef struct {
    uint32_t from, to;
    float min_us, p50_us, p95_us, p99_us; /* NaN if none came back */
} np_recorded_ping;

typedef struct {
    np_round_kind kind;
    uint32_t depth; /* of the groups within which its pairs were drawn; 0 is the whole fabric */
    uint32_t flow_count, ping_count;
    np_recorded_flow *flows;
    np_recorded_ping *pings;
} np_recorded_round;

typedef struct {
    char *engine, *transport;
    uint32_t host_count, rail_count;
    uint32_t streams, gpus; /* the engine's usual */
    uint64_t seed;
    int64_t started;
    bool *lost;     /* for each host, that the engine has lost it */
    bool cut_short; /* time ran out, or the user stopped it */
    GArray *rounds; /* np_recorded_round */
} np_recording;

np_recording *np_recording_new(const char *engine, const char *transport, uint32_t host_count,
                               uint32_t rail_count);
void np_recording_free(np_recording *recording);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(np_recording, np_recording_free)

/* Takes the flows and pings over. */
void np_recording_add(np_recording *recording, np_recorded_round round);

static inline const np_recorded_round *np_recording_round(const np_recording *recording, uint32_t r)
{
    return &g_array_index(recording->rounds, np_recorded_round, r);
}

static inline uint32_t np_recording_ports(const np_recording *recording)
{
    return recording->host_count * recording->rail_count;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): they declare their argument */
#define EACH_FLOW(flow, round)                                                                     \
    for (const np_recorded_flow *flow = (round)->flows, *flow##_end = flow + (round)->flow_count;  \
         flow != flow##_end; flow++)
#define EACH_PING(ping, round)                                                                     \
    for (const np_recorded_ping *ping = (round)->pings, *ping##_end = ping + (round)->ping_count;  \
         ping != ping##_end; ping++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* As a run over the snapshot's hosts. `alone` has an entry for each flow of each round in turn, and
 * says which are matrix cells; NULL makes none so. */
np_run *np_recording_to_run(const np_recording *recording, const np_snapshot *hosts,
                            const bool *alone);

/* The inverse, over the snapshot's hosts. Samples of hosts that have left are dropped. */
NP_CHECKED np_status np_recording_from_run(const np_run *run, const np_snapshot *hosts,
                                           np_recording **out, np_error *err);
