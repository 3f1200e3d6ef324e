#include "base/yaml.h"

#include <string.h>
#include <yaml.h>

#define MAX_BYTES (128 << 20)
#define NO_MEMORY "too large for the memory that is left"

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(yaml_parser_t, yaml_parser_delete)
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(yaml_event_t, yaml_event_delete)

static np_status next_event(yaml_parser_t *parser, yaml_event_t *event, np_error *err)
{
    if (yaml_parser_parse(parser, event))
        return NP_OK;
    if (parser->error == YAML_MEMORY_ERROR)
        return np_error_set(err, NP_ETOOBIG, NO_MEMORY);
    return np_error_set(err, NP_EINVAL, "line %zu: not valid YAML: %s",
                        parser->problem_mark.line + 1, parser->problem);
}

static np_status read_node(yaml_parser_t *parser, int depth, cJSON **out, np_error *err);

static np_status read_members(yaml_parser_t *parser, int depth, cJSON *parent, np_error *err)
{
    for (;;) {
        g_autoptr(cJSON) first = NULL;
        NP_TRY(read_node(parser, depth, &first, err));
        if (first == NULL)
            return NP_OK;
        if (cJSON_IsArray(parent)) {
            cJSON_AddItemToArray(parent, g_steal_pointer(&first));
            continue;
        }
        if (!cJSON_IsString(first))
            return np_error_set(err, NP_EINVAL, "line %zu: a key that is not text",
                                parser->mark.line + 1);
        cJSON *value = NULL;
        NP_TRY(read_node(parser, depth, &value, err));
        if (!cJSON_AddItemToObject(parent, first->valuestring, value)) {
            cJSON_Delete(value);
            return np_error_set(err, NP_ETOOBIG, NO_MEMORY);
        }
    }
}

/* Leaves `out` alone at the end of a list, a mapping or the text. */
static np_status read_node(yaml_parser_t *parser, int depth, cJSON **out, np_error *err)
{
    g_auto(yaml_event_t) event = {0};
    NP_TRY(next_event(parser, &event, err));
    size_t line = event.start_mark.line + 1;
    if (event.type == YAML_STREAM_START_EVENT || event.type == YAML_DOCUMENT_START_EVENT)
        return read_node(parser, depth, out, err);
    if (event.type == YAML_ALIAS_EVENT)
        return np_error_set(err, NP_EINVAL, "line %zu: aliases are not read; write it out", line);
    if (event.type == YAML_SCALAR_EVENT) {
        *out = cJSON_CreateString((const char *)event.data.scalar.value);
        return *out != NULL ? NP_OK : np_error_set(err, NP_ETOOBIG, NO_MEMORY);
    }
    if (event.type != YAML_SEQUENCE_START_EVENT && event.type != YAML_MAPPING_START_EVENT)
        return NP_OK;
    if (depth == NP_JSON_MAX_DEPTH)
        return np_error_set(err, NP_ETOOBIG, "line %zu: nested more than %d deep", line, depth);
    g_autoptr(cJSON) node =
        event.type == YAML_MAPPING_START_EVENT ? cJSON_CreateObject() : cJSON_CreateArray();
    if (node == NULL)
        return np_error_set(err, NP_ETOOBIG, NO_MEMORY);
    NP_TRY(read_members(parser, depth + 1, node, err));
    *out = g_steal_pointer(&node);
    return NP_OK;
}

np_status np_yaml_parse(const char *text, cJSON **out, np_error *err)
{
    if (strlen(text) > MAX_BYTES)
        return np_error_set(err, NP_ETOOBIG, "YAML of more than %d MiB", MAX_BYTES >> 20);
    g_auto(yaml_parser_t) parser;
    yaml_parser_initialize(&parser);
    yaml_parser_set_input_string(&parser, (const unsigned char *)text, strlen(text));
    cJSON *document = NULL;
    NP_TRY(read_node(&parser, 0, &document, err));
    *out = document != NULL ? document : cJSON_CreateNull();
    return NP_OK;
}

np_status np_json_or_yaml_parse(const char *text, cJSON **out, np_error *err)
{
    if (text[strspn(text, " \t\r\n")] == '{')
        return np_json_parse(text, strlen(text), out, err);
    return np_yaml_parse(text, out, err);
}
