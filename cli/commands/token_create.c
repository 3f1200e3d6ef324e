#include "base/text.h"
#include "cli/api.h"
#include <signal.h>
#include <string.h>

static np_status run(const np_call *call, np_error *err)
{
    g_autoptr(cJSON) record = NULL;
    NP_TRY(np_call_own(call, &record, err));
    const char *token = np_json_text(record, "token");
    if (token == NULL)
        return np_error_set(err, NP_EFAILED, "the server's answer has no token");
    double id = np_json_number(record, "id", 0);
    g_autofree char *text =
        np_call_wants_json(call) ? np_json_print(record, true) : g_strconcat(token, "\n", NULL);
    signal(SIGPIPE, SIG_IGN);
    np_status status = np_text_write(NULL, text, strlen(text), err);
    if (status != NP_OK)
        np_take_back(call, "token revoke", id, "Token", "revoked");
    else if (!np_call_wants_json(call))
        np_progress_note(call->progress, "Token %.0f is shown only this once.", id);
    return status;
}

const np_command np_command_token_create = {
    .name = "token create",
    .summary = "make a token for the API",
    .example = "netplace token create --tenant vision --role user --name scheduler",
    .operation = "token create",
    .run = run,
};
