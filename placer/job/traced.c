#include "placer/job/traced.h"

#include <math.h>
#include <string.h>

static const char *const kind_names[] = {"to-next", "to-previous", "all-to-all", "shards",
                                         "all-reduce"};

cJSON *np_traced_exchange_to_json(const np_traced_exchange *exchange)
{
    cJSON *json = cJSON_CreateObject();
    np_json_add_text(json, "kind", kind_names[exchange->kind]);
    cJSON *axes = cJSON_AddArrayToObject(json, "axes");
    for (int axis = 0; axis < NP_AXIS_COUNT; axis++)
        if (exchange->axes >> axis & 1)
            cJSON_AddItemToArray(axes, cJSON_CreateNumber(axis));
    cJSON_AddNumberToObject(json, "bytes", exchange->bytes);
    cJSON_AddNumberToObject(json, "wrap_bytes", exchange->wrap_bytes);
    cJSON_AddNumberToObject(json, "calls", exchange->calls);
    return json;
}

static bool is_whole(const cJSON *number, double least, double most)
{
    double value = cJSON_GetNumberValue(number);
    return value >= least && value <= most && value == floor(value);
}

static bool read_mesh(const cJSON *sizes, np_grid *mesh)
{
    double ranks = 1;
    const cJSON *size;
    cJSON_ArrayForEach (size, sizes) {
        if (mesh->count == NP_AXIS_COUNT || !is_whole(size, 1, NP_MAX_RANKS / ranks))
            return false;
        mesh->size[mesh->count++] = (uint32_t)size->valuedouble;
        ranks *= size->valuedouble;
    }
    return mesh->count > 0;
}

static bool read_exchange(const cJSON *json, const np_grid *mesh, np_traced_exchange *out)
{
    *out = (np_traced_exchange){.bytes = np_json_number(json, "bytes", NAN),
                                .wrap_bytes = np_json_number(json, "wrap_bytes", 0),
                                .calls = np_json_number(json, "calls", 1)};
    while (out->kind < NP_EXCHANGE_KINDS &&
           g_strcmp0(kind_names[out->kind], np_json_text(json, "kind")) != 0)
        out->kind++;
    const cJSON *axes = np_json_get(json, "axes"), *axis;
    cJSON_ArrayForEach (axis, axes) {
        if (!is_whole(axis, 0, mesh->count - 1))
            return false;
        out->axes |= 1U << axis->valueint;
    }
    return out->kind < NP_EXCHANGE_KINDS && out->axes != 0 && out->calls > 0 && out->bytes >= 0 &&
           out->wrap_bytes >= 0 && out->bytes + out->wrap_bytes <= NP_MAX_JOB_BYTES;
}

/* The search and --spread go by these names. The outermost axis of gradients is the data's. */
static void name_axes(np_traced_job *job)
{
    static const np_axis usual[] = {NP_AXIS_DATA,    NP_AXIS_SHARD,  NP_AXIS_TENSOR,
                                    NP_AXIS_CONTEXT, NP_AXIS_EXPERT, NP_AXIS_PIPELINE};
    unsigned taken = 0;
    for (uint32_t at = job->mesh.count; at-- > 0;) {
        np_axis name = NP_AXIS_PIPELINE; /* which an axis is that carries nothing that was seen */
        for (uint32_t i = job->exchange_count; i-- > 0;) {
            np_exchange_kind kind = job->exchanges[i].kind;
            if (job->exchanges[i].axes >> at == 1)
                name = kind >= NP_EXCHANGE_SHARDS       ? NP_AXIS_DATA
                       : kind == NP_EXCHANGE_ALL_TO_ALL ? NP_AXIS_EXPERT
                                                        : NP_AXIS_PIPELINE;
        }
        for (size_t i = 0; i < G_N_ELEMENTS(usual) && taken >> name & 1; i++)
            name = usual[i];
        job->mesh.axis[at] = name;
        taken |= 1U << name;
    }
}

np_status np_traced_job_parse(const char *text, np_traced_job *out, np_error *err)
{
    g_autoptr(cJSON) json = NULL;
    NP_TRY(np_json_parse(text, strlen(text), &json, err));
    np_traced_job job = {
        .doubts = {np_json_number(json, "other_bytes", 0), np_json_flag(json, "steps_unknown"),
                   np_json_flag(json, "sends_unknown"), np_json_flag(json, "groups_guessed")}};
    if (!read_mesh(np_json_get(json, "mesh"), &job.mesh))
        return np_error_set(err, NP_EINVAL, "mesh needs 1 to %d sizes, of at most %u ranks in all",
                            NP_AXIS_COUNT, NP_MAX_RANKS);
    const cJSON *exchanges = np_json_get(json, "exchanges"), *exchange;
    int count = cJSON_GetArraySize(exchanges);
    if (count < 1 || count > NP_MAX_EXCHANGES)
        return np_error_set(err, NP_EINVAL, "a job has 1 to %d exchanges", NP_MAX_EXCHANGES);
    cJSON_ArrayForEach (exchange, exchanges)
        if (!read_exchange(exchange, &job.mesh, &job.exchanges[job.exchange_count++]))
            return np_error_set(err, NP_EINVAL,
                                "exchange %u needs a known kind, some of the mesh's axes, and "
                                "bytes from 0 to 1 EiB",
                                job.exchange_count);
    name_axes(&job);
    *out = job;
    return NP_OK;
}
