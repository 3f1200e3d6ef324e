#include "base/units.h"
#include "placer/place.h"
#include "placer/traffic.h"
#include <math.h>

#define HALVINGS 40

static double step_with(np_job *job, double compute, np_traffic *traffic, const np_price *price)
{
    job->compute_seconds = compute;
    np_traffic_expose(traffic, job);
    double seconds = traffic->other_seconds;
    for (uint32_t p = 0; p < traffic->phase_count; p++)
        seconds += np_exposed_seconds(&traffic->phases[p].exposure, price->phases[p].seconds);
    return seconds;
}

np_status np_place_calibrate(const np_network *network, const np_place_request *request,
                             const uint32_t *hosts, double step_seconds, np_job *job, np_error *err)
{
    g_assert(request->job == job);
    NP_TRY(np_job_set_compute(job, step_seconds, err));
    g_auto(np_price) price = {0};
    g_autoptr(np_traffic) traffic = NULL;
    NP_TRY(np_place_price(network, request, hosts, &price, err));
    NP_TRY(np_traffic_new(job, 1, 0, &traffic, err));
    g_assert(traffic->phase_count == price.phase_count);
    double low = ldexp(step_seconds, -HALVINGS), high = step_seconds;
    double least = step_with(job, low, traffic, &price);
    if (least > step_seconds)
        return np_error_set(err, NP_EINVAL,
                            "--measured-step is %s, but communication alone should take %s in the "
                            "given order; check the job's sizes and the order, or give "
                            "--compute-time",
                            np_quantity(step_seconds, NP_DURATION).text,
                            np_quantity(least, NP_DURATION).text);
    for (int i = 0; i < HALVINGS; i++) {
        double middle = (low + high) / 2;
        *(step_with(job, middle, traffic, &price) > step_seconds ? &high : &low) = middle;
    }
    return np_job_set_compute(job, low, err);
}
