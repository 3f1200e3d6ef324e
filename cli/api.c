#include "cli/api.h"

#include "cli/client.h"
#include "cli/listing.h"
#include <string.h>

np_status np_call_text(const np_call *call, np_ask ask, char **out, np_error *err)
{
    if (np_call_server(call) != NULL)
        return np_client_ask(call, NULL, &ask, out, err);
    g_autoptr(np_context) context = NULL;
    NP_TRY(np_call_context(call, &context, err));
    return np_operation_run(context, &ask, out, err);
}

np_status np_call_json(const np_call *call, np_ask ask, cJSON **out, np_error *err)
{
    g_autofree char *text = NULL;
    NP_TRY(np_call_text(call, ask, &text, err));
    return np_client_parse(text, out, err);
}

np_status np_call_own(const np_call *call, cJSON **out, np_error *err)
{
    g_autofree char *name = np_operation_operand(np_operation_named(call->command->operation));
    if (name != NULL)
        NP_TRY(np_call_operand(call, name, &(const char *){NULL}, err));
    return np_call_json(call, (np_ask){call->command->operation, call->options, call->operands},
                        out, err);
}

void np_print_table(const np_call *call, const cJSON *json)
{
    g_autoptr(cJSON) one = cJSON_CreateArray();
    cJSON_AddItemReferenceToArray(one, (cJSON *)json);
    if (np_call_wants_json(call))
        np_print_json(json);
    else
        np_listing_table(cJSON_IsArray(json) ? json : one, call->command->columns);
}

np_status np_run_table(const np_call *call, np_error *err)
{
    g_autoptr(cJSON) json = NULL;
    NP_TRY(np_call_own(call, &json, err));
    np_print_table(call, json);
    return NP_OK;
}

void np_take_back(const np_call *call, const char *operation, double id, const char *noun,
                  const char *participle)
{
    g_autofree char *name = g_strdup_printf("%.0f", id);
    g_autofree char *undone = NULL;
    np_error failure = {0};
    call->progress->cancelled = false; /* a Ctrl-C may be why it is taken back */
    if (np_call_text(call, (np_ask){operation, .operands = NP_OPERAND(name)}, &undone, &failure) ==
        NP_OK)
        np_progress_note(call->progress, "%s %s is %s again.", noun, name, participle);
    else
        np_progress_note(call->progress, "%s %s could not be %s: %s", noun, name, participle,
                         failure.message);
}
