#include "placer/trace/groups.h"

#include "matrix/fabric.h"
#include <string.h>

#define MAX_CANDIDATES 32

static np_traced_call *call_at(const np_rank_trace *trace, guint index)
{
    return &g_array_index(trace->calls, np_traced_call, index);
}

static int by_rank(const void *a, const void *b)
{
    uint32_t x = (*(np_rank_trace *const *)a)->rank, y = (*(np_rank_trace *const *)b)->rank;
    return (x > y) - (x < y);
}

/* A group's name is the same on all of its ranks, and on no others. */
static np_status gather_members(GPtrArray *traces, np_error *err)
{
    g_autoptr(GHashTable) members = g_hash_table_new(g_str_hash, g_str_equal);
    g_ptr_array_sort(traces, by_rank);
    for (uint32_t rank = 0; rank < traces->len; rank++) {
        np_rank_trace *trace = traces->pdata[rank];
        if (trace->rank != rank || traces->len == 1)
            return np_error_set(err, NP_EINVAL,
                                "the dumps do not list their groups' ranks, so give a folder with "
                                "one for each rank, whose name ends in its number");
        trace->rank_count = traces->len;
        for (guint i = 0; i < trace->groups->len; i++) {
            np_process_group *group = trace->groups->pdata[i];
            GArray *ranks = g_hash_table_lookup(members, group->name);
            if (ranks == NULL) {
                g_hash_table_insert(members, group->name, g_array_set_size(group->ranks, 0));
            } else {
                g_array_unref(group->ranks);
                group->ranks = g_array_ref(ranks);
            }
            g_array_append_val(group->ranks, rank);
        }
    }
    return NP_OK;
}

static bool could_make(const np_rank_trace *trace, const np_process_group *group,
                       const np_traced_call *call)
{
    uint32_t size = group->ranks->len, self = np_process_group_index(group, trace->rank);
    if (size < 2 || self == NP_NONE || (call->group_size != NP_NONE && call->group_size != size))
        return false;
    return (call->kind != NP_CALL_SEND && call->kind != NP_CALL_RECEIVE) ||
           call->peer == (self + 1) % size || call->peer == (self + size - 1) % size;
}

/* The groups that could have made all nameless calls of a kind, as bits. Every rank makes its own
 * groups in the same order. */
static bool find_candidates(const GPtrArray *traces, np_call_kind kind, uint32_t *candidates)
{
    bool needed = false;
    *candidates = UINT32_MAX;
    for (guint t = 0; t < traces->len; t++) {
        const np_rank_trace *trace = traces->pdata[t];
        for (guint c = 0; c < trace->calls->len; c++) {
            const np_traced_call *call = call_at(trace, c);
            if (call->group != NULL || call->kind != kind)
                continue;
            needed = true;
            for (guint g = 0; g < MAX_CANDIDATES; g++)
                if (g >= trace->groups->len || !could_make(trace, trace->groups->pdata[g], call))
                    *candidates &= ~(1U << g);
        }
    }
    return needed;
}

static uint32_t prefer(uint32_t candidates, uint32_t preferred)
{
    return candidates & preferred ?: candidates;
}

static bool have_same_ranks(const np_process_group *a, const np_process_group *b)
{
    return a->ranks->len == b->ranks->len &&
           (a->ranks->len == 0 ||
            memcmp(a->ranks->data, b->ranks->data, a->ranks->len * sizeof(uint32_t)) == 0);
}

static void assign(const GPtrArray *traces, np_call_kind kind, guint group)
{
    for (guint t = 0; t < traces->len; t++) {
        const np_rank_trace *trace = traces->pdata[t];
        for (guint c = 0; c < trace->calls->len; c++)
            if (call_at(trace, c)->group == NULL && call_at(trace, c)->kind == kind)
                call_at(trace, c)->group = trace->groups->pdata[group];
    }
}

/* A job makes a group in order to use it. So calls that several groups could have made go to the
 * one that is smaller than the job, and has no other use. */
static np_status guess_groups(const GPtrArray *traces, bool *guessed, np_error *err)
{
    const np_rank_trace *first = traces->pdata[0];
    np_process_group **groups = (np_process_group **)first->groups->pdata;
    uint32_t distinct = 0, partial = 0, sharding = 0, used = 0;
    for (guint g = 0; g < MIN(first->groups->len, MAX_CANDIDATES); g++) {
        guint same = 0;
        while (!have_same_ranks(groups[same], groups[g]))
            same++;
        distinct |= 1U << same;
        partial |= (uint32_t)(groups[g]->ranks->len < first->rank_count) << same;
        sharding |= (uint32_t)groups[g]->shards << same;
    }
    for (np_call_kind kind = 0; kind < NP_CALL_KINDS; kind++) {
        uint32_t candidates = 0;
        if (!find_candidates(traces, kind, &candidates))
            continue;
        candidates &= distinct;
        *guessed |= __builtin_popcount(candidates) > 1;
        candidates = prefer(prefer(candidates, partial), kind <= NP_CALL_SCATTER   ? sharding
                                                         : kind == NP_CALL_RECEIVE ? used
                                                                                   : ~used);
        if (__builtin_popcount(candidates) != 1)
            return np_error_set(err, NP_EINVAL,
                                "the trace does not say which process group made each call; give "
                                "those of all ranks, or the flight recorder's dumps");
        assign(traces, kind, __builtin_ctz(candidates));
        used |= candidates;
    }
    return NP_OK;
}

np_status np_traces_settle_groups(GPtrArray *traces, bool *guessed, np_error *err)
{
    const np_rank_trace *first = traces->pdata[0];
    if (!first->profiled && first->rank_count == 0)
        NP_TRY(gather_members(traces, err));
    for (guint t = 0; t < traces->len; t++) {
        const np_rank_trace *trace = traces->pdata[t];
        if (trace->profiled != first->profiled || trace->rank_count != first->rank_count)
            return np_error_set(err, NP_EINVAL, "the files are not all of one kind and one job");
    }
    return guess_groups(traces, guessed, err);
}
