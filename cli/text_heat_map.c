#include "cli/text_heat_map.h"

#include "base/units.h"
#include "report/heat_grid.h"
#include <math.h>
#include <stdio.h>
#include <string.h>

enum { MOST_SIDE = 64, MOST_WIDE_SIDE = 32, SHADES = 8, LABEL_WIDTH = 14 };

/* Both run from worst to best. The colours only grow lighter, so no hue needs telling apart. */
static const char marks[SHADES] = {'@', '#', '%', '*', '+', '=', '-', '.'};
static const int colours[SHADES] = {53, 54, 61, 31, 36, 71, 149, 226};

/* Where a value lies between nothing and the highest, as the shade of its worth. */
static int shade_of(const np_heat_grid *grid, np_metric metric, double value)
{
    int step = (int)fmin(SHADES * value / grid->highest, SHADES - 1);
    return metric == NP_BANDWIDTH ? step : SHADES - 1 - step;
}

static void print_shade(int shade, int width, bool colour)
{
    if (colour)
        printf("\033[48;5;%dm%*s\033[0m", colours[shade], width, "");
    for (int i = 0; !colour && i < width; i++)
        putchar(marks[shade]);
}

static void print_legend(const np_heat_grid *grid, np_metric metric, bool colour)
{
    printf("  %*s0 ", LABEL_WIDTH - 1, "");
    for (int step = 0; step < SHADES; step++)
        print_shade(metric == NP_BANDWIDTH ? step : SHADES - 1 - step, 2, colour);
    printf(" %s   ? unknown   X unreachable\n", np_metric_phrase(metric, grid->highest).text);
}

void np_print_heat_map(const np_matrix *matrix, np_metric metric, bool colour)
{
    const np_snapshot *snapshot = np_matrix_snapshot(matrix);
    g_autoptr(np_heat_grid) grid = np_heat_grid_new(matrix, metric, MOST_SIDE);
    int width = grid->side <= MOST_WIDE_SIDE ? 2 : 1;
    printf("\nLone-pair %s, senders down and receivers across", np_metric_names[metric]);
    if (grid->hosts_per_block > 1)
        printf(" (the worst of each %u x %u hosts)", grid->hosts_per_block, grid->hosts_per_block);
    putchar('\n');
    for (uint32_t row = 0; row < grid->side; row++) {
        const char *name =
            np_snapshot_host(snapshot, grid->order[(size_t)row * grid->hosts_per_block])->name;
        size_t excess = MAX(strlen(name), LABEL_WIDTH) - LABEL_WIDTH;
        printf("  %s%*s ", excess > 0 ? "~" : "", LABEL_WIDTH - (excess > 0),
               name + excess + (excess > 0));
        for (uint32_t column = 0; column < grid->side; column++) {
            const np_heat_block *block = &grid->blocks[row * grid->side + column];
            if (block->from != NP_NONE && !isnan(block->worst.value))
                print_shade(shade_of(grid, metric, block->worst.value), width, colour);
            else
                printf("%.*s", width,
                       block->from == NP_NONE                   ? "  "
                       : block->worst.origin == NP_CELL_UNKNOWN ? "??"
                                                                : "XX");
        }
        putchar('\n');
    }
    print_legend(grid, metric, colour);
}
