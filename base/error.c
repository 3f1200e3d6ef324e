#include "base/error.h"

#include <stdarg.h>
#include <string.h>

G_STATIC_ASSERT(sizeof(np_error) == 1028); /* programs that were built earlier allocate this much */

/* A URL that was given in the wrong place is quoted like any other word. */
static char *without_passwords(const char *message)
{
    if (strstr(message, "://") == NULL)
        return g_strdup(message);
    g_autoptr(GRegex) password = g_regex_new(
        "://[^\\s/:@]*:\\K(?!PASSWORD@)\\S+(?=@)|[?&]password=\\K[^\\s&\"]+", G_REGEX_RAW, 0, NULL);
    return g_regex_replace_literal(password, message, -1, 0, "...", 0, NULL) ?: g_strdup("...");
}

void np_error_write(np_error *err, np_status status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);

    /* Messages quote input, and end up in JSON and on terminals. */
    g_autofree char *shown = without_passwords(message);
    g_autofree char *valid = g_utf8_make_valid(shown, -1);
    for (char *at = valid; *at != '\0'; at++)
        if (g_ascii_iscntrl(*at) && *at != '\n' && *at != '\t')
            *at = '?';
    const char *end = NULL;
    g_strlcpy(err->message, valid, sizeof err->message);
    g_utf8_validate(err->message, -1, &end);
    err->message[end - err->message] = '\0';
    err->status = status;
    err->reason = NP_REASON_NONE;
}

np_status np_error_prefix(np_error *err, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *context = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    np_reason reason = err->reason;
    return np_error_because(err, err->status, reason, "%s: %s", context, err->message);
}

static const char *const codes[] = {
    [NP_EFAILED] = "failed",      [NP_EINVAL] = "invalid",   [NP_ETOOBIG] = "too-big",
    [NP_ENOTFOUND] = "not-found", [NP_ENOFIT] = "no-fit",    [NP_ECONFLICT] = "conflict",
    [NP_ESTORE] = "store",        [NP_ETIMEOUT] = "timeout", [NP_EINTERRUPTED] = "interrupted",
    [NP_EDEGRADED] = "degraded",
};

const char *np_status_code(np_status status)
{
    return codes[status];
}

np_status np_status_of_code(const char *code)
{
    for (np_status status = NP_EFAILED; status < G_N_ELEMENTS(codes); status++)
        if (g_strcmp0(code, codes[status]) == 0)
            return status;
    return NP_OK;
}
