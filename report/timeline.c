#include "report/timeline.h"

#include "base/units.h"
#include "matrix/readings.h"
#include "report/phases.h"
#include "report/record.h"
#include "report/svg.h"
#include <math.h>

enum { LEFT = 116, RIGHT_MARGIN = 30, LANE = 26, TOP = 8 };
enum { USE_LANE = NP_SPENT_KINDS, THROTTLE_LANE, NETWORK_LANE, LANES };

/* How full each lane is at each pixel, so that a million phases draw like a hundred. */
typedef struct {
    np_timed_phase span;
    int columns;
    double fill[LANES][NP_WIDE];
} chart;

static double column_of(const chart *lanes, double at)
{
    return (at - lanes->span.start) / (lanes->span.end - lanes->span.start) * lanes->columns;
}

static void add_phases(chart *lanes, const GArray *phases)
{
    for (guint i = 0; i < phases->len; i++) {
        const np_timed_phase *phase = &g_array_index(phases, np_timed_phase, i);
        double start = column_of(lanes, phase->start);
        double end = column_of(lanes, phase->end);
        for (int column = (int)start; column < MIN(end, lanes->columns); column++)
            lanes->fill[phase->kind][column] += fmin(end, column + 1) - fmax(start, column);
    }
}

static void add_readings(chart *lanes, const np_case *facts, const char *name, int lane)
{
    g_autoptr(GArray) readings =
        np_record_readings(np_matrix_snapshot(facts->matrix), facts->runs, name);
    g_autofree bool *involved = np_case_involved(facts);
    double counts[NP_WIDE] = {0};
    for (guint i = 0; i < readings->len; i++) {
        const np_recorded_reading *reading = &g_array_index(readings, np_recorded_reading, i);
        double at = column_of(lanes, reading->at);
        if (!(at >= 0 && at < lanes->columns) || !involved[reading->host])
            continue;
        double *fill = &lanes->fill[lane][(int)at];
        if (lane == USE_LANE)
            *fill += (reading->value / 100 - *fill) / ++counts[(int)at];
        else if ((uint64_t)CLAMP(reading->value, 0, 0x1p53) & NP_GPU_SLOWED)
            *fill = 1;
    }
}

static void draw_lane(GString *out, const chart *lanes, int lane)
{
    static const char *const others[] = {"GPU use", "GPU throttled", "network measured"};
    double floor_y = TOP + (lane + 1) * LANE - 3;
    np_svg_text(out, LEFT - 8, floor_y - LANE / 2.0, "end",
                lane < NP_SPENT_KINDS ? np_spent_names[lane] : others[lane - NP_SPENT_KINDS]);
    np_svg_line(out, LEFT, floor_y, LEFT + lanes->columns, floor_y, NP_RULE);
    g_string_append_printf(out, "<path stroke='%s' stroke-width='%d' d='",
                           np_svg_colour((size_t)lane), lane < NP_SPENT_KINDS ? 1 : 2);
    for (int column = 0; column < lanes->columns; column++)
        if (lanes->fill[lane][column] > 0)
            g_string_append_printf(out, "M%d.5 %gv-%.1f", LEFT + column, floor_y,
                                   fmin(lanes->fill[lane][column], 1) * (LANE - 6));
    g_string_append(out, "'/>\n");
}

void np_timeline_draw(GString *out, const np_case *facts, int width)
{
    g_autofree chart *lanes = g_new0(chart, 1);
    lanes->columns = width - LEFT - RIGHT_MARGIN;
    lanes->span = np_phases_span(facts->phases);
    add_phases(lanes, facts->phases);
    add_readings(lanes, facts, NP_READING_GPU_USE, USE_LANE);
    add_readings(lanes, facts, NP_READING_GPU_THROTTLE, THROTTLE_LANE);
    for (guint i = 0; i < facts->runs->len; i++) {
        const np_run *run = facts->runs->pdata[i];
        double at = column_of(lanes, (double)run->started);
        if (run->series->len > 0 && at >= 0 && at < lanes->columns)
            lanes->fill[NETWORK_LANE][(int)at] = 1;
    }
    np_svg_open(out, width, TOP + LANES * LANE + 24, "The job's time");
    for (int lane = 0; lane < LANES; lane++)
        draw_lane(out, lanes, lane);
    for (int quarter = 0; quarter <= 4; quarter++)
        np_svg_text(
            out, LEFT + quarter * lanes->columns / 4.0, TOP + LANES * LANE + 8, "middle",
            np_quantity((lanes->span.end - lanes->span.start) * quarter / 4, NP_DURATION).text);
    np_svg_close(out);
}
