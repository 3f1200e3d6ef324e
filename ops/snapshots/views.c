#include "ops/snapshots/views.h"

#include "ops/place/occupancy.h"
#include "ops/place/place.h"
#include "ops/snapshots/faults.h"
#include "report/views.h"

typedef struct {
    uint32_t history;
    const char *host;
} health_settings;

typedef struct {
    const char *metric;
    np_heat_window window;
} heat_settings;

const np_option_group np_health_view_options = {
    "Health",
    (const np_option[]){
        {"history", NP_OPTION_COUNT, "N", "10000", "how many earlier snapshots to look back over",
         NP_INTO(health_settings, history)},
        {"host", NP_OPTION_TEXT, "NAME", NULL, "only this host's faults and rates",
         NP_INTO(health_settings, host)},
        {0},
    },
};

const np_option_group np_heat_view_options = {
    "The heat map",
    (const np_option[]){
        {"metric", NP_OPTION_CHOICE, "bandwidth|latency", "bandwidth", "what to show",
         NP_INTO(heat_settings, metric)},
        {"row", NP_OPTION_COUNT, "N", "0", "the first sender, in the map's order",
         NP_INTO(heat_settings, window.row)},
        {"column", NP_OPTION_COUNT, "N", "0", "the first receiver",
         NP_INTO(heat_settings, window.column)},
        {"span", NP_OPTION_COUNT, "N", "0", "how many of each; 0 for all",
         NP_INTO(heat_settings, window.span)},
        {0},
    },
};

np_status np_op_view_health(np_context *context, const np_options *options, cJSON **out,
                            np_error *err)
{
    g_autoptr(np_network) network = NULL;
    g_autoptr(np_fault_log) log = NULL;
    health_settings settings;
    np_options_bind(options, &np_health_view_options, &settings);
    if (settings.history > 0 && context->server != NULL)
        NP_TRY(context->server->await_turn(context->server->self, err));
    NP_TRY(np_place_load(context, options, &network, err));
    const np_snapshot *snapshot = np_network_snapshot(network);
    const char *name = settings.host;
    uint32_t host = name != NULL ? np_snapshot_find_host(snapshot, name) : NP_NONE;
    if (name != NULL && host == NP_NONE)
        return np_error_set(err, NP_ENOTFOUND, "cluster %s has no host %.255s", context->cluster,
                            name);
    NP_TRY(np_op_faults(context, np_network_matrix(network), settings.history, name, &log, err));
    *out = np_fault_log_to_json(log);
    np_view_add_summary(*out, np_network_matrix(network));
    if (host != NP_NONE)
        cJSON_AddItemToObject(*out, "ports", np_view_rails(snapshot, host));
    return NP_OK;
}

np_status np_op_view_fabric(np_context *context, const np_options *options, cJSON **out,
                            np_error *err)
{
    g_autoptr(np_network) network = NULL;
    NP_TRY(np_place_load(context, options, &network, err));
    *out = np_view_fabric(np_network_matrix(network));
    return NP_OK;
}

np_status np_op_view_heat_map(np_context *context, const np_options *options, cJSON **out,
                              np_error *err)
{
    g_autoptr(np_network) network = NULL;
    NP_TRY(np_place_load(context, options, &network, err));
    heat_settings settings = {0};
    np_options_bind(options, &np_heat_view_options, &settings);
    bool latency = g_str_equal(settings.metric, np_metric_names[NP_LATENCY]);
    *out = np_view_heat_map(np_network_matrix(network), latency ? NP_LATENCY : NP_BANDWIDTH,
                            settings.window);
    return NP_OK;
}

np_status np_op_view_held(np_context *context, const np_options *options, cJSON **out,
                          np_error *err)
{
    g_autoptr(np_network) network = NULL;
    g_autofree bool *held = NULL;
    NP_TRY(np_place_load(context, options, &network, err));
    const np_snapshot *snapshot = np_network_snapshot(network);
    NP_TRY(np_held_hosts(context, snapshot, &held, err));
    *out = cJSON_CreateArray();
    for (uint32_t host = 0; held != NULL && host < snapshot->hosts->len; host++)
        if (held[host])
            np_json_append_text(*out, np_snapshot_host(snapshot, host)->name);
    return NP_OK;
}
