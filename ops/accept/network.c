/* Words what the load tests found: NICs, the bisection, uplinks and the soak. */
#include "base/hostlist.h"
#include "base/statistics.h"
#include "ops/accept/steps.h"
#include <math.h>

#define MOST_UPLINKS_NAMED 20

static np_phrase rate(double gbit)
{
    return np_quantity(gbit, NP_RATE);
}

np_grade np_grade_of_rate(const np_acceptance *self, np_rate_verdict verdict)
{
    if (isnan(self->line_gbit) || self->snapshot->evidence.one_machine)
        return NP_UNKNOWN;
    return verdict == NP_RATE_MET ? NP_PASS : verdict == NP_RATE_SHORT ? NP_FAIL : NP_UNKNOWN;
}

const char *np_why_unknown(const np_acceptance *self, const np_rate_result *result)
{
    if (self->snapshot->evidence.one_machine)
        return "; all hosts are one machine, so no network was measured";
    if (isnan(self->line_gbit))
        return "; the NICs state no rate, so give --nic-rate";
    if (result->verdict != NP_RATE_UNKNOWN)
        return "";
    return result->cpu_bound ? "; the hosts were CPU-bound"
                             : "; too few tests could tell what held it back";
}

np_criterion *np_criterion_of_rate(np_acceptance *self, const char *name,
                                   const np_rate_result *result)
{
    np_criterion *criterion = np_criterion_add(self, name, true);
    criterion->grade = np_grade_of_rate(self, result->verdict);
    criterion->gbit = result->gbit;
    criterion->promised_gbit = isnan(self->line_gbit) ? NAN : result->promised_gbit;
    return criterion;
}

static void judge_reach(np_acceptance *self)
{
    np_criterion *criterion = np_criterion_add(self, "hosts", true);
    const np_engine *engine = &self->test->engine;
    for (uint32_t index = 0; index < engine->host_count; index++) {
        const np_host *host = np_snapshot_host(self->snapshot, index);
        const char *lost = engine->ops->lost(engine, index);
        bool drained = np_pairs_get(&host->labels, NP_LABEL_DRAINED) != NULL;
        if (lost == NULL && (host->health < NP_UNHEALTHY || drained))
            continue;
        np_health health = host->health < NP_UNHEALTHY ? NP_UNREACHABLE : host->health;
        np_criterion_fault(
            self, criterion,
            (np_shortcoming){
                NP_FAIL, index, NP_NONE,
                g_strdup_printf("is %s: %s", np_health_names[health], lost ?: host->health_reason),
                np_reproduce_on(self, index, "ip -br link; rdma link; nvidia-smi")},
            health);
    }
    np_criterion_say(criterion, NP_PASS, "%u of %u hosts answer and work",
                     engine->host_count - criterion->faults->len, engine->host_count);
}

/* Where the good NICs themselves are near the limit or below it, other hosts would be no better.
 * Then only those that are well below their peers go back. */
static double return_below(const np_acceptance *self, double *rates, size_t count)
{
    const np_promise *promise = &self->test->promise;
    double good = np_quantile(rates, count, 0.9);
    return (1 - promise->tolerance) *
           (good >= (1 - promise->tolerance / 2) * promise->nic_gbit ? promise->nic_gbit : good);
}

static const np_rate_result *slower_way(const np_acceptance *self, uint32_t link)
{
    const np_rate_result *ways = &self->test->links[2 * (size_t)link];
    bool down = ways[NP_UP].verdict == ways[NP_DOWN].verdict
                    ? ways[NP_DOWN].gbit < ways[NP_UP].gbit
                    : ways[NP_UP].verdict == NP_RATE_MET || ways[NP_DOWN].verdict == NP_RATE_SHORT;
    return &ways[down];
}

static void blame_port(np_acceptance *self, np_criterion *criterion, uint32_t port, np_grade grade)
{
    const np_rate_result *ways = &self->test->links[2 * (size_t)port],
                         *worse = slower_way(self, port);
    uint32_t rails = self->test->engine.rail_count;
    np_link *link = &self->snapshot->fabric->ports[port];
    for (int way = NP_UP; way <= NP_DOWN; way++)
        if (grade == NP_FAIL && ways[way].verdict == NP_RATE_SHORT && ways[way].gbit > 0)
            link->gbit[way] = ways[way].gbit;
    char *text = g_strdup_printf("sends %s and receives %s at best, %.0f%% of %s%s",
                                 rate(ways[NP_UP].gbit).text, rate(ways[NP_DOWN].gbit).text,
                                 100 * fmax(worse->gbit, 0) / worse->promised_gbit,
                                 isnan(self->line_gbit) ? "its peers" : "the promise",
                                 grade == NP_UNKNOWN ? np_why_unknown(self, worse) : "");
    np_criterion_fault(self, criterion,
                       (np_shortcoming){grade, port / rails, port % rails, text,
                                        np_reproduce_routes(self, worse->routes)},
                       NP_SLOW);
}

void np_judge_ports(np_acceptance *self)
{
    const np_load_test *test = self->test;
    judge_reach(self);
    g_autofree double *rates = g_new(double, test->tree->port_count);
    uint32_t count = 0, counts[NP_RATE_SHORT + 1] = {0};
    np_rate_result all = {NP_RATE_UNKNOWN, NAN, test->promise.nic_gbit};
    for (uint32_t port = 0; port < test->tree->port_count; port++) {
        const np_rate_result *worse = slower_way(self, port);
        if (!np_load_test_has_port(test, port))
            continue;
        rates[count++] = fmax(worse->gbit, 0);
        counts[worse->verdict]++;
        all.cpu_bound |= worse->cpu_bound;
    }
    double least = return_below(self, rates, count);
    all.gbit = np_median(rates, count);
    all.verdict = counts[NP_RATE_SHORT] > 0                   ? NP_RATE_SHORT
                  : counts[NP_RATE_UNKNOWN] > 0 || count == 0 ? NP_RATE_UNKNOWN
                                                              : NP_RATE_MET;
    np_criterion *criterion = np_criterion_of_rate(self, "nics", &all);
    const np_rate_result *example = NULL;
    for (uint32_t port = 0; port < test->tree->port_count; port++) {
        const np_rate_result *worse = slower_way(self, port);
        if (!np_load_test_has_port(test, port) || self->snapshot->evidence.one_machine)
            continue;
        if (worse->verdict == NP_RATE_SHORT && worse->gbit < least)
            blame_port(self, criterion, port, NP_FAIL);
        else if (worse->verdict == NP_RATE_SHORT)
            example = worse;
        else if (worse->verdict == NP_RATE_UNKNOWN && 2 * counts[NP_RATE_UNKNOWN] < count)
            blame_port(self, criterion, port, NP_UNKNOWN);
    }
    if (example != NULL && !isnan(self->line_gbit))
        np_criterion_fault(
            self, criterion,
            (np_shortcoming){
                NP_FAIL, NP_NONE, NP_NONE,
                g_strdup_printf("NICs throughout the cluster carry about %s, %.0f%% of "
                                "the promise, so other hosts would be no better",
                                rate(all.gbit).text, 100 * all.gbit / all.promised_gbit),
                np_reproduce_routes(self, example->routes)},
            NP_HEALTHY);
    np_criterion_say(criterion, NP_PASS, "%u of %u reach %s both ways; the median is %s%s",
                     counts[NP_RATE_MET], count,
                     rate((1 - test->promise.tolerance) * test->promise.nic_gbit).text,
                     rate(all.gbit).text, np_why_unknown(self, &all));
}

void np_criterion_fails_by(np_acceptance *self, np_criterion *criterion, const GArray *routes)
{
    if (criterion->grade == NP_FAIL)
        np_criterion_fault(self, criterion,
                           (np_shortcoming){NP_FAIL, NP_NONE, NP_NONE, g_strdup(criterion->text),
                                            np_reproduce_routes(self, routes)},
                           NP_HEALTHY);
}

void np_judge_soak(np_acceptance *self, const np_rate_result *soak)
{
    np_criterion *criterion = np_criterion_of_rate(self, "soak", soak);
    np_criterion_say(criterion, NP_PASS, "after %s of load the median NIC carries %s of %s%s",
                     np_quantity(self->request->soak_s, NP_DURATION).text, rate(soak->gbit).text,
                     rate(soak->promised_gbit).text, np_why_unknown(self, soak));
    np_criterion_fails_by(self, criterion, soak->routes);
}

static char *hosts_below(const np_acceptance *self, uint32_t node)
{
    const np_tree *tree = self->test->tree;
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    for (uint32_t host = 0; host < tree->fabric->host_count; host++) {
        bool below = false;
        for (uint32_t rail = 0; rail < tree->fabric->rail_count; rail++)
            below |= np_tree_holds(tree, node, np_fabric_port(tree->fabric, host, rail));
        if (below)
            g_ptr_array_add(names, np_snapshot_host(self->snapshot, host)->name);
    }
    return np_hostlist_compress((const char *const *)names->pdata, names->len);
}

static void judge_uplinks(np_acceptance *self)
{
    const np_tree *tree = self->test->tree;
    np_criterion *criterion = np_criterion_add(self, "uplinks", true);
    uint32_t count = 0, met = 0;
    for (uint32_t node = 0; node < tree->fabric->switch_count; node++) {
        const np_rate_result *worse = slower_way(self, np_fabric_uplink(tree->fabric, node));
        if (isnan(worse->promised_gbit))
            continue;
        count++;
        met += worse->verdict == NP_RATE_MET;
        np_grade grade = np_grade_of_rate(self, worse->verdict);
        criterion->grade = MAX(criterion->grade, grade);
        if (worse->verdict == NP_RATE_MET || criterion->faults->len == MOST_UPLINKS_NAMED)
            continue;
        g_autofree char *hosts = hosts_below(self, node);
        char *text =
            g_strdup_printf("the uplink of %s carries %s %s, where %s is due%s; below it are %s",
                            tree->fabric->switches[node].name, rate(worse->gbit).text,
                            (worse - self->test->links) % 2 == NP_UP ? "out" : "in",
                            rate(worse->promised_gbit).text, np_why_unknown(self, worse), hosts);
        np_criterion_fault(self, criterion,
                           (np_shortcoming){grade, NP_NONE, NP_NONE, text,
                                            np_reproduce_routes(self, worse->routes)},
                           NP_HEALTHY);
    }
    if (count == 0)
        np_criterion_say(criterion, NP_PASS, "no shared link was found");
    else
        np_criterion_say(criterion, NP_PASS, "%u of %u carry their share both ways", met, count);
}

void np_judge_shared_links(np_acceptance *self, const np_rate_result *bisection)
{
    double promised = self->request->oversubscription, offered = 0;
    for (guint i = 0; bisection->routes != NULL && i < bisection->routes->len; i++) {
        np_route route = g_array_index(bisection->routes, np_route, i);
        uint32_t port = np_fabric_port(self->snapshot->fabric, route.from, route.from_rail);
        offered += fmax(self->test->links[2 * (size_t)port].gbit, 0);
    }
    self->bisection_gbit = bisection->gbit;
    self->oversubscription = offered / bisection->gbit;
    np_criterion *criterion = np_criterion_of_rate(self, "bisection", bisection);
    criterion->required = !isnan(promised);
    if (isnan(bisection->gbit))
        np_criterion_say(criterion, NP_UNKNOWN, "it takes two hosts that reach each other");
    else if (isnan(promised))
        np_criterion_say(criterion, NP_UNKNOWN,
                         "%s each way, which is %.1f:1; give --oversubscription to judge it",
                         rate(bisection->gbit).text, self->oversubscription);
    else
        np_criterion_say(criterion, NP_PASS, "%s each way, which is %.1f:1; %g:1 promises %s%s",
                         rate(bisection->gbit).text, self->oversubscription, promised,
                         rate(bisection->promised_gbit).text, np_why_unknown(self, bisection));
    np_criterion_fails_by(self, criterion, bisection->routes);
    if (!isnan(promised))
        judge_uplinks(self);
}
