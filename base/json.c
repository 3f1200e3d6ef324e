#include "base/json.h"

#include <errno.h>
#include <math.h>
#include <string.h>

/* cJSON is safe across threads so long as nobody reads its global error record, so this file never
 * calls cJSON_GetErrorPtr. */

static size_t line_of(const char *text, const char *at)
{
    size_t line = 1;
    for (; text < at; text++)
        line += *text == '\n';
    return line;
}

/* Before parsing, since cJSON recurses and cuts a string short at an escaped NUL. */
static np_status check_text(const char *text, size_t length, size_t max_values, np_error *err)
{
    const char *end = NULL;
    if (!g_utf8_validate_len(text, length, &end))
        return np_error_set(err, NP_EINVAL, "line %zu: not UTF-8 text", line_of(text, end));
    int depth = 0;
    size_t values = 1;
    bool quoted = false;
    for (const char *at = text; at < end; at++) {
        if (*at == '"') {
            quoted = !quoted;
        } else if (*at == '\\') {
            if (end - at > 5 && memcmp(at, "\\u0000", 6) == 0)
                return np_error_set(err, NP_EINVAL, "line %zu: a NUL in text", line_of(text, at));
            at++;
        } else if (!quoted) {
            depth += (*at == '[' || *at == '{') - (*at == ']' || *at == '}');
            values += *at == ',' || *at == '[' || *at == '{';
            if (values > max_values)
                return np_error_set(err, NP_ETOOBIG, "more than %zu values", max_values);
            if (depth > NP_JSON_MAX_DEPTH)
                return np_error_set(err, NP_ETOOBIG, "line %zu: nested more than %d deep",
                                    line_of(text, at), NP_JSON_MAX_DEPTH);
        }
    }
    return NP_OK;
}

static const char *repeated_key(const cJSON *object)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    for (const cJSON *member = object->child; member != NULL; member = member->next)
        if (!g_hash_table_add(seen, member->string))
            return member->string;
    return NULL;
}

static np_status check_tree(const cJSON *json, np_error *err)
{
    if (cJSON_IsNumber(json) && !isfinite(json->valuedouble))
        return np_error_set(err, NP_EINVAL, "a number is too large");
    const char *repeated = cJSON_IsObject(json) ? repeated_key(json) : NULL;
    if (repeated != NULL)
        return np_error_set(err, NP_EINVAL, "the key \"%.80s\" stands twice", repeated);
    for (const cJSON *child = json->child; child != NULL; child = child->next)
        NP_TRY(check_tree(child, err));
    return NP_OK;
}

np_status np_json_parse(const char *text, size_t length, cJSON **out, np_error *err)
{
    return np_json_parse_within(text, length, NP_JSON_MAX_VALUES, out, err);
}

static np_status parse(const char *text, size_t length, size_t max_values, cJSON **out,
                       np_error *err)
{
    NP_TRY(check_text(text, length, max_values, err));
    const char *end = text;
    errno = 0;
    g_autoptr(cJSON) json = cJSON_ParseWithLengthOpts(text, length, &end, false);
    if (json == NULL && errno == ENOMEM)
        return np_error_set(err, NP_ETOOBIG, "too large for the memory that is left");
    while (json != NULL && end < text + length && g_ascii_isspace(*end))
        end++;
    if (json == NULL || end != text + length)
        return np_error_set(err, NP_EINVAL, "line %zu: not valid JSON near \"%.*s\"",
                            line_of(text, end), (int)MIN(text + length - end, 20), end);
    *out = g_steal_pointer(&json);
    return NP_OK;
}

np_status np_json_parse_within(const char *text, size_t length, size_t max_values, cJSON **out,
                               np_error *err)
{
    g_autoptr(cJSON) json = NULL;
    NP_TRY(parse(text, length, max_values, &json, err));
    NP_TRY(check_tree(json, err));
    *out = g_steal_pointer(&json);
    return NP_OK;
}

np_status np_json_parse_repeating(const char *text, size_t length, cJSON **out, np_error *err)
{
    return parse(text, length, NP_JSON_MAX_VALUES, out, err);
}

void np_json_error_unquote(np_error *err)
{
    char *quote = strstr(err->message, " near \"");
    if (quote != NULL)
        *quote = '\0';
}

cJSON *np_json_parse_own(const char *text)
{
    return cJSON_ParseWithOpts(text, NULL, true);
}

/* Any number that is not an int. */
static bool has_fractions(const cJSON *json)
{
    if (cJSON_IsNumber(json))
        return json->valuedouble != json->valueint;
    const cJSON *child = json->child;
    while (child != NULL && !has_fractions(child))
        child = child->next;
    return child != NULL;
}

/* cJSON prints 15 digits whenever they come close, so numbers are handed to it as text. */
static void spell_numbers(cJSON *json)
{
    if (cJSON_IsNumber(json) && isfinite(json->valuedouble)) {
        char *digits = cJSON_malloc(G_ASCII_DTOSTR_BUF_SIZE);
        g_ascii_formatd(digits, G_ASCII_DTOSTR_BUF_SIZE, "%.15g", json->valuedouble);
        if (g_ascii_strtod(digits, NULL) != json->valuedouble)
            g_ascii_dtostr(digits, G_ASCII_DTOSTR_BUF_SIZE, json->valuedouble);
        json->type = cJSON_Raw | (json->type & cJSON_StringIsConst);
        json->valuestring = digits;
    }
    for (cJSON *child = json->child; child != NULL; child = child->next)
        spell_numbers(child);
}

char *np_json_print(const cJSON *json, bool indented)
{
    g_autoptr(cJSON) copy = has_fractions(json) ? cJSON_Duplicate(json, true) : NULL;
    if (copy != NULL) {
        spell_numbers(copy);
        json = copy;
    }
    char *printed = indented ? cJSON_Print(json) : cJSON_PrintUnformatted(json);
    char *text = g_strconcat(printed, indented ? "\n" : "", NULL);
    cJSON_free(printed);
    return text;
}

const cJSON *np_json_get(const cJSON *object, const char *key)
{
    return cJSON_IsObject(object) ? cJSON_GetObjectItemCaseSensitive(object, key) : NULL;
}

const char *np_json_text(const cJSON *object, const char *key)
{
    return cJSON_GetStringValue(np_json_get(object, key));
}

double np_json_number(const cJSON *object, const char *key, double fallback)
{
    const cJSON *member = np_json_get(object, key);
    return member != NULL && cJSON_IsNumber(member) ? member->valuedouble : fallback;
}

bool np_json_flag(const cJSON *object, const char *key)
{
    return cJSON_IsTrue(np_json_get(object, key));
}

cJSON *np_json_append_object(cJSON *array)
{
    cJSON *object = cJSON_CreateObject();
    cJSON_AddItemToArray(array, object);
    return object;
}

void np_json_append_text(cJSON *array, const char *text)
{
    cJSON_AddItemToArray(array, cJSON_CreateString(text));
}

void np_json_add_text(cJSON *object, const char *key, const char *text)
{
    if (text != NULL)
        cJSON_AddStringToObject(object, key, text);
}

void np_json_add_texts(cJSON *object, const char *key, const GPtrArray *texts)
{
    cJSON *array = cJSON_AddArrayToObject(object, key);
    for (guint i = 0; i < texts->len; i++)
        np_json_append_text(array, texts->pdata[i]);
}

void np_json_add_known(cJSON *object, const char *key, double number)
{
    if (isfinite(number))
        cJSON_AddNumberToObject(object, key, number);
}

void np_json_move_items(cJSON *into, cJSON *from)
{
    while (cJSON_IsArray(from) && from->child != NULL)
        cJSON_AddItemToArray(into, cJSON_DetachItemViaPointer(from, from->child));
}
