/* Tells others what a check found: a webhook, and a file for Prometheus. */
#include "base/http.h"
#include "base/text.h"
#include "base/units.h"
#include "matrix/history/change.h"
#include "ops/check/check.h"
#include <string.h>

enum { MOST_LINES = 20, WEBHOOK_ATTEMPTS = 3, WEBHOOK_TIMEOUT_S = 10 };

const np_option_group np_alarm_options = {
    "Alarms",
    (const np_option[]){
        {"webhook", NP_OPTION_TEXT, "URL", NULL,
         "where to POST the report if anything is degraded; by default NETPLACE_WEBHOOK",
         .local = true},
        {"prometheus", NP_OPTION_TEXT, "FILE", NULL,
         "write metrics there, as for node_exporter's textfile collector", .local = true},
        {0},
    },
};

/* A webhook's path is often its secret, and the environment keeps it off the command line. */
static const char *webhook_url(const np_options *options)
{
    const char *url = np_options_given(options, "webhook") ? np_options_text(options, "webhook")
                                                           : g_getenv("NETPLACE_WEBHOOK");
    return url != NULL && *url != '\0' ? url : NULL;
}

np_status np_alarm_options_check(const np_options *options, np_error *err)
{
    g_autofree char *origin = webhook_url(options) ? np_url_origin(webhook_url(options)) : NULL;
    if (webhook_url(options) != NULL && origin == NULL)
        return np_error_set(err, NP_EINVAL, "the webhook is not an http:// or https:// URL");
    return NP_OK;
}

static void start_metric(GString *text, const char *name, const char *help)
{
    g_string_append_printf(text, "# HELP netplace_check_%s %s\n# TYPE netplace_check_%s gauge\n",
                           name, help, name);
}

/* Names of clusters and hosts hold nothing that a label would need escaped. */
static void add_value(GString *text, const cJSON *report, const char *name, const char *labels,
                      double value)
{
    char digits[G_ASCII_DTOSTR_BUF_SIZE];
    g_string_append_printf(text, "netplace_check_%s{cluster=\"%s\"%s} %s\n", name,
                           np_json_text(report, "cluster"), labels,
                           g_ascii_formatd(digits, sizeof digits, "%.15g", value));
}

static void add_gauge(GString *text, const cJSON *report, const char *name, const char *help,
                      double value)
{
    start_metric(text, name, help);
    add_value(text, report, name, "", value);
}

static void add_degradations(GString *text, const cJSON *report)
{
    const cJSON *item = NULL;
    start_metric(text, "degradations", "Confirmed degradations, by kind.");
    for (const char *const *kind = np_change_kind_names; *kind != NULL; kind++) {
        int count = 0;
        cJSON_ArrayForEach (item, np_json_get(report, "degraded"))
            count += strcmp(np_json_text(item, "kind"), *kind) == 0;
        g_autofree char *labels = g_strdup_printf(",kind=\"%s\"", *kind);
        add_value(text, report, "degradations", labels, count);
    }
    start_metric(text, "host_degraded", "1 for each host that a degradation touches.");
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    const cJSON *host = NULL;
    cJSON_ArrayForEach (item, np_json_get(report, "degraded"))
        cJSON_ArrayForEach (host, np_json_get(item, "hosts")) {
            char *labels = g_strdup_printf(",host=\"%s\",kind=\"%s\"", host->valuestring,
                                           np_json_text(item, "kind"));
            if (g_hash_table_add(seen, labels))
                add_value(text, report, "host_degraded", labels, 1);
        }
}

static np_status write_metrics(const cJSON *report, const char *path, np_error *err)
{
    g_autoptr(GString) text = g_string_new(NULL);
    add_degradations(text, report);
    add_gauge(text, report, "coverage_ratio", "The share of the links that were measured.",
              np_json_number(np_json_get(report, "coverage"), "share", 0));
    add_gauge(text, report, "busy_hosts", "Hosts that were left alone.",
              cJSON_GetArraySize(np_json_get(report, "busy")));
    add_gauge(text, report, "sent_bytes", "What the check sent.",
              np_json_number(report, "bytes", 0));
    add_gauge(text, report, "duration_seconds", "How long it took.",
              np_json_number(report, "seconds", 0));
    add_gauge(text, report, "timestamp_seconds", "When it ended.", (double)np_date_now());
    return np_text_write(path, text->str, text->len, err);
}

/* Chat services show the member "text". */
static np_status call_webhook(const cJSON *report, const char *url, np_progress *progress,
                              np_error *err)
{
    g_autoptr(GString) text = g_string_new(NULL);
    g_string_printf(text, "netplace: the network of %s is degraded",
                    np_json_text(report, "cluster"));
    int lines = 0;
    const cJSON *item = NULL;
    cJSON_ArrayForEach (item, np_json_get(report, "degraded"))
        if (lines++ < MOST_LINES)
            g_string_append_printf(text, "\n- %s", np_json_text(item, "text"));

    /* In chat, "<!channel>" in a host's own words would call everyone. */
    g_autoptr(cJSON) body = cJSON_Duplicate(report, true);
    np_json_add_text(body, "text", g_strdelimit(text->str, "<>", ' '));
    g_autoptr(np_http) http = np_http_new(&(np_http_settings){
        .timeout_s = WEBHOOK_TIMEOUT_S, .attempts = WEBHOOK_ATTEMPTS, .progress = progress});
    g_autoptr(np_http_request) request = np_http_request_json("POST", url, body);
    if (np_http_send(http, request, err) != NP_OK)
        return np_error_prefix(err, "the webhook");
    if (!np_http_succeeded(request))
        return np_error_set(err, NP_EFAILED, "the webhook answered with HTTP %ld", request->status);
    return NP_OK;
}

static const char *why_nothing(const cJSON *report)
{
    if (np_json_text(report, "ran_out_of") != NULL)
        return "--max-time or --max-bytes leaves no room for a round";
    if (np_json_number(np_json_get(report, "coverage"), "in_use", 0) > 0)
        return "no two idle hosts are joined by links that no job uses";
    return "no two listed hosts that answer have a known place in the network";
}

np_status np_check_raise_alarms(const cJSON *report, const np_options *options,
                                np_progress *progress, np_error *err)
{
    int degraded = cJSON_GetArraySize(np_json_get(report, "degraded"));
    const char *path = np_options_text(options, "prometheus");
    np_error unwritten = {NP_OK};
    np_error unsent = {NP_OK};
    if (path != NULL && write_metrics(report, path, &unwritten) != NP_OK && degraded > 0)
        np_progress_note(progress, "%s", unwritten.message);
    if (degraded > 0 && webhook_url(options) != NULL &&
        call_webhook(report, webhook_url(options), progress, &unsent) != NP_OK)
        np_progress_note(progress, "%s", unsent.message);
    if (degraded > 0)
        return np_error_set(err, NP_EDEGRADED, "found %d degradation%s", degraded,
                            degraded > 1 ? "s" : "");
    if (unwritten.status != NP_OK)
        return np_error_set(err, NP_EFAILED, "%s", unwritten.message);
    if (np_json_number(np_json_get(report, "coverage"), "checked", 0) == 0)
        return np_error_set(err, NP_EFAILED, "checked nothing: %s", why_nothing(report));
    return NP_OK;
}
