#include "placer/simulator/footprint.h"

#include "base/units.h"
#include <math.h>

typedef struct {
    uint32_t phase, directed_link;
    double seconds; /* that the phase needs of the directed link */
    double duty;    /* of the whole job on the directed link */
} directed_link_use;

struct np_footprint {
    uint32_t *hosts, host_count;
    uint32_t phase_count;
    double *nic_seconds; /* by phase; NICs are the job's own */
    GArray *uses;        /* directed_link_use, of switches' uplinks, by phase */
    double compute_seconds, unslowed_seconds, alone_seconds;
    double bytes, leaving_bytes;
};

/* Adds a phase's flows to `bytes`, and lists the directed links that they are the first to touch.
 */
static void load_directed_links(np_footprint *footprint, const np_fabric *fabric,
                                const np_traffic_phase *phase, double *bytes, GArray *touched)
{
    for (const np_job_flow *flow = phase->flows; flow < phase->flows + phase->flow_count; flow++) {
        uint32_t directed_links[NP_MAX_PATH];
        uint32_t from = np_fabric_port(fabric, footprint->hosts[flow->from], flow->rail);
        uint32_t to = np_fabric_port(fabric, footprint->hosts[flow->to], flow->rail);
        uint32_t count = np_fabric_path(fabric, from, to, directed_links);
        for (uint32_t i = 0; i < count; i++) {
            if (bytes[directed_links[i]] == 0)
                g_array_append_val(touched, directed_links[i]);
            bytes[directed_links[i]] += flow->bytes;
        }
        footprint->bytes += flow->bytes;
        footprint->leaving_bytes += count > 2 ? flow->bytes : 0;
    }
}

/* `bytes` is by directed link, and is zero before and after. */
static void add_phase(np_footprint *footprint, const np_fabric *fabric,
                      const np_traffic_phase *phase, uint32_t index, double *bytes)
{
    g_autoptr(GArray) touched = g_array_new(false, false, sizeof(uint32_t));
    load_directed_links(footprint, fabric, phase, bytes, touched);
    double longest = 0;
    for (guint i = 0; i < touched->len; i++) {
        uint32_t directed_link = g_array_index(touched, uint32_t, i);
        directed_link_use use = {
            index, directed_link,
            bytes[directed_link] /
                (np_fabric_directed_link_gbit(fabric, directed_link) * NP_BYTES_PER_GBIT)};
        bytes[directed_link] = 0;
        longest = fmax(longest, use.seconds);
        if (directed_link / 2 < np_fabric_uplink(fabric, 0))
            footprint->nic_seconds[index] = fmax(footprint->nic_seconds[index], use.seconds);
        else if (!isnan(use.seconds))
            g_array_append_val(footprint->uses, use);
    }
    footprint->unslowed_seconds += footprint->nic_seconds[index];
    footprint->alone_seconds += longest;
}

np_footprint *np_footprint_new(const np_fabric *fabric, const np_traffic *traffic,
                               const uint32_t *hosts, double compute_share)
{
    np_footprint *footprint = g_new(np_footprint, 1);
    *footprint = (np_footprint){
        .hosts = g_memdup2(hosts, traffic->host_count * sizeof *hosts),
        .host_count = traffic->host_count,
        .phase_count = traffic->phase_count,
        .nic_seconds = g_new0(double, traffic->phase_count),
        .uses = g_array_new(false, false, sizeof(directed_link_use)),
    };
    if (traffic->phase_count == 0)
        return footprint;
    g_autofree double *by_directed_link = g_new0(double, 2 * np_fabric_link_count(fabric));
    for (uint32_t phase = 0; phase < traffic->phase_count; phase++)
        add_phase(footprint, fabric, &traffic->phases[phase], phase, by_directed_link);
    footprint->compute_seconds = footprint->unslowed_seconds * compute_share / (1 - compute_share);
    footprint->unslowed_seconds += footprint->compute_seconds;
    footprint->alone_seconds += footprint->compute_seconds;
    directed_link_use *uses = (directed_link_use *)(void *)footprint->uses->data;
    for (guint i = 0; i < footprint->uses->len; i++)
        by_directed_link[uses[i].directed_link] += uses[i].seconds / footprint->alone_seconds;
    for (guint i = 0; i < footprint->uses->len; i++)
        uses[i].duty = by_directed_link[uses[i].directed_link];
    return footprint;
}

void np_footprint_free(np_footprint *footprint)
{
    if (footprint == NULL)
        return;
    g_free(footprint->hosts);
    g_free(footprint->nic_seconds);
    g_array_unref(footprint->uses);
    g_free(footprint);
}

void np_footprint_apply(const np_footprint *footprint, int sign, double *duty, bool *taken)
{
    for (guint i = 0; i < footprint->uses->len; i++) {
        const directed_link_use *use = &g_array_index(footprint->uses, directed_link_use, i);
        duty[use->directed_link] += sign * use->seconds / footprint->alone_seconds;
        /* Rounding must not leave an idle directed link looking used. */
        if (duty[use->directed_link] < 1e-9)
            duty[use->directed_link] = 0;
    }
    for (uint32_t i = 0; i < footprint->host_count; i++)
        taken[footprint->hosts[i]] = sign > 0;
}

double np_footprint_slowdown(const np_footprint *footprint, const double *duty, bool applied)
{
    if (footprint->uses->len == 0)
        return 1;
    const directed_link_use *use = &g_array_index(footprint->uses, directed_link_use, 0);
    const directed_link_use *end = use + footprint->uses->len;
    double step = footprint->compute_seconds;
    for (uint32_t phase = 0; phase < footprint->phase_count; phase++) {
        double longest = footprint->nic_seconds[phase];
        for (; use < end && use->phase == phase; use++) {
            double seconds =
                use->seconds * (1 + duty[use->directed_link] - (applied ? use->duty : 0));
            longest = MAX(longest, seconds);
        }
        step += longest;
    }
    return step / footprint->unslowed_seconds;
}

void np_footprint_bytes(const np_footprint *footprint, double *all, double *leaving)
{
    *all = footprint->bytes > 0 ? footprint->bytes / footprint->unslowed_seconds : 0;
    *leaving = footprint->bytes > 0 ? footprint->leaving_bytes / footprint->unslowed_seconds : 0;
}
