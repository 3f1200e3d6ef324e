#include "cli/context.h"
#include "ops/cloud/leases.h"
#include <stdio.h>

static void print_lease(const cJSON *lease)
{
    const cJSON *instances = np_json_get(lease, "instances");
    printf("%s  %s  %s  %s", np_json_text(lease, "id"), np_json_text(lease, "state"),
           np_json_text(lease, "provider"), np_json_text(lease, "scope"));
    if (np_json_text(lease, "deadline") != NULL)
        printf("  until %s", np_json_text(lease, "deadline"));
    if (np_json_get(lease, "cost_per_hour") != NULL)
        printf("  %.2f an hour", np_json_number(lease, "cost_per_hour", 0));
    puts(instances->child != NULL ? "" : "  (no instances)");
    const cJSON *instance = NULL;
    cJSON_ArrayForEach (instance, instances)
        printf("  %-24s %-16s %-9s %s\n", np_json_text(instance, "id"),
               np_json_text(instance, "host") ?: np_json_text(instance, "kind"),
               np_json_text(instance, "state"),
               np_json_flag(instance, "kept") ? "kept" : "candidate");
}

static np_status run(const np_call *call, np_error *err)
{
    g_autoptr(np_context) context = NULL;
    g_autoptr(cJSON) result = NULL;
    NP_TRY(np_call_context(call, &context, err));
    np_status status = np_op_cloud_list(context, call->options, &result, err);
    const cJSON *lease = NULL;
    if (np_call_wants_json(call))
        np_print_json(result);
    else
        cJSON_ArrayForEach (lease, np_json_get(result, "leases"))
            print_lease(lease);
    return status;
}

const np_command np_command_cloud_list = {
    .name = "cloud list",
    .summary =
        "show the leases and their instances; with --provider, also those found by their tags",
    .example = "netplace cloud list --provider aws --region us-east-1",
    .groups = (const np_option_group *const[]){&np_cloud_options, &np_text_or_json_options, NULL},
    .run = run,
};
