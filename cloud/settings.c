#include "cloud/settings.h"

#include "base/text.h"
#include <string.h>

enum { MAX_SETTINGS_BYTES = 4 << 20, MAX_USER_DATA_BYTES = 256 << 10, SECRET_HEAD = 8 };

np_status np_cloud_settle(np_cloud *cloud, const char *option, const char *found, const char *where,
                          np_error *err)
{
    if (!np_options_given(cloud->options, option) && found != NULL)
        NP_TRY(np_cloud_set(cloud, option, found, err));
    const char *value = np_options_text(cloud->options, option);
    if (value == NULL)
        return np_error_set(err, NP_EINVAL, "%s needs --%s, or %s", cloud->provider->name, option,
                            where);
    if (!g_regex_match_simple("^\\w[\\w.:()-]*$", value, G_REGEX_DOLLAR_ENDONLY, 0))
        return np_error_set(err, NP_EINVAL, "\"%.80s\" cannot be the name of a %s", value, option);
    return NP_OK;
}

np_status np_endpoint_check(const char *url, const char *what, np_error *err)
{
    if (!np_url_is_confidential(url) || strchr(url, '@') != NULL)
        return np_error_set(err, NP_EINVAL,
                            "%s must be an https:// URL with no user name; only loopback may go "
                            "without TLS",
                            what);
    return NP_OK;
}

np_status np_cloud_endpoint(const np_cloud *cloud, const char *usual, char **out, np_error *err)
{
    const char *url = cloud->settings.endpoint ?: usual;
    NP_TRY(np_endpoint_check(url, "the endpoint", err));
    if (strpbrk(url, "?#") != NULL)
        return np_error_set(err, NP_EINVAL, "the endpoint cannot have a query");
    *out = g_strndup(url, strlen(url) - g_str_has_suffix(url, "/"));
    return NP_OK;
}

np_http_settings np_cloud_http_settings(const np_cloud *cloud, const char *ca_file)
{
    /* Google's quotas refill by the minute, and its waits last two; these outlast both. */
    return (np_http_settings){
        .ca_file = cloud->settings.endpoint_ca ?: ca_file,
        .timeout_s = 150,
        .attempts = 13,
        .parallel = 64,
    };
}

np_status np_cloud_launch_spec(const np_cloud *cloud, cJSON **out, np_error *err)
{
    const char *path = cloud->settings.launch_spec;
    g_autofree char *text = path == NULL ? g_strdup("{}") : NULL;
    g_autoptr(cJSON) spec = NULL;
    if (path != NULL)
        NP_TRY(np_text_read(path, NULL, MAX_SETTINGS_BYTES, &text, err));
    if (np_json_parse(text, strlen(text), &spec, err) != NP_OK) {
        np_json_error_unquote(err);
        return np_error_prefix(err, "%s", path);
    }
    if (!cJSON_IsObject(spec))
        return np_error_set(err, NP_EINVAL, "%s: expected a JSON object", path);
    *out = g_steal_pointer(&spec);
    return NP_OK;
}

np_status np_cloud_user_data(const np_cloud *cloud, GBytes **out, np_error *err)
{
    const char *path = cloud->settings.user_data;
    if (path == NULL)
        return NP_OK;
    g_autoptr(GError) failure = NULL;
    g_autoptr(GMappedFile) file = g_mapped_file_new(path, false, &failure);
    if (file == NULL)
        return np_error_set(err, NP_EINVAL, "--user-data: %s", failure->message);
    size_t length = g_mapped_file_get_length(file);
    if (length == 0)
        return np_error_set(err, NP_EINVAL, "%s is empty, or not a plain file", path);
    if (length > MAX_USER_DATA_BYTES)
        return np_error_set(err, NP_ETOOBIG, "%s is larger than any cloud's user data", path);
    *out = g_bytes_new(g_mapped_file_get_contents(file), length);
    return NP_OK;
}

/* "[ profile  a ] # note" is "profile a". */
static char *section_name(const char *line)
{
    g_autofree char *inside = g_strndup(line + 1, strcspn(line + 1, "]"));
    g_auto(GStrv) words = g_regex_split_simple("[\\s\"']+", inside, 0, 0);
    return g_strstrip(g_strjoinv(" ", words));
}

np_status np_ini_read(const char *path, np_pairs *settings, np_error *err)
{
    g_autofree char *text = NULL;
    if (!g_file_test(path, G_FILE_TEST_IS_REGULAR))
        return NP_OK;
    NP_TRY(np_text_read(path, NULL, MAX_SETTINGS_BYTES, &text, err));
    g_auto(GStrv) lines = g_strsplit_set(text, "\r\n", -1);
    g_autofree char *section = g_strdup("");
    g_autofree char *outer = NULL; /* the last key, if it had no value */
    size_t outer_indent = 0;
    for (char **line = lines; *line != NULL; line++) {
        size_t indent = strspn(*line, " \t");
        char *value = strchr(g_strstrip(*line), '=');
        if (**line == '[') {
            g_free(section);
            section = section_name(*line);
            g_clear_pointer(&outer, g_free);
        } else if (**line != '#' && **line != ';' && value != NULL) {
            *value++ = '\0';
            g_autofree char *key = g_ascii_strdown(g_strchomp(*line), -1);
            if (indent <= outer_indent)
                g_clear_pointer(&outer, g_free);
            g_autofree char *name = g_strjoin("/", section, outer ?: key, outer ? key : NULL, NULL);
            if (*g_strchug(value) != '\0') {
                np_pairs_set(settings, name, value);
            } else if (outer == NULL) {
                outer = g_steal_pointer(&key);
                outer_indent = indent;
            }
        }
    }
    return NP_OK;
}

void np_error_redact(np_error *err, const char *secret)
{
    if (secret == NULL || strlen(secret) < SECRET_HEAD)
        return;
    /* By its head, since the message may have cut it short or encoded it. */
    g_autofree char *head = g_strndup(secret, SECRET_HEAD);
    char *found = strstr(err->message, head);
    if (found != NULL)
        g_strlcpy(found, "...", SECRET_HEAD);
}

void np_error_keep_first(np_error *first, np_status status, const np_error *latest)
{
    if (status != NP_OK && first->status == NP_OK)
        *first = *latest;
}

np_status np_error_pass(const np_error *first, np_error *err)
{
    if (first->status != NP_OK)
        *err = *first;
    return first->status;
}

bool np_cloud_refused(const np_http_request *request)
{
    return request->status >= 400 && request->status < 500;
}
