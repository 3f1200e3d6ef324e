/* Turns a request into the placer's terms, and runs the search that its mode asks for. */
#include "ops/place/steps.h"

#include "base/units.h"
#include "matrix/listed.h"
#include "placer/repair/moves.h"
#include <string.h>

#define MAX_QUICK_RANKS 65536

/* Fills `slots`, by the snapshot's host. */
static np_status offer_hosts(np_placing *work, uint32_t *slots, np_error *err)
{
    const np_snapshot *snapshot = np_network_snapshot(work->network);
    np_place_request *search = &work->search;
    g_autofree bool *seen = g_new0(bool, snapshot->hosts->len + 1);
    g_free(work->offered);
    search->offered = work->offered = g_new0(uint32_t, snapshot->hosts->len + 1);
    work->unknown_count = 0;
    char **names = work->request->hosts;
    g_autofree uint32_t *hosts = np_listed_match(snapshot, names, g_strv_length(names));
    for (uint32_t i = 0; names[i] != NULL; i++) {
        uint32_t host = hosts[i];
        if (host == NP_NONE && work->unknown_count++ == 0)
            work->first_unknown = names[i];
        if (host != NP_NONE && work->request->slots != NULL)
            slots[host] = work->request->slots[i];
        if (host != NP_NONE && !seen[host])
            seen[work->offered[search->offered_count++] = host] = true;
    }
    if (search->offered_count == 0 && work->request->mode != NP_PLACE_REPAIR)
        return np_error_set(err, NP_EINVAL,
                            "the snapshot has no host %.255s, nor any other that is listed; add "
                            "--probe to measure them",
                            work->first_unknown ?: "on offer");
    return NP_OK;
}

/* The commonest count, so that one host with a GPU missing does not shrink the job. */
static uint32_t usual_gpu_count(const np_snapshot *snapshot, const np_place_request *request)
{
    uint32_t hosts_with[NP_MAX_GPUS_PER_HOST + 1] = {0}, usual = 0;
    uint32_t count = request->offered != NULL ? request->offered_count : snapshot->hosts->len;
    for (uint32_t i = 0; i < count; i++) {
        const np_host *host =
            np_snapshot_host(snapshot, request->offered != NULL ? request->offered[i] : i);
        uint32_t gpus = MIN(host->gpu_count, NP_MAX_GPUS_PER_HOST);
        if (gpus > 0 && ++hosts_with[gpus] + (gpus > usual) > hosts_with[usual])
            usual = gpus;
    }
    return usual;
}

/* A step waits for its slowest rank. NULL where no host that the job may use has a known GPU. */
static const np_gpu_type *slowest_gpu(const np_snapshot *snapshot, const np_place_request *request)
{
    const char *wanted = request->constraints.gpu_model, *last = NULL;
    const np_gpu_type *slowest = NULL;
    uint32_t count = request->offered != NULL ? request->offered_count : snapshot->hosts->len;
    for (uint32_t i = 0; i < count; i++) {
        const np_host *host =
            np_snapshot_host(snapshot, request->offered != NULL ? request->offered[i] : i);
        const char *model = host->gpu_count > 0 ? host->gpus[0].model : NULL;
        if (model == NULL || g_strcmp0(model, last) == 0 ||
            (wanted != NULL && strcasestr(model, wanted) == NULL))
            continue;
        last = model;
        const np_gpu_type *type = np_gpu_type_find(model);
        if (type != NULL && (slowest == NULL || type->teraflops < slowest->teraflops))
            slowest = type;
    }
    return slowest;
}

/* GPUs of other makers are not detected, but they come with RDMA and several to a host. */
static bool runs_on_processors(const np_network *network, const np_job_spec *spec, uint32_t gpus)
{
    const char *transport = np_matrix_chosen(np_network_matrix(network), NP_BANDWIDTH).transport;
    return np_network_snapshot(network)->evidence.loaded && g_strcmp0(transport, "tcp") == 0 &&
           gpus == 0 && spec->gpu == NULL && spec->gpus_per_host <= 1 &&
           spec->ranks <= (spec->hosts ?: spec->ranks);
}

/* A step was measured on the order that the user names, or else on the first usable hosts. */
static np_status calibrate(np_placing *work, double step_s, np_error *err)
{
    const np_snapshot *snapshot = np_network_snapshot(work->network);
    const np_place_request *search = &work->search;
    uint32_t size = search->job->host_count, found = 0;
    uint32_t count = search->offered != NULL ? search->offered_count : snapshot->hosts->len;
    char **running = work->request->running;
    g_autofree uint32_t *hosts =
        running != NULL ? np_listed_match(snapshot, running, size) : g_new0(uint32_t, size);
    for (uint32_t i = 0; running == NULL && i < count && found < size; i++) {
        hosts[found] = search->offered != NULL ? search->offered[i] : i;
        found += np_host_usable(np_snapshot_host(snapshot, hosts[found]));
    }
    if (running == NULL && found < size)
        return NP_OK; /* the search says what is lacking */
    return np_place_calibrate(work->network, search, hosts, step_s, work->placed->job, err);
}

/* Whether a server may run it beside its long work. */
static bool is_quick(const np_job_request *request, uint32_t usual_gpus)
{
    uint64_t gpus = request->job.spec.gpus_per_host ?: MAX(usual_gpus, 1);
    return request->search.effort == NP_EFFORT_LEVEL_FAST && request->mode != NP_PLACE_REPAIR &&
           MAX(gpus * request->job.spec.hosts, request->job.spec.ranks) <= MAX_QUICK_RANKS;
}

np_status np_placing_describe(np_placing *work, np_network *network, np_job_spec *out,
                              np_error *err)
{
    const np_job_request *request = work->request;
    const np_snapshot *snapshot = np_network_snapshot(network);
    g_clear_pointer(&work->network, np_network_unref);
    work->network = np_network_ref(network);
    g_strfreev(work->running);

    /* A record has the names that its hosts had, and one that has left must not pass for another.
     */
    work->running = request->running != NULL && request->owns_running
                        ? np_listed_respell(snapshot, request->running)
                        : g_strdupv(request->running);
    work->search = request->search;
    work->search.now = np_date_now();
    work->search.progress = work->context->progress;
    g_autofree uint32_t *slots = g_new0(uint32_t, snapshot->hosts->len + 1);
    if (request->hosts != NULL)
        NP_TRY(offer_hosts(work, slots, err));
    uint32_t gpus = usual_gpu_count(snapshot, &work->search);
    if (request->slots != NULL && request->job.spec.gpus_per_host == 0)
        gpus = np_listed_share_slots(slots, request->job.spec.hosts, gpus, work->offered,
                                     &work->search.offered_count, work->search.progress)
                   ?: gpus;
    if (work->context->server != NULL && !is_quick(request, gpus))
        NP_TRY(np_context_await_turn(work->context, err));
    *out = np_described_job_spec(&request->job, gpus);
    out->gpu = slowest_gpu(snapshot, &work->search) ?: out->gpu;
    if (out->backend == NP_ANY_BACKEND &&
        runs_on_processors(network, out, usual_gpu_count(snapshot, &work->search)))
        out->backend = NP_BACKEND_GLOO;
    return np_job_fit_fabric(snapshot->fabric, &work->search.torus, out, err);
}

np_status np_placing_prepare(np_placing *work, np_network *network, np_error *err)
{
    const np_job_request *request = work->request;
    np_job_spec spec;
    NP_TRY(np_placing_describe(work, network, &spec, err));
    np_job **job = &work->placed->job;
    g_clear_pointer(job, np_job_free);
    NP_TRY(np_job_new(&spec, job, err));
    work->search.job = *job;
    if (request->running != NULL && g_strv_length(request->running) != (*job)->host_count)
        return np_error_set(err, NP_EINVAL, "the job has %u hosts, but --nodes is %u",
                            g_strv_length(request->running), (*job)->host_count);
    double step_s = request->job.measured_step_s;
    return step_s > 0 ? calibrate(work, step_s, err) : NP_OK;
}

np_status np_placing_look_around(np_placing *work, np_error *err)
{
    const np_job_request *request = work->request;
    np_context *context = work->context;
    np_occupant job = {
        .tenant = np_job_request_tenant(context, request),
        .replaces = request->replaces,
        .own = request->owns_running ? (const char *const *)work->running : NULL,
        .any_tenant = request->tenant == NULL && !context->confined,
    };
    np_occupancy_clear(&work->occupancy);
    if (context->store != NULL && !request->just_rented)
        NP_TRY(np_occupancy_load(context, work->network, &job, &work->occupancy, err));
    work->search.unavailable = work->occupancy.unavailable;
    work->search.others_gbit = work->occupancy.others_gbit;
    return NP_OK;
}

/* Every rank stays whose host the job may still have. */
static np_status place_around(np_placing *work, np_error *err)
{
    const np_place_request *search = &work->search;
    const np_snapshot *snapshot = np_network_snapshot(work->network);
    g_autofree bool *offered = np_mark_hosts(snapshot, (const char *const *)work->request->hosts);
    g_autofree uint32_t *kept = g_new(uint32_t, search->job->host_count);
    for (uint32_t i = 0; i < search->job->host_count; i++) {
        uint32_t host = np_snapshot_find_host(snapshot, work->running[i]);
        bool stays = host != NP_NONE && np_host_usable(np_snapshot_host(snapshot, host)) &&
                     (offered == NULL || offered[host]) &&
                     (search->unavailable == NULL || !search->unavailable[host]);
        kept[i] = stays ? host : NP_NONE;
    }
    return np_place_around(work->network, search, kept, &work->placed->placement, err);
}

static np_status run_placer(np_placing *work, np_error *err)
{
    const np_job_request *request = work->request;
    np_placed_job *placed = work->placed;
    if (request->mode == NP_PLACE_AROUND)
        return place_around(work, err);
    if (request->mode == NP_PLACE_AFRESH) {
        NP_TRY(np_place(work->network, &work->search, &placed->placement, err));
        return np_advise_wait(&work->search, &request->wait, placed->placement, &placed->advice,
                              err);
    }
    g_autofree bool *spares =
        np_mark_hosts(np_network_snapshot(work->network), (const char *const *)request->spares);
    np_place_request search = work->search;
    search.own_spares = spares;
    np_repair_request repair = {(const char *const *)work->running, request->migrations,
                                request->migrate};
    NP_TRY(np_repair_job(work->network, &search, &repair, &placed->repair, err));
    placed->placement = placed->repair->placement;
    return NP_OK;
}

static char *describe_unknown(const np_placing *work)
{
    return g_strdup_printf("never measured: %.255s%s (%u of the %u listed hosts)",
                           work->first_unknown, work->unknown_count > 1 ? " and others" : "",
                           work->unknown_count, work->unknown_count + work->search.offered_count);
}

/* Adds what the placer does not know to its refusal. */
static np_status explain_no_fit(const np_placing *work, np_error *err)
{
    const np_place_request *search = &work->search;
    if (work->occupancy.outside_pools > 0)
        np_error_write(err, NP_ENOFIT, "%s; pools keep tenant %s off %u hosts, which count as held",
                       err->message, np_job_request_tenant(work->context, work->request),
                       work->occupancy.outside_pools);
    if (work->unknown_count > 0) {
        g_autofree char *unknown = describe_unknown(work);
        np_error_write(err, NP_ENOFIT, "%s; %s", err->message, unknown);
    }
    uint32_t all = search->offered != NULL ? search->offered_count
                                           : np_network_snapshot(work->network)->hosts->len;
    if (work->request->mode == NP_PLACE_AFRESH &&
        (uint64_t)search->job->host_count + search->constraints.spares > all)
        err->reason = NP_REASON_NEVER_FITS;
    return NP_ENOFIT;
}

void np_placing_drop_placement(np_placed_job *placed)
{
    if (placed->repair == NULL)
        np_placement_free(placed->placement);
    g_clear_pointer(&placed->repair, np_repair_free);
    placed->placement = NULL;
}

static void note_memory(const np_job *job, np_placement *placement)
{
    if (np_job_fits_memory(job))
        return;
    g_ptr_array_add(placement->notes,
                    g_strdup_printf("This layout does not fit: it needs about %s of memory on each "
                                    "GPU, and the %s has %.0f GiB.",
                                    np_quantity(job->memory_bytes, NP_BYTES).text, job->gpu->name,
                                    job->gpu->memory_gib));
}

np_status np_placing_search(np_placing *work, np_error *err)
{
    np_placing_drop_placement(work->placed);
    NP_TRY(np_placing_look_around(work, err));
    if (work->request->reserve)
        NP_TRY(np_placing_admit(work, &(int64_t){0}, err));
    np_status status = run_placer(work, err);
    NP_TRY(status == NP_ENOFIT ? explain_no_fit(work, err) : status);
    np_placement *placement = work->placed->placement;
    np_occupancy_hide(placement, work->occupancy.unavailable);
    note_memory(work->placed->job, placement);
    if (work->unknown_count > 0) {
        g_autofree char *unknown = describe_unknown(work);
        g_ptr_array_add(placement->notes,
                        g_strdup_printf("Left out as %s; --probe measures them.", unknown));
    }
    return NP_OK;
}
