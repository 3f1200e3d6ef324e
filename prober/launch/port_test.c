#include "prober/launch/port_test.h"

#include "base/statistics.h"
#include <math.h>
#include <string.h>

#define TEST_BYTES 65536 /* several packets of the largest MTU */
#define TEST_SECONDS 2
#define STRIKES 2
#define BLIND_ROUNDS 3 /* on a rail where no port has passed; three hosts make three pairs */
#define MOST_ROUNDS 8
#define SLOW_SHARE 0.7 /* of the median, at which NCCL's own diagnostics flag a pair */

typedef struct {
    np_cluster *cluster;
    const GArray *hosts;
    np_port_test *test;
    bool timed;
    GArray *flows; /* both ways of each pair, side by side */
    bool *taken;   /* by place in `hosts`, on the rail in hand */
} tester;

static uint32_t host_at(const tester *self, guint place)
{
    return g_array_index(self->hosts, uint32_t, place);
}

static np_port_verdict *port_at(const tester *self, guint place, uint32_t rail)
{
    return np_port_test_at(self->test, host_at(self, place), rail);
}

static bool is_free(const tester *self, guint place)
{
    return place < self->hosts->len && !self->taken[place] &&
           np_cluster_has(self->cluster, host_at(self, place));
}

static void pair_up(tester *self, guint a, guint b, uint32_t rail)
{
    if (a == b || !is_free(self, a) || !is_free(self, b))
        return;
    self->taken[a] = self->taken[b] = true;
    uint32_t streams = !self->timed, bytes = self->timed ? 0 : TEST_BYTES;
    np_probe_flow ways[] = {{{host_at(self, a), host_at(self, b), rail, rail}, streams, bytes},
                            {{host_at(self, b), host_at(self, a), rail, rail}, streams, bytes}};
    g_array_append_vals(self->flows, ways, 2);
}

/* The nearest that has passed, and is not the last one again. */
static void find_partner(tester *self, guint place, uint32_t rail)
{
    for (guint step = 2; step < 2 * self->hosts->len && is_free(self, place); step++) {
        guint other = step % 2 ? place - step / 2 : place + step / 2;
        if (is_free(self, other) && port_at(self, other, rail)->passed &&
            host_at(self, other) != port_at(self, place, rail)->partner)
            pair_up(self, place, other, rail);
    }
}

static void plan_rail(tester *self, uint32_t round, uint32_t rail)
{
    guint count = self->hosts->len;
    bool any_passed = false;
    for (guint place = 0; place < count; place++) {
        self->taken[place] = false;
        any_passed |= port_at(self, place, rail)->passed;
    }
    for (guint place = 0; place < count; place++) {
        const np_port_verdict *port = port_at(self, place, rail);
        if (round == 0)
            pair_up(self, place, place ^ 1, rail);
        else if (!any_passed && round < BLIND_ROUNDS)
            pair_up(self, place, (round + 1 + count - place) % count, rail);
        else if (any_passed && !port->passed && port->strikes < STRIKES)
            find_partner(self, place, rail);
    }
}

static double gbit_of(const tester *self, guint pair)
{
    const np_probe_flow *ways = &g_array_index(self->flows, np_probe_flow, 2 * pair);
    return ways[0].gbit > 0 && ways[1].gbit > 0 ? fmin(ways[0].gbit, ways[1].gbit) : NAN;
}

static double median_gbit(const tester *self)
{
    g_autofree double *rates = g_new(double, self->flows->len);
    size_t count = 0;
    for (guint pair = 0; pair < self->flows->len / 2; pair++)
        if (gbit_of(self, pair) > 0)
            rates[count++] = gbit_of(self, pair);
    return count > 0 ? np_median(rates, count) : NAN;
}

static void judge_round(tester *self, char **causes)
{
    np_port_test *test = self->test;
    test->usual_gbit = isnan(test->usual_gbit) ? median_gbit(self) : test->usual_gbit;
    for (guint i = 0; i < self->flows->len; i++) {
        np_route route = g_array_index(self->flows, np_probe_flow, i).route;
        np_port_verdict *port = np_port_test_at(test, route.from, route.from_rail);
        double gbit = gbit_of(self, i / 2);
        bool passed = gbit > (self->timed ? SLOW_SHARE * test->usual_gbit : 0);
        port->strikes += !passed && np_cluster_has(self->cluster, route.to) &&
                         np_port_test_at(test, route.to, route.to_rail)->passed;
        port->tried = true;
        port->passed |= passed;
        port->partner = route.to;
        port->gbit = fmax(port->gbit, gbit);
        g_free(port->cause);
        port->cause = causes[i];
    }
}

/* A new process knows nothing of its NIC, so that host's ports are tried again. */
static np_status revive(tester *self, np_error *err)
{
    g_autoptr(GArray) dead = g_array_new(false, false, sizeof(uint32_t));
    for (guint place = 0; place < self->hosts->len; place++) {
        uint32_t host = host_at(self, place);
        if (!self->cluster->stations[host].engine_died || !np_cluster_has(self->cluster, host))
            continue;
        g_array_append_val(dead, host);
        for (uint32_t rail = 0; rail < self->test->rail_count; rail++)
            port_at(self, place, rail)->passed = false;
    }
    g_clear_pointer(&self->cluster->library_failure, g_free);
    return np_cluster_ship_engine(self->cluster, dead, err);
}

np_status np_cluster_test_ports(np_cluster *cluster, const GArray *hosts, bool timed,
                                np_port_test *out, np_error *err)
{
    size_t ports = (size_t)cluster->fleet->count * cluster->engine.rail_count;
    *out = (np_port_test){g_new(np_port_verdict, ports), cluster->fleet->count,
                          cluster->engine.rail_count, NAN};
    for (size_t port = 0; port < ports; port++)
        out->ports[port] = (np_port_verdict){.partner = NP_NONE, .gbit = NAN};
    g_autoptr(GArray) flows = g_array_new(false, false, sizeof(np_probe_flow));
    g_autofree bool *taken = g_new(bool, hosts->len);
    tester self = {cluster, hosts, out, timed, flows, taken};
    for (uint32_t number = 0; number < MOST_ROUNDS; number++) {
        g_array_set_size(flows, 0);
        for (uint32_t rail = 0; rail < out->rail_count; rail++)
            plan_rail(&self, number, rail);
        if (flows->len == 0)
            continue;
        np_progress_step(cluster->fleet->progress, "Testing each port", NAN);
        np_round round = {(np_probe_flow *)flows->data, flows->len,
                          .max_seconds = timed ? 0 : TEST_SECONDS};
        g_autofree char **causes = g_new0(char *, flows->len);
        np_status status = np_cluster_run_apart(cluster, &round, causes, err);
        judge_round(&self, causes);
        NP_TRY(status);
        NP_TRY(revive(&self, err));
    }
    return NP_OK;
}

const char *np_port_test_dead_rail(const np_port_test *test, uint32_t rail)
{
    const char *cause = NULL;
    for (uint32_t host = 0; host < test->host_count; host++) {
        const np_port_verdict *port = np_port_test_at(test, host, rail);
        if (port->passed)
            return NULL;
        if (port->tried)
            cause = port->cause ?: cause ?: "nothing came back";
    }
    return cause;
}

void np_port_test_clear(np_port_test *test)
{
    for (size_t port = 0; port < (size_t)test->host_count * test->rail_count; port++)
        g_free(test->ports[port].cause);
    g_free(test->ports);
    *test = (np_port_test){0};
}
