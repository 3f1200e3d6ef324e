#include "cli/command.h"

#include "api/operation.h"
#include "base/process.h"
#include <stdio.h>
#include <string.h>
#include <unistd.h>

const np_option_group np_text_or_json_options = {
    "Output",
    (const np_option[]){
        {"format", NP_OPTION_CHOICE, "text|json", "text", "how to print the result"},
        {0},
    },
};

bool np_call_wants_json(const np_call *call)
{
    return np_options_given(call->options, "format") &&
           strcmp(np_options_text(call->options, "format"), "json") == 0;
}

np_status np_call_operand(const np_call *call, const char *what, const char **out, np_error *err)
{
    if (call->operands[0] == NULL || *call->operands[0] == '\0' || call->operands[1] != NULL)
        return np_error_set(err, NP_EINVAL, "give one %s", what);
    *out = call->operands[0];
    return NP_OK;
}

void np_print_json(const cJSON *json)
{
    g_autofree char *text = np_json_print(json, true);
    fputs(text, stdout);
}

bool np_wants_colour(int fd)
{
    return isatty(fd) && np_environment("NO_COLOR") == NULL &&
           g_strcmp0(g_getenv("TERM"), "dumb") != 0;
}

static const np_option_group global_options = {
    "Global options",
    (const np_option[]){
        {"db", NP_OPTION_TEXT, "PATH|URL", NULL,
         "a SQLite file or a postgresql:// URL; by default NETPLACE_DB, or else a file in your "
         "state folder",
         .local = true},
        {"server", NP_OPTION_TEXT, "URL", NULL,
         "a netplace serve to ask, in place of a database; by default NETPLACE_SERVER, with the "
         "token in NETPLACE_API_TOKEN",
         .local = true},
        {"cluster", NP_OPTION_TEXT, "NAME", NULL,
         "the cluster to work on; by default NETPLACE_CLUSTER, or else the one with these hosts, "
         "or the latest",
         .local = true},
        {"snapshot", NP_OPTION_COUNT, "ID", NULL, "a snapshot other than the cluster's newest"},
        {"encoding", NP_OPTION_TEXT, "NAME", "UTF-8", "the encoding of input files"},
        {"quiet", NP_OPTION_FLAG, NULL, NULL, "show no progress"},
        {0},
    },
};

const np_option_group **np_command_groups(const np_command *command)
{
    const np_operation *operation = np_operation_named(command->operation);
    g_autofree const np_option_group **own =
        np_groups_join(operation != NULL ? operation->groups : NULL,
                       command->groups ?: NP_GROUPS(&np_text_or_json_options));
    return np_groups_join(own, NP_GROUPS(&global_options));
}
