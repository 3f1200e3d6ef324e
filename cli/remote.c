#include "cli/remote.h"

#include "base/units.h"
#include "cli/client.h"
#include "matrix/formats/import.h"
#include <inttypes.h>

static np_status fetch_snapshot(const np_call *call, const char *cluster, int64_t id,
                                np_snapshot **out, np_error *err)
{
    g_autofree char *name = g_strdup_printf("%" PRId64, id);
    g_autofree char *text = NULL;
    g_autoptr(np_importer) importer = NULL;
    NP_TRY(np_client_ask(call, cluster, &(np_ask){"export", .operands = NP_OPERAND(name)}, &text,
                         err));
    NP_TRY(np_importer_new(NULL, np_date_now(), &importer, err));
    NP_TRY(np_importer_read(importer, "the server's snapshot", text, false, err));
    NP_TRY(np_importer_finish(importer, out, err));
    (*out)->id = id;
    return NP_OK;
}

np_status np_remote_snapshot(const np_call *call, np_snapshot **out, char **cluster, np_error *err)
{
    g_autoptr(cJSON) entry = NULL;
    NP_TRY(np_call_json(call, (np_ask){"cluster show"}, &entry, err));
    int64_t id = np_options_count(call->options, "snapshot")
                     ?: (int64_t)np_json_number(entry, "snapshot", 0);
    NP_TRY(fetch_snapshot(call, np_json_text(entry, "name"), id, out, err));
    *cluster = g_strdup(np_json_text(entry, "name"));
    return NP_OK;
}

np_status np_remote_ranks(const np_call *call, const cJSON *record, np_ranks *out, np_error *err)
{
    g_autoptr(np_snapshot) snapshot = NULL;
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    const cJSON *name;
    cJSON_ArrayForEach (name, np_json_get(record, "hosts"))
        if (cJSON_IsString(name))
            g_ptr_array_add(names, name->valuestring);
    double gpus = np_json_number(record, "gpus_per_node", 1);
    if (names->len == 0 || gpus < 1 || gpus > NP_MAX_GPUS_PER_HOST)
        return np_error_set(err, NP_EFAILED, "the server's answer lists no ranks");
    NP_TRY(fetch_snapshot(call, np_json_text(record, "cluster"),
                          (int64_t)np_json_number(record, "snapshot", 0), &snapshot, err));
    *out = np_ranks_of(snapshot, (const char *const *)names->pdata, names->len, (uint32_t)gpus);
    return NP_OK;
}
