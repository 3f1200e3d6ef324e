/* The calls that one rank made to torch.distributed, from PyTorch's profiler or flight recorder. */
#pragma once

#include "base/json.h"
#include <stdint.h>

/* Those that tell most of their group come first. */
typedef enum {
    NP_CALL_GATHER,
    NP_CALL_SCATTER,
    NP_CALL_SEND,
    NP_CALL_RECEIVE,
    NP_CALL_ALL_TO_ALL,
    NP_CALL_ALL_REDUCE,
    NP_CALL_KINDS,
} np_call_kind;

typedef struct {
    char *name;
    GArray *ranks; /* uint32_t; empty where the trace has only the name */
    bool shards;   /* by its description */
} np_process_group;

/* Numbers that the trace lacks are NP_NONE. */
typedef struct {
    np_call_kind kind;
    double bytes;            /* that this rank hands in, or receives */
    np_process_group *group; /* NULL where the trace does not say */
    uint32_t group_size;     /* what the buffers tell of it then */
    uint32_t self, peer;     /* of a send or a receive, counted within the group */
} np_traced_call;

typedef struct {
    bool profiled; /* or else it is the flight recorder's */
    bool over_gloo;
    uint32_t rank, rank_count;
    uint32_t steps;    /* 0 where none are marked */
    GPtrArray *groups; /* np_process_group */
    GArray *calls;     /* np_traced_call, without barriers, broadcasts and a few numbers' worth */
} np_rank_trace;

/* `bytes` are JSON or a pickle. The flight recorder has the rank only in the file's name. */
NP_CHECKED np_status np_rank_trace_parse(const char *bytes, size_t length, const char *file_name,
                                         np_rank_trace **out, np_error *err);
void np_rank_trace_free(np_rank_trace *trace);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(np_rank_trace, np_rank_trace_free)

/* Where a rank stands in a group, or NP_NONE. */
uint32_t np_process_group_index(const np_process_group *group, uint32_t rank);
