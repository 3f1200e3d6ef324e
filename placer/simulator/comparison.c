#include "base/random.h"
#include "placer/place.h"
#include "placer/simulator/design.h"

static const struct {
    const char *name;
    np_design_kind kind;
    double oversubscription;
} compared[] = {
    {"fat-tree", NP_DESIGN_TREE, 1},
    {"rail-optimised", NP_DESIGN_RAIL, 1},
    {"rail-only", NP_DESIGN_RAIL_ONLY, 1},
    {"oversubscribed tree", NP_DESIGN_TREE, 2},
    {"oversubscribed tree", NP_DESIGN_TREE, 4},
    {"oversubscribed tree", NP_DESIGN_TREE, 8},
    {"oversubscribed rails", NP_DESIGN_RAIL, 4},
    {"oversubscribed rails", NP_DESIGN_RAIL, 8},
};

/* In a folded Clos, each tier above the leaves adds two ports for each uplink. */
static double count_switch_ports(const np_design *design, uint32_t radix)
{
    uint64_t nics = (uint64_t)design->hosts * design->nics;
    uint64_t joined = design->kind == NP_DESIGN_RAIL_ONLY ? design->hosts : nics;
    uint32_t upper_tiers = 0;
    for (uint64_t reach = radix; reach < joined; reach *= radix / 2)
        upper_tiers++;
    return (double)nics * (1 + 2 * upper_tiers / design->oversubscription);
}

static np_status price_random(const np_network *network, const np_place_request *request,
                              uint32_t host_count, double *seconds, np_error *err)
{
    g_autofree uint32_t *hosts = g_new(uint32_t, host_count);
    for (uint32_t host = 0; host < host_count; host++)
        hosts[host] = host;
    np_random random = np_random_seeded(request->seed, 0);
    np_random_shuffle(&random, hosts, host_count);
    g_auto(np_price) price = {0};
    NP_TRY(np_place_price(network, request, hosts, &price, err));
    *seconds = price.seconds;
    return NP_OK;
}

static np_status judge(const np_design *design, const np_place_request *request,
                       np_design_verdict *verdict, np_error *err)
{
    g_autoptr(np_snapshot) snapshot = np_design_build(design);
    g_autoptr(np_network) network = NULL;
    g_autoptr(np_placement) placement = NULL;
    NP_TRY(np_network_new(snapshot, NULL, &network, err));
    NP_TRY(np_place(network, request, &placement, err));
    verdict->placed_seconds = placement->price.seconds;
    verdict->sorted_seconds = placement->sorted.seconds;
    verdict->leaving_leaf = placement->price.crossing[0];
    return price_random(network, request, design->hosts, &verdict->random_seconds, err);
}

np_status np_designs_compare(np_design design, np_job_spec spec, uint32_t seed,
                             np_progress *progress, GArray *verdicts, np_error *err)
{
    uint32_t radix = design.switch_ports;
    if (radix < 4 || radix / 2 < design.nics)
        return np_error_set(err, NP_EINVAL,
                            "--switch-ports must be at least 4, and twice a host's %u NICs",
                            design.nics);
    g_autoptr(np_job) job = NULL;
    spec.gpus_per_host = spec.gpus_per_host ?: design.nics;
    NP_TRY(np_job_new(&spec, &job, err));
    design.hosts = design.hosts ?: job->host_count;
    np_place_request request = {.job = job, .effort = NP_EFFORT_LEVEL_DEFAULT, .seed = seed};
    size_t count = G_N_ELEMENTS(compared);
    for (size_t i = 0; i < count; i++) {
        np_progress_step(progress, "comparing designs", (double)i / (double)count);
        design.kind = compared[i].kind;
        design.oversubscription = compared[i].oversubscription;
        design.rack_hosts = radix / 2 / (design.kind == NP_DESIGN_TREE ? design.nics : 1);
        np_design_verdict verdict = {compared[i].name, design.oversubscription,
                                     count_switch_ports(&design, radix)};
        NP_TRY(judge(&design, &request, &verdict, err));
        g_array_append_val(verdicts, verdict);
    }
    np_progress_step(progress, "comparing designs", 1);
    return NP_OK;
}
