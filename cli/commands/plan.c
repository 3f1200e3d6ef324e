#include "base/units.h"
#include "cli/api.h"
#include "cli/listing.h"
#include <stdio.h>

static void print_layout(const cJSON *layout)
{
    const cJSON *job = np_json_get(layout, "job");
    g_autofree char *strategy =
        np_json_number(job, "dp_shard", 1) > 1
            ? g_strdup_printf("hsdp/%.0f", np_json_number(job, "dp_shard", 1))
            : g_strdup(np_json_text(job, "strategy") ?: "");
    printf("%-9s", strategy);
    static const char *const degrees[] = {"tp", "cp", "pp", "ep", "dp"};
    for (size_t i = 0; i < G_N_ELEMENTS(degrees); i++)
        printf("%6.0f", np_json_number(job, degrees[i], 1));
    printf("%9.0f%9.0f%13s%15s\n", np_json_number(job, "virtual_stages", 1),
           np_json_number(job, "micro_batch", 1),
           np_quantity(np_json_number(job, "memory_bytes", 0), NP_BYTES).text,
           np_quantity(np_json_number(layout, "training_step_seconds", 0), NP_DURATION).text);
}

static void print_plan(const cJSON *layouts)
{
    printf("%-9s%6s%6s%6s%6s%6s%9s%9s%13s%15s\n", "strategy", "tp", "cp", "pp", "ep", "dp",
           "virtual", "micro", "GPU memory", "training step");
    const cJSON *layout = NULL;
    cJSON_ArrayForEach (layout, layouts)
        print_layout(layout);
    static const char *const frameworks[][2] = {{"megatron", "Megatron-LM"},
                                                {"torchtitan", "torchtitan"}};
    for (size_t i = 0; i < G_N_ELEMENTS(frameworks); i++) {
        cJSON_ArrayForEach (layout, layouts)
            if (np_json_text(layout, frameworks[i][0]) != NULL)
                break;
        if (layout != NULL)
            printf("\nThe first for %s:\n  %s\nTo place or run it, add:\n  %s\n", frameworks[i][1],
                   np_json_text(layout, frameworks[i][0]), np_json_text(layout, "netplace") ?: "");
    }
    puts("\nThese are estimates: time the first few before you choose.");
    np_listing_print("Notes", np_json_get(cJSON_GetArrayItem(layouts, 0), "notes"), SIZE_MAX);
}

static np_status run(const np_call *call, np_error *err)
{
    g_autoptr(cJSON) plan = NULL;
    NP_TRY(np_call_own(call, &plan, err));
    if (np_call_wants_json(call))
        np_print_json(plan);
    else
        print_plan(np_json_get(plan, "layouts"));
    return NP_OK;
}

const np_command np_command_plan = {
    .name = "plan",
    .summary = "rank the parallel layouts that fit a model, each placed on this fabric",
    .example = "netplace plan --nodes 16 --parameters 70B --global-batch 512 --seq-length 8192",
    .common = "nodes gpus-per-node gpu model parameters global-batch seq-length",
    .operation = "plan",
    .run = run,
};
