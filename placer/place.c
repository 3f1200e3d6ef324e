/* Narrows the hosts down to a scope, searches it, and describes the result. */
#include "placer/place.h"

#include "placer/basis.h"
#include "placer/notes.h"
#include "placer/search/search.h"
#include "placer/torus/answer.h"
#include <string.h>

#define GROUPS_TRIED 8 /* at fast effort, when the job must stay inside one */

typedef struct {
    const np_network *network;
    const np_place_request *request;
    const np_problem *problem;
    const np_rules *rules;
    uint32_t needed;     /* hosts and spares */
    uint32_t slow_limit; /* how many slow hosts a scope may take beyond what it lacks */
    bool takes_slow;
    GArray *hosts; /* of the scope that was searched */
    GArray *group; /* the usable hosts of the group that the job stays in, or NULL */
    np_scope scope;
    np_incumbent best;
    bool whole; /* that scope was the only one, so its bound holds for all */
} decision;

static void clear_search(decision *d)
{
    g_clear_pointer(&d->hosts, g_array_unref);
    np_incumbent_clear(&d->best);
}

static void clear_decision(decision *d)
{
    clear_search(d);
    g_clear_pointer(&d->group, g_array_unref);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(decision, clear_decision)

static int by_key(const void *a, const void *b, void *keys)
{
    double x = ((double *)keys)[*(const uint32_t *)a], y = ((double *)keys)[*(const uint32_t *)b];
    return (x > y) - (x < y);
}

/* Keeps the `count` hosts of the lowest keys and all that tie with them, in their order. */
static void keep_lowest(GArray *hosts, double *keys, uint32_t count, bool with_ties)
{
    if (count >= hosts->len)
        return;
    g_autoptr(GArray) ranked = g_array_copy(hosts);
    g_array_sort_with_data(ranked, by_key, keys);
    double limit = keys[g_array_index(ranked, uint32_t, count - 1)];
    for (uint32_t i = count; !with_ties && i < ranked->len; i++)
        keys[g_array_index(ranked, uint32_t, i)] = NAN;
    uint32_t kept = 0;
    for (uint32_t i = 0; i < hosts->len; i++)
        if (keys[g_array_index(hosts, uint32_t, i)] <= limit)
            g_array_index(hosts, uint32_t, kept++) = g_array_index(hosts, uint32_t, i);
    g_array_set_size(hosts, kept);
}

static void keep_fastest_slow_hosts(const decision *d, GArray *hosts)
{
    g_autofree double *keys = g_new0(double, d->network->host_count);
    uint32_t healthy = 0;
    for (uint32_t i = 0; i < hosts->len; i++) {
        uint32_t host = g_array_index(hosts, uint32_t, i);
        const double *inverse_rate =
            &d->problem->link_inverse_rate[2 * np_fabric_port(d->network->fabric, host, 0)];
        if (d->rules->bar[host] == NP_BARRED_SLOW)
            keys[host] = 1 + MAX(inverse_rate[NP_UP], inverse_rate[NP_DOWN]);
        else
            healthy++;
    }
    keep_lowest(hosts, keys, MAX(healthy, d->problem->size) + d->slow_limit, false);
}

static np_scope scope_of(const decision *d, const GArray *hosts)
{
    return (np_scope){d->problem, d->rules, &g_array_index(hosts, uint32_t, 0), hosts->len};
}

/* The most hosts that one group of --spread must take; NP_NONE where the blocks do not fit. */
static uint32_t crowding(const decision *d, const GArray *hosts)
{
    np_scope scope = scope_of(d, hosts);
    g_autofree uint32_t *order = g_memdup2(hosts->data, d->problem->size * sizeof(uint32_t));
    np_error no_fit;
    if (np_scope_enforce(&scope, order, &no_fit) != NP_OK)
        return NP_NONE;
    const np_groups *groups = &d->rules->spread.zones;
    g_autofree uint32_t *taken = g_new0(uint32_t, groups->count);
    uint32_t most = 0;
    for (uint32_t position = 0; groups->count > 0 && position < d->problem->size; position++) {
        uint32_t count = ++taken[groups->group_of[order[position]]];
        most = MAX(most, count);
    }
    return most;
}

/* The fewest hosts of the lowest keys that hold the job's blocks as well as all of them do. */
static uint32_t fewest_for_blocks(const decision *d, GArray *hosts, double *keys)
{
    uint32_t allowed = crowding(d, hosts), low = d->needed, high = hosts->len;
    while (allowed != NP_NONE && low < high) {
        uint32_t middle = (low + high) / 2;
        g_autoptr(GArray) kept = g_array_copy(hosts);
        keep_lowest(kept, keys, middle, true);
        if (crowding(d, kept) <= allowed)
            high = middle;
        else
            low = middle + 1;
    }
    return high;
}

static void keep_nearest(const decision *d, GArray *hosts)
{
    g_autofree double *keys = g_new0(double, d->network->host_count);
    for (uint32_t i = 0; i < hosts->len; i++) {
        uint32_t host = g_array_index(hosts, uint32_t, i);
        double distance = np_network_distance(d->network, d->rules->near, host);
        if (!d->rules->required[host])
            keys[host] = d->network->is_tree ? floor(distance) : distance;
    }
    uint32_t count =
        np_rules_zones(d->rules) != NULL ? fewest_for_blocks(d, hosts, keys) : d->needed;
    keep_lowest(hosts, keys, count, true);
}

static bool is_candidate(const decision *d, uint32_t host)
{
    return d->rules->bar[host] == NP_ALLOWED ||
           (d->takes_slow && d->rules->bar[host] == NP_BARRED_SLOW);
}

/* `groups` may be NULL. */
static GArray *gather(const decision *d, const np_groups *groups, uint32_t group)
{
    GArray *hosts = g_array_sized_new(false, false, sizeof(uint32_t), d->network->host_count);
    g_array_set_size(hosts, d->network->host_count);
    uint32_t count = 0;
    for (uint32_t i = 0; i < d->network->host_count; i++) {
        uint32_t host = d->network->sorted[i];
        if (is_candidate(d, host) && (groups == NULL || groups->group_of[host] == group))
            g_array_index(hosts, uint32_t, count++) = host;
    }
    return g_array_set_size(hosts, count);
}

/* The first hosts of the scope, in the order that the user gave. */
static uint32_t *given_order(const decision *d, const GArray *hosts)
{
    const np_place_request *request = d->request;
    g_autofree bool *inside = g_new0(bool, d->network->host_count);
    for (uint32_t i = 0; i < hosts->len; i++)
        inside[g_array_index(hosts, uint32_t, i)] = true;
    uint32_t *order = g_new0(uint32_t, d->problem->size);
    for (uint32_t i = 0, count = 0; count < d->problem->size; i++) {
        uint32_t host = request->offered != NULL ? request->offered[i] : i;
        if (inside[host])
            order[count++] = host;
        inside[host] = false;
    }
    return order;
}

/* Takes the hosts over. */
static np_status search_hosts(decision *d, GArray *hosts, np_effort_level effort, np_error *err)
{
    clear_search(d);
    d->hosts = hosts;
    if (d->takes_slow)
        keep_fastest_slow_hosts(d, hosts);
    if (d->rules->near != NP_NONE)
        keep_nearest(d, hosts);
    d->scope = scope_of(d, hosts);
    g_autofree uint32_t *order = g_memdup2(hosts->data, d->problem->size * sizeof(uint32_t));
    NP_TRY(np_scope_enforce(&d->scope, order, err));
    np_search(&d->scope, effort, &d->best);
    double slack = 1 + np_problem_tolerance(d->problem);
    if (!d->best.proved || d->best.score.plain > d->best.bound * slack) {
        g_autofree uint32_t *given = given_order(d, hosts);
        np_incumbent_offer_baseline(&d->best, given);
        if (d->problem->classes->len > 0)
            np_incumbent_offer_baseline(&d->best, d->scope.hosts);
    }
    if (d->best.score.unreachable > 0)
        return np_error_set(err, NP_ENOFIT,
                            "%s of %u of the %u usable hosts that avoids pairs that cannot reach "
                            "each other",
                            d->best.proved ? "there is no order" : "the search found no order",
                            d->problem->size, hosts->len);
    return NP_OK;
}

/* The groups that can hold the job: the nearest to --near first, or else the tightest fit, which
 * leaves the large groups whole. */
static GArray *roomy_groups(const decision *d, const np_groups *groups, uint32_t *largest)
{
    g_autofree uint32_t *sizes = g_new0(uint32_t, groups->count);
    g_autofree uint32_t *required = g_new0(uint32_t, groups->count);
    g_autofree double *keys = g_new0(double, groups->count);
    for (uint32_t host = 0; host < d->network->host_count; host++) {
        uint32_t group = groups->group_of[host];
        if (group == NP_NONE || !is_candidate(d, host))
            continue;
        *largest = MAX(*largest, sizes[group] + 1);
        required[group] += d->rules->required[host];
        sizes[group]++;
        keys[group] += d->rules->near == NP_NONE
                           ? 1
                           : (np_network_distance(d->network, d->rules->near, host) - keys[group]) /
                                 sizes[group];
    }
    GArray *roomy = g_array_new(false, false, sizeof(uint32_t));
    for (uint32_t group = 0; group < groups->count; group++)
        if (sizes[group] >= d->needed && required[group] == d->rules->required_count)
            g_array_append_val(roomy, group);
    g_array_sort_with_data(roomy, by_key, keys);
    return roomy;
}

static np_status search_within(decision *d, const char *level, const char *flag, np_error *err)
{
    g_auto(np_groups) groups = {0};
    NP_TRY(np_groups_init(&groups, d->network, level, flag, err));
    uint32_t largest = 0;
    g_autoptr(GArray) roomy = roomy_groups(d, &groups, &largest);
    if (largest < d->needed)
        return np_error_set(err, NP_ENOFIT,
                            "%s %s: %u hosts are needed, and the largest group has %u that can be "
                            "used",
                            flag, level, d->needed, largest);
    if (roomy->len == 0)
        return np_error_set(err, NP_ENOFIT,
                            "%s %s: no group that is large enough holds all the hosts of --require "
                            "and --pin",
                            flag, level);
    uint32_t winner = g_array_index(roomy, uint32_t, 0);
    uint32_t tries = d->rules->near != NP_NONE ? 1 : GROUPS_TRIED << (2 * d->request->effort);
    np_score best = NP_WORST_SCORE;
    for (uint32_t i = 0; roomy->len > 1 && i < roomy->len && tries > 0; i++) {
        uint32_t group = g_array_index(roomy, uint32_t, i);
        if (search_hosts(d, gather(d, &groups, group), NP_EFFORT_LEVEL_FAST, err) != NP_OK)
            continue;
        tries--;
        if (np_score_beats(d->best.score, best)) {
            best = d->best.score;
            winner = group;
        }
    }
    d->whole = roomy->len == 1;
    NP_TRY(search_hosts(d, gather(d, &groups, winner), d->request->effort, err));
    d->group = gather(d, &groups, winner);
    return NP_OK;
}

static np_status search_allowed(decision *d, np_error *err)
{
    const np_constraints *constraints = &d->request->constraints;
    g_autoptr(GArray) hosts = gather(d, NULL, 0);
    if (hosts->len < d->needed)
        return np_rules_explain_shortage(d->rules, d->network, d->needed, err);
    if (constraints->within != NULL)
        return search_within(d, constraints->within, "--within", err);
    d->whole = true;
    return search_hosts(d, g_steal_pointer(&hosts), d->request->effort, err);
}

/* Each attempt gives up something: the preferred level, then shunning slow hosts. */
static np_status decide(decision *d, GPtrArray *notes, np_error *err)
{
    const np_constraints *constraints = &d->request->constraints;
    if (constraints->prefer_within != NULL) {
        if (constraints->within != NULL)
            return np_error_set(err, NP_EINVAL, "give --within or --prefer-within, not both");
        np_status status = search_within(d, constraints->prefer_within, "--prefer-within", err);
        if (status != NP_ENOFIT)
            return status;
        g_ptr_array_add(notes, g_strdup_printf("The job spans several groups (%s).", err->message));
    }
    np_status status = search_allowed(d, err);
    if (status != NP_ENOFIT || !memchr(d->rules->bar, NP_BARRED_SLOW, d->network->host_count))
        return status;
    d->takes_slow = true;
    status = search_allowed(d, err);
    d->slow_limit = d->network->host_count;
    return status == NP_ENOFIT ? search_allowed(d, err) : status;
}

/* A spare can replace a host only within its NVLink domain or group of --spread, so the job's zones
 * take turns to get one. Sorts `hosts`, which are in order of merit, by their turns. */
static void deal_over_zones(const uint32_t *zone_of, const decision *d, np_placement *placement,
                            GArray *hosts)
{
    uint32_t all = d->network->host_count, zones = 0, covered = 0;
    g_autofree uint32_t *next_turn = g_new0(uint32_t, all); /* by zone; 0 outside the job's */
    g_autofree double *turns = g_new0(double, all);
    for (uint32_t position = 0; position < placement->host_count; position++) {
        uint32_t zone = zone_of[placement->hosts[position]];
        g_assert(zone < all);
        zones += next_turn[zone] == 0;
        next_turn[zone] = 1;
    }
    for (uint32_t i = 0; i < hosts->len; i++) {
        uint32_t host = g_array_index(hosts, uint32_t, i), zone = zone_of[host];
        turns[host] = zone != NP_NONE && next_turn[zone] > 0 ? (double)next_turn[zone]++ : INFINITY;
        covered += turns[host] == 1;
    }
    g_array_sort_with_data(hosts, by_key, turns);
    covered = MIN(covered, placement->spare_count);
    if (covered < zones)
        g_ptr_array_add(
            placement->notes,
            g_strdup_printf("A spare can replace a host only within its %s, and %u of the "
                            "job's %u have none.",
                            d->rules->nvlink.zones.group_of != NULL ? "NVLink domain"
                                                                    : "group of --spread",
                            zones - covered, zones));
}

/* The nearest hosts that can reach the job: its own spares first, and the slow ones last. */
static np_status choose_spares(const decision *d, np_placement *placement, np_error *err)
{
    uint32_t size = placement->host_count, step = MAX(size / 64, 1);
    decision with_slow = *d;
    with_slow.takes_slow = true;
    g_autoptr(GArray) hosts =
        d->group != NULL ? g_array_copy(d->group) : gather(&with_slow, NULL, 0);
    g_autofree double *keys = g_new0(double, d->network->host_count);
    for (uint32_t position = 0; position < size; position++)
        keys[placement->hosts[position]] = INFINITY;
    uint32_t reachable = 0;
    for (uint32_t i = 0; i < hosts->len; i++) {
        uint32_t host = g_array_index(hosts, uint32_t, i);
        double nearest = INFINITY;
        for (uint32_t position = 0; position < size; position += step) {
            double distance = np_network_distance(d->network, host, placement->hosts[position]);
            keys[host] += fmin(distance, 1e6);
            nearest = fmin(nearest, distance);
        }
        keys[host] += isinf(nearest) ? INFINITY : d->rules->bar[host] == NP_BARRED_SLOW ? 1e9 : 0;
        keys[host] -= d->request->own_spares != NULL && d->request->own_spares[host] ? 5e8 : 0;
        reachable += isfinite(keys[host]);
    }
    placement->spare_count = d->request->constraints.spares;
    if (reachable < placement->spare_count)
        return np_error_set(err, NP_ENOFIT,
                            "--spares %u: only %u of the other usable hosts can reach the job's",
                            placement->spare_count, reachable);
    g_array_sort_with_data(hosts, by_key, keys);
    g_array_set_size(hosts, reachable);
    if (np_rules_zones(d->rules) != NULL)
        deal_over_zones(np_rules_zones(d->rules), d, placement, hosts);
    placement->spares = g_memdup2(hosts->data, placement->spare_count * sizeof(uint32_t));
    return NP_OK;
}

/* The baselines know nothing of measurements, so they take slow hosts like any other. */
static void compare(const decision *d, np_placement *placement)
{
    decision naive = *d;
    naive.takes_slow = true;
    g_autoptr(GArray) usable = gather(&naive, NULL, 0);
    placement->given_hosts = given_order(d, usable);
    np_problem_price(d->problem, placement->given_hosts, &placement->given);
    np_problem_price(d->problem, &g_array_index(usable, uint32_t, 0), &placement->sorted);

    g_autoptr(GArray) allowed = gather(d, NULL, 0);
    np_scope all = scope_of(d, allowed);
    /* Beside other jobs, what the search proves is not about this job's cost alone. */
    bool proved = d->whole && d->best.proved && d->request->others_gbit == NULL;
    double bound = proved ? d->best.bound : np_sharing_bound(d->whole ? &d->scope : &all);
    placement->meets_bound =
        (proved || d->best.score.unknown == 0) &&
        placement->price.cost <= bound * (1 + np_problem_tolerance(d->problem));
    placement->bound = placement->meets_bound ? placement->price.cost : bound;
    placement->basis = np_basis_of(d->network, all.hosts, all.host_count);
    bool founded = placement->basis != NP_BASIS_INCOMPLETE;
    placement->optimal = founded && placement->meets_bound;
    placement->flat = founded && np_scope_is_flat(&all, placement->price.seconds);
}

np_status np_place(np_network *network, const np_place_request *request, np_placement **out,
                   np_error *err)
{
    const np_fabric *fabric = np_network_snapshot(network)->fabric;
    if (fabric != NULL && fabric->kind == NP_FABRIC_TORUS) {
        NP_TRY(np_place_on_torus(network, request, out, err));
        np_placement_note_basis(*out);
        return NP_OK;
    }
    g_autoptr(np_rules) rules = NULL;
    NP_TRY(np_rules_new(network, request, &rules, err));
    uint64_t needed = (uint64_t)request->job->host_count + request->constraints.spares;
    if (needed > network->host_count)
        return np_rules_explain_shortage(rules, network, MIN(needed, UINT32_MAX), err);
    g_autoptr(np_problem) problem = NULL;
    NP_TRY(np_problem_new(network, request, &problem, err));
    g_auto(decision) d = {network, request, problem, rules, needed};
    g_autoptr(GPtrArray) notes = g_ptr_array_new_with_free_func(g_free);
    NP_TRY(decide(&d, notes, err));

    g_autoptr(np_placement) placement = np_placement_new(network, request->job, d.best.order);
    placement->objective = request->objective;
    np_problem_price(problem, placement->hosts, &placement->price);
    placement->relative |= np_price_is_assumed(network, &placement->price);
    g_ptr_array_extend_and_steal(placement->notes, g_steal_pointer(&notes));
    if (request->constraints.spares > 0)
        NP_TRY(choose_spares(&d, placement, err));
    if (!request->brief) {
        compare(&d, placement);
        np_rules_list_left_out(rules, placement);
        np_placement_add_notes(placement, request, rules);
        np_placement_note_basis(placement);
    }
    *out = g_steal_pointer(&placement);
    return NP_OK;
}

np_status np_place_price(const np_network *network, const np_place_request *request,
                         const uint32_t *hosts, np_price *out, np_error *err)
{
    const np_fabric *fabric = np_network_snapshot(network)->fabric;
    if (fabric != NULL && fabric->kind == NP_FABRIC_TORUS)
        return np_error_set(err, NP_EINVAL, "a given order cannot be priced on a torus");
    g_autofree bool *seen = g_new0(bool, network->host_count + 1);
    for (uint32_t i = 0; i < request->job->host_count; i++) {
        if (hosts[i] >= network->host_count || seen[hosts[i]])
            return np_error_set(err, NP_EINVAL, "host %u of the order is unknown or repeated",
                                i + 1);
        seen[hosts[i]] = true;
    }
    g_autoptr(np_problem) problem = NULL;
    NP_TRY(np_problem_new(network, request, &problem, err));
    np_problem_price(problem, hosts, out);
    return NP_OK;
}
