/* What the coordinator, an agent and an engine's process say to each other. docs/architecture.md
 * tells the order. A frame is a 32-bit length and then that many bytes. */
#pragma once

#include "prober/wire/auth.h"
#include "prober/wire/codec.h"
#include "prober/wire/collective.h"

#define NP_WIRE_VERSION 1
#define NP_WIRE_PORT 7471
#define NP_WIRE_MAX_FRAME (16U << 20)
#define NP_WIRE_MAX_HOSTS 262144
#define NP_WIRE_MAX_RAILS 64
#define NP_WIRE_MAX_STREAMS 128
#define NP_MAX_MESSAGE_BYTES (32 << 20) /* that MPI or NCCL is given at once */
#define NP_TICKET_WANTED "?"            /* rank 0 of the group is to offer one */
#define NP_WIRE_MAX_PINGS 100000        /* of one task */
#define NP_ENGINE_DIED "the engine's process died or hung"

/* The coordinator's choices, in an engine's environment. They name no code, so a standing agent
 * passes them on too. */
#define NP_USE "NETPLACE_USE_"
#define NP_USE_PORTS NP_USE "PORTS"         /* an RDMA port for each rail, with commas between */
#define NP_USE_INTERFACE NP_USE "INTERFACE" /* on which the hosts reach each other by TCP */
#define NP_USE_AS_JOB NP_USE "JOB_SETTINGS" /* set if NCCL is to send as it would for a job */
#define NP_USE_COMPUTE NP_USE "COMPUTE"     /* set if its program is to test a GPU instead */

typedef enum {
    /* From an agent. */
    NP_MSG_FACTS,   /* unasked at the start, and the answer to all that is not a step */
    NP_MSG_REPORT,  /* the answer to a step */
    NP_MSG_WORKING, /* each second while an answer is due */
    NP_MSG_FAILURE,

    /* To an agent. */
    NP_MSG_SETUP,
    NP_MSG_INSPECT,
    NP_MSG_INSPECT_GPUS,
    NP_MSG_ENGINE, /* start the processes of an engine, or get ready for mpirun to */
    NP_MSG_DESCRIBE_ENGINE,
    NP_MSG_ATTACH, /* wait for the process that mpirun starts */
    NP_MSG_ROUND,  /* has no answer */

    /* The steps of a round. Each starts once all hosts have answered the one before. */
    NP_MSG_OFFER,   /* make tickets, for an engine whose two ends must share one */
    NP_MSG_CONNECT, /* while the network is still quiet */
    NP_MSG_GO,      /* answered once bytes arrive */
    NP_MSG_MEASURE,
    NP_MSG_STOP,

    NP_MSG_WATCH, /* a running job's traffic; only to an agent whose hello has "watches" */
    NP_MSG_TYPES
} np_message_type;

typedef enum {
    NP_ROLE_SEND,
    NP_ROLE_RECEIVE,
    NP_ROLE_PING,
    NP_ROLE_ECHO,
    NP_ROLE_MEMBER,
    NP_ROLES
} np_role;

typedef enum {
    NP_FAULT_NONE,
    NP_FAULT_REFUSED,
    NP_FAULT_TIMED_OUT,
    NP_FAULT_NO_ROUTE,
    NP_FAULT_NO_REPLY,
    NP_FAULT_WRONG_PEER,
    NP_FAULT_STALLED,
    NP_FAULT_BROKEN,
    NP_FAULT_ENGINE,
    NP_FAULTS
} np_fault;

enum { NP_RESULT_CPU_BOUND = 1, NP_RESULT_UNSTEADY = 2 };

/* One host's part in a flow or a ping. Both ends have the same id. */
typedef struct {
    uint32_t id, role, rail;
    uint32_t peer, peer_rail, peer_port;
    const char *peer_address;
    uint32_t count; /* streams or pings */
    uint64_t bytes; /* 0: until stopped */
    /* For collectives, and for all tasks of an engine's process: the group that it runs in. */
    const char *ticket; /* "": the group of all ranks */
    uint32_t rank, ranks, peer_rank;
} np_task;

typedef struct {
    uint32_t number;
    uint32_t on_engine;      /* for the engine's process; else for the agent's own TCP */
    uint32_t pings_over_tcp; /* else UDP, which needs no NP_ROLE_ECHO and no step but measuring */
    uint32_t loaded;         /* some host has a flow */
    double min_seconds, max_seconds; /* 0: by the rate and the round trip */
    double rtt_seconds;              /* the longest idle round trip known in the cluster */
    uint64_t message_bytes;          /* of an engine's endless flows, or of a collective */
    uint32_t collective, warm_ups,
        iterations; /* without iterations, members join the group of all */
    np_task *tasks;
    uint32_t task_count;
} np_assignment;

/* Numbers that a step or a role does not give are NaN. */
typedef struct {
    uint32_t id, role, fault, flags;
    double gbit, spread, seconds, retransmits;
    double min_us, p50_us, p95_us, p99_us;
    uint64_t wrong_values;
    const char *text; /* a ticket, the transport, or what went wrong */
} np_result;

typedef struct {
    const char *device; /* "" for the host as a whole */
    const char *name, *value;
} np_fact;

typedef struct {
    const char *address, *device; /* sockets are bound to those that are not "" */
} np_rail;

typedef struct {
    uint8_t seed[NP_KEY_BYTES]; /* the run's key is made of this and the agent's token, if any */
    uint32_t host, host_count;
    uint32_t port, or_any_port;
    np_rail *rails;
    uint32_t rail_count;
} np_setup;

typedef struct {
    const char *name;
    const char *wrap; /* shell words, already quoted */
    const void *program;
    uint32_t program_bytes;
    const char *environment; /* NAME=VALUE lines */
    uint32_t rail_count;     /* one process for each */
    uint32_t gpu;            /* or port: to an agent, how many; to a process, which is its own */
} np_engine_start;

/* Only the members for its type count. */
typedef struct {
    uint32_t type;
    const char *text;
    np_fact *facts;
    uint32_t fact_count;
    np_result *results;
    uint32_t result_count;
    np_setup setup;
    np_engine_start engine;
    np_assignment round;
    uint8_t *frame; /* of a decoded message, which its text points into */
} np_message;

/* Appends a whole frame. */
void np_message_encode(const np_message *message, np_wire *out);

/* The length of the frame at `bytes`, with its header; 0 if the header is not all there. */
size_t np_frame_length(const uint8_t *bytes, size_t count);

/* Copies a whole frame. On success, release the message with np_message_clear. */
bool np_message_decode(const uint8_t *frame, size_t length, np_message *out);
void np_message_clear(np_message *message);

/* Blocking. False if the other side has gone or breaks the protocol. */
bool np_message_send(int fd, const np_message *message);
bool np_message_receive(int fd, np_message *out);

/* With a blank result for each task. Release it with np_message_clear. */
np_message np_report_for(const np_assignment *round);

/* NULL if there is none. */
const char *np_message_fact(const np_message *message, const char *device, const char *name);
