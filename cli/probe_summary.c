#include "cli/probe_summary.h"

#include "base/units.h"
#include "cli/listing.h"
#include "matrix/evidence.h"
#include <math.h>
#include <stdio.h>

#define MOST_LINKS_SHOWN 24

static void print_link(const cJSON *link)
{
    np_print_plain("  %-12s under %-10s %5.0f ports  up %-12s down %-12s %s",
                   np_json_text(link, "name"), np_json_text(link, "parent"),
                   np_json_number(link, "ports", 0),
                   np_quantity(np_json_number(link, "up_gbit", NAN), NP_RATE).text,
                   np_quantity(np_json_number(link, "down_gbit", NAN), NP_RATE).text,
                   np_json_text(link, "origin"));
    if (np_json_number(link, "members", 0) > 1)
        printf(", hashed over about %.0f", np_json_number(link, "members", 0));
    putchar('\n');
}

static void print_links(const cJSON *links, const np_evidence *evidence)
{
    int count = cJSON_GetArraySize(links);
    if (count > 0)
        printf("%d shared links:\n", count);
    else if (np_evidence_is_conclusive(evidence))
        puts("No shared link held traffic back: as far as was measured, this fabric is flat.");
    else
        puts("No shared link was found, but this probe cannot rule one out.");
    int shown = 0;
    for (const cJSON *link = links->child; link != NULL && shown < MOST_LINKS_SHOWN;
         link = link->next, shown++)
        print_link(link);
    if (count > shown)
        printf("  and %d more, which `netplace show` lists\n", count - shown);
}

np_status np_print_probe(const np_call *call, const cJSON *json, const char *verb, double seconds,
                         np_error *err)
{
    if (np_call_wants_json(call)) {
        np_print_json(json);
        return NP_OK;
    }
    np_evidence evidence;
    NP_TRY(np_evidence_from_json(np_json_get(json, "evidence"), &evidence, err));
    np_print_plain("%s %.0f hosts over %s in %.0f rounds and %s: snapshot %.0f of cluster %s.\n",
                   verb, np_json_number(json, "hosts", 0), np_json_text(json, "transport"),
                   np_json_number(json, "rounds", 0), np_quantity(seconds, NP_DURATION).text,
                   np_json_number(json, "snapshot", 0), np_json_text(json, "cluster"));
    if (np_json_number(json, "rounds", 0) > 0)
        print_links(np_json_get(json, "links"), &evidence);
    g_autofree char *described = np_evidence_describe(&evidence);
    if (!np_evidence_is_empty(&evidence))
        printf("Evidence: %s.\n", described);
    for (const cJSON *fault = np_json_get(json, "faults")->child; fault != NULL;
         fault = fault->next)
        np_print_plain("%s is %s: %s\n", np_json_text(fault, "host"), np_json_text(fault, "health"),
                       np_json_text(fault, "reason"));
    for (const cJSON *note = np_json_get(json, "notes")->child; note != NULL; note = note->next)
        np_print_plain("%s\n", note->valuestring);
    return NP_OK;
}
