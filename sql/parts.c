#include "sql/parts.h"

#include <math.h>
#include <openssl/sha.h>
#include <string.h>

/* Rows lie end to end, each closed by NP_DB_END. One that names a table has NP_DB_END first. */
struct np_content {
    GArray *values;
};

np_content *np_content_new(void)
{
    np_content *content = g_new(np_content, 1);
    content->values = g_array_new(false, false, sizeof(np_value));
    return content;
}

void np_content_free(np_content *content)
{
    if (content != NULL)
        g_array_unref(content->values);
    g_free(content);
}

void np_content_table(np_content *content, const char *target)
{
    np_value marker = {NP_DB_END, .bytes = target};
    g_array_append_val(content->values, marker);
}

static guint row_length(const np_value *values)
{
    guint length = 1;
    while (values[length - 1].type != NP_DB_END)
        length++;
    return length;
}

void np_content_add(np_content *content, const np_value *values)
{
    np_value id = NP_INT(0);
    g_array_append_val(content->values, id);
    g_array_append_vals(content->values, values, row_length(values));
}

static void append_value(GString *bytes, const np_value *value)
{
    bool points = value->type == NP_DB_TEXT || value->type == NP_DB_BLOB;
    if (value->type == NP_DB_END || value->type == NP_DB_NULL || (points && !value->bytes) ||
        (value->type == NP_DB_REAL && isnan(value->real))) {
        g_string_append_c(bytes, value->type == NP_DB_END ? NP_DB_END : NP_DB_NULL);
        return;
    }
    size_t length = value->type == NP_DB_TEXT ? strlen(value->bytes) : value->length;
    uint64_t word = GUINT64_TO_LE(points ? length : (uint64_t)value->integer);
    g_string_append_c(bytes, (char)value->type);
    g_string_append_len(bytes, (const char *)&word, sizeof word);
    if (points)
        g_string_append_len(bytes, value->bytes, (gssize)length);
}

static char *digest_of(const np_content *content)
{
    g_autoptr(GString) bytes = g_string_new(NULL);
    for (guint i = 0; i < content->values->len; i++)
        append_value(bytes, &g_array_index(content->values, np_value, i));
    unsigned char digest[SHA256_DIGEST_LENGTH];
    SHA256((const unsigned char *)bytes->str, bytes->len, digest);
    return g_base64_encode(digest, sizeof digest);
}

static np_status insert_rows(np_store *store, const np_content *content, int64_t id, np_error *err)
{
    np_value *at = (np_value *)content->values->data;
    const np_value *end = at + content->values->len;
    while (at < end) {
        g_autoptr(np_bulk) bulk = NULL;
        NP_TRY(np_bulk_begin(store, at++->bytes, &bulk, err));
        for (; at < end && at->type != NP_DB_END; at += row_length(at)) {
            at->integer = id;
            NP_TRY(np_bulk_add(bulk, at, err));
        }
        NP_TRY(np_bulk_end(bulk, err));
    }
    return NP_OK;
}

np_status np_content_save(np_store *store, const np_content *content, const char *index,
                          int64_t *id, np_error *err)
{
    g_autofree char *digest = digest_of(content);
    g_autofree char *find = g_strdup_printf("SELECT id FROM %s WHERE digest = $1", index);
    NP_TRY(np_db_int(store, find, NP_VALUES(NP_TEXT(digest)), id, err));
    if (*id != 0)
        return NP_OK;
    g_autofree char *add =
        g_strdup_printf("INSERT INTO %s (digest) VALUES ($1) RETURNING id", index);
    NP_TRY(np_db_int(store, add, NP_VALUES(NP_TEXT(digest)), id, err));
    return insert_rows(store, content, *id, err);
}

np_status np_rows_need_text(np_store *store, const np_rows *rows, int columns, const char *what,
                            np_error *err)
{
    for (size_t row = 0; row < np_rows_count(rows); row++)
        for (int column = 0; column < columns; column++)
            if (np_rows_text(rows, row, column) == NULL)
                return np_damaged(store, what, err);
    return NP_OK;
}

int np_name_position(const char *const *names, const char *name)
{
    for (int i = 0; name != NULL && names[i] != NULL; i++)
        if (strcmp(names[i], name) == 0)
            return i;
    return -1;
}

np_status np_stored_json(np_store *store, const char *text, cJSON **out, np_error *err)
{
    *out = text != NULL ? np_json_parse_own(text) : NULL;
    if (text != NULL && *out == NULL)
        return np_damaged(store, "JSON", err);
    return NP_OK;
}

char *np_json_to_stored(cJSON *json)
{
    g_autoptr(cJSON) owned = json;
    return np_json_print(owned, false);
}

void np_pairs_from_stored(np_pairs *pairs, const cJSON *object)
{
    for (const cJSON *item = cJSON_IsObject(object) ? object->child : NULL; item; item = item->next)
        np_pairs_set(pairs, item->string, item->valuestring);
}
