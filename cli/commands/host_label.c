#include "cli/labels.h"
#include <string.h>

static np_status run(const np_call *call, np_error *err)
{
    if (call->operands[0] == NULL || call->operands[1] == NULL)
        return np_error_set(err, NP_EINVAL,
                            "give a host, and then KEY=VALUE to set a label or KEY- to remove it");
    g_autoptr(cJSON) labels = cJSON_CreateObject();
    for (const char *const *word = call->operands + 1; *word != NULL; word++) {
        const char *sign = strchr(*word, '=');
        if (sign == NULL && !g_str_has_suffix(*word, "-"))
            return np_error_set(err, NP_EINVAL, "\"%.80s\" is neither KEY=VALUE nor KEY-", *word);
        g_autofree char *key =
            g_strndup(*word, sign != NULL ? (size_t)(sign - *word) : strlen(*word) - 1);
        cJSON_DeleteItemFromObjectCaseSensitive(labels, key);
        cJSON_AddItemToObject(labels, key,
                              sign != NULL ? cJSON_CreateString(sign + 1) : cJSON_CreateNull());
    }
    return np_label_host(call, call->operands[0], labels, err);
}

const np_command np_command_host_label = {
    .name = "host label",
    .operands = "HOST KEY=VALUE...",
    .summary = "set a host's labels, such as its pool; KEY- removes one",
    .example = "netplace host label gpu07 pool=research",
    .groups = (const np_option_group *const[]){&np_text_or_json_options, NULL},
    .columns = "name health labels",
    .run = run,
};
