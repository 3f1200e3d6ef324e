#include "prober/check/guard.h"

#include "base/units.h"
#include <math.h>
#include <string.h>

#define USUAL_ROUND_S 0.1

/* Of the jobs' traffic, where the same processors carry theirs and ours. */
#define OUR_SHARE 0.01
#define LONGEST_REST_S 4

uint32_t np_guard_path(const np_guard *guard, np_route route, uint32_t *directed_links)
{
    const np_fabric *fabric = guard->snapshot->fabric;
    if (fabric == NULL)
        return 0;
    return np_fabric_path(fabric, np_fabric_port(fabric, route.from, route.from_rail),
                          np_fabric_port(fabric, route.to, route.to_rail), directed_links);
}

double np_guard_wired_gbit(const np_guard *guard, np_route route)
{
    uint32_t directed_links[NP_MAX_PATH];
    double gbit = NAN;
    for (uint32_t i = np_guard_path(guard, route, directed_links); i-- > 0;)
        gbit = fmin(gbit, np_fabric_directed_link_gbit(guard->snapshot->fabric, directed_links[i]));
    return gbit;
}

static const char *lost(const np_engine *engine, uint32_t host)
{
    const np_guard *self = (const np_guard *)engine;
    if (self->busy[host] != NULL || self->inner_host[host] == NP_NONE)
        return self->busy[host] != NULL ? self->busy[host] : "it is not listed";
    return self->inner->ops->lost(self->inner, self->inner_host[host]);
}

/* A job's traffic may go anywhere, to storage too, so every link above its hosts is closed. A host
 * whose place is unknown could be below any switch. */
static void close_links(np_guard *self)
{
    const np_fabric *fabric = self->snapshot->fabric;
    for (uint32_t port = 0; fabric != NULL && port < np_fabric_uplink(fabric, 0); port++) {
        if (self->busy[port / fabric->rail_count] == NULL || self->closed[port])
            continue;
        self->closed[port] = true;
        for (uint32_t at = fabric->ports[port].parent; at != NP_NONE;
             at = fabric->switches[at].uplink.parent)
            self->closed[np_fabric_uplink(fabric, at)] = true;
        for (uint32_t i = 0; fabric->ports[port].parent == NP_NONE && i < fabric->switch_count; i++)
            self->closed[np_fabric_uplink(fabric, i)] = true;
    }
}

np_status np_guard_look(np_guard *guard, np_error *err)
{
    NP_TRY(np_activity_look(guard->activity, guard->loaded, guard->busy, err));
    if (guard->consult != NULL)
        NP_TRY(guard->consult(guard->source, guard, err));
    memset(guard->loaded, 0, guard->engine.host_count * sizeof *guard->loaded);
    close_links(guard);
    guard->just_looked = true;
    return NP_OK;
}

static bool any_busy(const np_guard *self)
{
    for (uint32_t host = 0; host < self->engine.host_count; host++)
        if (self->busy[host] != NULL)
            return true;
    return false;
}

static bool is_clear(const np_guard *self, np_route route)
{
    /* With no wiring known, any two flows may share a link. */
    if (self->snapshot->fabric == NULL && any_busy(self))
        return false;
    uint32_t directed_links[NP_MAX_PATH];
    for (uint32_t i = np_guard_path(self, route, directed_links); i-- > 0;)
        if (self->closed[directed_links[i] / 2])
            return false;
    return self->busy[route.from] == NULL && self->busy[route.to] == NULL &&
           self->inner_host[route.from] != NP_NONE && self->inner_host[route.to] != NP_NONE;
}

bool np_guard_allows(const np_guard *guard, np_route route)
{
    uint32_t directed_links[NP_MAX_PATH];
    return route.from != route.to && np_guard_path(guard, route, directed_links) > 0 &&
           is_clear(guard, route) && lost(&guard->engine, route.from) == NULL &&
           lost(&guard->engine, route.to) == NULL;
}

np_fabric *np_guard_open_fabric(const np_guard *guard)
{
    np_fabric *fabric = np_fabric_copy(guard->snapshot->fabric);
    for (uint32_t link = 0; link < np_fabric_link_count(fabric); link++)
        if (guard->closed[link])
            np_fabric_link(fabric, link)->parent = NP_NONE;
    return fabric;
}

static double expected_bytes(const np_guard *self, const np_round *round)
{
    double gbit = 0;
    for (size_t i = 0; i < round->flow_count; i++)
        gbit += fmax(np_guard_wired_gbit(self, round->flows[i].route), 0);
    return gbit * NP_BYTES_PER_GBIT * fmax(round->min_seconds, USUAL_ROUND_S);
}

static np_status refuse(np_guard *self, np_guard_state state, np_error *err)
{
    static const char *const reasons[] = {[NP_GUARD_NEWLY_BUSY] = "a job is running on the hosts",
                                          [NP_GUARD_OUT_OF_TIME] = "--max-time has run out",
                                          [NP_GUARD_OUT_OF_BYTES] = "--max-bytes has run out"};
    self->state = state;
    return np_error_set(err, NP_ECONFLICT, "%s", reasons[state]);
}

static np_status admit(np_guard *self, const np_round *round, np_error *err)
{
    if (np_clock() > self->deadline)
        return refuse(self, NP_GUARD_OUT_OF_TIME, err);
    if (self->bytes + expected_bytes(self, round) > self->max_bytes)
        return refuse(self, NP_GUARD_OUT_OF_BYTES, err);
    g_usleep((gulong)(fmax(self->rest_until - np_clock(), 0) * G_USEC_PER_SEC));
    if (!self->just_looked)
        NP_TRY(np_guard_look(self, err));
    for (size_t i = 0; i < round->flow_count; i++)
        if (!is_clear(self, round->flows[i].route))
            return refuse(self, NP_GUARD_NEWLY_BUSY, err);
    return NP_OK;
}

static void keep_lone_flows(np_guard *self, const np_round *round)
{
    const np_fabric *fabric = self->snapshot->fabric;
    g_autofree uint32_t *users = g_new0(uint32_t, np_fabric_link_count(fabric));
    uint32_t directed_links[NP_MAX_PATH];
    for (size_t i = 0; i < round->flow_count; i++)
        for (uint32_t k = np_guard_path(self, round->flows[i].route, directed_links); k-- > 0;)
            users[directed_links[k] / 2]++;
    for (size_t i = 0; i < round->flow_count; i++) {
        np_lone_flow lone = {round->flows[i], self->rounds};
        bool alone = lone.flow.streams == 0 &&
                     (round->flow_count == 1 || !(lone.flow.flags & NP_SAMPLE_CPU_BOUND));
        for (uint32_t k = np_guard_path(self, lone.flow.route, directed_links); k-- > 0;)
            alone &= users[directed_links[k] / 2] == 1;
        if (alone)
            g_array_append_val(self->lone_flows, lone);
    }
}

static void keep_loads(np_guard *self, const np_round *round)
{
    const np_fabric *fabric = self->snapshot->fabric;
    g_autofree double *loads = g_new0(double, 2 * (size_t)np_fabric_link_count(fabric));
    for (size_t i = 0; i < round->flow_count; i++) {
        uint32_t directed_links[NP_MAX_PATH];
        for (uint32_t k = np_guard_path(self, round->flows[i].route, directed_links); k-- > 0;) {
            loads[directed_links[k]] += fmax(round->flows[i].gbit, 0);
            self->most_carried[directed_links[k]] =
                fmax(self->most_carried[directed_links[k]], loads[directed_links[k]]);
        }
    }
}

static void account(np_guard *self, const np_round *round, double seconds)
{
    self->rounds++;
    double sent_gbit = 0;
    for (size_t i = 0; i < round->flow_count; i++)
        sent_gbit += fmax(round->flows[i].gbit, 0) * seconds;
    self->bytes += sent_gbit * NP_BYTES_PER_GBIT;
    double allowed_gbit = OUR_SHARE * np_activity_job_gbit(self->activity);
    if (self->shared_machine && allowed_gbit > 0)
        self->rest_until = np_clock() + fmin(sent_gbit / allowed_gbit, LONGEST_REST_S);
    if (self->snapshot->fabric == NULL)
        return;
    keep_lone_flows(self, round);
    keep_loads(self, round);
}

static np_route *route_at(np_round *round, size_t i)
{
    return i < round->flow_count ? &round->flows[i].route
                                 : &round->pings[i - round->flow_count].route;
}

static np_status run(np_engine *engine, np_round *round, np_error *err)
{
    np_guard *self = (np_guard *)engine;
    if (round->flow_count > 0)
        NP_TRY(admit(self, round, err));
    size_t count = round->flow_count + round->ping_count;
    g_autofree np_route *routes = g_new(np_route, count);
    for (size_t i = 0; i < count; i++) {
        np_route *route = route_at(round, i);
        routes[i] = *route;
        self->loaded[route->from] = self->loaded[route->to] = true;
        route->from = self->inner_host[route->from];
        route->to = self->inner_host[route->to];
    }
    double started = np_clock();
    np_status status = self->inner->ops->run(self->inner, round, err);
    for (size_t i = 0; i < count; i++)
        *route_at(round, i) = routes[i];
    self->just_looked = false;
    engine->streams = self->inner->streams;
    if (status == NP_OK && round->flow_count > 0)
        account(self, round, np_clock() - started);
    return status;
}

static void close_guard(np_engine *engine)
{
    np_guard_free((np_guard *)engine);
}

np_guard *np_guard_new(np_engine *inner, np_inspector *inspect, const np_snapshot *snapshot,
                       const uint32_t *inner_host)
{
    static const np_engine_ops ops = {.run = run, .lost = lost, .close = close_guard};
    uint32_t hosts = snapshot->hosts->len;
    size_t links = snapshot->fabric != NULL ? np_fabric_link_count(snapshot->fabric) : 0;
    np_guard guard = {
        .engine = *inner,
        .inner = inner,
        .snapshot = snapshot,
        .inner_host = inner_host,
        .activity = np_activity_new(inner, inspect, snapshot),
        .busy = g_new0(char *, hosts),
        .closed = g_new0(bool, links),
        .most_carried = g_new0(double, 2 * links),
        .loaded = g_new0(bool, hosts),
        .deadline = INFINITY,
        .max_bytes = INFINITY,
        .lone_flows = g_array_new(false, false, sizeof(np_lone_flow)),
    };
    guard.engine.ops = &ops;
    guard.engine.host_count = hosts;
    return g_memdup2(&guard, sizeof guard);
}

void np_guard_free(np_guard *guard)
{
    if (guard == NULL)
        return;
    for (uint32_t host = 0; host < guard->engine.host_count; host++)
        g_free(guard->busy[host]);
    g_free(guard->busy);
    g_free(guard->closed);
    g_free(guard->loaded);
    g_free(guard->most_carried);
    g_array_unref(guard->lone_flows);
    np_activity_free(guard->activity);
    g_free(guard);
}
