/* Lets tests run single rounds on real agents. It takes a host list and --NAME=VALUE options, and
 * prints the hosts. Then each line of input is a round in JSON, and is answered by a line:
 * {"flows": [[FROM, TO, STREAMS, BYTES, FROM_RAIL, TO_RAIL]], "pings": [[FROM, TO, COUNT]],
 *  "seconds": LEAST, "inspect": true, "collective": [KIND, BYTES, HOST...], "limit": SECONDS}
 * {"confirm": true} tries the GPUs' paths, and is answered by the hosts again. */

#include "base/units.h"
#include "prober/launch/agents.h"
#include "prober/launch/collective.h"
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static np_error err;

static void must(np_status status)
{
    if (status != NP_OK) {
        fprintf(stderr, "%s\n", err.message);
        _exit(1);
    }
}

static void print_line(const cJSON *json)
{
    g_autofree char *text = np_json_print(json, false);
    puts(text);
    fflush(stdout);
}

static void add_number(cJSON *object, const char *name, double value)
{
    cJSON_AddItemToObject(object, name,
                          isnan(value) ? cJSON_CreateNull() : cJSON_CreateNumber(value));
}

static double column(const cJSON *row, int index)
{
    const cJSON *cell = cJSON_GetArrayItem(row, index);
    return cell != NULL ? cell->valuedouble : 0;
}

static np_route route_of(const cJSON *row)
{
    return (np_route){column(row, 0), column(row, 1), column(row, 4), column(row, 5)};
}

static void print_hosts(const np_snapshot *snapshot, const np_engine *engine)
{
    g_autoptr(cJSON) json = cJSON_CreateObject();
    np_json_add_text(json, "engine", engine->name);
    np_json_add_text(json, "transport", engine->transport);
    add_number(json, "rails", engine->rail_count);
    cJSON *notes = cJSON_AddArrayToObject(json, "notes");
    for (guint i = 0; i < snapshot->notes->len; i++)
        np_json_append_text(notes, snapshot->notes->pdata[i]);
    cJSON *hosts = cJSON_AddArrayToObject(json, "hosts");
    for (uint32_t i = 0; i < snapshot->hosts->len; i++) {
        const np_host *host = np_snapshot_host(snapshot, i);
        cJSON *row = np_json_append_object(hosts);
        np_json_add_text(row, "identity", host->identity);
        np_json_add_text(row, "health", np_health_names[host->health]);
        np_json_add_text(row, "reason", host->health_reason);
        add_number(row, "gpus", host->gpu_count);
        cJSON_AddItemToObject(row, "facts", np_pairs_to_json(&host->facts));
        cJSON *nics = cJSON_AddArrayToObject(row, "nics");
        cJSON *devices = cJSON_AddArrayToObject(row, "devices");
        for (uint32_t rail = 0; rail < host->nic_count; rail++) {
            np_json_append_text(nics, host->nics[rail].address ?: "");
            np_json_append_text(devices, host->nics[rail].device ?: "");
        }
    }
    print_line(json);
}

static void run_round(np_engine *engine, const cJSON *request, cJSON *answer)
{
    const cJSON *flows = np_json_get(request, "flows"), *pings = np_json_get(request, "pings"),
                *row;
    g_autofree np_probe_flow *sent = g_new0(np_probe_flow, cJSON_GetArraySize(flows));
    g_autofree np_probe_ping *asked = g_new0(np_probe_ping, cJSON_GetArraySize(pings));
    np_round round = {sent, 0, asked, 0, np_json_number(request, "seconds", 0)};
    cJSON_ArrayForEach (row, flows)
        sent[round.flow_count++] = (np_probe_flow){route_of(row), column(row, 2), column(row, 3)};
    cJSON_ArrayForEach (row, pings)
        asked[round.ping_count++] = (np_probe_ping){route_of(row), column(row, 2)};
    double start = np_clock();
    must(engine->ops->run(engine, &round, &err));
    add_number(answer, "seconds", np_clock() - start);
    cJSON *rows = cJSON_AddArrayToObject(answer, "flows");
    for (size_t i = 0; i < round.flow_count; i++) {
        cJSON *flow = np_json_append_object(rows);
        add_number(flow, "gbit", sent[i].gbit);
        add_number(flow, "seconds", sent[i].seconds);
        add_number(flow, "retransmits", sent[i].retransmits);
        add_number(flow, "flags", sent[i].flags);
    }
    rows = cJSON_AddArrayToObject(answer, "pings");
    for (size_t i = 0; i < round.ping_count; i++) {
        cJSON *ping = np_json_append_object(rows);
        add_number(ping, "min", asked[i].min_us);
        add_number(ping, "p50", asked[i].p50_us);
        add_number(ping, "p99", asked[i].p99_us);
    }
}

static void inspect(np_engine *engine, cJSON *answer)
{
    g_autoptr(np_run) run = np_run_new(NP_RUN_CHECK, "tcp", "tcp", 0);
    must(np_agents_inspect(engine, true, run, &err));
    cJSON *readings = cJSON_AddObjectToObject(answer, "readings");
    for (guint i = 0; i < run->readings->len; i++) {
        const np_reading *reading = &g_array_index(run->readings, np_reading, i);
        g_autofree char *name =
            g_strdup_printf("%u %s %s", reading->host, reading->device ?: "-", reading->name);
        add_number(readings, name, reading->value);
    }
}

static void time_collective(np_engine *engine, const cJSON *row, double limit, cJSON *answer)
{
    uint32_t hosts[64];
    np_collective_trial trial = {
        column(row, 0), hosts, cJSON_GetArraySize(row) - 2, column(row, 1), 1, 3, limit};
    for (uint32_t i = 0; i < trial.host_count; i++)
        hosts[i] = column(row, 2 + (int)i);
    if (np_agents_collective(engine, &trial, &err) != NP_OK) {
        np_json_add_text(answer, "failure", err.message);
        return;
    }
    add_number(answer, "ranks", trial.ranks);
    add_number(answer, "wrong", trial.wrong_values);
    add_number(answer, "algorithm", trial.algorithm_gbit);
    add_number(answer, "bus", trial.bus_gbit);
}

static void answer_line(np_engine *engine, const np_snapshot *snapshot, const char *line)
{
    g_autoptr(cJSON) request = NULL;
    g_autoptr(cJSON) answer = cJSON_CreateObject();
    must(np_json_parse(line, strlen(line), &request, &err));
    if (np_json_flag(request, "confirm")) {
        g_autoptr(np_snapshot) found = np_snapshot_extend(snapshot, 0);
        must(np_agents_confirm_gpus(engine, found, &err));
        print_hosts(found, engine);
        return;
    }
    run_round(engine, request, answer);
    if (np_json_get(request, "collective") != NULL)
        time_collective(engine, np_json_get(request, "collective"),
                        np_json_number(request, "limit", 0), answer);
    if (np_json_flag(request, "inspect"))
        inspect(engine, answer);
    cJSON *lost = cJSON_AddArrayToObject(answer, "lost");
    for (uint32_t host = 0; host < engine->host_count; host++)
        np_json_append_text(lost, engine->ops->lost(engine, host) ?: "");
    print_line(answer);
}

static void note(void *self G_GNUC_UNUSED, const char *line)
{
    fprintf(stderr, "%s\n", line);
}

int main(int argc, char **argv)
{
    static const np_option_group *const groups[] = {&np_launch_options, NULL};
    g_autoptr(np_options) options = np_options_new(groups);
    for (int i = 2; i < argc; i++) {
        g_auto(GStrv) words = g_strsplit(argv[i] + 2, "=", 2);
        must(np_options_set(options, words[0], words[1], &err));
    }
    g_autoptr(np_snapshot) snapshot = np_snapshot_new(0);
    g_auto(GStrv) names = g_strsplit(argv[1], ",", -1);
    for (char **name = names; *name != NULL; name++)
        np_snapshot_add_host(snapshot, *name);
    np_progress progress = {.note = note};
    g_autoptr(np_engine) engine = NULL;
    np_launch_settings launch = np_launch_settings_read(options);
    must(np_agents_start(snapshot, &launch, &progress, &engine, &err));
    print_hosts(snapshot, engine);
    g_autofree char *line = NULL;
    for (size_t size = 0; getline(&line, &size, stdin) > 0;)
        answer_line(engine, snapshot, line);
    return 0;
}
