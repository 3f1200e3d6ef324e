/* Listing, uploading and fetching snapshots. */
#include "api/handlers.h"
#include "base/units.h"
#include "matrix/choice.h"
#include "ops/snapshots/export.h"
#include "ops/snapshots/history.h"
#include "ops/snapshots/import.h"
#include "ops/snapshots/show.h"

np_status np_get_snapshots(np_request *request, np_error *err)
{

    np_page page;
    g_autoptr(GArray) entries = NULL;
    NP_TRY(np_request_page(request, &page, err));
    NP_TRY(np_op_snapshots(request->context, page.cursor, page.limit + 1, &entries, err));
    cJSON *items = cJSON_CreateArray();
    for (guint i = 0; i < entries->len; i++) {
        const np_snapshot_entry *entry = &g_array_index(entries, np_snapshot_entry, i);
        cJSON *item = np_json_append_object(items);
        cJSON_AddNumberToObject(item, "id", (double)entry->id);
        if (entry->parent != 0)
            cJSON_AddNumberToObject(item, "parent", (double)entry->parent);
        cJSON_AddStringToObject(item, "created", np_date(entry->created).text);
        cJSON_AddStringToObject(item, "kind", np_run_kind_names[entry->kind]);
        cJSON_AddNumberToObject(item, "host_count", entry->host_count);
        cJSON_AddNumberToObject(item, "run_count", entry->run_count);
    }
    return np_reply_page_by_id(request, page, items);
}

np_status np_post_snapshot(np_request *request, np_error *err)
{
    g_autoptr(np_import_result) result = NULL;
    np_import_settings settings = np_import_request_read(request->options);
    if (request->files != NULL)
        NP_TRY(np_op_import(request->context, &settings, request->files,
                            np_options_encoding(request->options), &result, err));
    else
        NP_TRY(np_op_import_text(request->context, &settings, "the upload", request->body->str,
                                 request->body->len, &result, err));
    return np_reply_json(request, np_import_to_json(result));
}

np_status np_get_snapshot(np_request *request, np_error *err)
{
    g_autoptr(np_snapshot) snapshot = NULL;
    NP_TRY(np_request_snapshot(request, &snapshot, err));
    return np_op_export(request->context, snapshot, request->options, request->reply,
                        &request->media_type, err);
}

np_status np_get_summary(np_request *request, np_error *err)
{
    g_autoptr(np_snapshot) snapshot = NULL;
    np_matrix_choice choice;
    NP_TRY(np_request_snapshot(request, &snapshot, err));
    NP_TRY(np_choice_read(request->options, snapshot, &choice, err));
    g_autoptr(np_matrix) matrix = np_matrix_new(snapshot, &choice);
    return np_reply_json(request, np_op_show(matrix, request->context->cluster));
}
