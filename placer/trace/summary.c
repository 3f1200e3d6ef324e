/* Frameworks cut their groups from a mesh of ranks. So one rank's groups show the mesh's axes, and
 * the other ranks do the same along theirs. Where traces differ, as a pipeline's stages do, each
 * exchange takes the largest. */
#include "placer/trace/summary.h"

#include "matrix/fabric.h"
#include "placer/job.h"
#include "placer/job/traced.h"
#include "placer/trace/groups.h"
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define MAX_TOTALS 256
#define MAX_CUTS (2 * NP_AXIS_COUNT)

/* A group's ranks, as runs of the mesh's axes. Each pair is a run's stride, and the stride that
 * comes after it. Zeros follow, and are all there is of a group that no mesh has. */
typedef struct {
    uint32_t cuts[MAX_CUTS];
} shape;

typedef struct {
    shape group;
    np_call_kind kind;
    int32_t offset; /* of a send or a receive: the receiver's rank less the sender's */
} calls_key;

typedef struct {
    calls_key key;
    double bytes, calls;
} total;

typedef struct {
    uint32_t rank_count;
    GArray *totals;
    GArray *cuts; /* uint32_t, ascending: each axis's stride, and then the count of ranks */
    double other_bytes;
} summary;

static shape shape_of(const np_process_group *group, uint32_t rank_count)
{
    const uint32_t *ranks = (const uint32_t *)group->ranks->data;
    uint32_t count = group->ranks->len, filled = 1;
    shape found = {0};
    for (uint32_t cut = 0; filled < count; cut += 2) {
        uint64_t stride = ranks[filled] - ranks[0], size = 2;
        while (size * filled < count && ranks[size * filled] == ranks[0] + size * stride)
            size++;
        if (cut == MAX_CUTS || stride == 0 || rank_count % (stride * size) != 0 ||
            (cut > 0 && stride % found.cuts[cut - 1] != 0) || ranks[0] / stride % size != 0 ||
            size * filled > count)
            return (shape){0};
        for (uint32_t i = filled; i < size * filled; i++)
            if (ranks[i] != ranks[i - filled] + stride)
                return (shape){0};
        found.cuts[cut] = stride;
        found.cuts[cut + 1] = stride * size;
        filled *= size;
    }
    return found;
}

static bool is_transfer(np_call_kind kind)
{
    return kind == NP_CALL_SEND || kind == NP_CALL_RECEIVE;
}

/* 0 where the peer is not known. */
static int32_t offset_of(const np_rank_trace *trace, const np_traced_call *call)
{
    const GArray *ranks = call->group->ranks;
    uint32_t self =
        call->self != NP_NONE ? call->self : np_process_group_index(call->group, trace->rank);
    if (self >= ranks->len || call->peer >= ranks->len)
        return 0;
    uint32_t own = g_array_index(ranks, uint32_t, self);
    uint32_t peer = g_array_index(ranks, uint32_t, call->peer);
    return (int32_t)(call->kind == NP_CALL_SEND ? peer - own : own - peer);
}

static total *total_for(GArray *totals, calls_key key)
{
    for (guint i = 0; i < totals->len; i++)
        if (memcmp(&g_array_index(totals, total, i).key, &key, sizeof key) == 0)
            return &g_array_index(totals, total, i);
    g_array_append_val(totals, ((total){key}));
    return &g_array_index(totals, total, totals->len - 1);
}

/* A gather or a reduce-scatter is half of a ring all-reduce of the whole buffer. Over gloo, the
 * second is a whole one. */
static void add_call(const np_rank_trace *trace, const np_traced_call *call, shape group,
                     GArray *totals)
{
    calls_key key = {group, call->kind, is_transfer(call->kind) ? offset_of(trace, call) : 0};
    bool half =
        call->kind == NP_CALL_GATHER || (call->kind == NP_CALL_SCATTER && !trace->over_gloo);
    double share = half ? 0.5 : 1;
    double parts = call->kind == NP_CALL_GATHER ? call->group->ranks->len : 1;
    if (call->kind == NP_CALL_GATHER)
        key.kind = NP_CALL_SCATTER;
    total *sum = total_for(totals, key);
    sum->bytes += share * parts * call->bytes;
    sum->calls += share;
}

static np_status add_trace(summary *s, const np_rank_trace *trace, double steps, np_error *err)
{
    g_autoptr(GArray) own = g_array_new(false, false, sizeof(total));
    g_autoptr(GHashTable) shapes = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    for (guint i = 0; i < trace->groups->len; i++) {
        shape group = shape_of(trace->groups->pdata[i], s->rank_count);
        g_hash_table_insert(shapes, trace->groups->pdata[i], g_memdup2(&group, sizeof group));
    }
    for (guint i = 0; i < trace->calls->len && own->len <= MAX_TOTALS; i++) {
        const np_traced_call *call = &g_array_index(trace->calls, np_traced_call, i);
        if (call->group->ranks->len == 0)
            return np_error_set(err, NP_EINVAL, "the ranks of process group %.40s are not listed",
                                call->group->name);
        if (call->group->ranks->len > 1)
            add_call(trace, call, *(shape *)g_hash_table_lookup(shapes, call->group), own);
    }
    for (guint i = 0; i < own->len; i++) {
        total sum = g_array_index(own, total, i);
        /* What one rank receives another sends. */
        sum.key.kind = is_transfer(sum.key.kind) ? NP_CALL_SEND : sum.key.kind;
        total *most = total_for(s->totals, sum.key);
        if (sum.bytes / steps > most->bytes)
            *most = (total){sum.key, sum.bytes / steps, sum.calls / steps};
    }
    if (MAX(own->len, s->totals->len) > MAX_TOTALS)
        return np_error_set(err, NP_ETOOBIG,
                            "the ranks have more than the limit of %d groups and peers; describe "
                            "the job with --traffic",
                            MAX_TOTALS);
    return NP_OK;
}

/* The distance from a stage to the next: that of the nearest peer in the same group. */
static uint32_t stage_stride(const summary *s, const shape *group)
{
    uint32_t least = NP_NONE;
    for (guint i = 0; i < s->totals->len; i++) {
        const calls_key *key = &g_array_index(s->totals, total, i).key;
        if (key->offset != 0 && memcmp(&key->group, group, sizeof *group) == 0)
            least = MIN(least, (uint32_t)llabs(key->offset));
    }
    return least;
}

/* The axis of this stride, or else the first beyond it. */
static guint axis_from(const summary *s, uint32_t stride)
{
    guint axis = 0;
    while (axis < s->cuts->len && g_array_index(s->cuts, uint32_t, axis) < stride)
        axis++;
    return axis;
}

static void add_cut(summary *s, uint32_t cut)
{
    guint at = axis_from(s, cut);
    if (cut > 0 && s->rank_count % cut == 0 &&
        (at == s->cuts->len || g_array_index(s->cuts, uint32_t, at) != cut))
        g_array_insert_val(s->cuts, at, cut);
}

static np_status find_mesh(summary *s, cJSON *mesh, np_error *err)
{
    add_cut(s, 1);
    add_cut(s, s->rank_count);
    for (guint i = 0; i < s->totals->len; i++) {
        const shape *group = &g_array_index(s->totals, total, i).key.group;
        for (uint32_t cut = 0; cut < MAX_CUTS; cut++)
            add_cut(s, group->cuts[cut]);
        if (group->cuts[0] > 0)
            add_cut(s, stage_stride(s, group));
    }
    const uint32_t *cuts = (const uint32_t *)s->cuts->data;
    for (guint axis = 1; axis < s->cuts->len; axis++) {
        if (cuts[axis] % cuts[axis - 1] != 0 || axis > NP_AXIS_COUNT)
            return np_error_set(err, NP_EINVAL,
                                "the process groups fit no mesh of up to %d axes; describe the job "
                                "with --mesh or --traffic",
                                NP_AXIS_COUNT);
        cJSON_AddItemToArray(mesh, cJSON_CreateNumber((double)cuts[axis] / cuts[axis - 1]));
    }
    return NP_OK;
}

/* The bits of the axes from one stride up to another. */
static unsigned axes_between(const summary *s, uint32_t from, uint32_t to)
{
    return (1U << axis_from(s, to)) - (1U << axis_from(s, from));
}

/* Stages fill their group, unless that is the whole job; then they end where another group starts.
 * False for a transfer that is neither to a neighbour nor from one end to the other. */
static bool place_transfer(const summary *s, const total *sum, np_traced_exchange *exchange)
{
    uint32_t stride = stage_stride(s, &sum->key.group), distance = llabs(sum->key.offset);
    if (distance == 0 || s->rank_count % stride != 0 || stride == s->rank_count)
        return false;
    uint32_t end = sum->key.group.cuts[1];
    if (end <= stride || (sum->key.group.cuts[0] == 1 && end == s->rank_count))
        end = g_array_index(s->cuts, uint32_t, axis_from(s, stride + 1));
    bool wraps = distance != stride;
    *exchange = (np_traced_exchange){
        (sum->key.offset > 0) != wraps ? NP_EXCHANGE_TO_NEXT : NP_EXCHANGE_TO_PREVIOUS,
        axes_between(s, stride, end), wraps ? 0 : sum->bytes, wraps ? sum->bytes : 0, sum->calls};
    return !wraps || distance == end - stride;
}

static bool place_total(const summary *s, const total *sum, np_traced_exchange *exchange)
{
    const uint32_t *cuts = sum->key.group.cuts;
    if (cuts[0] == 0 || sum->key.kind == NP_CALL_SEND)
        return cuts[0] > 0 && place_transfer(s, sum, exchange);
    *exchange = (np_traced_exchange){sum->key.kind == NP_CALL_ALL_REDUCE ? NP_EXCHANGE_ALL_REDUCE
                                     : sum->key.kind == NP_CALL_SCATTER  ? NP_EXCHANGE_SHARDS
                                                                         : NP_EXCHANGE_ALL_TO_ALL,
                                     .bytes = sum->bytes, .calls = sum->calls};
    for (uint32_t cut = 0; cut < MAX_CUTS; cut += 2)
        exchange->axes |= axes_between(s, cuts[cut], cuts[cut + 1]);
    return true;
}

/* In the order of their kinds and axes, so that the order of the files does not matter. */
static void add_exchanges(summary *s, cJSON *exchanges)
{
    np_traced_exchange sums[NP_EXCHANGE_KINDS][1 << NP_AXIS_COUNT] = {0};
    for (guint i = 0; i < s->totals->len; i++) {
        np_traced_exchange one;
        if (!place_total(s, &g_array_index(s->totals, total, i), &one)) {
            s->other_bytes += g_array_index(s->totals, total, i).bytes;
            continue;
        }
        np_traced_exchange *sum = &sums[one.kind][one.axes];
        *sum = (np_traced_exchange){one.kind, one.axes, sum->bytes + one.bytes,
                                    sum->wrap_bytes + one.wrap_bytes, fmax(sum->calls, one.calls)};
    }
    for (int kind = 0; kind < NP_EXCHANGE_KINDS; kind++)
        for (unsigned axes = 0; axes < 1U << NP_AXIS_COUNT; axes++)
            if (sums[kind][axes].calls > 0)
                cJSON_AddItemToArray(exchanges, np_traced_exchange_to_json(&sums[kind][axes]));
}

np_status np_traces_summarise(GPtrArray *traces, uint32_t steps, cJSON **out, np_error *err)
{
    bool guessed = false, counted = true, omits_sends = false;
    NP_TRY(np_traces_settle_groups(traces, &guessed, err));
    g_autoptr(GArray) totals = g_array_new(false, false, sizeof(total));
    g_autoptr(GArray) cuts = g_array_new(false, false, sizeof(uint32_t));
    summary s = {((np_rank_trace *)traces->pdata[0])->rank_count, totals, cuts};
    for (guint i = 0; i < traces->len; i++) {
        const np_rank_trace *trace = traces->pdata[i];
        counted &= (steps ?: trace->steps) > 0;
        omits_sends |= trace->over_gloo && !trace->profiled;
        NP_TRY(add_trace(&s, trace, steps ?: MAX(trace->steps, 1), err));
    }
    if (totals->len == 0)
        return np_error_set(err, NP_EINVAL,
                            "no exchange between ranks was recorded; over gloo the profiler needs "
                            "record_shapes=True, and the flight recorder TORCH_FR_BUFFER_SIZE");
    g_autoptr(cJSON) json = cJSON_CreateObject();
    NP_TRY(find_mesh(&s, cJSON_AddArrayToObject(json, "mesh"), err));
    cJSON *exchanges = cJSON_AddArrayToObject(json, "exchanges");
    add_exchanges(&s, exchanges);
    if (exchanges->child == NULL)
        return np_error_set(err, NP_EINVAL,
                            "no process group lies along the axes of a mesh; describe the job with "
                            "--traffic");
    cJSON_AddNumberToObject(json, "other_bytes", s.other_bytes);
    cJSON_AddBoolToObject(json, "steps_unknown", !counted);
    cJSON_AddBoolToObject(json, "sends_unknown", omits_sends);
    cJSON_AddBoolToObject(json, "groups_guessed", guessed);
    *out = g_steal_pointer(&json);
    return NP_OK;
}
