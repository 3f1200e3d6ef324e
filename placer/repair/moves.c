#include "placer/repair/moves.h"

#include "base/random.h"
#include <string.h>

#define LEAST_GAIN 0.01 /* a smaller one is not worth a restart */

enum {
    MOST_MOVED = 4, /* hosts in one migration */
    WORK = 400000,  /* tries times hosts, for each migration */
    LEAST_TRIES = 24,
    MOST_TRIES = 600,
};

static void clear_move(void *move)
{
    g_free(((np_move *)move)->from);
    g_free(((np_move *)move)->reason);
}

GArray *np_moves_new(void)
{
    GArray *moves = g_array_new(false, false, sizeof(np_move));
    g_array_set_clear_func(moves, clear_move);
    return moves;
}

np_status np_place_around(np_network *network, const np_place_request *request,
                          const uint32_t *kept, np_placement **out, np_error *err)
{
    const np_snapshot *snapshot = np_network_snapshot(network);
    g_autoptr(GPtrArray) pins = g_ptr_array_new_with_free_func(g_free);
    for (uint32_t position = 0; position < request->job->host_count; position++)
        if (kept[position] != NP_NONE)
            g_ptr_array_add(pins,
                            g_strdup_printf("%u=%s", position * request->job->gpus_per_host,
                                            np_snapshot_host(snapshot, kept[position])->name));
    for (const char *const *pin = request->constraints.pins; pin != NULL && *pin != NULL; pin++)
        g_ptr_array_add(pins, g_strdup(*pin));
    g_ptr_array_add(pins, NULL);
    np_place_request pinned = *request;
    pinned.constraints.pins = (const char *const *)pins->pdata;
    return np_place(network, &pinned, out, err);
}

/* A few positions are freed at a time and placed again, so every constraint still holds. */
typedef struct {
    np_network *network;
    np_place_request request;
    const uint32_t *hosts;
    double cost;
    uint32_t *kept;
    np_placement *best;
    double best_gain_each; /* for each host that moves */
} trial;

static uint32_t count_moved(const trial *t, const np_placement *placement)
{
    uint32_t moved = 0;
    for (uint32_t position = 0; position < placement->host_count; position++)
        moved += placement->hosts[position] != t->hosts[position];
    return moved;
}

static void try_freeing(trial *t, const uint32_t *positions, uint32_t count)
{
    memcpy(t->kept, t->hosts, t->request.job->host_count * sizeof *t->kept);
    for (uint32_t i = 0; i < count; i++)
        t->kept[positions[i]] = NP_NONE;
    g_autoptr(np_placement) placement = NULL;
    np_error no_fit;
    if (np_place_around(t->network, &t->request, t->kept, &placement, &no_fit) != NP_OK)
        return;
    double gain = 1 - placement->price.cost / t->cost;
    double each = gain / MAX(count_moved(t, placement), 1);
    if (gain >= LEAST_GAIN && each > t->best_gain_each) {
        np_placement_free(t->best);
        t->best = g_steal_pointer(&placement);
        t->best_gain_each = each;
    }
}

static bool sets_pace(const np_fabric *fabric, const np_phase_price *phase, uint32_t host)
{
    if (phase->directed_link == NP_NONE)
        return host == phase->from || host == phase->to;
    uint32_t link = phase->directed_link / 2;
    if (link < np_fabric_uplink(fabric, 0))
        return link / fabric->rail_count == host;
    for (uint32_t rail = 0; rail < fabric->rail_count; rail++)
        if (np_fabric_below(fabric, np_fabric_port(fabric, host, rail),
                            link - np_fabric_uplink(fabric, 0)))
            return true;
    return false;
}

/* The positions behind some phase's bottleneck, or else all of them. */
static uint32_t find_suspects(const trial *t, const np_price *price, uint32_t *suspects)
{
    const np_fabric *fabric = np_network_snapshot(t->network)->fabric;
    uint32_t positions = t->request.job->host_count;
    uint32_t count = 0;
    for (uint32_t position = 0; position < positions; position++) {
        bool suspect = t->request.objective == NP_OBJECTIVE_SUM;
        for (uint32_t i = 0; i < price->phase_count; i++)
            suspect |= sets_pace(fabric, &price->phases[i], t->hosts[position]);
        if (suspect)
            suspects[count++] = position;
    }
    for (bool none = count == 0; none && count < positions; count++)
        suspects[count] = count;
    return count;
}

static void search_migration(trial *t, const np_price *price, np_random *random)
{
    uint32_t positions = t->request.job->host_count;
    g_autofree uint32_t *suspects = g_new0(uint32_t, positions);
    uint32_t count = find_suspects(t, price, suspects);
    np_random_shuffle(random, suspects, count);
    uint32_t tries =
        CLAMP(WORK / np_network_snapshot(t->network)->hosts->len, LEAST_TRIES, MOST_TRIES);
    for (uint32_t i = 0; i < MIN(count, tries / 2); i++)
        try_freeing(t, &suspects[i], 1);
    if (count <= MOST_MOVED)
        try_freeing(t, suspects, count);
    for (uint32_t i = 0; count > 0 && i < tries / 2 && !np_progress_cancelled(t->request.progress);
         i++) {
        uint32_t freed[MOST_MOVED] = {suspects[i % count]};
        for (uint32_t j = 1; j < MOST_MOVED; j++)
            freed[j] = np_random_below(random, positions);
        try_freeing(t, freed, i % 2 ? MOST_MOVED : 2);
    }
}

static np_migration make_migration(const trial *t, uint32_t *hosts)
{
    const np_snapshot *snapshot = np_network_snapshot(t->network);
    np_migration migration = {np_moves_new(), 1 - t->best->price.cost / t->cost};
    for (uint32_t position = 0; position < t->best->host_count; position++) {
        if (t->best->hosts[position] == hosts[position])
            continue;
        np_move move = {position, g_strdup(np_snapshot_host(snapshot, hosts[position])->name),
                        t->best->hosts[position]};
        g_array_append_val(migration.moves, move);
        hosts[position] = move.to;
    }
    return migration;
}

np_status np_propose_migrations(np_network *network, const np_place_request *request, uint32_t most,
                                uint32_t *hosts, GArray *migrations, np_error *err)
{
    np_random random = np_random_seeded(request->seed, 0);
    g_autofree uint32_t *kept = g_new(uint32_t, request->job->host_count);
    while (migrations->len < most) {
        g_auto(np_price) price = {0};
        NP_TRY(np_place_price(network, request, hosts, &price, err));
        trial t = {network, *request, hosts, price.cost, kept};
        t.request.effort = NP_EFFORT_LEVEL_FAST;
        t.request.brief = true;
        t.request.constraints.spares = 0;
        if (price.cost > 0)
            search_migration(&t, &price, &random);
        if (t.best == NULL)
            break;
        np_migration migration = make_migration(&t, hosts);
        g_array_append_val(migrations, migration);
        np_placement_free(t.best);
    }
    return NP_OK;
}
