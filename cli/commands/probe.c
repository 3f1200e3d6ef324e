#include "ops/probe.h"
#include "base/units.h"
#include "cli/listing.h"
#include "cli/remote.h"
#include <stdio.h>

#define MOST_LINKS_SHOWN 24

static void print_links(const cJSON *links)
{
    int count = cJSON_GetArraySize(links);
    if (count == 0)
        puts("No shared link held traffic back: as far as was measured, this fabric is flat.");
    else
        printf("%d shared links:\n", count);
    int shown = 0;
    for (const cJSON *link = links->child; link != NULL && shown < MOST_LINKS_SHOWN;
         link = link->next, shown++)
        printf("  %-12s under %-10s %5.0f ports  up %-12s down %-12s %s\n",
               np_json_text(link, "name"), np_json_text(link, "parent"),
               np_json_number(link, "ports", 0),
               np_quantity(np_json_number(link, "up_gbit", 0), NP_RATE).text,
               np_quantity(np_json_number(link, "down_gbit", 0), NP_RATE).text,
               np_json_text(link, "origin"));
    if (count > shown)
        printf("  and %d more, which `netplace show` lists\n", count - shown);
}

static void print_summary(const cJSON *json, double seconds)
{
    printf("Probed %.0f hosts over %s in %.0f rounds and %s: snapshot %.0f of cluster %s.\n",
           np_json_number(json, "hosts", 0), np_json_text(json, "transport"),
           np_json_number(json, "rounds", 0), np_quantity(seconds, NP_DURATION).text,
           np_json_number(json, "snapshot", 0), np_json_text(json, "cluster"));
    if (np_json_number(json, "rounds", 0) > 0)
        print_links(np_json_get(json, "links"));
    for (const cJSON *fault = np_json_get(json, "faults")->child; fault != NULL;
         fault = fault->next)
        np_print_plain("%s is %s: %s\n", np_json_text(fault, "host"), np_json_text(fault, "health"),
                       np_json_text(fault, "reason"));
    for (const cJSON *note = np_json_get(json, "notes")->child; note != NULL; note = note->next)
        np_print_plain("%s\n", note->valuestring);
}

static np_status probe(const np_call *call, cJSON **json, np_error *err)
{
    if (np_call_server(call) != NULL)
        return np_remote_probe(call, json, err);
    g_autoptr(np_context) context = NULL;
    NP_TRY(np_call_context(call, &context, err));
    g_autoptr(np_snapshot) snapshot = NULL;
    NP_TRY(np_op_probe(context, call->options, NULL, &snapshot, err));
    *json = np_probe_to_json(snapshot);
    np_json_add_text(*json, "cluster", context->cluster);
    return NP_OK;
}

static np_status run(const np_call *call, np_error *err)
{
    double start = np_clock();
    g_autoptr(cJSON) json = NULL;
    NP_TRY(probe(call, &json, err));
    if (np_call_wants_json(call))
        np_print_json(json);
    else
        print_summary(json, np_clock() - start);
    return NP_OK;
}

const np_command np_command_probe = {
    .name = "probe",
    .summary = "measure the network between hosts, and find the links that they share",
    .example = "netplace probe --hosts 'gpu[01-16]'",
    .groups = (const np_option_group *const[]){NP_PROBE_GROUPS, &np_text_or_json_options, NULL},
    .winds_down = true,
    .run = run,
};
