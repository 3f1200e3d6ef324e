#include "cli/context.h"

#include "base/process.h"
const char *np_call_server(const np_call *call)
{
    const char *server = np_options_text(call->options, "server");
    if (!np_options_typed(call->options, "server")) {
        if (np_options_typed(call->options, "db"))
            return NULL;
        if (np_environment("NETPLACE_SERVER") != NULL || np_environment("NETPLACE_DB") != NULL)
            return np_environment("NETPLACE_SERVER");
    }
    return server != NULL && *server != '\0' ? server : NULL;
}

np_status np_call_context(const np_call *call, np_context **out, np_error *err)
{
    if (np_call_server(call) != NULL)
        return np_error_set(
            err, NP_EINVAL,
            "this command does not work through a server; name a database with --db");
    uint32_t snapshot = np_options_count(call->options, "snapshot");
    if (snapshot == 0 && np_options_given(call->options, "snapshot"))
        return np_error_set(err, NP_EINVAL, "--snapshot: snapshots are numbered from 1");
    return np_context_open(np_options_text(call->options, "db"),
                           np_options_text(call->options, "cluster"), snapshot, call->progress, out,
                           err);
}
