#include "ops/place/wait.h"

#include "base/units.h"
#include <math.h>

#define NEVER_FULL_GBIT 1e9

const np_option_group np_wait_options = {
    "Waiting for better hosts",
    (const np_option[]){
        {"expected-wait", NP_OPTION_DURATION, "TIME", NULL,
         "advise whether this wait pays; on a torus, scatter only if that costs less",
         NP_INTO(np_wait_request, wait_s)},
        {"job-length", NP_OPTION_DURATION, "TIME", NULL, "how long the job runs when not slowed",
         NP_INTO(np_wait_request, job_s)},
        {"compute-share", NP_OPTION_NUMBER, "SHARE", "0.7",
         "the share of such a step that is not communication, where its compute is unknown",
         NP_INTO(np_wait_request, compute_share)},
        {"wait-factor", NP_OPTION_NUMBER, "SHARE", "0.5",
         "advise starting now when that costs less than this share of the wait",
         NP_INTO(np_wait_request, factor)},
        {NULL},
    },
};

/* Frees every host that is taken, and says whether there was one. */
static bool free_hosts(np_snapshot *snapshot, np_place_request *request)
{
    bool taken = request->offered != NULL && request->offered_count < snapshot->hosts->len;
    for (uint32_t i = 0; i < snapshot->hosts->len; i++) {
        np_host *host = np_snapshot_host(snapshot, i);
        taken |= host->busy || (request->unavailable != NULL && request->unavailable[i]);
        host->busy = false;
    }
    request->offered = NULL;
    request->unavailable = NULL;
    request->others_gbit = NULL;
    return taken;
}

static np_status price_better_hosts(const np_placement *placement, np_place_request request,
                                    np_wait_advice *advice, np_error *err)
{
    const np_snapshot *now = np_network_snapshot(placement->network);
    g_autoptr(np_snapshot) later = np_snapshot_extend(now, now->created);
    advice->hypothetical = !free_hosts(later, &request);
    for (uint32_t i = 0; advice->hypothetical && later->fabric && i < later->fabric->switch_count;
         i++) {
        double *gbit = later->fabric->switches[i].uplink.gbit;
        gbit[NP_UP] = gbit[NP_DOWN] = NEVER_FULL_GBIT;
    }
    g_autoptr(np_network) network = NULL;
    NP_TRY(np_network_like(placement->network, later, &network, err));
    g_autoptr(np_placement) better = NULL;
    request.brief = true;
    NP_TRY(np_place(network, &request, &better, err));
    advice->slowdown = fmax(placement->price.seconds / better->price.seconds, 1);
    advice->share = placement->price.training_seconds / better->price.training_seconds - 1;
    return NP_OK;
}

np_status np_advise_wait(const np_place_request *request, const np_wait_request *wait,
                         np_placement *placement, np_wait_advice *out, np_error *err)
{
    np_wait_advice advice = {.asked = true, .wait_s = wait->wait_s};
    /* A torus weighs the wait as it places. */
    if (isnan(advice.wait_s) || placement->torus != NULL)
        return NP_OK;
    NP_TRY(price_better_hosts(placement, *request, &advice, err));
    bool compute_unknown = isnan(advice.share);
    if (compute_unknown)
        advice.share = (1 - wait->compute_share) * (advice.slowdown - 1);
    advice.cost_s = wait->job_s * fmax(advice.share, 0);
    advice.start_now = advice.cost_s == 0 || advice.cost_s < wait->factor * advice.wait_s;
    g_ptr_array_add(placement->notes,
                    g_strdup_printf("%s: against %s, communication takes %.2fx as long, which adds "
                                    "%s to the job; that is %s %g times the wait of %s.",
                                    advice.start_now ? "Start now" : "Wait",
                                    advice.hypothetical ? "hosts with no shared link in their way"
                                                        : "the whole cluster when it is free",
                                    advice.slowdown, np_quantity(advice.cost_s, NP_DURATION).text,
                                    advice.start_now ? "under" : "over", wait->factor,
                                    np_quantity(advice.wait_s, NP_DURATION).text));
    if (compute_unknown && advice.cost_s > 0)
        g_ptr_array_add(
            placement->notes,
            g_strdup_printf(
                "This assumes that compute is %.0f%% of a step; --compute-share sets that.",
                100 * wait->compute_share));
    *out = advice;
    return NP_OK;
}

cJSON *np_wait_advice_to_json(const np_wait_advice *advice)
{
    cJSON *json = cJSON_CreateObject();
    cJSON_AddBoolToObject(json, "start_now", advice->start_now);
    cJSON_AddBoolToObject(json, "hypothetical", advice->hypothetical);
    cJSON_AddNumberToObject(json, "slowdown", advice->slowdown);
    cJSON_AddNumberToObject(json, "cost_seconds", advice->cost_s);
    cJSON_AddNumberToObject(json, "wait_seconds", advice->wait_s);
    return json;
}
