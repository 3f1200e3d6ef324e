#include "report/heat_grid.h"

#include "matrix/groups.h"
#include <math.h>

enum { DELEGATES = 4 };

/* Any known value outranks "unreachable", or one dead host would black out a whole row. */
static bool outranks(np_metric metric, np_cell cell, np_cell than)
{
    if (isnan(cell.value) || isnan(than.value))
        return isnan(than.value) && cell.origin > than.origin;
    return metric == NP_BANDWIDTH ? cell.value < than.value : cell.value > than.value;
}

static void consider(np_heat_block *block, const np_matrix *matrix, np_metric metric, uint32_t from,
                     uint32_t to)
{
    if (from == to)
        return;
    np_cell cell = np_matrix_cell(matrix, metric, from, to);
    block->sampled |= cell.origin > NP_CELL_INFERRED;
    if (block->from == NP_NONE || outranks(metric, cell, block->worst))
        *block = (np_heat_block){cell, from, to, block->sampled};
}

/* Of a host's ports, or with `to_the_top` of all the links above it. */
static double weakness(const np_fabric *fabric, np_metric metric, uint32_t host, bool to_the_top)
{
    double most = -INFINITY;
    for (uint32_t rail = 0; fabric != NULL && rail < fabric->rail_count; rail++) {
        const np_link *link = &fabric->ports[np_fabric_port(fabric, host, rail)];
        double delay = 0;
        for (; link->parent != NP_NONE; link = &fabric->switches[link->parent].uplink) {
            delay += link->latency_us;
            most = fmax(most, metric == NP_BANDWIDTH ? -fmin(link->gbit[NP_UP], link->gbit[NP_DOWN])
                                                     : delay);
            if (!to_the_top)
                break;
        }
    }
    return most;
}

/* Inferred cells differ only by group and by port, so a block's two ends and its hosts with the
 * weakest port and the weakest path stand for it, and the work does not grow with the square of the
 * hosts. */
static uint32_t *choose_delegates(const np_heat_grid *grid, const np_snapshot *snapshot,
                                  np_metric metric, uint32_t first)
{
    uint32_t *delegates = g_new0(uint32_t, (size_t)grid->side * DELEGATES);
    double weakest[2] = {0};
    for (uint32_t at = 0; at < grid->window.span; at++) {
        uint32_t *four = &delegates[at / grid->hosts_per_block * DELEGATES];
        uint32_t host = grid->order[first + at];
        bool starts = at % grid->hosts_per_block == 0;
        for (int path = 0; path < 2; path++) {
            double own = weakness(snapshot->fabric, metric, host, path);
            if (starts || own > weakest[path]) {
                four[1 + path] = host;
                weakest[path] = own;
            }
        }
        if (starts)
            four[0] = host;
        four[3] = host;
    }
    return delegates;
}

static void add_inferred(np_heat_grid *grid, const np_matrix *matrix, np_metric metric)
{
    const np_snapshot *snapshot = np_matrix_snapshot(matrix);
    g_autofree uint32_t *senders = choose_delegates(grid, snapshot, metric, grid->window.row);
    g_autofree uint32_t *receivers = choose_delegates(grid, snapshot, metric, grid->window.column);
    uint32_t pairs = grid->hosts_per_block > 1 ? DELEGATES * DELEGATES : 1;
    np_heat_block *block = grid->blocks;
    for (uint32_t row = 0; row < grid->side; row++) {
        for (uint32_t column = 0; column < grid->side; column++, block++) {
            *block = (np_heat_block){{.value = NAN}, NP_NONE, NP_NONE, false};
            for (uint32_t pair = 0; pair < pairs; pair++)
                consider(block, matrix, metric, senders[row * DELEGATES + pair / DELEGATES],
                         receivers[column * DELEGATES + pair % DELEGATES]);
        }
    }
}

static void add_sampled(np_heat_grid *grid, const np_matrix *matrix, np_metric metric)
{
    uint32_t host_count = np_matrix_snapshot(matrix)->hosts->len;
    g_autofree uint32_t *column_of = g_new0(uint32_t, host_count);
    for (uint32_t host = 0; host < host_count; host++)
        column_of[host] = NP_NONE;
    for (uint32_t at = 0; at < grid->window.span; at++)
        column_of[grid->order[grid->window.column + at]] = at / grid->hosts_per_block;
    for (uint32_t at = 0; at < grid->window.span; at++) {
        np_heat_block *row = &grid->blocks[(size_t)(at / grid->hosts_per_block) * grid->side];
        uint32_t from = grid->order[grid->window.row + at];
        const uint32_t *to = NULL;
        for (size_t left = np_matrix_sampled(matrix, metric, from, &to); left > 0; left--, to++)
            if (column_of[*to] != NP_NONE)
                consider(&row[column_of[*to]], matrix, metric, from, *to);
    }
}

np_heat_grid *np_heat_grid_new(const np_matrix *matrix, np_metric metric, uint32_t most_side)
{
    return np_heat_grid_within(matrix, metric, most_side, (np_heat_window){0});
}

np_heat_grid *np_heat_grid_within(const np_matrix *matrix, np_metric metric, uint32_t most_side,
                                  np_heat_window window)
{
    const np_snapshot *snapshot = np_matrix_snapshot(matrix);
    uint32_t host_count = snapshot->hosts->len;
    g_autoptr(np_fabric) no_wiring = snapshot->fabric == NULL ? np_matrix_groups(matrix) : NULL;
    np_heat_grid *grid = g_new0(np_heat_grid, 1);
    grid->order = np_fabric_sorted_hosts(snapshot->fabric != NULL ? snapshot->fabric : no_wiring);
    uint32_t span = window.span > 0 ? MIN(window.span, host_count) : host_count;
    grid->window = (np_heat_window){MIN(window.row, host_count - span),
                                    MIN(window.column, host_count - span), span};
    grid->hosts_per_block = MAX((span + most_side - 1) / most_side, 1);
    grid->side = (span + grid->hosts_per_block - 1) / grid->hosts_per_block;
    grid->blocks = g_new0(np_heat_block, (size_t)grid->side * grid->side);
    add_inferred(grid, matrix, metric);
    add_sampled(grid, matrix, metric);
    for (uint32_t i = 0; i < grid->side * grid->side; i++)
        grid->highest = fmax(grid->highest, grid->blocks[i].worst.value);
    return grid;
}

void np_heat_grid_free(np_heat_grid *grid)
{
    if (grid == NULL)
        return;
    g_free(grid->order);
    g_free(grid->blocks);
    g_free(grid);
}

GArray *np_heat_grid_groups(const np_heat_grid *grid, const np_fabric *fabric)
{
    GArray *groups = g_array_new(false, false, sizeof(np_heat_group));
    if (fabric == NULL)
        return groups;
    g_autofree np_heat_group *all = g_new0(np_heat_group, fabric->switch_count + 1);
    for (uint32_t at = fabric->host_count; at-- > 0;) {
        uint32_t group = fabric->ports[np_fabric_port(fabric, grid->order[at], 0)].parent;
        for (; group != NP_NONE; group = fabric->switches[group].uplink.parent)
            all[group] = (np_heat_group){fabric->switches[group].name, at, all[group].size + 1};
    }
    for (uint32_t group = 0; group < fabric->switch_count; group++)
        if (all[group].size > 0 && all[group].size < fabric->host_count)
            g_array_append_val(groups, all[group]);
    return groups;
}
