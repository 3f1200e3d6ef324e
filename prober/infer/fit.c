#include "prober/infer/fit.h"

#include "base/statistics.h"
#include "prober/infer/members.h"
#include "prober/infer/pairs.h"
#include <math.h>

static bool is_measured(const np_fit *fit, uint32_t link)
{
    const np_capacity *capacity = &fit->capacities[link];
    return np_tree_is_port(fit->tree, link) ? capacity->carried_in > 0 : capacity->full_in > 0;
}

static uint32_t height_of(const np_tree *tree, uint32_t link)
{
    return link < tree->port_count ? 0 : tree->nodes[link - tree->port_count].height;
}

/* Of the links that were measured, and of those that were not but carried more than `least`. Other
 * traffic and collisions only ever lower an uplink's sum, so those get their upper quartile. */
static double usual_at(const np_fit *fit, uint32_t height, double least)
{
    g_autoptr(GArray) rates = g_array_new(false, false, sizeof(double));
    for (uint32_t link = 0; link < 2 * np_fabric_link_count(fit->tree->fabric); link++)
        if (height_of(fit->tree, link / 2) == height &&
            (is_measured(fit, link) || (height > 0 && fit->capacities[link].gbit > least)))
            g_array_append_val(rates, fit->capacities[link].gbit);
    return np_quantile((double *)rates->data, rates->len, height > 0 ? 0.75 : 0.5);
}

/* A rate that noise cannot tell from its level's gets that, so that no placement rests on luck.
 * Of two rates that are still in dispute, the one nearer to the level's is the likelier. */
static void describe_link(const np_fit *fit, uint32_t index, double level_gbit)
{
    np_link *link = np_fabric_link(fit->tree->fabric, index);
    const np_capacity *ways = &fit->capacities[2 * (size_t)index];
    bool is_port = index < fit->tree->port_count;
    bool measured[] = {is_measured(fit, 2 * index), is_measured(fit, 2 * index + 1)};
    for (int way = NP_UP; way <= NP_DOWN; way++) {
        double gbit = measured[way] || is_port ? ways[way].gbit : fmax(ways[0].gbit, ways[1].gbit);
        if (!is_port && ways[way].dissent > 0 &&
            fabs(ways[way].dissenting_gbit - level_gbit) < fabs(gbit - level_gbit))
            gbit = ways[way].dissenting_gbit;
        if (fabs(gbit / level_gbit - 1) < fit->usual.tolerance)
            gbit = level_gbit;
        link->gbit[way] = gbit > 0 ? gbit : NAN;
    }
    link->origin = measured[NP_UP] || measured[NP_DOWN] ? NP_LINK_MEASURED
                   : !is_port && link->gbit[NP_UP] > 0  ? NP_LINK_AT_LEAST
                                                        : NP_LINK_ASSUMED;
    link->measured_at = link->origin == NP_LINK_ASSUMED ? 0 : fit->recording->started;
    if (!is_port)
        link->confidence =
            g_array_index(fit->divisions, np_division, index - fit->tree->port_count).confidence;
}

static void describe_links(np_fit *fit)
{
    const np_tree *tree = fit->tree;
    for (uint32_t height = 0; height <= NP_MAX_LEVELS; height++)
        fit->level_gbit[height] = usual_at(fit, height, usual_at(fit, height, INFINITY));
    for (uint32_t link = 0; link < np_fabric_link_count(tree->fabric); link++)
        if (np_fabric_link(tree->fabric, link)->parent != NP_NONE)
            describe_link(fit, link, fit->level_gbit[height_of(tree, link)]);
}

static double known_port_gbit(const np_fabric *known)
{
    g_autoptr(GArray) rates = g_array_new(false, false, sizeof(double));
    for (uint32_t port = 0; port < np_fabric_uplink(known, 0); port++)
        if (known->ports[port].origin == NP_LINK_MEASURED && known->ports[port].gbit[NP_UP] > 0)
            g_array_append_val(rates, known->ports[port].gbit[NP_UP]);
    return np_median((double *)rates->data, rates->len);
}

static void infer_ports(np_fit *fit)
{
    g_free(fit->liveness.ports);
    fit->liveness = np_liveness_infer(fit->recording);
    g_assert(fit->liveness.ports != NULL);
    fit->usual = np_usual_rate_infer(fit->recording);
    if (fit->known != NULL && known_port_gbit(fit->known) > 0)
        fit->usual.gbit = known_port_gbit(fit->known);
}

static void infer_links(np_fit *fit)
{
    g_free(fit->capacities);
    fit->capacities =
        np_capacities_infer(fit->recording, fit->tree, &fit->usual, fit->known != NULL);
    if (fit->known != NULL)
        return;
    describe_links(fit);
    np_members_infer(fit);
    np_pairs_infer(fit);
}

static np_fabric *infer_tree(np_fit *fit)
{
    if (fit->known != NULL) {
        np_fabric *fabric = np_fabric_copy(fit->known);
        for (uint32_t port = 0; port < np_fabric_uplink(fabric, 0); port++)
            if (!np_port_is_usable(&fit->liveness, port))
                fabric->ports[port].parent = NP_NONE;
        return fabric;
    }

    /* A flow is slowed only if it is below its ports, so those come first. */
    g_autoptr(np_tree) star = np_tree_new(np_groups_none(fit->recording, &fit->liveness));
    g_autofree np_capacity *ports = np_capacities_infer(fit->recording, star, &fit->usual, false);
    return np_groups_infer(fit->recording, &fit->liveness, &fit->usual, ports, &fit->divisions);
}

np_fit *np_fit_new(const np_recording *recording, const np_fabric *known)
{
    np_fit *fit = g_new(np_fit, 1);
    *fit = (np_fit){recording, known, .stream_gbit = INFINITY,
                    .doubted_pairs = g_array_new(false, false, sizeof(np_port_pair)),
                    .slow_pairs = g_array_new(false, false, sizeof(np_port_pair))};
    infer_ports(fit);
    fit->tree = np_tree_new(infer_tree(fit));
    infer_links(fit);
    return fit;
}

void np_fit_update(np_fit *fit)
{
    infer_ports(fit);
    infer_links(fit);
}

void np_fit_free(np_fit *fit)
{
    if (fit == NULL)
        return;
    g_free(fit->liveness.ports);
    np_tree_free(fit->tree);
    g_clear_pointer(&fit->divisions, g_array_unref);
    g_free(fit->capacities);
    g_array_unref(fit->doubted_pairs);
    g_array_unref(fit->slow_pairs);
    g_free(fit);
}
