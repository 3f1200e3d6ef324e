#include "matrix/history/diff.h"

#include "matrix/history/match.h"
#include <math.h>

/* Round trips wander by more than rates do, so they must at least double. */
#define LATENCY_TOLERANCE 0.5

typedef struct {
    const np_matrix *before, *after;
    const np_snapshot *old, *new;
    double tolerance;
    uint32_t *old_host;
    bool *blamed; /* for each host: its own change is reported, so its pairs are not */
    np_diff *diff;
} comparison;

static void compare_hosts(comparison *self)
{
    g_autofree uint32_t *new_host = np_same_hosts(self->old, self->new);
    for (uint32_t host = 0; host < self->old->hosts->len; host++)
        if (new_host[host] == NP_NONE)
            g_ptr_array_add(self->diff->removed, np_snapshot_host(self->old, host)->name);
    for (uint32_t host = 0; host < self->new->hosts->len; host++)
        if (self->old_host[host] == NP_NONE)
            g_ptr_array_add(self->diff->added, np_snapshot_host(self->new, host)->name);
}

static void compare_health(comparison *self)
{
    for (uint32_t host = 0; host < self->new->hosts->len; host++) {
        if (self->old_host[host] == NP_NONE)
            continue;
        const np_host *now = np_snapshot_host(self->new, host);
        np_health then = np_snapshot_host(self->old, self->old_host[host])->health;
        if (now->health == then || (self->blamed[host] && MAX(now->health, then) == NP_SLOW))
            continue;
        g_autofree char *what =
            g_strdup_printf("is %s, and was %s%s%s", np_health_names[now->health],
                            np_health_names[then], now->health_reason != NULL ? ": " : "",
                            now->health_reason != NULL ? now->health_reason : "");
        np_changes_add_host(self->diff->changes, now->name, now->health > then, what);
        self->blamed[host] = true;
    }
}

/* A link that was never filled may carry more, so its figure can only show that it was faster. */
static bool link_has_moved(const np_link *then, const np_link *now, double tolerance)
{
    if (then->origin == NP_LINK_ASSUMED || now->origin == NP_LINK_ASSUMED ||
        (then->origin != NP_LINK_DECLARED && now->origin == NP_LINK_DECLARED))
        return false;
    for (int way = NP_UP; way <= NP_DOWN; way++) {
        const np_link *lower = now->gbit[way] < then->gbit[way] ? now : then;
        if (lower->origin != NP_LINK_AT_LEAST &&
            np_has_moved(then->gbit[way], now->gbit[way], tolerance))
            return true;
    }
    return false;
}

static void find_regrouped(comparison *self, const uint32_t *same)
{
    const np_fabric *fabric = self->new->fabric;
    for (uint32_t host = 0; host < fabric->host_count; host++) {
        uint32_t port = np_fabric_port(fabric, host, 0);
        if (same[port] == NP_NONE)
            continue;
        const np_fabric *old = self->old->fabric;
        uint32_t leaf = fabric->ports[port].parent;
        uint32_t old_leaf = old->ports[same[port]].parent;
        bool both_on_top = fabric->switches[leaf].uplink.parent == NP_NONE &&
                           old->switches[old_leaf].uplink.parent == NP_NONE;
        if (!both_on_top && same[np_fabric_uplink(fabric, leaf)] != np_fabric_uplink(old, old_leaf))
            g_ptr_array_add(self->diff->regrouped, np_snapshot_host(self->new, host)->name);
    }
}

static void compare_links(comparison *self, bool rates_are_like)
{
    const np_fabric *fabric = self->new->fabric;
    if (fabric == NULL || self->old->fabric == NULL)
        return;
    g_autofree uint32_t *same = np_same_links(self->new, self->old);
    g_autoptr(GPtrArray) below = np_hosts_below(self->new);
    for (uint32_t link = 0; link < np_fabric_link_count(fabric); link++) {
        const np_link *now = np_fabric_link(fabric, link);
        if (same[link] == NP_NONE)
            continue;
        const np_link *then = np_fabric_link(self->old->fabric, same[link]);
        if (!(rates_are_like || then->origin == NP_LINK_DECLARED) ||
            !link_has_moved(then, now, self->tolerance))
            continue;
        np_changes_add_link(self->diff->changes, self->new, below, link, then->gbit, now->gbit);
        if (link < np_fabric_uplink(fabric, 0))
            self->blamed[link / fabric->rail_count] = true;
    }
    find_regrouped(self, same);
}

static void compare_pair(comparison *self, np_metric metric, uint32_t from, uint32_t to)
{
    uint32_t old_from = self->old_host[from];
    uint32_t old_to = self->old_host[to];
    if (old_from == NP_NONE || old_to == NP_NONE || self->blamed[from] || self->blamed[to])
        return;
    np_cell now = np_matrix_cell(self->after, metric, from, to);
    np_cell then = np_matrix_cell(self->before, metric, old_from, old_to);
    double tolerance =
        metric == NP_LATENCY ? fmax(self->tolerance, LATENCY_TOLERANCE) : self->tolerance;
    if (now.origin == NP_CELL_UNKNOWN || then.origin == NP_CELL_UNKNOWN ||
        (isnan(now.value) == isnan(then.value) && !np_has_moved(then.value, now.value, tolerance)))
        return;
    double wired_now = np_matrix_fabric_cell(self->after, metric, from, to).value;
    double wired_then = np_matrix_fabric_cell(self->before, metric, old_from, old_to).value;
    if (metric == NP_BANDWIDTH && np_has_moved(wired_then, wired_now, tolerance) &&
        !isnan(now.value) && !np_has_moved(wired_now, now.value, tolerance))
        return;
    if (self->diff->changes->len >= NP_MAX_PAIR_CHANGES)
        self->diff->more_pairs++;
    else
        np_changes_add_pair(self->diff->changes, np_snapshot_host(self->new, from)->name,
                            np_snapshot_host(self->new, to)->name, metric, then.value, now.value);
}

static void compare_pairs(comparison *self, np_metric metric)
{
    for (uint32_t from = 0; from < self->new->hosts->len; from++) {
        const uint32_t *receivers = NULL;
        size_t count = np_matrix_sampled(self->after, metric, from, &receivers);
        for (size_t i = 0; i < count; i++)
            compare_pair(self, metric, from, receivers[i]);
    }
}

/* Such rates are a promise, against which any later ones can be held. */
static bool declares_rates(const np_fabric *fabric)
{
    for (uint32_t link = 0; fabric != NULL && link < np_fabric_link_count(fabric); link++)
        if (np_fabric_link(fabric, link)->origin == NP_LINK_DECLARED)
            return true;
    return false;
}

static np_status compare(comparison *self, np_error *err)
{
    compare_hosts(self);
    if (self->diff->added->len == self->new->hosts->len)
        return np_error_set(err, NP_EINVAL, "the snapshots have no host in common");
    g_autofree char *unlike_rates = np_why_unlike(self->before, self->after, NP_BANDWIDTH);
    g_autofree char *unlike_trips = np_why_unlike(self->before, self->after, NP_LATENCY);
    const char *unlike[] = {unlike_rates, unlike_trips};
    bool compared = declares_rates(self->old->fabric) && self->new->fabric != NULL;
    for (np_metric metric = NP_BANDWIDTH; metric <= NP_LATENCY; metric++) {
        compared |= unlike[metric] == NULL && np_matrix_has(self->after, metric);
        if (unlike[metric] != NULL)
            g_ptr_array_add(self->diff->notes,
                            g_strdup_printf("Not compared: %s.", unlike[metric]));
    }
    if (!compared && self->diff->notes->len > 0)
        return np_error_set(err, NP_EINVAL, "the snapshots cannot be compared: %s",
                            unlike_rates != NULL ? unlike_rates : unlike_trips);
    compare_links(self, unlike_rates == NULL);
    compare_health(self);
    for (np_metric metric = NP_BANDWIDTH; metric <= NP_LATENCY; metric++)
        if (unlike[metric] == NULL)
            compare_pairs(self, metric);
    return NP_OK;
}

np_status np_diff_new(const np_matrix *before, const np_matrix *after, double tolerance,
                      np_diff **out, np_error *err)
{
    g_autoptr(np_diff) diff = g_new(np_diff, 1);
    *diff = (np_diff){g_ptr_array_new(), g_ptr_array_new(), g_ptr_array_new(), np_changes_new(),
                      .notes = g_ptr_array_new_with_free_func(g_free)};
    const np_snapshot *old = np_matrix_snapshot(before);
    const np_snapshot *new = np_matrix_snapshot(after);
    g_autofree uint32_t *old_host = np_same_hosts(new, old);
    g_autofree bool *blamed = g_new0(bool, new->hosts->len);
    NP_TRY(compare(&(comparison){before, after, old, new, tolerance, old_host, blamed, diff}, err));
    *out = g_steal_pointer(&diff);
    return NP_OK;
}

void np_diff_free(np_diff *diff)
{
    if (diff == NULL)
        return;
    g_ptr_array_unref(diff->added);
    g_ptr_array_unref(diff->removed);
    g_ptr_array_unref(diff->regrouped);
    g_array_unref(diff->changes);
    g_ptr_array_unref(diff->notes);
    g_free(diff);
}

cJSON *np_diff_to_json(const np_diff *diff)
{
    cJSON *json = cJSON_CreateObject();
    cJSON_AddItemToObject(json, "degraded", np_changes_to_json(diff->changes, true));
    cJSON_AddItemToObject(json, "improved", np_changes_to_json(diff->changes, false));
    cJSON_AddNumberToObject(json, "more_pairs", (double)diff->more_pairs);
    np_json_add_texts(json, "added", diff->added);
    np_json_add_texts(json, "removed", diff->removed);
    np_json_add_texts(json, "regrouped", diff->regrouped);
    np_json_add_texts(json, "notes", diff->notes);
    return json;
}
