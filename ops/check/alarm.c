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
         "where to POST faults, recoveries and failed checks; by default NETPLACE_WEBHOOK",
         .local = true},
        {"prometheus", NP_OPTION_TEXT, "FILE", NULL,
         "write metrics there, as for node_exporter's textfile collector", .local = true},
        {"least-coverage", NP_OPTION_NUMBER, "PERCENT", "25",
         "fail if fewer of the links were measured or watched", .local = true},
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
    double least = np_options_number(options, "least-coverage");
    if (least < 0 || least > 100)
        return np_error_set(err, NP_EINVAL, "--least-coverage is a percentage from 0 to 100");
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
    start_metric(text, "degradations", "Degradations, by kind.");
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
    add_gauge(text, report, "watched_links", "Links on which jobs' own traffic was watched.",
              np_json_number(np_json_get(report, "coverage"), "watched", 0));
    add_gauge(text, report, "busy_hosts", "Hosts that were left alone.",
              cJSON_GetArraySize(np_json_get(report, "busy")));
    add_gauge(text, report, "sent_bytes", "What the check sent.",
              np_json_number(report, "bytes", 0));
    add_gauge(text, report, "duration_seconds", "How long it took.",
              np_json_number(report, "seconds", 0));
    add_gauge(text, report, "timestamp_seconds", "When it ended.", (double)np_date_now());
    return np_text_write(path, text->str, text->len, err);
}

static void add_lines(GString *text, const cJSON *report, const char *key, const char *mark)
{
    int lines = 0;
    const cJSON *item = NULL;
    cJSON_ArrayForEach (item, np_json_get(report, key))
        if (lines++ < MOST_LINES)
            g_string_append_printf(text, "\n- %s%s", mark, np_json_text(item, "text"));
    if (lines > MOST_LINES)
        g_string_append_printf(text, "\n- and %d more", lines - MOST_LINES);
}

/* Chat services show the member "text". */
static np_status call_webhook(const cJSON *report, const char *state, const char *headline,
                              const char *url, np_progress *progress, np_error *err)
{
    g_autoptr(GString) text = g_string_new(NULL);
    g_string_printf(text, "netplace: %s", headline);
    add_lines(text, report, "degraded", "");
    add_lines(text, report, "improved", "recovered: ");

    /* In chat, "<!channel>" in a host's own words would call everyone. */
    g_autoptr(cJSON) body = cJSON_Duplicate(report, true);
    np_json_add_text(body, "state", state);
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

/* NP_EFAILED if the check saw too little to vouch for the network. */
static np_status judge_coverage(const cJSON *report, const np_options *options, np_error *err)
{
    const cJSON *coverage = np_json_get(report, "coverage");
    double seen = np_json_number(coverage, "checked", 0) + np_json_number(coverage, "watched", 0);
    double links = np_json_number(coverage, "links", 0);
    if (seen == 0)
        return np_error_set(err, NP_EFAILED, "checked nothing: %s", why_nothing(report));
    if (100 * seen < np_options_number(options, "least-coverage") * links)
        return np_error_set(err, NP_EFAILED,
                            "saw only %.0f of %.0f links, which is less than --least-coverage",
                            seen, links);
    return NP_OK;
}

np_status np_check_raise_alarms(const cJSON *report, const np_options *options,
                                np_progress *progress, np_error *err)
{
    int degraded = cJSON_GetArraySize(np_json_get(report, "degraded"));
    const char *path = np_options_text(options, "prometheus"), *url = webhook_url(options);
    np_error unwritten = {NP_OK}, unsent = {NP_OK}, unseen = {NP_OK};
    bool blind = judge_coverage(report, options, &unseen) != NP_OK;
    const char *state = degraded > 0 ? "degraded" : blind ? "unchecked" : "recovered";
    g_autofree char *headline =
        g_strdup_printf("the network of %s %s%s", np_json_text(report, "cluster"),
                        degraded > 0 ? "is degraded"
                        : blind      ? "is not known; the check "
                                     : "has recovered",
                        degraded == 0 && blind ? unseen.message : "");
    bool news = degraded > 0 || blind || cJSON_GetArraySize(np_json_get(report, "improved")) > 0;
    if (path != NULL && write_metrics(report, path, &unwritten) != NP_OK && degraded > 0)
        np_progress_note(progress, "%s", unwritten.message);
    if (news && url != NULL &&
        call_webhook(report, state, headline, url, progress, &unsent) != NP_OK &&
        (degraded > 0 || blind || unwritten.status != NP_OK))
        np_progress_note(progress, "%s", unsent.message);
    if (degraded > 0)
        return np_error_set(err, NP_EDEGRADED, "found %d degradation%s", degraded,
                            degraded > 1 ? "s" : "");
    const np_error *failure = unwritten.status != NP_OK ? &unwritten : blind ? &unseen : &unsent;
    return failure->status != NP_OK ? np_error_set(err, NP_EFAILED, "%s", failure->message) : NP_OK;
}

np_status np_check_raise_failure(const np_options *options, np_progress *progress,
                                 const np_error *failure)
{
    g_autoptr(cJSON) report = cJSON_CreateObject();
    cJSON_AddArrayToObject(report, "degraded");
    np_json_add_text(report, "error", failure->message);
    g_autofree char *headline = g_strconcat("a check could not run: ", failure->message, NULL);
    np_error unsent;
    if (failure->status != NP_EINTERRUPTED && webhook_url(options) != NULL &&
        call_webhook(report, "failed", headline, webhook_url(options), progress, &unsent) != NP_OK)
        np_progress_note(progress, "%s", unsent.message);
    return failure->status;
}
