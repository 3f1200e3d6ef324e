#include "base/hostlist.h"
#include "base/units.h"
#include "placer/network_internal.h"
#include "placer/place.h"
#include "placer/torus/answer.h"
#include <math.h>
#include <string.h>

enum { MOST_NAMES = 12, MOST_REASONS = 12 };

static const char *name_of(const np_placement *placement, uint32_t host)
{
    return np_snapshot_host(np_network_snapshot(placement->network), host)->name;
}

static bool counts_seconds(const np_placement *placement)
{
    return placement->objective == NP_OBJECTIVE_TIME && !placement->relative;
}

static bool knows_training(const np_placement *placement)
{
    return counts_seconds(placement) && placement->price.training_seconds > 0;
}

/* What the table compares. */
static double figure_of(const np_placement *placement, const np_price *price)
{
    return knows_training(placement) ? price->training_seconds : price->cost;
}

static void append_gain(GString *text, const np_placement *placement)
{
    double seconds = placement->price.training_seconds;
    double saved = 1 - seconds / placement->given.training_seconds;
    g_string_append_printf(text, "A training step should take %s",
                           np_quantity(seconds, NP_DURATION).text);
    if (saved >= 0.0005 && saved < 1)
        g_string_append_printf(
            text, ", %.1f%% less than as given: %.0f of every 1,000 GPU hours are saved",
            100 * saved, 1000 * saved);
    g_string_append(text,
                    placement->compute_measured
                        ? ".\n"
                        : ".\nIts compute is an estimate, which --measured-step calibrates.\n");
}

static void append_cost(GString *text, const np_placement *placement, const np_price *price)
{
    np_phrase cost = {"-"};
    np_phrase ratio = {""};
    if (isinf(price->cost))
        g_strlcpy(cost.text, "no route", sizeof cost.text);
    else if (placement->objective == NP_OBJECTIVE_SUM)
        g_snprintf(cost.text, sizeof cost.text, "%.9g", price->cost);
    else if (counts_seconds(placement))
        cost = np_quantity(figure_of(placement, price), NP_DURATION);
    if (isfinite(price->cost) && placement->price.cost > 0)
        g_snprintf(ratio.text, sizeof ratio.text, "%.2fx",
                   figure_of(placement, price) / figure_of(placement, &placement->price));
    if (counts_seconds(placement) || placement->objective == NP_OBJECTIVE_SUM)
        g_string_append_printf(text, "%14s%9s", cost.text, ratio.text);
    else
        g_string_append_printf(text, "%23s", isinf(price->cost) ? cost.text : ratio.text);
}

/* Levels go by the names that --within takes. */
static np_phrase crossing_title(uint32_t level)
{
    np_phrase title;
    if (level <= 2)
        g_snprintf(title.text, sizeof title.text, "between %s", level == 1 ? "racks" : "pods");
    else
        g_snprintf(title.text, sizeof title.text, "above level %u", level);
    return title;
}

static void append_orders(GString *text, const np_placement *placement)
{
    const struct {
        const char *name;
        const np_price *price;
    } orders[] = {{"chosen", &placement->price},
                  {"as given", &placement->given},
                  {"sorted", &placement->sorted}};
    g_string_append_printf(text, "  %-9s%23s", "order",
                           placement->objective == NP_OBJECTIVE_SUM ? "bytes x weight"
                           : knows_training(placement)              ? "training step"
                                                                    : "communication only");
    if (knows_training(placement))
        g_string_append_printf(text, "%16s", "on the network");
    for (uint32_t level = 1; level <= placement->price.level_count; level++)
        g_string_append_printf(text, "%16s", crossing_title(level).text);
    for (size_t i = 0; i < G_N_ELEMENTS(orders); i++) {
        if (orders[i].price->phase_count == 0)
            continue;
        g_string_append_printf(text, "\n  %-9s", orders[i].name);
        append_cost(text, placement, orders[i].price);
        if (knows_training(placement))
            g_string_append_printf(text, "%16s",
                                   np_quantity(orders[i].price->seconds, NP_DURATION).text);
        for (uint32_t level = 0; level < placement->price.level_count; level++)
            g_string_append_printf(text, "%15.1f%%", 100 * orders[i].price->crossing[level]);
    }
    g_string_append_c(text, '\n');
}

static void append_directed_link(GString *text, const np_placement *placement,
                                 uint32_t directed_link)
{
    const np_fabric *fabric = np_network_snapshot(placement->network)->fabric;
    const char *way = directed_link % 2 == NP_UP ? "out of" : "into";
    uint32_t link = directed_link / 2;
    if (link >= np_fabric_uplink(fabric, 0)) {
        g_string_append_printf(text, "the shared link %s %s", way,
                               fabric->switches[link - np_fabric_uplink(fabric, 0)].name);
        return;
    }
    g_string_append_printf(text, "the link %s %s", way,
                           name_of(placement, link / fabric->rail_count));
    if (fabric->rail_count > 1)
        g_string_append_printf(text, " on rail %u", link % fabric->rail_count);
}

static void append_bottleneck(GString *text, const np_placement *placement)
{
    const np_price *price = &placement->price;
    if (price->longest_phase >= price->phase_count || !(price->seconds > 0))
        return;
    const np_phase_price *phase = &price->phases[price->longest_phase];
    g_string_append_printf(text, "Bottleneck: the %s", phase->name);
    if (price->phase_count > 1)
        g_string_append_printf(text, " (%.0f%% of the communication)",
                               100 * phase->seconds / price->seconds);
    if (phase->directed_link != NP_NONE) {
        g_string_append(text, ", on ");
        append_directed_link(text, placement, phase->directed_link);
    } else if (phase->from != NP_NONE) {
        g_string_append_printf(text, ", from %s to %s", name_of(placement, phase->from),
                               name_of(placement, phase->to));
    }
    if (isfinite(phase->gbit))
        g_string_append_printf(text, " at %s", np_quantity(phase->gbit, NP_RATE).text);
    g_string_append(text, ".\n");
}

static void append_collisions(GString *text, const np_placement *placement)
{
    double percent = 100 * placement->price.collision_seconds / placement->price.seconds;
    if (percent >= 1)
        g_string_append_printf(
            text, "Streams that collide on hashed uplinks take %.0f%% of the communication%s.\n",
            percent,
            placement->network->hashing == NP_HASHING_KNOWN
                ? ""
                : ", unless those uplinks spray packets");
}

static void append_verdict(GString *text, const np_placement *placement)
{
    bool declared = placement->basis == NP_BASIS_DECLARED;
    if (placement->flat) {
        g_string_append(text, declared
                                  ? "If the wiring is as declared, the order does not matter.\n"
                                  : "This fabric is flat: the order does not matter.\n");
    } else if (placement->optimal) {
        g_string_append(text, declared ? "If the wiring is as declared, no placement does better.\n"
                                       : "No placement does better.\n");
    } else if (placement->meets_bound) {
        g_string_append(text, "These figures show no better placement, but they are too incomplete "
                              "to rule one out.\n");
    } else if (placement->bound > 0) {
        double figure = figure_of(placement, &placement->price);
        double bound = figure - placement->price.cost + placement->bound;
        g_string_append_printf(text, "It is %.1f%% above the lower bound",
                               100 * (figure / bound - 1));
        if (counts_seconds(placement))
            g_string_append_printf(text, " of %s", np_quantity(bound, NP_DURATION).text);
        g_string_append(text, ", which may be out of reach.\n");
    }
}

static void append_names(GString *text, const GPtrArray *names)
{
    g_autofree char *list =
        np_hostlist_compress((const char *const *)names->pdata, MIN(names->len, MOST_NAMES));
    g_string_append(text, list);
    if (names->len > MOST_NAMES)
        g_string_append_printf(text, " and %u more", names->len - MOST_NAMES);
}

static void append_spares(GString *text, const np_placement *placement)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    for (uint32_t i = 0; i < placement->spare_count; i++)
        g_ptr_array_add(names, (char *)name_of(placement, placement->spares[i]));
    if (names->len == 0)
        return;
    g_string_append(text, "Spares, nearest first: ");
    append_names(text, names);
    g_string_append_c(text, '\n');
}

static void append_left_out(GString *text, const np_placement *placement)
{
    g_autoptr(GPtrArray) reasons = g_ptr_array_new();
    g_autoptr(GPtrArray) groups = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
    uint32_t unlisted = 0;
    for (uint32_t i = 0; i < placement->left_out->len; i++) {
        const np_left_out *out = &g_array_index(placement->left_out, np_left_out, i);
        guint group = reasons->len;
        if (!g_ptr_array_find_with_equal_func(reasons, out->reason, g_str_equal, &group) &&
            reasons->len < MOST_REASONS) {
            g_ptr_array_add(reasons, (char *)out->reason);
            g_ptr_array_add(groups, g_ptr_array_new());
        }
        if (group < groups->len)
            g_ptr_array_add(groups->pdata[group], (char *)name_of(placement, out->host));
        else
            unlisted++;
    }
    for (uint32_t group = 0; group < groups->len; group++) {
        g_string_append(text, "Left out ");
        append_names(text, groups->pdata[group]);
        g_string_append_printf(text, ": %s\n", (const char *)reasons->pdata[group]);
    }
    if (unlisted > 0)
        g_string_append_printf(text, "Left out %u more; --format json says why.\n", unlisted);
    if (placement->unneeded_count > 0)
        g_string_append_printf(text, "%u more host%s not needed.\n", placement->unneeded_count,
                               placement->unneeded_count == 1 ? " was" : "s were");
}

char *np_placement_explain(const np_placement *placement)
{
    GString *text = g_string_new(NULL);
    g_string_append_printf(text, "Placed %u rank%s on %u host%s.\n",
                           placement->host_count * placement->gpus_per_host,
                           placement->host_count * placement->gpus_per_host == 1 ? "" : "s",
                           placement->host_count, placement->host_count == 1 ? "" : "s");
    if (knows_training(placement))
        append_gain(text, placement);
    if (placement->price.phase_count > 0) {
        append_orders(text, placement);
        append_bottleneck(text, placement);
        append_collisions(text, placement);
        append_verdict(text, placement);
    }
    if (placement->torus != NULL)
        np_torus_answer_explain(placement, text);
    append_spares(text, placement);
    append_left_out(text, placement);
    for (uint32_t i = 0; i < placement->notes->len; i++)
        g_string_append_printf(text, "%s\n", (const char *)placement->notes->pdata[i]);
    return g_string_free(text, false);
}
