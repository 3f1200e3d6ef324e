#include "sql/records.h"

#include "base/units.h"
#include "sql/parts.h"
#include <math.h>

static np_status add_field(np_store *store, const np_rows *rows, size_t row, int column,
                           const char *field, cJSON *record, np_error *err)
{
    const char *text = np_rows_text(rows, row, column);
    double number = np_rows_real(rows, row, column);
    if (text != NULL && *field == '{') {
        cJSON *json = NULL;
        NP_TRY(np_stored_json(store, text, &json, err));
        cJSON_AddItemToObject(record, field + 1, json);
    } else if (text != NULL) {
        cJSON_AddStringToObject(record, field, text);
    } else if (!isnan(number) && *field == '@') {
        cJSON_AddStringToObject(record, field + 1, np_date((int64_t)number).text);
    } else if (!isnan(number)) {
        cJSON_AddNumberToObject(record, field, number);
    }
    return NP_OK;
}

np_status np_db_records(np_store *store, const char *sql, const np_value *values,
                        const char *fields, cJSON **out, np_error *err)
{
    g_autoptr(np_rows) rows = NULL;
    NP_TRY(np_db_query(store, sql, values, &rows, err));
    g_auto(GStrv) names = g_strsplit(fields, " ", -1);
    g_autoptr(cJSON) records = cJSON_CreateArray();
    for (size_t row = 0; row < np_rows_count(rows); row++) {
        cJSON *record = np_json_append_object(records);
        for (int column = 0; names[column] != NULL; column++) {
            bool optional = *names[column] == '?';
            if (!optional && np_rows_text(rows, row, column) == NULL &&
                isnan(np_rows_real(rows, row, column)))
                return np_damaged(store, "a record", err);
            NP_TRY(add_field(store, rows, row, column, names[column] + optional, record, err));
        }
    }
    *out = g_steal_pointer(&records);
    return NP_OK;
}

np_status np_db_record(np_store *store, const char *sql, const np_value *values, const char *fields,
                       cJSON **out, np_error *err)
{
    g_autoptr(cJSON) records = NULL;
    NP_TRY(np_db_records(store, sql, values, fields, &records, err));
    *out = cJSON_DetachItemFromArray(records, 0);
    return NP_OK;
}

char *np_texts_to_stored(const GPtrArray *texts)
{
    g_autoptr(cJSON) array = cJSON_CreateArray();
    for (guint i = 0; i < texts->len; i++)
        cJSON_AddItemToArray(array, texts->pdata[i] != NULL
                                        ? cJSON_CreateStringReference(texts->pdata[i])
                                        : cJSON_CreateNull());
    return np_json_print(array, false);
}

np_status np_texts_from_stored(np_store *store, const char *stored, GPtrArray *texts, np_error *err)
{
    g_autoptr(cJSON) array = NULL;
    NP_TRY(np_stored_json(store, stored, &array, err));
    const cJSON *item;
    cJSON_ArrayForEach (item, array)
        g_ptr_array_add(texts, g_strdup(cJSON_GetStringValue(item)));
    return NP_OK;
}
