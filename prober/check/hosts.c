/* What a check learns of hosts as a whole, busy ones included. */
#include "base/statistics.h"
#include "base/units.h"
#include "matrix/history/match.h"
#include "matrix/readings.h"
#include "prober/check/check.h"
#include "prober/infer/fit.h"
#include <math.h>
#include <string.h>

static double usual_port(const np_fabric *fabric)
{
    g_autofree double *rates = g_new(double, np_fabric_uplink(fabric, 0));
    size_t count = 0;
    for (uint32_t port = 0; port < np_fabric_uplink(fabric, 0); port++)
        if (fabric->ports[port].origin == NP_LINK_MEASURED &&
            !isnan(fabric->ports[port].gbit[NP_UP]))
            rates[count++] = fabric->ports[port].gbit[NP_UP];
    return np_median(rates, count);
}

static void judge_speed(const np_fabric *fabric, uint32_t index, np_host *host, double usual)
{
    double slowest = NAN;
    bool sure = true;
    for (uint32_t rail = 0; rail < fabric->rail_count; rail++) {
        const np_link *port = &fabric->ports[np_fabric_port(fabric, index, rail)];
        sure &= np_link_is_sure(port);
        if (port->origin == NP_LINK_MEASURED)
            slowest = fmin(slowest, fmin(port->gbit[NP_UP], port->gbit[NP_DOWN]));
    }
    g_autofree char *reason = g_strdup_printf(
        "its NIC %s %s, where most get %s", sure ? "carries" : "seems, under a job, to carry",
        np_quantity(slowest, NP_RATE).text, np_quantity(usual, NP_RATE).text);
    if (host->health == NP_HEALTHY && slowest < NP_SLOW_SHARE * usual)
        np_host_set_health(host, NP_SLOW, reason);
}

G_GNUC_PRINTF(3, 4)
static void report(np_check *check, const np_host *host, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *what = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    np_changes_add_host(check->changes, host->name, true, what);
}

/* A port that was not measured can still say that it is down, or has stepped down in speed. */
static void judge_device(np_check *check, const np_reading *reading, uint32_t index,
                         const np_host *then)
{
    const np_fabric *fabric = check->snapshot->fabric;
    np_host *host = np_snapshot_host(check->snapshot, index);
    for (uint32_t rail = 0; rail < MIN(then->nic_count, fabric->rail_count); rail++) {
        if (reading->device == NULL || g_strcmp0(then->nics[rail].device, reading->device) != 0 ||
            check->links[np_fabric_port(fabric, index, rail)] == NP_LINK_CHECKED ||
            host->health > NP_SLOW)
            continue;
        if (strcmp(reading->name, NP_READING_LINK_UP) == 0 && reading->value == 0) {
            g_autofree char *reason = g_strdup_printf("the link of %s is down", reading->device);
            np_host_set_health(host, NP_UNHEALTHY, reason);
        } else if (strcmp(reading->name, NP_READING_LINK_GBIT) == 0 && reading->value > 0 &&
                   reading->value < (1 - check->tolerance) * then->nics[rail].line_gbit) {
            report(check, host, "runs %s at %s, against %s before", reading->device,
                   np_quantity(reading->value, NP_RATE).text,
                   np_quantity(then->nics[rail].line_gbit, NP_RATE).text);
            np_host_set_health(host, NP_SLOW, "its link has stepped down in speed");
        }
    }
}

static char *counter_key(const np_run *run, const np_reading *reading)
{
    if (reading->device == NULL || (strcmp(reading->name, NP_READING_LINK_ERRORS) != 0 &&
                                    strcmp(reading->name, NP_READING_LINK_FLAPS) != 0))
        return NULL;
    return g_strdup_printf("%s of %s on %s", reading->name, reading->device,
                           g_array_index(run->hosts, np_run_host, reading->host).name);
}

static void note_new_errors(np_check *check)
{
    const GPtrArray *runs = check->snapshot->runs;
    g_autoptr(GHashTable) earlier = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (guint i = 0; i <= runs->len; i++) {
        const np_run *run = i < runs->len ? runs->pdata[i] : check->run;
        for (guint j = 0; j < run->readings->len; j++) {
            np_reading *reading = &g_array_index(run->readings, np_reading, j);
            g_autofree char *key = counter_key(run, reading);
            const np_reading *last = key != NULL ? g_hash_table_lookup(earlier, key) : NULL;
            if (run == check->run && last != NULL && reading->value > last->value)
                np_snapshot_note(check->snapshot, "The %s grew by %.0f since %s.", key,
                                 reading->value - last->value, np_date((int64_t)last->at).text);
            if (key != NULL)
                g_hash_table_insert(earlier, g_steal_pointer(&key), reading);
        }
    }
}

/* For each host, its health in another snapshot, or -1 if that lacks it or is NULL. */
static int *health_in(const np_check *check, const np_snapshot *other)
{
    uint32_t count = check->snapshot->hosts->len;
    g_autofree uint32_t *same = other != NULL ? np_same_hosts(check->snapshot, other) : NULL;
    int *health = g_new0(int, count);
    for (uint32_t host = 0; host < count; host++)
        health[host] = same != NULL && same[host] != NP_NONE
                           ? (int)np_snapshot_host(other, same[host])->health
                           : -1;
    return health;
}

static bool worked(int health)
{
    return health >= 0 && health <= NP_SLOW;
}

static void judge_health(np_check *check)
{
    g_autofree int *probed = health_in(check, np_matrix_snapshot(check->reference));
    g_autofree int *first =
        health_in(check, check->oldest != NULL ? np_matrix_snapshot(check->oldest) : NULL);
    g_autofree int *last = health_in(check, check->last);
    for (uint32_t index = 0; index < check->snapshot->hosts->len; index++) {
        const np_host *host = np_snapshot_host(check->snapshot, index);
        bool drained = np_pairs_get(&host->labels, NP_LABEL_DRAINED) != NULL;
        if (check->guard->inner_host[index] == NP_NONE)
            continue;
        if (host->health > NP_SLOW && (worked(probed[index]) || (worked(first[index]) && !drained)))
            report(check, host, "is %s: %s", np_health_names[host->health], host->health_reason);
        else if (host->health <= NP_SLOW && last[index] > NP_SLOW)
            np_changes_add_host(check->changes, host->name, false, "works again");
    }
}

static void note_unseen_ports(np_check *check, uint32_t host)
{
    const np_fabric *fabric = check->snapshot->fabric;
    uint32_t unseen = 0;
    for (uint32_t rail = 0; rail < fabric->rail_count; rail++)
        unseen += check->links[np_fabric_port(fabric, host, rail)] < NP_LINK_WATCHED;
    if (unseen > 0)
        np_run_add_reading(check->run, host, NULL, NP_READING_UNSEEN_PORTS, unseen,
                           (double)check->snapshot->created);
}

void np_check_hosts(np_check *check)
{
    np_snapshot *snapshot = check->snapshot;
    const np_snapshot *reference = np_matrix_snapshot(check->reference);
    g_autofree uint32_t *same = np_same_hosts(snapshot, reference);
    const np_run *seen = check->readings ?: np_activity_readings(check->guard->activity);
    g_autofree uint32_t *hosts = np_snapshot_map_hosts(snapshot, seen);
    for (guint i = 0; i < seen->readings->len; i++) {
        const np_reading *reading = &g_array_index(seen->readings, np_reading, i);
        uint32_t host = hosts[reading->host];
        if (host == NP_NONE)
            continue;
        np_run_add_reading(check->run, host, reading->device, reading->name, reading->value,
                           reading->at);
        if (same[host] != NP_NONE)
            judge_device(check, reading, host, np_snapshot_host(reference, same[host]));
    }
    note_new_errors(check);
    double usual = usual_port(snapshot->fabric);
    for (uint32_t index = 0; index < snapshot->hosts->len; index++) {
        np_host *host = np_snapshot_host(snapshot, index);
        judge_speed(snapshot->fabric, index, host, usual);
        note_unseen_ports(check, index);
    }
    judge_health(check);
}
