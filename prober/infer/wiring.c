#include "prober/infer/wiring.h"

#include "base/sets.h"
#include "prober/infer/declared.h"
#include <math.h>

#define LATENCY_SWEEPS 40

static void dissolve(np_fabric *fabric, uint32_t node)
{
    for (uint32_t link = 0; link < np_fabric_link_count(fabric); link++)
        if (np_fabric_link(fabric, link)->parent == node)
            np_fabric_link(fabric, link)->parent = fabric->switches[node].uplink.parent;
}

/* Groups whose own uplinks are ample are fast with each other, as those of one switch would be. So
 * a switch above them needs round trips to speak for it, flows that their uplinks do not explain,
 * or an uplink that was filled. */
static bool is_unfounded(const np_fit *fit, uint32_t node)
{
    uint32_t parent = np_tree_above(fit->tree, node);
    const np_division *division = &g_array_index(fit->divisions, np_division, parent);
    return fit->tree->nodes[node].groups > 0 && !division->lower.by_latency &&
           !division->upper.proven &&
           fit->tree->fabric->switches[node].uplink.origin != NP_LINK_MEASURED;
}

/* Measurements show cuts and not which side is up. Of a root's only two children, the taller is
 * more likely the top of the fabric than a switch of its own. */
static void lift_taller_child(const np_tree *tree, np_fabric *fabric, uint32_t root)
{
    uint32_t taller = NP_NONE;
    uint32_t tallest = 0;
    for (uint32_t node = 0; node < fabric->switch_count; node++) {
        if (np_tree_above(tree, node) == root &&
            tree->nodes[node].height + 1 == tree->nodes[root].height) {
            taller = node;
            tallest++;
        }
    }
    if (tree->nodes[root].groups == 2 && tree->nodes[root].loose == 0 && tallest == 1)
        dissolve(fabric, taller);
}

/* An uplink that no flow has crossed yet is taken to carry all that its ports can send. */
static void assume_unknown_rates(np_fabric *fabric)
{
    for (uint32_t port = 0; port < np_fabric_uplink(fabric, 0); port++) {
        for (uint32_t at = fabric->ports[port].parent; at != NP_NONE;
             at = fabric->switches[at].uplink.parent) {
            np_link *link = &fabric->switches[at].uplink;
            for (int way = NP_UP; way <= NP_DOWN; way++)
                if (link->origin == NP_LINK_ASSUMED && link->parent != NP_NONE)
                    link->gbit[way] = fmax(link->gbit[way], 0) + fabric->ports[port].gbit[way];
        }
    }
}

/* Each path is its round trip, its length, and then its links. */
typedef union {
    float us;
    uint32_t number;
} path_word;

static GArray *list_paths(const np_fabric *fabric, const np_recording *recording)
{
    GArray *words = g_array_new(false, false, sizeof(path_word));
    for (uint32_t r = 0; r < recording->rounds->len; r++) {
        EACH_PING (ping, np_recording_round(recording, r)) {
            uint32_t path[NP_MAX_PATH];
            uint32_t length = np_fabric_path(fabric, ping->from, ping->to, path);
            if (!(ping->p50_us > 0) || length == 0 ||
                np_recording_round(recording, r)->kind != NP_ROUND_IDLE)
                continue;
            g_array_append_vals(words, (path_word[]){{.us = ping->p50_us}, {.number = length}}, 2);
            for (uint32_t k = 0; k < length; k++)
                g_array_append_vals(words, &(path_word){.number = path[k] / 2}, 1);
        }
    }
    return words;
}

/* Shares each round trip out among its links, and scales each link by how far its paths are off.
 * That converges on a fit in which no link is negative. */
static void fit_latencies(np_fabric *fabric, const np_recording *recording)
{
    uint32_t links = np_fabric_link_count(fabric);
    g_autoptr(GArray) words = list_paths(fabric, recording);
    const path_word *all = (const path_word *)words->data;
    g_autofree double *share = g_new(double, links);
    g_autofree double *ratios = g_new0(double, links);
    g_autofree uint32_t *paths = g_new0(uint32_t, links);
    for (uint32_t link = 0; link < links; link++)
        share[link] = link < np_fabric_uplink(fabric, 0) ? 1 : 0.25;
    for (int sweep = 0; sweep < LATENCY_SWEEPS; sweep++) {
        for (guint at = 0; at < words->len; at += 2 + all[at + 1].number) {
            const path_word *path = &all[at + 2];
            double fitted = 0;
            for (uint32_t k = 0; k < all[at + 1].number; k++)
                fitted += share[path[k].number];

            /* One stray ping must not outweigh the others of its port. */
            double ratio = sweep == 0 ? all[at].us / fitted : MIN(all[at].us / fitted, 2);
            for (uint32_t k = 0; k < all[at + 1].number; k++) {
                ratios[path[k].number] += ratio;
                paths[path[k].number] += sweep == 0;
            }
        }
        for (uint32_t link = 0; link < links; link++) {
            share[link] *= ratios[link] / paths[link];
            np_fabric_link(fabric, link)->latency_us = share[link];
            ratios[link] = 0;
        }
    }
}

/* In the order of their first ports, so that a second probe gives the same names. */
static void name_switches(np_fabric *fabric)
{
    g_autofree uint32_t *levels = np_fabric_levels(fabric);
    uint32_t named[NP_MAX_DEPTH + 2] = {0};
    for (uint32_t port = 0; port < np_fabric_uplink(fabric, 0); port++) {
        for (uint32_t at = fabric->ports[port].parent; at != NP_NONE;
             at = fabric->switches[at].uplink.parent) {
            np_switch *self = &fabric->switches[at];
            if (self->name != NULL)
                continue;
            if (self->uplink.parent == NP_NONE)
                self->name = at == 0 ? g_strdup("root") : g_strdup_printf("root%u", at);
            else if (levels[at] == 1)
                self->name = g_strdup_printf("leaf%u", named[1]++);
            else
                self->name = g_strdup_printf("level%u-%u", levels[at], named[levels[at]]++);
        }
    }
}

/* Drops the switches that have no port left. */
static np_fabric *without_empty_switches(const np_fabric *fabric)
{
    g_autofree uint32_t *same = np_sets_new(fabric->host_count);
    return np_fabric_remap(fabric, same, fabric->host_count);
}

np_fabric *np_fit_wiring(const np_fit *fit, const np_fabric *declared, np_snapshot *snapshot)
{
    g_autoptr(np_fabric) rooted = np_fabric_copy(fit->tree->fabric);
    for (uint32_t node = 0; node < rooted->switch_count; node++)
        if (np_tree_above(fit->tree, node) == NP_NONE)
            lift_taller_child(fit->tree, rooted, node);
        else if (is_unfounded(fit, node))
            dissolve(rooted, node);
    np_fabric *fabric = without_empty_switches(rooted);
    assume_unknown_rates(fabric);
    if (declared != NULL)
        fabric = np_declared_reconcile(fabric, declared, snapshot);
    fit_latencies(fabric, fit->recording);
    name_switches(fabric);
    return fabric;
}
