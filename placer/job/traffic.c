#include "placer/traffic.h"

#include "placer/job/collectives.h"
#include <math.h>

static void clear_phase(np_traffic_phase *phase)
{
    for (size_t i = 0; i < phase->mesh_count; i++)
        g_free(phase->meshes[i].positions);
    g_free(phase->meshes);
    g_free(phase->flows);
}

static void gather(const np_job *job, const np_job_phase *phase, np_round *rounds)
{
    if (phase->pattern != NP_LISTED) {
        for (uint32_t at = 0; at < job->rank_count && !rounds->overflowed; at += phase->group_size)
            np_collective_send(phase, (np_ranks){&phase->members[at], phase->group_size}, rounds);
        return;
    }
    for (uint32_t i = 0; i < phase->flows->len; i++) {
        const np_job_flow *flow = &g_array_index(phase->flows, np_job_flow, i);
        np_round_send(rounds, flow->from, flow->to, flow->bytes);
    }
}

static bool add_round(np_traffic *traffic, const np_job_phase *source, np_round *round,
                      uint32_t mesh_from)
{
    uint64_t steps = (uint64_t)MAX(round->steps, 1) * source->calls;
    np_traffic_phase phase = {source->name, source->axis, source->pattern, MIN(steps, UINT32_MAX)};
    bool fits = np_round_finish(round, mesh_from, &phase);
    if (phase.flow_count + phase.mesh_count == 0) {
        clear_phase(&phase);
    } else {
        traffic->phases = g_renew(np_traffic_phase, traffic->phases, traffic->phase_count + 1);
        traffic->phases[traffic->phase_count++] = phase;
    }
    return fits;
}

static np_status add_phase(np_traffic *traffic, const np_job *job, const np_job_phase *phase,
                           uint32_t mesh_from, np_error *err)
{
    np_round rounds[NP_MAX_ROUNDS];
    for (size_t i = 0; i < NP_MAX_ROUNDS; i++)
        np_round_init(&rounds[i], job, traffic->rail_count);
    gather(job, phase, rounds);
    bool fits = true;
    for (size_t i = 0; i < NP_MAX_ROUNDS; i++) {
        fits = fits && add_round(traffic, phase, &rounds[i], mesh_from);
        np_round_clear(&rounds[i]);
    }
    if (!fits)
        return np_error_set(err, NP_ETOOBIG,
                            "the job's %s has more than the limit of %u flows between hosts",
                            phase->name, NP_MAX_TRAFFIC_FLOWS);
    return NP_OK;
}

/* Of one of the phase's equal rounds. What a microbatch waits for, the later stages wait for too.
 */
static np_exposure exposure_of(const np_job *job, const np_job_phase *phase, double rounds)
{
    if (job->compute_seconds == 0)
        return (np_exposure){.stretch = 1};
    bool between_microbatches = phase->axis == NP_AXIS_DATA || phase->axis == NP_AXIS_SHARD;
    return (np_exposure){phase->inside_seconds / rounds, phase->latency_seconds / rounds,
                         phase->overlap * job->compute_seconds / rounds, phase->tail,
                         1 + (between_microbatches ? 0 : job->bubble)};
}

static double off_network_seconds(const np_job *job, const np_job_phase *phase)
{
    np_exposure exposure = exposure_of(job, phase, 1);
    return np_exposed_seconds(&exposure, 0);
}

double np_job_least_step(const np_job *job)
{
    if (job->compute_seconds == 0)
        return NAN;
    double seconds = job->compute_seconds * (1 + job->bubble) + job->waiting_seconds;
    for (uint32_t i = 0; i < job->phase_count; i++)
        seconds += off_network_seconds(job, &job->phases[i]);
    return seconds;
}

void np_traffic_expose(np_traffic *traffic, const np_job *job)
{
    traffic->other_seconds = np_job_least_step(job);
    for (uint32_t first = 0, end = 0; first < traffic->phase_count; first = end) {
        uint32_t source = traffic->phases[first].source;
        while (end < traffic->phase_count && traffic->phases[end].source == source)
            end++;
        for (uint32_t p = first; p < end; p++)
            traffic->phases[p].exposure = exposure_of(job, &job->phases[source], end - first);
        traffic->other_seconds -= off_network_seconds(job, &job->phases[source]);
    }
}

np_status np_traffic_new(const np_job *job, uint32_t rail_count, uint32_t mesh_from,
                         np_traffic **out, np_error *err)
{
    g_autoptr(np_traffic) traffic = g_new0(np_traffic, 1);
    traffic->host_count = job->host_count;
    traffic->rail_count = MAX(rail_count, 1);
    for (uint32_t i = 0; i < job->phase_count; i++) {
        uint32_t first = traffic->phase_count;
        NP_TRY(add_phase(traffic, job, &job->phases[i], mesh_from, err));
        for (uint32_t p = first; p < traffic->phase_count; p++)
            traffic->phases[p].source = i;
    }
    np_traffic_expose(traffic, job);
    *out = g_steal_pointer(&traffic);
    return NP_OK;
}

void np_traffic_free(np_traffic *traffic)
{
    if (traffic == NULL)
        return;
    for (uint32_t i = 0; i < traffic->phase_count; i++)
        clear_phase(&traffic->phases[i]);
    g_free(traffic->phases);
    g_free(traffic);
}
