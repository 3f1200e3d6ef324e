#include "ops/place/simulate.h"

#include "base/text.h"
#include "cli/context.h"
#include "report/simulation.h"
#include <stdio.h>
#include <string.h>

static const np_option_group output_options = {
    "What to report",
    (const np_option[]){
        {"plot", NP_OPTION_TEXT, "FILE.svg", NULL, "also draw the times and the utilisation",
         .local = true},
        {"designs", NP_OPTION_FLAG, NULL, NULL,
         "replay nothing; price one job on fat-tree, rail-only and oversubscribed clusters"},
        {NULL},
    },
};

static void print_result(const np_call *call, const cJSON *json, const char *table)
{
    if (np_call_wants_json(call))
        np_print_json(json);
    else
        fputs(table, stdout);
}

static np_status compare_designs(const np_call *call, np_error *err)
{
    if (np_options_given(call->options, "plot") || np_options_given(call->options, "trace"))
        return np_error_set(err, NP_EINVAL,
                            "--designs prices one job; it has no --trace or --plot");
    g_autoptr(GArray) verdicts = g_array_new(false, false, sizeof(np_design_verdict));
    np_simulate_request request;
    NP_TRY(np_simulate_request_read(call->options, true, &request, err));
    NP_TRY(np_op_compare_designs(&request, call->progress, verdicts, err));
    g_autoptr(cJSON) json = np_designs_to_json(verdicts);
    g_autofree char *table = np_designs_table(verdicts);
    print_result(call, json, table);
    return NP_OK;
}

/* Whoever names a cluster, and describes none, means that one. */
static bool wants_stored(const np_options *options)
{
    if (np_options_any_given(options, &np_design_options))
        return np_options_choice(options, "fabric") == NP_DESIGN_STORED;
    return np_options_given(options, "cluster") || np_options_given(options, "snapshot");
}

static np_status run(const np_call *call, np_error *err)
{
    if (np_options_flag(call->options, "designs"))
        return compare_designs(call, err);
    np_simulate_request request;
    NP_TRY(np_simulate_request_read(call->options, false, &request, err));
    g_autoptr(np_snapshot) stored = NULL;
    if (wants_stored(call->options)) {
        g_autoptr(np_context) context = NULL;
        NP_TRY(np_call_context(call, &context, err));
        NP_TRY(np_context_load(context, &stored, err));
    }
    g_autoptr(np_simulation) simulation = NULL;
    NP_TRY(np_op_simulate(stored, &request, call->progress, &simulation, err));
    g_autoptr(cJSON) json = np_simulation_to_json(simulation);
    g_autofree char *table = np_simulation_table(simulation);
    print_result(call, json, table);
    if (!np_options_given(call->options, "plot"))
        return NP_OK;
    g_autofree char *svg = np_simulation_plots(simulation);
    return np_text_write(np_options_text(call->options, "plot"), svg, strlen(svg), err);
}

const np_command np_command_simulate = {
    .name = "simulate",
    .summary = "replay jobs on a cluster under several placement policies",
    .example = "netplace simulate --fabric torus --jobs 2000 --seeds 3 --plot torus.svg",
    .common = "fabric trace jobs policies seeds plot",
    .groups = (const np_option_group *const[]){&output_options, &np_text_or_json_options,
                                               NP_SIMULATE_GROUPS, NULL},
    .run = run,
};
