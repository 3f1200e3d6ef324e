/* The keys are those of PyTorch's torch/csrc/profiler/util.cpp and c10d/FlightRecorder.hpp. */
#include "placer/trace/calls.h"

#include "base/pickle.h"
#include "matrix/fabric.h"
#include "placer/job.h"
#include <math.h>
#include <string.h>

#define FEW_NUMBERS_BYTES 256 /* a loss, a norm or a tensor's shape */
#define MAX_GROUPS 1024       /* of one rank */

static void free_group(void *freed)
{
    np_process_group *group = freed;
    g_free(group->name);
    g_array_unref(group->ranks);
    g_free(group);
}

void np_rank_trace_free(np_rank_trace *trace)
{
    if (trace == NULL)
        return;
    g_ptr_array_unref(trace->groups);
    g_array_unref(trace->calls);
    g_free(trace);
}

uint32_t np_process_group_index(const np_process_group *group, uint32_t rank)
{
    for (guint i = 0; i < group->ranks->len; i++)
        if (g_array_index(group->ranks, uint32_t, i) == rank)
            return i;
    return NP_NONE;
}

static uint32_t as_rank(double number)
{
    return number >= 0 && number <= NP_MAX_RANKS ? (uint32_t)number : NP_NONE;
}

static uint32_t rank_in(const cJSON *object, const char *key)
{
    return as_rank(np_json_number(object, key, NAN));
}

static uint32_t rank_at(const char *text)
{
    return text != NULL && g_ascii_isdigit(*text) ? as_rank(g_ascii_strtod(text, NULL)) : NP_NONE;
}

/* NULL past the limit. */
static np_process_group *group_named(np_rank_trace *trace, const char *name)
{
    for (guint i = 0; name != NULL && i < trace->groups->len; i++)
        if (strcmp(((np_process_group *)trace->groups->pdata[i])->name, name) == 0)
            return trace->groups->pdata[i];
    if (name == NULL || trace->groups->len == MAX_GROUPS)
        return NULL;
    np_process_group *group = g_new(np_process_group, 1);
    *group = (np_process_group){g_strdup(name), g_array_new(false, false, sizeof(uint32_t))};
    g_ptr_array_add(trace->groups, group);
    return group;
}

/* The ranks are an array, or the text of one. */
static void add_group(np_rank_trace *trace, const char *name, const char *description,
                      const cJSON *ranks)
{
    np_process_group *group = group_named(trace, name);
    g_autoptr(cJSON) parsed = NULL;
    np_error shortened;
    if (group == NULL || group->ranks->len > 0 ||
        (cJSON_IsString(ranks) && np_json_parse(ranks->valuestring, strlen(ranks->valuestring),
                                                &parsed, &shortened) != NP_OK))
        return;
    group->shards =
        description != NULL && (strstr(description, "shard") || strstr(description, "fsdp"));
    const cJSON *listed = parsed ?: ranks, *rank;
    cJSON_ArrayForEach (rank, listed)
        g_array_append_val(group->ranks, (uint32_t){as_rank(cJSON_GetNumberValue(rank))});
}

/* Each library spells them in several ways, such as all_gather and _allgather_base. */
static np_call_kind kind_of(const char *name)
{
    static const char *const words[] = {"allgather", "reducescatter", "send",
                                        "recv",      "alltoall",      "allreduce"};
    g_autoptr(GString) plain = g_string_ascii_down(g_string_new(name));
    g_string_replace(plain, "_", "", 0);
    np_call_kind kind = 0;
    while (kind < NP_CALL_KINDS && !g_str_has_prefix(plain->str, words[kind]))
        kind++;
    return kind;
}

/* By c10's name for the type, or by C++'s. 0 for what is no such type. */
static double element_bytes(const char *type)
{
    static const struct {
        const char *prefix;
        double bytes;
    } types[] = {{"bfloat16", 2}, {"half", 2}, {"short", 2},         {"float8", 1},
                 {"float4", 1},   {"byte", 1}, {"char", 1},          {"signed char", 1},
                 {"bool", 1},     {"int", 4},  {"unsigned char", 1}, {"float", 4},
                 {"double", 8},   {"long", 8}, {"complexfloat", 8},  {"complexdouble", 16}};
    g_autofree char *lower = g_ascii_strdown(type ?: "", -1);
    const char *plain = g_str_has_prefix(lower, "c10::") ? lower + strlen("c10::") : lower;
    for (size_t i = 0; i < G_N_ELEMENTS(types); i++)
        if (g_str_has_prefix(plain, types[i].prefix))
            return types[i].bytes;
    return 0;
}

/* Of a tensor's dimensions, or of lists of such. A scalar counts as nothing. */
static double count_elements(const cJSON *sizes)
{
    bool is_tensor = sizes != NULL && cJSON_IsNumber(sizes->child);
    double count = is_tensor;
    const cJSON *size;
    cJSON_ArrayForEach (size, sizes)
        count = is_tensor ? count * cJSON_GetNumberValue(size) : count + count_elements(size);
    return count;
}

static const char *first_text(const cJSON *object, const char *key)
{
    return cJSON_GetStringValue(cJSON_GetArrayItem(np_json_get(object, key), 0));
}

static np_traced_call call_named(const char *name)
{
    return (np_traced_call){kind_of(name), .group_size = NP_NONE, .self = NP_NONE, .peer = NP_NONE};
}

static bool add_call(np_rank_trace *trace, np_traced_call call)
{
    if (call.kind == NP_CALL_KINDS ||
        !(call.bytes > FEW_NUMBERS_BYTES && call.bytes <= NP_MAX_JOB_BYTES))
        return false;
    g_array_append_val(trace->calls, call);
    return true;
}

/* Its name is such as "nccl:all_reduce", "nccl:send 0->1" or "nccl:recv 1<-0". */
static void add_entry(np_rank_trace *trace, const cJSON *entry)
{
    const char *name = np_json_text(entry, "profiling_name") ?: "";
    const char *colon = strchr(name, ':'), *space = strchr(name, ' ');
    np_traced_call call = call_named(colon != NULL ? colon + 1 : name);
    call.bytes = count_elements(np_json_get(entry, "input_sizes")) *
                 element_bytes(first_text(entry, "input_dtypes"));
    call.group = group_named(trace, first_text(entry, "process_group"));
    if (space != NULL) {
        call.self = rank_at(space + 1);
        const char *arrow = space + strcspn(space, "<-");
        call.peer = rank_at(arrow + strspn(arrow, "<->"));
    }
    trace->over_gloo |= g_str_has_prefix(name, "gloo:");
    add_call(trace, call);
}

static void read_recorder(const cJSON *dump, const char *file_name, np_rank_trace *trace)
{
    const cJSON *groups = np_json_get(dump, "pg_config"), *entries = np_json_get(dump, "entries");
    const cJSON *item;
    /* gloo lists one group with no name, and counts its ranks from 0. */
    cJSON_ArrayForEach (item, groups)
        if (item->string != NULL && *item->string != '\0')
            add_group(trace, item->string, np_json_text(item, "desc"), np_json_get(item, "ranks"));
    trace->rank_count = group_named(trace, "0") != NULL ? group_named(trace, "0")->ranks->len : 0;
    cJSON_ArrayForEach (item, entries)
        add_entry(trace, item);
    g_autoptr(GRegex) last_number = g_regex_new("([0-9]+)[^0-9]*$", G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    g_autofree char *number =
        g_regex_match(last_number, file_name, 0, &match) ? g_match_info_fetch(match, 1) : NULL;
    trace->rank = rank_at(number);
}

/* NCCL's calls say all about themselves. Their kernels repeat it. */
static np_traced_call read_nccl_event(np_rank_trace *trace, const cJSON *args)
{
    np_traced_call call = call_named(np_json_text(args, "Collective name"));
    const char *name = np_json_text(args, "Process Group Name");
    call.bytes =
        np_json_number(args, "In msg nelems", 0) * element_bytes(np_json_text(args, "dtype"));
    call.group_size = rank_in(args, "Group size");
    add_group(trace, name, NULL, np_json_get(args, "Process Group Ranks"));
    call.group = group_named(trace, name);
    if (call.group == NULL)
        return call;
    /* A list of over 30 ranks is cut short. */
    double start = np_json_number(args, "Global rank start", NAN);
    double stride = np_json_number(args, "Global rank stride", NAN);
    if (call.group->ranks->len == 0 && call.group_size != NP_NONE && start >= 0 && stride > 0)
        for (uint32_t i = 0; i < call.group_size; i++)
            g_array_append_val(call.group->ranks, (uint32_t){as_rank(start + i * stride)});
    call.peer = np_process_group_index(
        call.group, rank_in(args, call.kind == NP_CALL_SEND ? "Dst Rank" : "Src Rank"));
    return call;
}

static void *key_of(double elements)
{
    return GSIZE_TO_POINTER(elements >= 0 && elements <= NP_MAX_JOB_BYTES ? (gsize)elements : 0);
}

/* Other libraries leave only the operator's arguments: outputs, then inputs. A list of tensors has
 * no type there, so that is looked up by the tensor's size. */
static np_traced_call read_operator(const char *name, const cJSON *args, GHashTable *types)
{
    np_traced_call call = call_named(name);
    const cJSON *sizes = np_json_get(args, "Input Dims");
    double first = count_elements(cJSON_GetArrayItem(sizes, 0));
    double input = count_elements(cJSON_GetArrayItem(sizes, 1)) ?: first;
    call.bytes = input * (element_bytes(first_text(args, "Input type"))
                              ?: element_bytes(g_hash_table_lookup(types, key_of(input))));
    if (call.kind <= NP_CALL_SCATTER && first > 0)
        call.group_size = as_rank(fmax(first / input, input / first));
    call.peer =
        rank_at(cJSON_GetStringValue(cJSON_GetArrayItem(np_json_get(args, "Concrete Inputs"), 2)));
    return call;
}

static bool is_event(const cJSON *event, const char *category, const char *prefix)
{
    return g_strcmp0(np_json_text(event, "cat"), category) == 0 &&
           g_str_has_prefix(np_json_text(event, "name") ?: "", prefix);
}

/* A profiler that is stopped after a step marks one more, in which nothing happens. */
static uint32_t count_steps(const cJSON *events, double last_call_us)
{
    uint32_t steps = 0;
    const cJSON *event;
    cJSON_ArrayForEach (event, events)
        steps += is_event(event, "user_annotation", "ProfilerStep#") &&
                 np_json_number(event, "ts", NAN) <= last_call_us;
    return steps;
}

static void read_profile(const cJSON *profile, np_rank_trace *trace)
{
    const cJSON *job = np_json_get(profile, "distributedInfo");
    const cJSON *groups = np_json_get(job, "pg_config");
    const cJSON *events = np_json_get(profile, "traceEvents"), *item;
    trace->profiled = true;
    trace->rank = rank_in(job, "rank");
    trace->rank_count = rank_in(job, "world_size");
    cJSON_ArrayForEach (item, groups)
        add_group(trace, np_json_text(item, "pg_name"), np_json_text(item, "pg_desc"),
                  np_json_get(item, "ranks"));

    bool described = false;
    g_autoptr(GHashTable) types = g_hash_table_new(NULL, NULL);
    cJSON_ArrayForEach (item, events) {
        const cJSON *args = np_json_get(item, "args");
        described |= np_json_text(args, "Collective name") != NULL;
        if (is_event(item, "user_annotation", "gloo:"))
            g_hash_table_insert(types, key_of(count_elements(np_json_get(args, "Input Dims"))),
                                (char *)first_text(args, "Input type"));
    }
    trace->over_gloo = !described && g_hash_table_size(types) > 0;
    const char *prefix = described ? "record_param_comms" : "c10d::";
    double last_call_us = 0;
    cJSON_ArrayForEach (item, events) {
        const cJSON *args = np_json_get(item, "args");
        if (is_event(item, "cpu_op", prefix) &&
            add_call(trace, described ? read_nccl_event(trace, args)
                                      : read_operator(np_json_text(item, "name") + strlen(prefix),
                                                      args, types)))
            last_call_us = fmax(last_call_us, np_json_number(item, "ts", 0));
    }
    trace->steps = count_steps(events, last_call_us);
}

np_status np_rank_trace_parse(const char *bytes, size_t length, const char *file_name,
                              np_rank_trace **out, np_error *err)
{
    g_autoptr(cJSON) json = NULL;
    NP_TRY(np_is_pickle(bytes, length) ? np_pickle_parse(bytes, length, &json, err)
                                       : np_json_parse_repeating(bytes, length, &json, err));
    g_autoptr(np_rank_trace) trace = g_new0(np_rank_trace, 1);
    trace->groups = g_ptr_array_new_with_free_func(free_group);
    trace->calls = g_array_new(false, false, sizeof(np_traced_call));
    if (np_json_get(json, "traceEvents") != NULL)
        read_profile(json, trace);
    else if (np_json_get(json, "pg_config") != NULL)
        read_recorder(json, file_name, trace);
    else
        return np_error_set(err, NP_EINVAL,
                            "neither a trace of PyTorch's profiler nor a dump of its flight "
                            "recorder");
    if (trace->profiled && (trace->rank_count == NP_NONE || trace->rank >= trace->rank_count))
        return np_error_set(err, NP_EINVAL,
                            "it has no distributedInfo; profile after init_process_group");
    *out = g_steal_pointer(&trace);
    return NP_OK;
}
