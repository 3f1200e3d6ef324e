#include "base/json.h"

#include <errno.h>
#include <math.h>
#include <stdint.h>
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
    if (json == NULL || end != text + length) {
        /* At the end of a line the fault, such as a last comma, is in what came before. */
        const char *from = end;
        if (end == text + length || *end == '\n' || *end == '\r')
            while (from > text && end - from < 10 && from[-1] != '\n')
                from--;
        g_autofree char *near = g_utf8_make_valid(from, MIN(text + length - from, 20));
        return np_error_set(err, NP_EINVAL, "line %zu: not valid JSON near \"%.*s\"",
                            line_of(text, end), (int)strcspn(near, "\r\n"), near);
    }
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

/* The shortest of 15 and 17 digits that reads back exactly. cJSON prints 15 whenever they come
 * close. */
static void append_number(GString *out, double number)
{
    char digits[G_ASCII_DTOSTR_BUF_SIZE], *start = digits;
    if (!isfinite(number)) {
        start = "null";
    } else if (fabs(number) < 1e15 && number == trunc(number)) {
        start = digits + sizeof digits - 1;
        *start = '\0';
        uint64_t rest = (uint64_t)fabs(number);
        do
            *--start = (char)('0' + rest % 10);
        while ((rest /= 10) > 0);
        if (number < 0)
            *--start = '-';
    } else {
        g_ascii_formatd(digits, sizeof digits, "%.15g", number);
        if (g_ascii_strtod(digits, NULL) != number)
            g_ascii_dtostr(digits, sizeof digits, number);
    }
    g_string_append(out, start);
}

static void append_string(GString *out, const char *text)
{
    static const char named[] = "\"\\\b\f\n\r\t", letters[] = "\"\\bfnrt";
    g_string_append_c(out, '"');
    for (const char *at = text ?: "";; at++) {
        const char *plain = at;
        while ((guchar)*at >= ' ' && *at != '"' && *at != '\\')
            at++;
        g_string_append_len(out, plain, at - plain);
        if (*at == '\0')
            break;
        if (strchr(named, *at) != NULL)
            g_string_append_c(g_string_append_c(out, '\\'), letters[strchr(named, *at) - named]);
        else
            g_string_append_printf(out, "\\u%04x", *at);
    }
    g_string_append_c(out, '"');
}

static void break_line(GString *out, int depth)
{
    g_string_append_c(out, '\n');
    for (int i = 0; i < depth; i++)
        g_string_append_c(out, '\t');
}

static void append_value(GString *out, const cJSON *json, bool indented, int depth);

static void append_array(GString *out, const cJSON *array, bool indented, int depth)
{
    g_string_append_c(out, '[');
    for (const cJSON *item = array->child; item != NULL; item = item->next) {
        if (item != array->child)
            g_string_append(out, indented ? ", " : ",");
        append_value(out, item, indented, depth + 1);
    }
    g_string_append_c(out, ']');
}

static void append_object(GString *out, const cJSON *object, bool indented, int depth)
{
    g_string_append_c(out, '{');
    for (const cJSON *item = object->child; item != NULL; item = item->next) {
        if (item != object->child)
            g_string_append_c(out, ',');
        if (indented)
            break_line(out, depth + 1);
        append_string(out, item->string);
        g_string_append(out, indented ? ":\t" : ":");
        append_value(out, item, indented, depth + 1);
    }
    if (indented)
        break_line(out, depth);
    g_string_append_c(out, '}');
}

/* In cJSON's layout. Its own printer would need a copy of the tree to spell numbers exactly, which
 * costs more than the printing. */
static void append_value(GString *out, const cJSON *json, bool indented, int depth)
{
    switch (json->type & 0xFF) {
    case cJSON_Number:
        append_number(out, json->valuedouble);
        break;
    case cJSON_String:
        append_string(out, json->valuestring);
        break;
    case cJSON_Array:
        append_array(out, json, indented, depth);
        break;
    case cJSON_Object:
        append_object(out, json, indented, depth);
        break;
    case cJSON_Raw:
        g_string_append(out, json->valuestring);
        break;
    case cJSON_True:
        g_string_append(out, "true");
        break;
    case cJSON_False:
        g_string_append(out, "false");
        break;
    default:
        g_string_append(out, "null");
    }
}

char *np_json_print(const cJSON *json, bool indented)
{
    if (json == NULL)
        return NULL;
    GString *out = g_string_sized_new(256);
    append_value(out, json, indented, 0);
    if (indented)
        g_string_append_c(out, '\n');
    return g_string_free(out, false);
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
