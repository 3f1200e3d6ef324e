#include "ops/snapshots/show.h"
#include "base/statistics.h"
#include "base/units.h"
#include "cli/listing.h"
#include "cli/remote.h"
#include "cli/text_heat_map.h"
#include "matrix/choice.h"
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { MOST_LINES = 12, MOST_GROUPS = 40, LIST_WIDTH = 56 };

static const np_option_group show_options = {
    "What to show",
    (const np_option[]){
        {"metric", NP_OPTION_CHOICE, "bandwidth|latency", NULL,
         "what the heat map shows; by default bandwidth, if any is known"},
        {"all", NP_OPTION_FLAG, NULL, NULL, "list every host and group, however many there are"},
        {0},
    },
};

static np_phrase figure(const cJSON *item, const char *key, const char *metric)
{
    double value = np_json_number(item, key, NAN);
    return strcmp(metric, "bandwidth") == 0 ? np_quantity(value, NP_RATE)
                                            : np_quantity(value / 1e6, NP_DURATION);
}

static void print_metric(const cJSON *summary, const char *metric, const char *title)
{
    const cJSON *item = np_json_get(summary, metric);
    if (item == NULL)
        return;
    np_print_plain("%-11s%s usually, from %s to %s, over %.0f pairs (%s)", title,
                   figure(item, "usual", metric).text, figure(item, "least", metric).text,
                   figure(item, "most", metric).text, np_json_number(item, "sampled_pairs", 0),
                   np_json_text(item, "taken_with"));
    if (np_json_number(item, "failed_pairs", 0) > 0)
        printf("; %.0f failed", np_json_number(item, "failed_pairs", 0));
    const cJSON *ways = np_json_get(item, "also_taken_with");
    const cJSON *way = NULL;
    cJSON_ArrayForEach (way, ways)
        np_print_plain("%s%s", way == ways->child ? "\n           also sampled: " : "; ",
                       way->valuestring);
    putchar('\n');
}

static void print_heading(const cJSON *summary, const np_snapshot *snapshot)
{
    printf("Cluster %s, snapshot %.0f of %s (%s ago)\n", np_json_text(summary, "cluster"),
           np_json_number(summary, "snapshot", 0), np_json_text(summary, "created"),
           np_quantity((double)MAX(np_date_now() - snapshot->created, 0), NP_DURATION).text);
    g_autoptr(cJSON) names = cJSON_CreateArray();
    g_autofree double *rates = g_new(double, snapshot->hosts->len);
    size_t rated = 0;
    int gpus = 0;
    const cJSON *host = NULL;
    cJSON_ArrayForEach (host, np_json_get(summary, "hosts")) {
        np_json_append_text(names, np_json_text(host, "name"));
        gpus += cJSON_GetArraySize(np_json_get(host, "gpus"));
        rates[rated] = np_json_number(host, "gbit", NAN);
        rated += !isnan(rates[rated]);
    }
    g_autofree char *list = np_listing_hosts(names, (size_t)4 * LIST_WIDTH);
    printf("Hosts      %u", snapshot->hosts->len);
    if (gpus > 0)
        printf(", with %d GPUs", gpus);
    if (rated > 0)
        printf(", on links of %s", np_quantity(np_median(rates, rated), NP_RATE).text);
    if (np_json_number(summary, "rails", 1) > 1)
        printf(" on each of %.0f rails", np_json_number(summary, "rails", 1));
    printf(": %s\n", list);
    print_metric(summary, "bandwidth", "Bandwidth");
    print_metric(summary, "latency", "Latency");
    g_autofree char *evidence = np_evidence_describe(&snapshot->evidence);
    if (!np_evidence_is_empty(&snapshot->evidence))
        printf("Evidence   %s\n", evidence);
}

typedef struct group {
    const cJSON *json;
    struct group *parent, *first_child, *next;
    int depth, hosts;
} group;

static void print_group(const group *self, int deepest, size_t *lines_left)
{
    if (*lines_left == 0)
        return;
    --*lines_left;
    np_print_plain("%*s%s: %d hosts", 2 * self->depth + 2, "", np_json_text(self->json, "name"),
                   self->hosts);
    const char *origin = np_json_text(self->json, "origin");
    double up = np_json_number(self->json, "up_gbit", NAN);
    double down = np_json_number(self->json, "down_gbit", NAN);
    if (origin != NULL && !isnan(up))
        printf(", uplink %s%s%s", strcmp(origin, "at-least") == 0 ? "at least " : "",
               np_quantity(up, NP_RATE).text, strcmp(origin, "assumed") == 0 ? " (assumed)" : "");
    if (fabs(down / up - 1) > 0.1)
        printf(", downlink %s", np_quantity(down, NP_RATE).text);
    if (np_json_number(self->json, "members", 0) > 1)
        printf(", hashed over about %.0f", np_json_number(self->json, "members", 0));
    int hidden = 0;
    for (const group *child = self->first_child; self->depth == deepest && child;
         child = child->next)
        hidden++;
    if (hidden > 0)
        printf(", in %d groups", hidden);
    g_autofree char *list = np_listing_hosts(np_json_get(self->json, "hosts"),
                                             *lines_left > MOST_GROUPS ? SIZE_MAX : LIST_WIDTH);
    printf("%s%s\n", *list != '\0' ? ": " : "", list);
    for (const group *child = self->first_child; self->depth < deepest && child;
         child = child->next)
        print_group(child, deepest, lines_left);
}

/* A host with several rails stands in several groups, and counts once in each group above them. */
static void count_hosts(group *groups, size_t count)
{
    g_autoptr(GHashTable) counted = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    const cJSON *host = NULL;
    for (group *leaf = groups; leaf < groups + count; leaf++)
        cJSON_ArrayForEach (host, np_json_get(leaf->json, "hosts"))
            for (group *at = leaf; at != NULL; at = at->parent)
                at->hosts += g_hash_table_add(
                    counted, g_strdup_printf("%td %s", at - groups, host->valuestring));
}

/* Parents stand before their children. */
static group *link_groups(const cJSON *list, size_t count)
{
    group *groups = g_new0(group, count);
    g_autoptr(GHashTable) by_name = g_hash_table_new(g_str_hash, g_str_equal);
    const cJSON *item = list->child;
    for (group *at = groups; at < groups + count; at++, item = item->next) {
        const char *parent = np_json_text(item, "parent");
        *at = (group){item, parent != NULL ? g_hash_table_lookup(by_name, parent) : NULL};
        at->depth = at->parent != NULL ? at->parent->depth + 1 : 0;
        g_hash_table_insert(by_name, (void *)np_json_text(item, "name"), at);
    }
    for (group *at = groups + count; at-- > groups;)
        if (at->parent != NULL) {
            at->next = at->parent->first_child;
            at->parent->first_child = at;
        }
    count_hosts(groups, count);
    return groups;
}

static void print_groups(const cJSON *summary, const np_evidence *evidence, bool all)
{
    const cJSON *torus = np_json_get(summary, "torus");
    if (torus != NULL) {
        printf("\nA torus of %d x %d x %d\n", torus->child->valueint, torus->child->next->valueint,
               torus->child->next->next->valueint);
        return;
    }
    size_t count = (size_t)cJSON_GetArraySize(np_json_get(summary, "groups"));
    bool wired = np_json_flag(summary, "wired");
    if (count == 1) {
        if (!wired)
            puts("\nNo wiring is known, and lone pairs show no groups. They cannot see shared "
                 "links.");
        else if (np_evidence_is_conclusive(evidence))
            puts("\nThe hosts share no link: the fabric is flat.");
        else
            puts("\nNo shared link is known, and no probe has ruled one out.");
        return;
    }
    puts(wired ? "\nGroups" : "\nGroups, going by lone pairs; no wiring is known");
    g_autofree group *groups = link_groups(np_json_get(summary, "groups"), count);
    size_t at_depth[NP_MAX_DEPTH + 1] = {0};
    for (size_t i = 0; i < count; i++)
        at_depth[groups[i].depth]++;
    int deepest = 1;
    size_t lines = at_depth[0] + at_depth[1];
    while (deepest < NP_MAX_DEPTH && (all || lines + at_depth[deepest + 1] <= MOST_GROUPS))
        lines += at_depth[++deepest];
    size_t lines_left = all ? SIZE_MAX : MOST_GROUPS;
    for (size_t i = 0; i < count; i++)
        if (groups[i].parent == NULL)
            print_group(&groups[i], deepest, &lines_left);
    if (!all && count > MOST_GROUPS)
        printf("  --all lists all %zu groups\n", count);
}

static void add_line(cJSON *lines, const char *format, ...) G_GNUC_PRINTF(2, 3);
static void add_line(cJSON *lines, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *line = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    np_json_append_text(lines, line);
}

static void print_slow(const cJSON *summary, size_t most)
{
    g_autoptr(cJSON) hosts = cJSON_CreateArray();
    const cJSON *item = NULL;
    cJSON_ArrayForEach (item, np_json_get(summary, "slow_hosts")) {
        const char *metric = np_json_text(item, "metric");
        if (metric == NULL)
            add_line(hosts, "%s: %s", np_json_text(item, "host"), np_json_text(item, "reason"));
        else
            add_line(hosts, "%s: %s at best, where %s is usual", np_json_text(item, "host"),
                     figure(item, "value", metric).text, figure(item, "usual", metric).text);
    }
    np_listing_print("Slow hosts", hosts, most);
    g_autoptr(cJSON) pairs = cJSON_CreateArray();
    cJSON_ArrayForEach (item, np_json_get(summary, "slow_pairs")) {
        const char *metric = np_json_text(item, "metric");
        add_line(pairs, "%s to %s: %s, where these hosts usually get %s",
                 np_json_text(item, "from"), np_json_text(item, "to"),
                 figure(item, "value", metric).text, figure(item, "usual", metric).text);
    }
    g_autofree char *title =
        g_strdup_printf("Slow pairs (%.0f)", np_json_number(summary, "slow_pair_count", 0));
    np_listing_print(title, pairs, most);
}

static void print_hosts(const cJSON *summary, bool all)
{
    g_autoptr(cJSON) lines = cJSON_CreateArray();
    const cJSON *host = NULL;
    cJSON_ArrayForEach (host, np_json_get(summary, "hosts")) {
        const char *health = np_json_text(host, "health");
        const char *reason = np_json_text(host, "health_reason");
        bool busy = np_json_flag(host, "busy");
        if (!all && !busy && (reason == NULL || strcmp(health, "slow") == 0))
            continue;
        g_autoptr(GString) line = g_string_new(NULL);
        g_string_printf(line, "%s: %s%s", np_json_text(host, "name"), health, busy ? ", busy" : "");
        if (reason != NULL)
            g_string_append_printf(line, " (%s)", reason);
        if (all && !isnan(np_json_number(host, "gbit", NAN)))
            g_string_append_printf(line, ", %s", figure(host, "gbit", "bandwidth").text);
        if (all && np_json_get(host, "gpus") != NULL)
            g_string_append_printf(line, ", %d GPUs",
                                   cJSON_GetArraySize(np_json_get(host, "gpus")));
        np_json_append_text(lines, line->str);
    }
    np_listing_print(all ? "Hosts" : "Hosts that are never placed", lines,
                     all ? SIZE_MAX : MOST_LINES);
}

static void print_collectives(const cJSON *summary, size_t most)
{
    g_autoptr(cJSON) lines = cJSON_CreateArray();
    const cJSON *item = NULL;
    cJSON_ArrayForEach (item, np_json_get(summary, "collectives"))
        add_line(lines, "%s on %.0f hosts of %.0f GPUs: %s", np_json_text(item, "collective"),
                 np_json_number(item, "hosts", 0), np_json_number(item, "gpus", 0),
                 np_json_text(item, "failure") != NULL
                     ? "failed"
                     : figure(item, "bus_gbit", "bandwidth").text);
    np_listing_print("Bus bandwidth of collectives", lines, most);
}

static np_status load(const np_call *call, np_snapshot **snapshot, char **cluster, np_error *err)
{
    if (np_call_server(call) != NULL)
        return np_remote_snapshot(call, snapshot, cluster, err);
    g_autoptr(np_context) context = NULL;
    NP_TRY(np_call_context(call, &context, err));
    NP_TRY(np_context_load(context, snapshot, err));
    *cluster = g_strdup(context->cluster);
    return NP_OK;
}

static np_status run(const np_call *call, np_error *err)
{
    g_autofree char *cluster = NULL;
    g_autoptr(np_snapshot) snapshot = NULL;
    np_matrix_choice choice;
    NP_TRY(load(call, &snapshot, &cluster, err));
    NP_TRY(np_choice_read(call->options, snapshot, &choice, err));
    g_autoptr(np_matrix) matrix = np_matrix_new(snapshot, &choice);
    int chosen = np_options_choice(call->options, "metric");
    np_metric metric = chosen >= 0                           ? (np_metric)chosen
                       : np_matrix_has(matrix, NP_BANDWIDTH) ? NP_BANDWIDTH
                                                             : NP_LATENCY;
    if (chosen >= 0 && !np_matrix_has(matrix, metric))
        return np_error_set(err, NP_EINVAL, "the snapshot has no %s", np_metric_names[metric]);
    g_autoptr(cJSON) summary = np_op_show(matrix, cluster);
    if (np_call_wants_json(call)) {
        np_print_json(summary);
        return NP_OK;
    }
    bool all = np_options_flag(call->options, "all");
    print_heading(summary, snapshot);
    print_groups(summary, &snapshot->evidence, all);
    if (np_matrix_has(matrix, metric))
        np_print_heat_map(matrix, metric, np_wants_colour(STDOUT_FILENO));
    print_slow(summary, all ? SIZE_MAX : MOST_LINES);
    print_hosts(summary, all);
    print_collectives(summary, all ? SIZE_MAX : MOST_LINES);
    np_listing_print("Notes", np_json_get(summary, "notes"), all ? SIZE_MAX : MOST_LINES);
    return NP_OK;
}

const np_command np_command_show = {
    .name = "show",
    .summary = "print a snapshot's hosts, groups, slow hosts and heat map",
    .example = "netplace show --metric latency",
    .groups = (const np_option_group *const[]){&show_options, &np_choice_options,
                                               &np_text_or_json_options, NULL},
    .run = run,
};
