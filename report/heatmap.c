#include "report/heatmap.h"

#include "report/heat_grid.h"
#include "report/svg.h"
#include <math.h>

enum { MOST_SIDE = 256, MOST_SIDE_WITH_TIPS = 64, LARGEST_CELL = 28 };
enum { MARGIN = 96, LEGEND_HEIGHT = 140, LABEL_PITCH = 12, SWATCH = 16 };

/* Lightness rises evenly from blue to yellow, so the scale also reads without colour. With 13
 * shades, a half, a third and a quarter of the best fall in the middle of one. */
static const char *const inks[] = {"#00204d", "#0b2d64", "#243d6b", "#3c4c6c", "#525b6d",
                                   "#656b70", "#787b78", "#8d8c78", "#a29d75", "#b9af6f",
                                   "#d1c265", "#e8d557", "#fde945", "#e8ebef", NP_ALERT};
enum { SHADES = 13, UNKNOWN_INK = SHADES, UNREACHABLE_INK, NO_INK };

typedef struct {
    GString *out;
    const np_snapshot *snapshot;
    const np_heat_grid *grid;
    np_metric metric;
    double cell; /* pixels */
} canvas;

/* The scale starts at zero, so that a flat fabric looks flat. Light is always good. */
static int ink_of(const canvas *map, const np_heat_block *block)
{
    if (block->from == NP_NONE)
        return NO_INK;
    if (isnan(block->worst.value))
        return block->worst.origin == NP_CELL_UNREACHABLE ? UNREACHABLE_INK : UNKNOWN_INK;
    int shade = (int)lround(block->worst.value / fmax(map->grid->highest, 1e-30) * (SHADES - 1));
    return map->metric == NP_BANDWIDTH ? shade : SHADES - 1 - shade;
}

/* One path an ink, of runs along the rows, keeps the file small. */
static void draw_ink(const canvas *map, int ink)
{
    uint32_t side = MAX(map->grid->side, 1);
    g_autoptr(GString) runs = g_string_new(NULL);
    g_autoptr(GString) dots = g_string_new(NULL);
    for (uint32_t at = 0, end = 1; at < map->grid->side * side; at = end++) {
        const np_heat_block *block = &map->grid->blocks[at];
        if (ink_of(map, block) != ink)
            continue;
        while (end % side != 0 && ink_of(map, &map->grid->blocks[end]) == ink &&
               map->grid->blocks[end].sampled == block->sampled)
            end++;
        g_string_append_printf(runs, "M%u %u.5h%u", at % side, at / side, end - at);
        if (block->sampled)
            g_string_append_printf(dots, "M%u.5 %u.5h%u.1", at % side, at / side, end - at - 1);
    }
    if (runs->len > 0)
        g_string_append_printf(map->out,
                               "<path stroke='%s' shape-rendering='crispEdges' d='%s'/>\n",
                               inks[ink], runs->str);
    if (dots->len > 0)
        g_string_append_printf(
            map->out,
            "<path class='measured' stroke='%s' stroke-width='%.2f' "
            "stroke-opacity='.55' stroke-linecap='round' stroke-dasharray='0 1' d='%s'/>\n",
            ink <= SHADES / 2 ? "#fff" : "#000", fmax(0.22, 1.3 / map->cell), dots->str);
}

static void draw_tips(const canvas *map)
{
    uint32_t side = map->grid->side;
    for (uint32_t row = 0; row < side; row++) {
        for (uint32_t column = 0; column < side; column++) {
            const np_heat_block *block = &map->grid->blocks[row * side + column];
            if (block->from == NP_NONE)
                continue;
            bool known = !isnan(block->worst.value);
            g_autofree char *tip = g_strdup_printf(
                "%s → %s: %s%s%s", np_snapshot_host(map->snapshot, block->from)->name,
                np_snapshot_host(map->snapshot, block->to)->name,
                known ? np_metric_phrase(map->metric, block->worst.value).text : "",
                known ? ", " : "", np_cell_origin_names[block->worst.origin]);
            np_svg_box(map->out, column, row, 1, 1, "#0000", tip);
        }
    }
}

/* A lone pair's rate can be the same everywhere, so groups are outlined and not left to colour. */
static void draw_groups(const canvas *map)
{
    g_autoptr(GArray) groups = np_heat_grid_groups(map->grid, map->snapshot->fabric);
    double scale = map->cell / map->grid->hosts_per_block;
    for (guint i = 0; i < groups->len; i++) {
        const np_heat_group *group = &g_array_index(groups, np_heat_group, i);
        double corner = MARGIN + group->first * scale, side = group->size * scale;
        if (side >= 8)
            np_markup(map->out,
                      "<rect x='%.1f' y='%.1f' width='%.1f' height='%.1f' fill='none' "
                      "stroke='#000' stroke-width='1.5'><title>%s</title></rect>\n",
                      corner, corner, side, side, group->name);
    }
}

static void draw_names(const canvas *map)
{
    uint32_t every = (uint32_t)ceil((map->cell < LABEL_PITCH ? 2 : 1) * LABEL_PITCH / map->cell);
    np_shared_ends shared = np_svg_shared_ends(map->snapshot);
    for (uint32_t at = 0; at < map->grid->side; at += every) {
        uint32_t host = map->grid->order[at * map->grid->hosts_per_block];
        g_autofree char *name =
            np_svg_fit_name(np_snapshot_host(map->snapshot, host)->name, shared, MARGIN - 8);
        double middle = MARGIN + (at + 0.5) * map->cell;
        np_svg_text(map->out, MARGIN - 5, middle, "end", name);
        g_string_append(map->out, "<g transform='rotate(-90)'>");
        np_svg_text(map->out, 5 - MARGIN, middle, "start", name);
        g_string_append(map->out, "</g>");
    }
}

static void draw_legend(const canvas *map, double y)
{
    bool bandwidth = map->metric == NP_BANDWIDTH;
    np_svg_text(map->out, 8, y, "start", bandwidth ? "A lone pair's bandwidth" : "Round trip");
    for (int shade = 0; shade < SHADES; shade++)
        np_svg_box(map->out, 8 + shade * SWATCH, y + 10, SWATCH, SWATCH, inks[shade], NULL);
    np_phrase highest = np_metric_phrase(map->metric, map->grid->highest);
    np_svg_text(map->out, 8, y + 36, "start", bandwidth ? "0" : highest.text);
    np_svg_text(map->out, 8 + SHADES * SWATCH, y + 36, "end", bandwidth ? highest.text : "0");
    double x = (SHADES + 2) * SWATCH;
    for (int ink = UNKNOWN_INK; ink <= UNREACHABLE_INK; ink++) {
        double top = y + 10 + 20 * (ink - UNKNOWN_INK);
        np_svg_box(map->out, x, top, SWATCH, SWATCH, inks[ink], NULL);
        np_svg_text(map->out, x + 22, top + 8, "start",
                    ink == UNKNOWN_INK ? "unknown" : "unreachable");
    }
    np_svg_text(map->out, 8, y + 60, "start", "• measured or imported; no dot: inferred");
    np_svg_text(map->out, 8, y + 77, "start", "□ a group behind one link");
    np_svg_text(map->out, 8, y + 94, "start", "rows send, columns receive");
    if (map->grid->hosts_per_block > 1) {
        g_autofree char *line =
            g_strdup_printf("a square: the worst of %u × %u", map->grid->hosts_per_block,
                            map->grid->hosts_per_block);
        np_svg_text(map->out, 8, y + 111, "start", line);
    }
}

static void draw(canvas map, int width)
{
    uint32_t side = map.grid->side;
    int room = width - MARGIN - 8;
    map.cell = fmin(floor((double)room / MAX(side, 1)), LARGEST_CELL);
    double end = MARGIN + map.cell * side;
    np_svg_open(map.out, fmax(end + 8, NP_NARROW), end + LEGEND_HEIGHT,
                map.metric == NP_BANDWIDTH ? "Bandwidth heat map" : "Latency heat map");
    g_string_append_printf(map.out, "<g transform='translate(%d %d) scale(%g)' fill='none'>\n",
                           MARGIN, MARGIN, map.cell);
    for (int ink = 0; ink < NO_INK; ink++)
        draw_ink(&map, ink);
    if (side <= MOST_SIDE_WITH_TIPS && width == NP_WIDE)
        draw_tips(&map);
    g_string_append(map.out, "</g>\n");
    draw_groups(&map);
    draw_names(&map);
    draw_legend(&map, end + 18);
    np_svg_close(map.out);
}

void np_heatmap_draw(GString *out, GString *narrow, const np_matrix *matrix, np_metric metric)
{
    g_autoptr(np_heat_grid) grid = np_heat_grid_new(matrix, metric, MOST_SIDE);
    draw((canvas){out, np_matrix_snapshot(matrix), grid, metric}, NP_WIDE);
    if (narrow != NULL)
        draw((canvas){narrow, np_matrix_snapshot(matrix), grid, metric}, NP_NARROW);
}
