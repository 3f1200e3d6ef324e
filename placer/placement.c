#include "placer/placement.h"

np_placement *np_placement_new(np_network *network, const np_job *job, const uint32_t *hosts)
{
    np_placement *placement = g_new(np_placement, 1);
    *placement = (np_placement){
        .network = np_network_ref(network),
        .hosts = g_memdup2(hosts, job->host_count * sizeof *hosts),
        .host_count = job->host_count,
        .gpus_per_host = job->gpus_per_host,
        .compute_measured = job->compute_measured,
        .price.longest_phase = NP_NONE,
        .given.longest_phase = NP_NONE,
        .sorted.longest_phase = NP_NONE,
        .relative = job->sizes_assumed,
        .left_out = g_array_new(false, false, sizeof(np_left_out)),
        .notes = g_ptr_array_new_with_free_func(g_free),
    };
    return placement;
}

void np_placement_free(np_placement *placement)
{
    if (placement == NULL)
        return;
    np_network_unref(placement->network);
    g_free(placement->hosts);
    g_free(placement->spares);
    g_free(placement->given_hosts);
    np_torus_layout_free(placement->torus);
    np_price_clear(&placement->price);
    np_price_clear(&placement->given);
    np_price_clear(&placement->sorted);
    g_array_unref(placement->left_out);
    g_ptr_array_unref(placement->notes);
    g_free(placement);
}

double np_placement_directed_link_gbit(const np_placement *placement, uint32_t directed_link)
{
    const np_price *price = &placement->price;
    if (price->directed_link_bytes == NULL || !(price->seconds > 0))
        return 0;
    return price->directed_link_bytes[directed_link] * 8e-9 / price->seconds;
}
