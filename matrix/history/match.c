#include "matrix/history/match.h"

#include "base/random.h"
#include "matrix/choice.h"
#include <string.h>

uint32_t *np_same_hosts(const np_snapshot *snapshot, const np_snapshot *other)
{
    uint32_t *same = g_new(uint32_t, snapshot->hosts->len);
    for (uint32_t i = 0; i < snapshot->hosts->len; i++) {
        const np_host *host = np_snapshot_host(snapshot, i);
        same[i] = np_snapshot_find_host(other, host->name);
        const char *then = same[i] != NP_NONE ? np_snapshot_host(other, same[i])->identity : NULL;
        if (then != NULL && host->identity != NULL && strcmp(then, host->identity) != 0)
            same[i] = NP_NONE;
    }
    return same;
}

static void mark_ancestors(const np_fabric *fabric, uint32_t port, uint64_t mark, uint64_t *keys)
{
    for (uint32_t at = fabric->ports[port].parent; at != NP_NONE;
         at = fabric->switches[at].uplink.parent)
        keys[at] += mark;
}

/* Switches in series have the same ports below them, so each also counts those above it. */
static void tell_series_apart(const np_fabric *fabric, uint64_t *keys)
{
    g_autofree uint64_t *sums = g_memdup2(keys, fabric->switch_count * sizeof *keys);
    for (uint32_t i = 0; i < fabric->switch_count; i++) {
        uint32_t parent = fabric->switches[i].uplink.parent;
        if (parent != NP_NONE && sums[i] != 0 && sums[i] == sums[parent])
            keys[i] = keys[parent] + 1;
    }
}

uint32_t *np_same_links(const np_snapshot *snapshot, const np_snapshot *other)
{
    const np_fabric *fabric = snapshot->fabric;
    const np_fabric *then = other->fabric;
    uint32_t *same = g_new(uint32_t, np_fabric_link_count(fabric));
    memset(same, 0xff, np_fabric_link_count(fabric) * sizeof *same);
    if (then == NULL || then->rail_count != fabric->rail_count)
        return same;

    /* A switch's key is the sum of a random number for each port below it. */
    g_autofree uint32_t *hosts = np_same_hosts(snapshot, other);
    g_autofree uint64_t *keys = g_new0(uint64_t, fabric->switch_count + 1);
    g_autofree uint64_t *keys_then = g_new0(uint64_t, then->switch_count + 1);
    np_random random = {0};
    for (uint32_t port = 0; port < np_fabric_uplink(fabric, 0); port++) {
        uint32_t host = hosts[port / fabric->rail_count];
        uint32_t twin = host != NP_NONE ? np_fabric_port(then, host, port % fabric->rail_count) : 0;
        if (host == NP_NONE || fabric->ports[port].parent == NP_NONE ||
            then->ports[twin].parent == NP_NONE)
            continue;
        same[port] = twin;
        uint64_t mark = np_random_next(&random);
        mark_ancestors(fabric, port, mark, keys);
        mark_ancestors(then, twin, mark, keys_then);
    }
    tell_series_apart(fabric, keys);
    tell_series_apart(then, keys_then);
    g_autoptr(GHashTable) by_key = g_hash_table_new(g_int64_hash, g_int64_equal);
    for (uint32_t i = 0; i < then->switch_count; i++)
        if (keys_then[i] != 0 && then->switches[i].uplink.parent != NP_NONE)
            g_hash_table_add(by_key, &keys_then[i]);
    for (uint32_t i = 0; i < fabric->switch_count; i++) {
        const uint64_t *found = g_hash_table_lookup(by_key, &keys[i]);
        if (found != NULL && fabric->switches[i].uplink.parent != NP_NONE)
            same[np_fabric_uplink(fabric, i)] =
                np_fabric_uplink(then, (uint32_t)(found - keys_then));
    }
    return same;
}

char *np_why_unlike(const np_matrix *a, const np_matrix *b, np_metric metric)
{
    const np_matrix *matrices[] = {a, b};
    g_auto(GStrv) ways = g_new0(char *, 3);
    for (size_t i = 0; i < 2; i++) {
        np_matrix_choice chosen = np_matrix_chosen(matrices[i], metric);
        ways[i] = chosen.transport != NULL ? np_choice_describe(chosen) : g_strdup("no samples");
    }
    return strcmp(ways[0], ways[1]) == 0
               ? NULL
               : g_strdup_printf("their %s was taken in unlike ways (%s; %s)",
                                 np_metric_names[metric], ways[0], ways[1]);
}

GPtrArray *np_hosts_below(const np_snapshot *snapshot)
{
    const np_fabric *fabric = snapshot->fabric;
    GPtrArray *below = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
    for (uint32_t i = 0; i < fabric->switch_count; i++)
        g_ptr_array_add(below, g_ptr_array_new());
    for (uint32_t port = 0; port < np_fabric_uplink(fabric, 0); port++) {
        char *name = np_snapshot_host(snapshot, port / fabric->rail_count)->name;
        for (uint32_t at = fabric->ports[port].parent; at != NP_NONE;
             at = fabric->switches[at].uplink.parent) {
            GPtrArray *names = below->pdata[at];
            if (names->len == 0 || names->pdata[names->len - 1] != name)
                g_ptr_array_add(names, name);
        }
    }
    return below;
}
