#include "cloud/credentials.h"

#include "base/process.h"
#include "base/text.h"
#include "base/units.h"
#include "cloud/command.h"
#include "cloud/settings.h"
#include <string.h>

enum {
    MAX_SECRET_BYTES = 1 << 20,
    COMMAND_TIMEOUT_S = 120,
    UNSTATED_LIFETIME_S = 600,
    METADATA_TRIES = 5
};

np_status np_secret_file(const char *path, char **out, np_error *err)
{
    NP_TRY(np_text_read(path, NULL, MAX_SECRET_BYTES, out, err));
    g_strstrip(*out);
    return NP_OK;
}

np_status np_secret_command(const char *command, char **out, np_error *err)
{
    g_auto(GStrv) argv = NULL;
    g_auto(np_process_result) result = {0};
    NP_TRY(np_command_split(command, &argv, err));
    NP_TRY(np_process_run((const char *const *)argv, NULL, COMMAND_TIMEOUT_S, &result, err));
    g_autofree char *errors = np_command_redact(argv, result.errors);
    if (result.exit_code != 0)
        return np_error_set(err, NP_EFAILED, "%s gave no credentials (status %d): %.300s", argv[0],
                            result.exit_code, errors);
    *out = g_strstrip(g_steal_pointer(&result.output));
    return NP_OK;
}

np_status np_secret_json(const char *text, const char *what, cJSON **out, np_error *err)
{
    if (np_json_parse(text, strlen(text), out, err) != NP_OK)
        return np_error_set(err, NP_EFAILED, "%s is not valid JSON", what);
    return NP_OK;
}

np_status np_secret_json_file(const char *path, cJSON **out, np_error *err)
{
    g_autofree char *text = NULL;
    NP_TRY(np_secret_file(path, &text, err));
    return np_secret_json(text, path, out, err);
}

np_status np_token_service_send(np_http_request *request, const char *ca_file, np_error *err)
{
    NP_TRY(np_endpoint_check(request->url, "a token service", err));
    g_autoptr(np_http) http = np_http_new(&(np_http_settings){
        .ca_file = ca_file, .timeout_s = 30, .attempts = 8, .max_reply_bytes = MAX_SECRET_BYTES});
    return np_http_send(http, request, err);
}

np_status np_metadata_send(np_http_request *request, np_error *err)
{
    g_autoptr(np_http) http = np_http_new(&(np_http_settings){
        .direct = true, .timeout_s = 2, .attempts = 2, .max_reply_bytes = MAX_SECRET_BYTES});
    np_status status = np_http_send(http, request, err);
    /* One that is there, but throttles, deserves more patience than silence does. */
    for (int tries = 1; tries < METADATA_TRIES && status != NP_ETIMEOUT &&
                        (status != NP_OK || np_http_transient(request));
         tries++)
        status = np_http_send(http, request, err);
    if (status != NP_OK)
        return np_error_set(err, NP_ENOTFOUND, "no metadata service answers");
    if (!np_http_succeeded(request))
        return np_error_set(err, NP_ENOTFOUND, "the metadata service answers %ld", request->status);
    return NP_OK;
}

static np_status set_token(const char *text, double lifetime_s, np_token *out, np_error *err)
{
    if (text == NULL || !g_regex_match_simple("^[!-~]+$", text, G_REGEX_DOLLAR_ENDONLY, 0))
        return np_error_set(err, NP_EFAILED, "what came back is not an access token");
    out->text = g_strdup(text);
    out->expires = (double)np_date_now() + lifetime_s;
    return NP_OK;
}

np_status np_token_from_command(const char *command, np_token *out, np_error *err)
{
    g_autofree char *text = NULL;
    NP_TRY(np_secret_command(command, &text, err));
    return set_token(text, UNSTATED_LIFETIME_S, out, err);
}

static np_status read_token(const np_http_request *request, np_token *out, np_error *err)
{
    g_autoptr(cJSON) reply = NULL;
    g_autofree char *what = g_strdup_printf("the token service's reply (%ld)", request->status);
    NP_TRY(np_secret_json(request->reply->str, what, &reply, err));
    if (!np_http_succeeded(request))
        return np_error_set(err, NP_EFAILED, "the token service refused (%ld %.60s): %.300s",
                            request->status, np_json_text(reply, "error") ?: "",
                            np_json_text(reply, "error_description") ?: "no reason given");
    /* Azure's metadata service spells its numbers as text. */
    const char *spelled = np_json_text(reply, "expires_in");
    return set_token(np_json_text(reply, "access_token"),
                     spelled != NULL ? g_ascii_strtod(spelled, NULL)
                                     : np_json_number(reply, "expires_in", UNSTATED_LIFETIME_S),
                     out, err);
}

np_status np_token_from_metadata(const char *url, const char *header, const char *value,
                                 np_token *out, np_error *err)
{
    g_autoptr(np_http_request) request = np_http_request_new("GET", url, NULL, NULL);
    np_pairs_set(&request->headers, header, value);
    NP_TRY(np_metadata_send(request, err));
    return read_token(request, out, err);
}

np_status np_token_from_grant(const char *url, const GString *form, const char *secret,
                              const char *ca_file, np_token *out, np_error *err)
{
    g_autoptr(np_http_request) request =
        np_http_request_new("POST", url, "application/x-www-form-urlencoded", form->str);
    NP_TRY(np_token_service_send(request, ca_file, err));
    np_status status = read_token(request, out, err);
    if (status != NP_OK)
        np_error_redact(err, secret);
    return status;
}
