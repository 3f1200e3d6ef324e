#include "matrix/matrix.h"

#include "matrix/sampled.h"
#include <string.h>

/* How far a sample may lie from the fabric's figure and still count as explained by it. */
#define EXPLAINED 0.15

#define HALF_LIFE_S (7 * 86400.0)
#define FADES_ABOVE 0.75

const char *const np_cell_origin_names[] = {"unknown",  "unreachable", "inferred",
                                            "imported", "measured",    NULL};

static const np_cell unknown = {.value = NAN, .origin = NP_CELL_UNKNOWN};
static const np_cell unreachable = {.value = NAN, .origin = NP_CELL_UNREACHABLE};

struct np_matrix {
    np_snapshot *snapshot;
    np_sampled sampled[NP_LATENCY + 1];
    int64_t fabric_date;          /* when any port was last measured */
    const char *fabric_transport; /* of the last check, which measured it */
};

np_matrix *np_matrix_new(np_snapshot *snapshot, const np_matrix_choice *choice)
{
    np_matrix *matrix = g_new(np_matrix, 1);
    matrix->snapshot = np_snapshot_ref(snapshot);
    matrix->fabric_date = 0;
    matrix->fabric_transport = "";
    for (guint i = 0; i < snapshot->runs->len; i++)
        if (((const np_run *)snapshot->runs->pdata[i])->kind == NP_RUN_CHECK)
            matrix->fabric_transport = ((const np_run *)snapshot->runs->pdata[i])->transport;
    const np_fabric *fabric = snapshot->fabric;
    for (uint32_t port = 0; fabric != NULL && port < np_fabric_uplink(fabric, 0); port++)
        matrix->fabric_date = MAX(matrix->fabric_date, fabric->ports[port].measured_at);
    np_matrix_choice wanted = choice != NULL ? *choice : (np_matrix_choice){0};
    np_sampled_init(&matrix->sampled[NP_BANDWIDTH], snapshot, NP_BANDWIDTH, wanted);
    wanted.streams = 0;
    np_sampled_init(&matrix->sampled[NP_LATENCY], snapshot, NP_LATENCY, wanted);
    return matrix;
}

void np_matrix_free(np_matrix *matrix)
{
    if (matrix == NULL)
        return;
    np_sampled_clear(&matrix->sampled[NP_BANDWIDTH]);
    np_sampled_clear(&matrix->sampled[NP_LATENCY]);
    np_snapshot_unref(matrix->snapshot);
    g_free(matrix);
}

np_snapshot *np_matrix_snapshot(const np_matrix *matrix)
{
    return matrix->snapshot;
}

static np_cell inferred(double value)
{
    return isnan(value) ? unknown : (np_cell){.value = value, .origin = NP_CELL_INFERRED};
}

static np_cell path_cell(const np_fabric *fabric, np_metric metric, uint32_t from_port,
                         uint32_t to_port)
{
    if (fabric->ports[from_port].parent == NP_NONE || fabric->ports[to_port].parent == NP_NONE)
        return unknown;
    uint32_t directed_links[NP_MAX_PATH];
    uint32_t count = np_fabric_path(fabric, from_port, to_port, directed_links);
    if (count == 0)
        return unreachable;
    double value = metric == NP_BANDWIDTH ? INFINITY : 0;
    for (uint32_t i = 0; i < count; i++) {
        if (metric == NP_LATENCY)
            value += np_fabric_link(fabric, directed_links[i] / 2)->latency_us;
        else if (np_value_is_worse(metric, np_fabric_directed_link_gbit(fabric, directed_links[i]),
                                   value))
            value = np_fabric_directed_link_gbit(fabric, directed_links[i]);
    }
    return inferred(value);
}

np_cell np_matrix_fabric_cell(const np_matrix *matrix, np_metric metric, uint32_t from, uint32_t to)
{
    const np_fabric *fabric = matrix->snapshot->fabric;
    if (fabric == NULL || from == to)
        return unknown;
    if (fabric->kind == NP_FABRIC_TORUS)
        return metric == NP_BANDWIDTH ? inferred(fabric->torus.link_gbit) : unknown;
    const np_matrix_choice *choice = &matrix->sampled[metric].choice;
    np_cell slowest = unknown;
    bool first = true;
    for (uint32_t rail = 0; rail < fabric->rail_count; rail++) {
        if (choice->one_rail && rail != choice->rail)
            continue;
        np_cell cell = path_cell(fabric, metric, np_fabric_port(fabric, from, rail),
                                 np_fabric_port(fabric, to, rail));
        if (first || np_value_is_worse(metric, cell.value, slowest.value))
            slowest = cell;
        first = false;
    }
    return slowest;
}

/* A sample gives way to the fabric's figure as both of its hosts are measured again after it. A
 * pair that is far slower than its links is a finding of its own, which only a new sample ends. */
static double faded(const np_matrix *matrix, uint32_t from, uint32_t to, np_cell cell)
{
    const np_fabric *fabric = matrix->snapshot->fabric;
    int64_t checked = MIN(fabric->ports[np_fabric_port(fabric, from, 0)].measured_at,
                          fabric->ports[np_fabric_port(fabric, to, 0)].measured_at);
    double wired = np_matrix_fabric_cell(matrix, NP_BANDWIDTH, from, to).value;
    if (checked <= cell.at || !(cell.value >= FADES_ABOVE * wired))
        return cell.value;
    return wired + (cell.value - wired) * exp2((double)(cell.at - checked) / HALF_LIFE_S);
}

static np_cell sampled_cell(const np_matrix *matrix, np_metric metric, uint32_t from, uint32_t to,
                            const np_sampled_cell *found)
{
    const np_run *run = matrix->snapshot->runs->pdata[found->run];
    np_cell cell = {found->value, found->spread, run->started, found->origin};
    const np_fabric *fabric = matrix->snapshot->fabric;
    if (fabric != NULL && matrix->fabric_date > cell.at && metric == NP_BANDWIDTH &&
        strcmp(run->transport, matrix->fabric_transport) == 0)
        cell.value = faded(matrix, from, to, cell);
    if (fabric == NULL || found->rails >= fabric->rail_count ||
        matrix->sampled[metric].choice.one_rail)
        return cell;

    /* A rail that was not sampled may be the slowest. */
    np_cell all_rails = np_matrix_fabric_cell(matrix, metric, from, to);
    bool slower = np_value_is_worse(metric, all_rails.value, cell.value) &&
                  fabs(all_rails.value / cell.value - 1) > EXPLAINED;
    return slower ? all_rails : cell;
}

np_cell np_matrix_cell(const np_matrix *matrix, np_metric metric, uint32_t from, uint32_t to)
{
    if (from == to)
        return unknown;
    if (np_snapshot_host(matrix->snapshot, from)->health == NP_UNREACHABLE ||
        np_snapshot_host(matrix->snapshot, to)->health == NP_UNREACHABLE)
        return unreachable;
    const np_sampled_cell *found = np_sampled_find(&matrix->sampled[metric], from, to);
    if (found != NULL)
        return sampled_cell(matrix, metric, from, to, found);
    found = np_sampled_find(&matrix->sampled[metric], to, from);
    if (found == NULL)
        return np_matrix_fabric_cell(matrix, metric, from, to);

    /* A fabric that explains the way back knows better what the way there gets. */
    np_cell back = sampled_cell(matrix, metric, to, from, found);
    if (fabs(np_matrix_fabric_cell(matrix, metric, to, from).value / back.value - 1) <= EXPLAINED)
        return np_matrix_fabric_cell(matrix, metric, from, to);
    back.origin = MIN(back.origin, NP_CELL_INFERRED);
    return back;
}

bool np_matrix_has(const np_matrix *matrix, np_metric metric)
{
    const np_sampled *sampled = &matrix->sampled[metric];
    for (size_t i = 0; i < sampled->row_start[matrix->snapshot->hosts->len]; i++)
        if (!isnan(sampled->cells[i].value))
            return true;
    const np_fabric *fabric = matrix->snapshot->fabric;
    for (uint32_t port = 0; fabric != NULL && port < np_fabric_uplink(fabric, 0); port++)
        if (!isnan(metric == NP_BANDWIDTH ? fabric->ports[port].gbit[NP_UP]
                                          : fabric->ports[port].latency_us))
            return true;
    return fabric != NULL && metric == NP_BANDWIDTH && !isnan(fabric->torus.link_gbit);
}

size_t np_matrix_sampled(const np_matrix *matrix, np_metric metric, uint32_t from,
                         const uint32_t **receivers)
{
    const np_sampled *sampled = &matrix->sampled[metric];
    *receivers = sampled->receivers != NULL ? sampled->receivers + sampled->row_start[from] : NULL;
    return sampled->row_start[from + 1] - sampled->row_start[from];
}

np_matrix_choice np_matrix_chosen(const np_matrix *matrix, np_metric metric)
{
    return matrix->sampled[metric].choice;
}
