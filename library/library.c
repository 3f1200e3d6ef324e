#include "library/library.h"

#include "api/operation.h"
#include <string.h>

const np_option_group np_library_file_options = {
    "Files",
    (const np_option[]){
        {"encoding", NP_OPTION_TEXT, "NAME", "UTF-8", "the encoding of input files"},
        {0},
    },
};

const char *np_version(void)
{
    return NP_VERSION;
}

void np_text_free(char *text)
{
    g_free(text);
}

np_status np_library_options(np_context *context, const np_option_group *const *groups,
                             const char *text, np_options **out, np_error *err)
{
    g_autoptr(np_options) options = np_options_new(groups);
    g_autoptr(cJSON) json = NULL;
    if (text != NULL && np_json_parse(text, strlen(text), &json, err) != NP_OK)
        return np_error_prefix(err, "options");
    if (cJSON_IsObject(json) && context != NULL)
        NP_TRY(np_context_take_snapshot(context, json, err));
    if (json != NULL)
        NP_TRY(np_options_fill(options, json, NP_FROM_USER, err));
    *out = g_steal_pointer(&options);
    return NP_OK;
}

np_status np_library_outcome(const np_option_group *const *groups, np_status status, np_error *err)
{
    if (status == NP_OK)
        return NP_OK;
    g_autofree char *message = np_options_spell_fields(groups, NP_FROM_USER, err->message);
    g_strlcpy(err->message, message, sizeof err->message);
    return status;
}

np_status np_library_hand_over(cJSON *json, char **result)
{
    if (result != NULL)
        *result = np_json_print(json, true);
    cJSON_Delete(json);
    return NP_OK;
}
