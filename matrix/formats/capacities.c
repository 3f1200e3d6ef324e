#include "matrix/formats/capacities.h"

#include "base/statistics.h"
#include "base/units.h"
#include <math.h>

#define DEFAULT_NIC_GBIT 100.0
#define DEFAULT_OVERSUBSCRIPTION 4.0

static bool is_open(const np_link *link)
{
    return link->parent != NP_NONE && link->origin == NP_LINK_ASSUMED;
}

static void set_rate(np_link *link, double gbit, np_link_origin origin)
{
    link->gbit[NP_UP] = link->gbit[NP_DOWN] = gbit;
    link->origin = origin;
}

/* For each link, the best sampled cell that crosses it, or NaN. */
static double *best_cells(const np_matrix *matrix, const np_fabric *fabric)
{
    double *best = g_new0(double, np_fabric_link_count(fabric));
    for (uint32_t link = 0; link < np_fabric_link_count(fabric); link++)
        best[link] = NAN;
    for (uint32_t from = 0; from < fabric->host_count; from++) {
        const uint32_t *receivers = NULL;
        for (size_t i = np_matrix_sampled(matrix, NP_BANDWIDTH, from, &receivers); i-- > 0;) {
            np_cell cell = np_matrix_cell(matrix, NP_BANDWIDTH, from, receivers[i]);
            for (uint32_t rail = 0; cell.origin > NP_CELL_INFERRED && rail < fabric->rail_count;
                 rail++) {
                uint32_t directed_links[NP_MAX_PATH];
                uint32_t count =
                    np_fabric_path(fabric, np_fabric_port(fabric, from, rail),
                                   np_fabric_port(fabric, receivers[i], rail), directed_links);
                while (count-- > 0)
                    best[directed_links[count] / 2] =
                        fmax(best[directed_links[count] / 2], cell.value);
            }
        }
    }
    return best;
}

static double usual_port(const np_fabric *fabric, const double *best)
{
    uint32_t ports = np_fabric_uplink(fabric, 0);
    g_autofree double *rates = g_new(double, ports);
    size_t count = 0;
    for (uint32_t port = 0; port < ports; port++) {
        rates[count] = is_open(&fabric->ports[port]) ? best[port] : fabric->ports[port].gbit[NP_UP];
        count += !isnan(rates[count]);
    }
    return np_median(rates, count);
}

static void assume_ports(np_snapshot *snapshot, const double *best, double given)
{
    np_fabric *fabric = snapshot->fabric;
    double usual = usual_port(fabric, best);
    uint32_t guessed = 0;
    for (uint32_t port = 0; port < np_fabric_uplink(fabric, 0); port++) {
        np_link *link = &fabric->ports[port];
        if (!is_open(link))
            continue;
        if (!isnan(given)) {
            set_rate(link, given, NP_LINK_DECLARED);
        } else if (!isnan(best[port])) {
            set_rate(link, best[port], NP_LINK_ASSUMED);
        } else if (!isnan(usual) || isnan(link->gbit[NP_UP])) {
            set_rate(link, isnan(usual) ? DEFAULT_NIC_GBIT : usual, NP_LINK_ASSUMED);
            guessed++;
        }
    }
    if (guessed > 0)
        np_snapshot_note(snapshot, "%s %s no stated rate, and %s assumed to carry %s%s.",
                         np_counted(guessed, "host link").text, guessed == 1 ? "has" : "have",
                         guessed == 1 ? "is" : "are",
                         np_quantity(isnan(usual) ? DEFAULT_NIC_GBIT : usual, NP_RATE).text,
                         isnan(usual) ? "; set it with --nic-rate" : " like the others");
}

typedef struct {
    double sum, fastest;
} below;

static void add_below(below *switches, const np_link *link, double fastest)
{
    if (link->parent != NP_NONE && !isnan(link->gbit[NP_UP])) {
        switches[link->parent].sum += link->gbit[NP_UP];
        switches[link->parent].fastest = fmax(switches[link->parent].fastest, fastest);
    }
}

/* An uplink is never assumed to be slower than one host below it, or than a sample across it. */
static void assume_uplinks(np_snapshot *snapshot, const double *best,
                           const np_import_settings *settings)
{
    np_fabric *fabric = snapshot->fabric;
    double given = settings->uplink_rate;
    bool ratio_given = !isnan(settings->oversubscription);
    double ratio = ratio_given ? settings->oversubscription : DEFAULT_OVERSUBSCRIPTION;
    g_autofree below *switches = g_new0(below, fabric->switch_count);
    for (uint32_t port = 0; port < np_fabric_uplink(fabric, 0); port++)
        add_below(switches, &fabric->ports[port], fabric->ports[port].gbit[NP_UP]);
    uint32_t guessed = 0;
    for (uint32_t i = fabric->switch_count; i-- > 0;) {
        np_link *link = &fabric->switches[i].uplink;
        double floor_gbit = fmax(switches[i].fastest, best[np_fabric_uplink(fabric, i)]);
        if (is_open(link) && !isnan(given)) {
            set_rate(link, given, NP_LINK_DECLARED);
        } else if (is_open(link) && floor_gbit > 0) {
            set_rate(link, fmax(switches[i].sum / ratio, floor_gbit), NP_LINK_ASSUMED);
            guessed++;
        }
        add_below(switches, link, switches[i].fastest);
    }
    if (guessed > 0)
        np_snapshot_note(snapshot,
                         "%s %s no stated rate, and %s assumed to be oversubscribed %g to 1%s.",
                         np_counted(guessed, "uplink").text, guessed == 1 ? "has" : "have",
                         guessed == 1 ? "is" : "are", ratio,
                         ratio_given ? "" : "; set it with --oversubscription or --uplink-rate");
}

void np_assume_capacities(const np_matrix *matrix, const np_import_settings *settings)
{
    np_snapshot *snapshot = np_matrix_snapshot(matrix);
    const np_fabric *fabric = snapshot->fabric;
    bool any_open = false;
    for (uint32_t link = 0; fabric != NULL && link < np_fabric_link_count(fabric); link++)
        any_open |= is_open(np_fabric_link(fabric, link));
    if (!any_open)
        return;
    g_autofree double *best = best_cells(matrix, fabric);
    assume_ports(snapshot, best, settings->nic_rate);
    assume_uplinks(snapshot, best, settings);
}
