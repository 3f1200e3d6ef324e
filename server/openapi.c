/* Serves openapi.json, with each route's options added from the tables that declare them. */
#include "server/handlers.h"
#include "server/service.h"
#include <string.h>

extern const char np_openapi_json[];

static cJSON *option_schema(const np_option *option)
{
    static const char *const types[] = {
        [NP_OPTION_FLAG] = "boolean",    [NP_OPTION_TEXT] = "string",
        [NP_OPTION_CHOICE] = "string",   [NP_OPTION_LIST] = "array",
        [NP_OPTION_COUNT] = "integer",   [NP_OPTION_NUMBER] = "number",
        [NP_OPTION_BYTES] = NULL,        [NP_OPTION_RATE] = "string",
        [NP_OPTION_DURATION] = "string", [NP_OPTION_DATE] = "string",
    };
    cJSON *schema = cJSON_CreateObject();
    cJSON_AddItemToObject(schema, "type",
                          types[option->type] != NULL
                              ? cJSON_CreateString(types[option->type])
                              : cJSON_CreateStringArray((const char *[]){"string", "number"}, 2));
    if (option->type == NP_OPTION_LIST)
        cJSON_AddStringToObject(cJSON_AddObjectToObject(schema, "items"), "type", "string");
    if (option->type == NP_OPTION_CHOICE) {
        g_auto(GStrv) words = g_strsplit(option->value_name, "|", -1);
        cJSON_AddItemToObject(
            schema, "enum",
            cJSON_CreateStringArray((const char *const *)words, (int)g_strv_length(words)));
    }
    g_autofree char *help = g_strconcat(option->help, option->fallback ? "; by default " : NULL,
                                        option->fallback, NULL);
    cJSON_AddStringToObject(schema, "description", help);
    return schema;
}

static cJSON *member(const cJSON *object, const char *key)
{
    return (cJSON *)np_json_get(object, key);
}

static bool has_parameter(const cJSON *parameters, const char *name)
{
    const cJSON *parameter;
    cJSON_ArrayForEach (parameter, parameters)
        if (g_strcmp0(np_json_text(parameter, "name"), name) == 0)
            return true;
    return false;
}

/* Options go in the body where that is a JSON object, and else in the query. */
static void add_options(cJSON *operation, const np_option_group *const *groups)
{
    const cJSON *json =
        member(member(member(operation, "requestBody"), "content"), "application/json");
    cJSON *properties = member(member(json, "schema"), "properties");
    cJSON *parameters = member(operation, "parameters");
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    for (; *groups != NULL; groups++) {
        for (const np_option *option = (*groups)->options; option->name != NULL; option++) {
            g_autofree char *key = g_strdelimit(g_strdup(option->name), "-", '_');
            if (!g_hash_table_add(seen, (char *)option->name) || option->local ||
                member(properties, key) != NULL || has_parameter(parameters, key))
                continue;
            if (properties != NULL) {
                cJSON_AddItemToObject(properties, key, option_schema(option));
            } else if (parameters != NULL) {
                cJSON *parameter = np_json_append_object(parameters);
                cJSON_AddStringToObject(parameter, "name", key);
                cJSON_AddStringToObject(parameter, "in", "query");
                cJSON_AddItemToObject(parameter, "schema", option_schema(option));
            }
        }
    }
}

np_status np_get_openapi(np_request *request, np_error *err)
{
    cJSON *document = NULL;
    NP_TRY(np_json_parse(np_openapi_json, strlen(np_openapi_json), &document, err));
    for (const np_operation *route = NULL; (route = np_route_after(route)) != NULL;) {
        g_autofree char *method = g_ascii_strdown(route->method, -1);
        if (route->groups != NULL)
            add_options(member(member(member(document, "paths"), route->path), method),
                        route->groups);
    }
    return np_reply_json(request, document);
}
