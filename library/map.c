#include "library/library.h"
#include <math.h>

struct np_map {
    np_network *network;
};

np_status np_session_load(np_session *session, np_map **out, np_error *err)
{
    NP_BEGIN_CALL(session);
    g_autoptr(np_snapshot) snapshot = NULL;
    g_autofree np_map *map = g_new0(np_map, 1);
    NP_TRY(np_context_load(context, &snapshot, err));
    NP_TRY(np_network_new(snapshot, NULL, &map->network, err));
    *out = g_steal_pointer(&map);
    return NP_OK;
}

void np_map_free(np_map *map)
{
    if (map != NULL)
        np_network_unref(map->network);
    g_free(map);
}

size_t np_map_host_count(const np_map *map)
{
    return np_network_snapshot(map->network)->hosts->len;
}

const char *np_map_host_name(const np_map *map, size_t host)
{
    if (host >= np_map_host_count(map))
        return NULL;
    return np_snapshot_host(np_network_snapshot(map->network), (uint32_t)host)->name;
}

static double cell(const np_map *map, np_metric metric, size_t from, size_t to)
{
    if (MAX(from, to) >= np_map_host_count(map))
        return NAN;
    return np_matrix_cell(np_network_matrix(map->network), metric, (uint32_t)from, (uint32_t)to)
        .value;
}

double np_map_bandwidth_gbit(const np_map *map, size_t from, size_t to)
{
    return cell(map, NP_BANDWIDTH, from, to);
}

double np_map_latency_us(const np_map *map, size_t from, size_t to)
{
    return cell(map, NP_LATENCY, from, to);
}

np_status np_map_place(const np_map *map, const char *options, np_ranking **out, np_error *err)
{
    static const np_option_group *const groups[] = {NP_PLACE_GROUPS, &np_library_file_options,
                                                    NULL};
    NP_IN_C_LOCALE;
    g_autoptr(np_options) read = NULL;
    g_autoptr(np_job_request) request = NULL;
    np_context no_store = {0};
    np_status status = np_library_options(NULL, groups, options, &read, err);
    status = status ?: np_job_request_read(&no_store, read, &request, err);
    status = status ?: np_place_choose_samples(map->network, read, &request->network, err);
    status = status ?: np_library_place(&no_store, request, out, err);
    return np_library_outcome(groups, status, err);
}
