#include "ops/check/check.h"
#include "base/units.h"
#include "cli/api.h"
#include "cli/listing.h"
#include <stdio.h>

enum { MOST_LINES = 40, LIST_WIDTH = 400 };

static void print_coverage(const cJSON *report)
{
    const cJSON *coverage = np_json_get(report, "coverage");
    printf("Checked %.0f of %.0f links of cluster %s in %s, sending %s: snapshot %.0f.\n",
           np_json_number(coverage, "checked", 0), np_json_number(coverage, "links", 0),
           np_json_text(report, "cluster"),
           np_quantity(np_json_number(report, "seconds", 0), NP_DURATION).text,
           np_quantity(np_json_number(report, "bytes", 0), NP_BYTES).text,
           np_json_number(report, "snapshot", 0));
    g_autoptr(cJSON) names = cJSON_CreateArray();
    const cJSON *item = NULL;
    cJSON_ArrayForEach (item, np_json_get(report, "busy"))
        np_json_append_text(names, np_json_text(item, "host"));
    g_autofree char *busy = np_listing_hosts(names, LIST_WIDTH);
    if (*busy != '\0')
        printf("Left %.0f links alone, which busy or unlisted hosts may use: %s\n",
               np_json_number(coverage, "in_use", 0), busy);
    if (np_json_number(coverage, "watched", 0) > 0)
        printf("Watched the jobs' own traffic on %.0f of those.\n",
               np_json_number(coverage, "watched", 0));
    if (np_json_text(report, "ran_out_of") != NULL)
        printf("It ran out of %s; the next check starts with what is left.\n",
               np_json_text(report, "ran_out_of"));
    if (np_json_number(coverage, "unconfirmed", 0) > 0)
        printf("%.0f links seemed changed, and could not be measured again.\n",
               np_json_number(coverage, "unconfirmed", 0));
    if (np_json_number(coverage, "without_baseline", 0) > 0)
        printf("%.0f links had no earlier measurement to compare with.\n",
               np_json_number(coverage, "without_baseline", 0));
}

static np_status run(const np_call *call, np_error *err)
{
    g_autoptr(cJSON) report = NULL;
    NP_TRY(np_alarm_options_check(call->options, err));
    if (np_call_own(call, &report, err) != NP_OK)
        return np_check_raise_failure(call->options, call->progress, err);
    if (np_call_wants_json(call)) {
        np_print_json(report);
    } else {
        print_coverage(report);
        np_listing_print("Degraded", np_json_get(report, "degraded"), MOST_LINES);
        np_listing_print("Recovered", np_json_get(report, "improved"), MOST_LINES);
        np_listing_print("Notes", np_json_get(report, "notes"), MOST_LINES);
    }
    fflush(stdout);
    return np_check_raise_alarms(report, call->options, call->progress, err);
}

const np_command np_command_check = {
    .name = "check",
    .summary = "measure again around running jobs, and exit 4 if anything got slow",
    .example = "netplace check --hosts hosts.txt --prometheus netplace.prom",
    .common = "hosts busy tolerance webhook prometheus keep",
    .operation = "check",
    .groups = NP_GROUPS(&np_alarm_options, &np_text_or_json_options),
    .winds_down = true,
    .run = run,
};
