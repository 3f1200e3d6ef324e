#include "cli/context.h"
#include "ops/kubernetes/cluster.h"
#include "ops/kubernetes/pods.h"
#include <stdio.h>

static np_status run(const np_call *call, np_error *err)
{
    g_autoptr(np_context) context = NULL;
    g_autoptr(cJSON) result = NULL;
    NP_TRY(np_call_context(call, &context, err));
    NP_TRY(np_op_renew_pods(context, call->options, &result, err));
    if (np_call_wants_json(call))
        np_print_json(result);
    else
        printf("Holds: %d renewed, %d released.\n",
               cJSON_GetArraySize(np_json_get(result, "renewed")),
               cJSON_GetArraySize(np_json_get(result, "released")));
    return NP_OK;
}

const np_command np_command_kubernetes_renew = {
    .name = "kubernetes renew",
    .summary = "keep the extender's holds for the jobs that still run",
    .example = "netplace kubernetes renew --cluster default",
    .groups = (const np_option_group *const[]){&np_pod_renewal_options, &np_kubeconfig_options,
                                               &np_text_or_json_options, NULL},
    .run = run,
};
