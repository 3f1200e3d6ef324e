#include "report/plot.h"

#include "base/units.h"
#include <math.h>

enum { LEFT = 76, LEGEND_WIDTH = 190, LEGEND_ROW = 18, TOP = 44, BOTTOM = NP_PLOT_HEIGHT - 44 };
enum { MOST_DOTS = 60 };

typedef struct {
    double x_low, x_high, y_high;
    double right; /* in pixels */
} extent;

static double along(const np_plot *plot, double x)
{
    return plot->x_is_log ? log10(x) : x;
}

/* 1, 2 or 5 times a power of ten, giving about five ticks. */
static double tick_step(double span)
{
    double power = pow(10, floor(log10(span / 5)));
    double steps = span / power;
    return power * (steps > 30 ? 10 : steps > 14 ? 5 : steps > 7 ? 2 : 1);
}

static extent extent_of(const np_plot *plot)
{
    extent all = {INFINITY, -INFINITY, 0};
    for (const np_plot_line *line = plot->lines; line < plot->lines + plot->line_count; line++) {
        for (size_t i = 0; i < line->count; i++) {
            double x = along(plot, line->x[i]);
            if (isfinite(x) && isfinite(line->y[i]))
                all =
                    (extent){fmin(all.x_low, x), fmax(all.x_high, x), fmax(all.y_high, line->y[i])};
        }
    }
    if (all.x_low > all.x_high)
        all.x_low = all.x_high = 0;
    if (all.x_low == all.x_high)
        all = (extent){all.x_low - 1, all.x_high + 1, all.y_high};
    double step = tick_step(all.y_high > 0 ? all.y_high : 1);
    all.y_high = step * fmax(ceil(all.y_high / step), 1);
    all.right = plot->narrow ? NP_NARROW - 10 : NP_PLOT_WIDTH - LEGEND_WIDTH;
    return all;
}

static double x_pixel(const extent *all, double x)
{
    return LEFT + (x - all->x_low) / (all->x_high - all->x_low) * (all->right - LEFT);
}

static double y_pixel(const extent *all, double y)
{
    return BOTTOM - y / all->y_high * (BOTTOM - TOP);
}

static void draw_axes(GString *out, const np_plot *plot, const extent *all)
{
    np_phrase label;
    double step = tick_step(all->y_high);
    for (int i = 0; i * step <= all->y_high * 1.001; i++) {
        double y = y_pixel(all, i * step);
        g_snprintf(label.text, sizeof label.text, "%g", i * step);
        if (plot->y_metric != NULL && i > 0)
            label = np_metric_phrase(*plot->y_metric, i * step);
        np_svg_line(out, LEFT, y, all->right, y, i == 0 ? NP_FAINT_INK : NP_RULE);
        np_svg_text(out, LEFT - 6, y, "end", label.text);
    }
    double span = all->x_high - all->x_low;
    step = plot->x_is_date ? span : plot->x_is_log ? ceil(span / 8) : tick_step(span);
    double first = plot->x_is_date ? all->x_low : ceil(all->x_low / step) * step;
    for (int i = 0; i * step <= all->x_high - first + step / 1000; i++) {
        double x = first + i * step;
        g_snprintf(label.text, sizeof label.text, "%g", plot->x_is_log ? pow(10, x) : x);
        if (plot->x_is_date)
            g_snprintf(label.text, sizeof label.text, "%.16sZ", np_date((int64_t)x).text);
        np_svg_line(out, x_pixel(all, x), BOTTOM, x_pixel(all, x), BOTTOM + 4, NP_FAINT_INK);
        const char *anchor = !plot->x_is_date ? "middle" : i == 0 ? "start" : "end";
        np_svg_text(out, x_pixel(all, x), BOTTOM + 14, anchor, label.text);
    }
    np_svg_text(out, (LEFT + all->right) / 2, BOTTOM + 32, "middle", plot->x_label ?: "");
    np_svg_text(out, 8, TOP - 14, "start", plot->y_label ?: "");
}

static void draw_line(GString *out, const np_plot *plot, const extent *all, size_t index)
{
    /* Dashes tell lines apart where colours do not. */
    static const char *const dashes[] = {"none", "7 3", "2 3", "9 3 2 3"};
    const np_plot_line *line = &plot->lines[index];
    g_string_append_printf(out, "<g stroke='%s' fill='none' stroke-linecap='round'>",
                           np_svg_colour(index));
    g_autoptr(GString) dots = g_string_new(NULL);
    double key_x = plot->narrow ? LEFT : all->right + 12;
    double key_y = (plot->narrow ? NP_PLOT_HEIGHT : TOP) + LEGEND_ROW * (double)index;
    g_string_append_printf(out, "<path stroke-width='1.8' stroke-dasharray='%s' d='M%g %gh24",
                           dashes[index % G_N_ELEMENTS(dashes)], key_x, key_y);
    bool joined = false;
    for (size_t i = 0; i < line->count; i++) {
        double x = x_pixel(all, along(plot, line->x[i]));
        double y = y_pixel(all, line->y[i]);
        bool drawn = isfinite(x) && isfinite(y);
        if (drawn)
            g_string_append_printf(out, "%c%.1f %.1f", joined ? 'L' : 'M', x, y);
        if (drawn && line->count <= MOST_DOTS)
            g_string_append_printf(dots, "M%.1f %.1fh0", x, y);
        joined = drawn;
    }
    g_string_append_printf(out, "'/><path stroke-width='5' d='%s'/></g>\n", dots->str);
    g_autofree char *name = np_svg_fit(line->name, LEGEND_WIDTH - 40);
    np_svg_text(out, key_x + 30, key_y, "start", name);
}

void np_plot_draw(GString *out, const np_plot *plot)
{
    extent all = extent_of(plot);
    if (plot->narrow)
        np_svg_open(out, NP_NARROW, NP_PLOT_HEIGHT + LEGEND_ROW * (double)plot->line_count,
                    plot->title);
    else
        np_svg_open(out, NP_PLOT_WIDTH, NP_PLOT_HEIGHT, plot->title);
    np_markup(out, "<text x='8' y='14' font-size='13' font-weight='600'>%s</text>\n", plot->title);
    draw_axes(out, plot, &all);
    for (size_t i = 0; i < plot->line_count; i++)
        draw_line(out, plot, &all, i);
    np_svg_close(out);
}
