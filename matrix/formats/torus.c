/* {"torus": {"size": [16, 16, 16], "cube": 4, "busy": [NODE...], "broken": [NODE...]}} */
#include "matrix/torus.h"

#include "base/hostlist.h"
#include "matrix/formats/formats.h"
#include <math.h>

static const char *const keys[] = {"size", "cube", "mbit", "names", "busy", "broken", "circuits"};

static bool recognises(const np_source *source)
{
    return np_loose_get(source->json, "torus") != NULL &&
           np_loose_get(source->json, "hosts") == NULL;
}

/* A misspelt "busy" would hand out nodes that are in use. */
static np_status refuse_unknown_keys(const cJSON *object, np_error *err)
{
    for (const cJSON *member = object->child; member != NULL; member = member->next) {
        bool known = g_ascii_strcasecmp(member->string, "torus") == 0 ||
                     g_ascii_strcasecmp(member->string, "comment") == 0;
        for (size_t i = 0; i < G_N_ELEMENTS(keys); i++)
            known |= g_ascii_strcasecmp(member->string, keys[i]) == 0;
        if (!known)
            return np_error_set(err, NP_EINVAL,
                                "a torus has no \"%.40s\"; it has size, cube, mbit, names, busy, "
                                "broken, circuits and comment",
                                member->string);
    }
    return NP_OK;
}

/* People put the lists inside "torus" or beside it. */
static np_status find_member(const cJSON *file, const char *key, const cJSON **out, np_error *err)
{
    const cJSON *inside = np_loose_get(np_loose_get(file, "torus"), key);
    const cJSON *beside = np_loose_get(file, key);
    if (inside != NULL && beside != NULL)
        return np_error_set(err, NP_EINVAL, "\"%s\" is given both inside \"torus\" and beside it",
                            key);
    *out = inside != NULL ? inside : beside;
    *out = cJSON_IsNull(*out) ? NULL : *out;
    return NP_OK;
}

static bool read_whole(const cJSON *item, uint32_t *out)
{
    double value = cJSON_GetNumberValue(item);
    if (!(value >= 0 && value <= NP_MAX_HOSTS && value == floor(value)))
        return false;
    *out = (uint32_t)value;
    return true;
}

/* Leaves the axes that the list does not reach as they are. */
static bool read_triple(const cJSON *list, uint32_t out[3])
{
    if (list == NULL || !cJSON_IsArray(list))
        return false;
    int axis = 0;
    for (const cJSON *item = list->child; item != NULL; item = item->next)
        if (axis == 3 || !read_whole(item, &out[axis++]))
            return false;
    return axis > 0;
}

static np_status read_geometry(const cJSON *file, np_fabric **out, np_error *err)
{
    const cJSON *member = NULL;
    uint32_t size[3] = {1, 1, 1};
    uint32_t cube = 0;
    NP_TRY(find_member(file, "size", &member, err));
    if (!read_triple(member, size))
        return np_error_set(err, NP_EINVAL,
                            "\"size\" must list up to three whole numbers, such as [16, 16, 16]");
    NP_TRY(find_member(file, "cube", &member, err));
    if (member != NULL && !read_whole(member, &cube))
        return np_error_set(err, NP_EINVAL, "\"cube\" must be one whole number, such as 4");
    NP_TRY(np_torus_check(size, cube, err));
    NP_TRY(find_member(file, "mbit", &member, err));
    if (member != NULL && !(cJSON_GetNumberValue(member) > 0))
        return np_error_set(err, NP_EINVAL, "\"mbit\" must be a number above 0");
    *out = np_fabric_new_torus(size, cube);
    (*out)->torus.link_gbit = cJSON_GetNumberValue(member) / 1000;
    return NP_OK;
}

static char *coordinates_of(const np_torus *torus, uint32_t node)
{
    const uint32_t *size = torus->size;
    return g_strdup_printf("%u-%u-%u", node % size[0], node / size[0] % size[1],
                           node / size[0] / size[1]);
}

static uint32_t node_at(const np_torus *torus, const uint32_t at[3])
{
    const uint32_t *size = torus->size;
    bool inside = at[0] < size[0] && at[1] < size[1] && at[2] < size[2];
    return inside ? at[0] + size[0] * (at[1] + size[1] * at[2]) : NP_NONE;
}

static uint32_t node_spelt(const np_torus *torus, const char *text)
{
    g_auto(GStrv) words = g_strsplit(text, "-", 4);
    uint32_t at[3];
    for (int axis = 0; axis < 3; axis++) {
        guint64 value = 0;
        if (g_strv_length(words) != 3 ||
            !g_ascii_string_to_unsigned(words[axis], 10, 0, NP_MAX_HOSTS, &value, NULL))
            return NP_NONE;
        at[axis] = (uint32_t)value;
    }
    return node_at(torus, at);
}

/* "names" lists every node with X counting fastest, or maps "X-Y-Z" to a name for some. */
static np_status read_names(const cJSON *names, const np_fabric *fabric, const char **name_of,
                            np_error *err)
{
    bool listed = cJSON_IsArray(names);
    if (listed ? cJSON_GetArraySize(names) != (int)fabric->host_count : !cJSON_IsObject(names))
        return np_error_set(err, NP_EINVAL,
                            "\"names\" must list all %u nodes, or map \"X-Y-Z\" to a name",
                            fabric->host_count);
    uint32_t position = 0;
    for (const cJSON *name = names->child; name != NULL; name = name->next, position++) {
        uint32_t node = listed ? position : node_spelt(&fabric->torus, name->string);
        if (node == NP_NONE)
            return np_error_set(err, NP_EINVAL, "\"names\": the torus has no node at \"%.40s\"",
                                name->string);
        if (!cJSON_IsString(name))
            return np_error_set(err, NP_EINVAL, "\"names\": a name must be in quotes");
        name_of[node] = name->valuestring;
    }
    return NP_OK;
}

static np_status add_nodes(np_import *import, const cJSON *file, const np_fabric *fabric,
                           np_error *err)
{
    const cJSON *names = NULL;
    g_autofree const char **name_of = g_new0(const char *, fabric->host_count);
    NP_TRY(find_member(file, "names", &names, err));
    if (names != NULL)
        NP_TRY(read_names(names, fabric, name_of, err));
    for (uint32_t node = 0; node < fabric->host_count; node++) {
        g_autofree char *coordinates = coordinates_of(&fabric->torus, node);
        const char *name = name_of[node] != NULL ? name_of[node] : coordinates;
        uint32_t host = 0;
        NP_TRY(np_import_add_host(import, name, &host, err));
        if (host != node)
            return np_error_set(err, NP_EINVAL, "two nodes are called %s", name);
    }
    return NP_OK;
}

/* By name, as "X-Y-Z" or as [X, Y, Z]. */
static np_status find_node(const np_snapshot *snapshot, const cJSON *item, np_host **out,
                           np_error *err)
{
    const np_torus *torus = &snapshot->fabric->torus;
    uint32_t node = NP_NONE;
    uint32_t at[3] = {0};
    if (cJSON_IsString(item)) {
        node = np_snapshot_find_host(snapshot, item->valuestring);
        node = node != NP_NONE ? node : node_spelt(torus, item->valuestring);
    } else if (read_triple(item, at)) {
        node = node_at(torus, at);
    }
    if (node == NP_NONE) {
        g_autofree char *text = item != NULL ? np_json_print(item, false) : g_strdup("(none)");
        return np_error_set(err, NP_EINVAL, "the torus has no node %.80s; coordinates count from 0",
                            text);
    }
    *out = np_snapshot_host(snapshot, node);
    return NP_OK;
}

static np_status mark_busy(np_snapshot *snapshot, const cJSON *item, np_error *err)
{
    np_host *host = NULL;
    NP_TRY(find_node(snapshot, item, &host, err));
    host->busy = true;
    return NP_OK;
}

static np_status mark_broken(np_snapshot *snapshot, const cJSON *item, np_error *err)
{
    np_host *host = NULL;
    NP_TRY(find_node(snapshot, item, &host, err));
    np_host_set_health(host, NP_UNHEALTHY, "the torus file says that it is broken");
    return NP_OK;
}

/* Placements set circuits only between their own nodes, so this keeps a live one safe. */
static np_status mark_circuit(np_snapshot *snapshot, const cJSON *item, np_error *err)
{
    if (np_loose_get(item, "from") == NULL || np_loose_get(item, "to") == NULL)
        return np_error_set(err, NP_EINVAL, "write each as {\"from\": NODE, \"to\": NODE}");
    NP_TRY(mark_busy(snapshot, np_loose_get(item, "from"), err));
    return mark_busy(snapshot, np_loose_get(item, "to"), err);
}

static np_status read_list(np_snapshot *snapshot, const cJSON *file, const char *key,
                           np_status (*mark)(np_snapshot *, const cJSON *, np_error *),
                           np_error *err)
{
    const cJSON *list = NULL;
    NP_TRY(find_member(file, key, &list, err));
    if (list != NULL && !cJSON_IsArray(list))
        return np_error_set(err, NP_EINVAL, "\"%s\" must be a list", key);
    for (const cJSON *item = list != NULL ? list->child : NULL; item != NULL; item = item->next)
        if (mark(snapshot, item, err) != NP_OK)
            return np_error_prefix(err, "\"%s\"", key);
    return NP_OK;
}

static np_status read_torus(np_import *import, const np_source *source, np_error *err)
{
    const cJSON *file = source->json;
    if (!cJSON_IsObject(np_loose_get(file, "torus")))
        return np_error_set(err, NP_EINVAL, "write it as {\"torus\": {\"size\": [X, Y, Z]}}");
    NP_TRY(refuse_unknown_keys(file, err));
    NP_TRY(refuse_unknown_keys(np_loose_get(file, "torus"), err));
    g_autoptr(np_fabric) fabric = NULL;
    NP_TRY(read_geometry(file, &fabric, err));
    NP_TRY(add_nodes(import, file, fabric, err));
    np_snapshot_set_fabric(import->snapshot, g_steal_pointer(&fabric));
    NP_TRY(read_list(import->snapshot, file, "busy", mark_busy, err));
    NP_TRY(read_list(import->snapshot, file, "broken", mark_broken, err));
    return read_list(import->snapshot, file, "circuits", mark_circuit, err);
}

const np_import_format np_format_torus = {"torus", recognises, read_torus};
