/* The steps of `cloud acquire`. Each is saved before the cloud hears of it, and each can be
 * repeated, so a resumed run simply starts at the step that the lease names. */
#include "ops/cloud/acquire.h"

#include "base/units.h"
#include "cloud/renewal.h"
#include "cloud/settings.h"
#include "cloud/sweep.h"
#include "ops/cloud/cost_report.h"
#include "ops/cloud/lease.h"
#include "ops/cloud/readiness.h"
#include "ops/cloud/watchdog.h"
#include <math.h>

/* Every cloud bills at least a minute. */
#define LEAST_BILLED_S 60.0
#define ENDING_PATIENCE_S 600.0
#define ENDING_POLL_S 5.0

static np_status save(np_acquisition *run, np_error *err)
{
    if (run->renewal != NULL)
        run->lease->deadline = np_renewal_deadline(run->renewal);
    return np_store_save_lease(run->context->store, run->lease, err);
}

static np_status check_cancelled(const np_acquisition *run, np_error *err)
{
    return np_pause(0, run->context->progress, err);
}

static uint32_t wanted(const np_acquisition *run)
{
    return run->nodes + run->asked.spare;
}

static np_status order_launch(np_acquisition *run, uint32_t survivors, np_error *err)
{
    np_lease *lease = run->lease;
    g_free(lease->token);
    lease->token = g_uuid_string_random();
    lease->round++;
    lease->before = lease->expected = survivors;
    lease->most = wanted(run) - survivors;
    lease->least = survivors < run->nodes ? run->nodes - survivors : 1;
    lease->launch_deadline = np_renewal_deadline(run->renewal);
    lease->launched_at = np_instant_now();
    lease->confirmed = false;
    return save(run, err);
}

/* An instance holds its place in a reservation or a quota until it is gone, which takes minutes. */
static np_status wait_for_endings(np_acquisition *run, bool *waited, np_error *err)
{
    for (double started = np_clock(); np_clock() - started < ENDING_PATIENCE_S; *waited = true) {
        g_autoptr(GPtrArray) listed = NULL;
        NP_TRY(np_cloud_list(run->cloud, &(np_cloud_query){run->lease->id}, &listed, err));
        g_autoptr(GPtrArray) live = np_instances_live(listed);
        if (live->len == listed->len)
            break;
        np_progress_step(run->context->progress, "waiting for the spares to end", NAN);
        NP_TRY(np_pause(fmin(np_clock() - started, ENDING_POLL_S), run->context->progress, err));
    }
    return NP_OK;
}

/* NP_ENOFIT only if the job cannot be had; a later round that gets no spares goes on without. */
static np_status launch(np_acquisition *run, bool again, np_error *err)
{
    np_lease *lease = run->lease;
    np_launch_order order = {lease->id,   lease->token,  lease->round,           lease->least,
                             lease->most, lease->before, lease->launch_deadline, again};
    np_launched launched = {0};
    np_progress_step(run->context->progress, "launching", NAN);
    np_status status = np_cloud_launch(run->cloud, &order, &launched, err);
    bool waited = false;
    if (status == NP_ENOFIT && lease->round > 1)
        NP_TRY(wait_for_endings(run, &waited, err));
    if (waited)
        status = np_cloud_launch(run->cloud, &order, &launched, err);
    run->launch_unseen = status != NP_OK && launched.unseen;
    if (status == NP_ENOFIT && lease->round > 1)
        np_progress_note(run->context->progress, "no fresh spares: %s", err->message);
    else
        NP_TRY(status);
    if (status == NP_OK && launched.count < order.most)
        np_progress_note(run->context->progress, "got %u of the %u instances asked for",
                         launched.count, order.most);
    lease->confirmed = true;
    lease->timed = status == NP_OK ? launched.timed : lease->timed;
    lease->expected = lease->before + launched.count;
    return save(run, err);
}

static np_snapshot *hosts_of(const np_lease *lease, const GPtrArray *instances)
{
    np_snapshot *hosts = np_snapshot_new(np_date_now());
    for (guint i = 0; i < instances->len; i++) {
        const np_instance *instance = instances->pdata[i];
        if (instance->state != NP_RUNNING)
            continue;
        np_host *host = np_snapshot_host(hosts, np_snapshot_add_host(hosts, instance->host));
        np_pairs_set_all(&host->labels, &instance->hints);
        np_pairs_set(&host->aliases, "instance-id", instance->id);
        np_pairs_set(&host->facts, NP_FACT_LEASE, lease->id);
    }
    return hosts;
}

/* Sets `probed` if nothing fits. */
static np_status probe_and_place(np_acquisition *run, const GPtrArray *instances,
                                 np_snapshot **probed, np_error *err)
{
    g_autoptr(np_job_request) request = NULL;
    NP_TRY(np_job_request_read(run->context, run->options, &request, err));
    np_job_request_offer(request, NULL);
    request->probe = hosts_of(run->lease, instances);
    request->just_rented = true;
    np_status status = np_op_place(run->context, request, &run->placed, err);
    if (status == NP_ENOFIT)
        NP_TRY(np_context_load(run->context, probed, err));
    NP_TRY(check_cancelled(run, err));
    NP_TRY(status);
    const np_placement *placement = run->placed->placement;
    np_lease *lease = run->lease;
    lease->snapshot = np_network_snapshot(placement->network)->id;
    lease->gpus_per_host = placement->gpus_per_host;
    lease->placed_step_seconds = placement->price.seconds;
    if (isnan(lease->given_step_seconds) && isfinite(placement->given.seconds))
        lease->given_step_seconds = placement->given.seconds;
    return NP_OK;
}

/* The running instances that stay: the placement's in rank order, or with none, the usable. */
static GPtrArray *survivors_of(const np_acquisition *run, const GPtrArray *instances,
                               const np_snapshot *probed)
{
    g_autoptr(GHashTable) by_host = g_hash_table_new(g_str_hash, g_str_equal);
    GPtrArray *survivors = g_ptr_array_new();
    for (guint i = 0; i < instances->len; i++) {
        np_instance *instance = instances->pdata[i];
        if (instance->state != NP_RUNNING)
            continue;
        g_hash_table_insert(by_host, instance->host, instance);
        uint32_t host = probed != NULL ? np_snapshot_find_host(probed, instance->host) : NP_NONE;
        if (run->placed == NULL && survivors->len < run->nodes &&
            (host == NP_NONE || np_host_usable(np_snapshot_host(probed, host))))
            g_ptr_array_add(survivors, instance);
    }
    const np_placement *placement = run->placed != NULL ? run->placed->placement : NULL;
    for (uint32_t i = 0; placement != NULL && i < placement->host_count; i++) {
        const np_host *host =
            np_snapshot_host(np_network_snapshot(placement->network), placement->hosts[i]);
        g_ptr_array_add(survivors, g_hash_table_lookup(by_host, host->name));
    }
    return survivors;
}

static bool is_prepaid(const np_acquisition *run, const GPtrArray *instances)
{
    return run->asked.prepaid ||
           (instances->len > 0 && ((const np_instance *)instances->pdata[0])->prepaid);
}

/* Records the fate of every instance but the survivors, and what they have cost. */
static void record_others(np_acquisition *run, const GPtrArray *instances,
                          const GPtrArray *survivors)
{
    np_lease *lease = run->lease;
    g_autoptr(GHashTable) staying = np_instances_by_id(survivors);
    bool prepaid = is_prepaid(run, instances);
    for (guint i = 0; i < instances->len; i++) {
        const np_instance *instance = instances->pdata[i];
        if (g_hash_table_contains(staying, instance->id))
            continue;
        bool kept = prepaid && instance->state != NP_STOPPED;
        np_lease_add(lease, instance->id, instance->host, kept ? NP_FATE_SPARE : NP_FATE_DROPPED);
        lease->spare_seconds +=
            kept ? 0 : fmax(np_instant_now() - lease->launched_at, LEAST_BILLED_S);
    }
}

static np_status release_others(np_acquisition *run, GHashTable *spared, np_error *err)
{
    np_progress_step(run->context->progress, "releasing the spares", NAN);
    return np_cloud_sweep(run->cloud, &(np_sweep){run->lease->id, spared}, NULL, err);
}

/* They go before their replacements come, so that the lease never holds more than was agreed. */
static np_status replace_the_worst(np_acquisition *run, const GPtrArray *instances,
                                   const GPtrArray *survivors, np_error *err)
{
    g_autoptr(GHashTable) spared = np_instances_by_id(survivors);
    record_others(run, instances, survivors);
    run->lease->expected = survivors->len;
    NP_TRY(save(run, err));
    NP_TRY(release_others(run, spared, err));
    NP_TRY(check_cancelled(run, err));
    return order_launch(run, survivors->len, err);
}

static np_status decide(np_acquisition *run, const GPtrArray *instances, const GPtrArray *chosen,
                        np_error *err)
{
    for (guint i = 0; i < chosen->len; i++) {
        const np_instance *instance = chosen->pdata[i];
        np_lease_add(run->lease, instance->id, instance->host, NP_FATE_JOB);
    }
    record_others(run, instances, chosen);
    run->lease->expected = instances->len;
    run->lease->state = NP_LEASE_KEEPING;
    return save(run, err);
}

/* Adds the time since `*since` to one kind, and starts the next. */
static double spend(np_acquisition *run, np_spent kind, double *since)
{
    double seconds = np_clock() - *since;
    run->spent_s[kind] += seconds;
    *since += seconds;
    return seconds;
}

/* Ends with a choice, or with the order for the next round's launch. */
static np_status play_round(np_acquisition *run, double *since, np_error *err)
{
    g_autoptr(GPtrArray) instances = NULL;
    g_autoptr(np_snapshot) probed = NULL;
    np_error failure = {0};
    g_clear_pointer(&run->placed, np_placed_job_free);
    NP_TRY(np_acquisition_wait_until_ready(run, &instances, &failure, err));
    if (failure.status == NP_OK || !np_cloud_has_tags(run->cloud))
        run->lease->expected = instances->len;
    spend(run, NP_SPENT_WAIT, since);
    if (failure.status == NP_OK) {
        np_status status = probe_and_place(run, instances, &probed, err);
        if (status != NP_OK && status != NP_ENOFIT)
            return status;
        np_error_keep_first(&failure, status, err);
    }
    double probing_s = spend(run, NP_SPENT_PROBE, since);
    g_autoptr(GPtrArray) survivors = survivors_of(run, instances, probed);
    bool prepaid = is_prepaid(run, instances);
    /* Without spares the job could have started once the first round's instances answered. */
    if (!prepaid)
        run->lease->probe_seconds +=
            run->nodes *
            (run->lease->round > 1 ? np_instant_now() - run->lease->launched_at : probing_s);
    /* If none answers, the fault is likelier ours than theirs, and fresh ones would not either. */
    if (run->lease->round < run->asked.rounds && !prepaid && survivors->len > 0 &&
        survivors->len < wanted(run))
        return replace_the_worst(run, instances, survivors, err);
    NP_TRY(np_error_pass(&failure, err));
    return decide(run, instances, survivors, err);
}

/* Those of a listing that the lease has chosen to keep; `lost` gets one of the job's that is not
 * among them. */
static GPtrArray *chosen_among(const np_lease *lease, const GPtrArray *instances, const char **lost)
{
    g_autoptr(GHashTable) by_id = np_instances_by_id(instances);
    GPtrArray *chosen = g_ptr_array_new();
    for (guint i = 0; i < lease->instances->len; i++) {
        const np_leased *leased = &g_array_index(lease->instances, np_leased, i);
        np_instance *instance = g_hash_table_lookup(by_id, leased->id);
        if (instance != NULL && leased->fate != NP_FATE_DROPPED)
            g_ptr_array_add(chosen, instance);
        if (leased->fate == NP_FATE_JOB && (instance == NULL || instance->state == NP_STOPPED))
            *lost = leased->id;
    }
    return chosen;
}

/* Makes them candidates again, so that a resumed run chooses afresh. */
static np_status take_choice_back(np_acquisition *run, const GPtrArray *chosen, const char *lost,
                                  np_error *err)
{
    g_autofree char *id = g_strdup(lost);
    np_lease *lease = run->lease;
    NP_TRY(np_cloud_keep(run->cloud, chosen, NP_CANDIDATE, err));
    for (guint i = lease->instances->len; i-- > 0;)
        if (g_array_index(lease->instances, np_leased, i).fate != NP_FATE_DROPPED)
            g_array_remove_index(lease->instances, i);
    lease->state = NP_LEASE_ACQUIRING;
    lease->timed = false; /* a timer that has read "chosen" has ended for good */
    lease->expected = chosen->len;
    NP_TRY(save(run, err));
    return np_error_set(err, NP_EFAILED, "%s ended just as it was to be kept", id);
}

/* Tags the chosen with `keep`, having checked that they are still there. */
static np_status tag_chosen(np_acquisition *run, np_keep keep, np_error *err)
{
    g_autoptr(GPtrArray) instances = NULL;
    const char *lost = NULL;
    NP_TRY(np_acquisition_list(run, false, &instances, err));
    g_autoptr(GPtrArray) chosen = chosen_among(run->lease, instances, &lost);
    bool committed = np_instances_committed(chosen);
    if (committed && keep == NP_CHOSEN)
        return NP_OK;
    if (!committed)
        NP_TRY(lost != NULL ? take_choice_back(run, chosen, lost, err) : check_cancelled(run, err));
    np_progress_step(run->context->progress, "keeping the best", NAN);
    return np_cloud_keep(run->cloud, chosen, keep, err);
}

/* The commit comes last, so that up to then a crash leaves nothing that `gc` would not take. */
static np_status keep(np_acquisition *run, np_error *err)
{
    NP_TRY(tag_chosen(run, NP_CHOSEN, err));
    g_autoptr(GHashTable) spared = np_lease_ids(run->lease, false);
    np_error unreleased = {0};
    if (release_others(run, spared, &unreleased) == NP_OK)
        run->lease->expected = g_hash_table_size(spared);
    NP_TRY(tag_chosen(run, NP_KEPT, err));
    run->lease->state = NP_LEASE_KEPT;
    np_status saved = save(run, err);
    /* Without tags this save is the commit, and `gc` would end a job that started without it. */
    if (saved != NP_OK && !np_cloud_has_tags(run->cloud))
        run->lease->state = NP_LEASE_KEEPING;
    NP_TRY(saved);
    if (unreleased.status != NP_OK)
        return np_error_set(err, NP_EFAILED,
                            "the job's instances are kept, but spares still run: %s\nrelease them "
                            "with: netplace cloud acquire --resume %s",
                            unreleased.message, run->lease->id);
    return NP_OK;
}

static np_status take_steps(np_acquisition *run, np_error *err)
{
    np_lease *lease = run->lease;
    bool again = lease->round > 0;
    double since = np_clock();
    if (lease->round == 0)
        NP_TRY(order_launch(run, 0, err));
    for (; lease->state == NP_LEASE_ACQUIRING; again = false) {
        if (!lease->confirmed)
            NP_TRY(launch(run, again, err));
        spend(run, NP_SPENT_LAUNCH, &since);
        NP_TRY(play_round(run, &since, err));
    }
    np_status status = keep(run, err);
    spend(run, NP_SPENT_KEEP, &since);
    return status;
}

/* `err` holds why. A lease that has committed meanwhile is left whole. */
static np_status release_everything(np_acquisition *run, np_error *err)
{
    np_lease *lease = run->lease;
    np_error failure = {0};
    g_autoptr(GPtrArray) released = np_instances_new();
    np_sweep sweep = {lease->id, .leftovers = true, .expected = lease->expected};
    np_progress_step(run->context->progress, "releasing the instances", NAN);
    lease->state = NP_LEASE_RELEASED;
    if (save(run, &failure) != NP_OK)
        np_progress_note(run->context->progress, "%s", failure.message);
    np_status status = err->status == NP_ENOFIT ? NP_EFAILED : err->status;
    if (np_cloud_sweep(run->cloud, &sweep, released, &failure) != NP_OK)
        return np_error_set(err, NP_EFAILED,
                            "%.400s\nreleasing failed too: %.400s\ntry again with: netplace cloud "
                            "release %s",
                            err->message, failure.message, lease->id);
    g_autoptr(GPtrArray) instances = np_instances_live(released);
    run->emptied = !run->launch_unseen && instances->len >= lease->expected &&
                   (lease->confirmed || !run->resumed);
    return np_error_set(err, status, "%.900s; released %u instances, %s", err->message,
                        instances->len, run->emptied ? "and none is left" : "but more may turn up");
}

/* Capacity is hard to get back, so what has been launched stays unless the user said stop or there
 * is too little of it for the job. */
static np_status wind_up(np_acquisition *run, np_error *err)
{
    np_lease *lease = run->lease;
    g_autoptr(GPtrArray) instances = NULL;
    np_error unlisted;
    bool listed = np_acquisition_list(run, false, &instances, &unlisted) == NP_OK;
    if (listed && np_instances_committed(instances) && lease->state == NP_LEASE_KEEPING)
        return np_error_set(err, NP_EFAILED,
                            "%.800s\nthe chosen instances are kept; finish with: netplace cloud "
                            "acquire --resume %s",
                            err->message, lease->id);
    bool first_launch = lease->round <= 1 && !lease->confirmed;
    /* A provider command can succeed with too few, where a cloud would refuse. */
    bool too_few = !np_cloud_has_tags(run->cloud) && lease->round == 1 && lease->confirmed &&
                   lease->snapshot == 0 && lease->expected < run->nodes && !run->resumed;
    bool nothing =
        listed && instances->len == 0 && first_launch && !run->resumed && !run->launch_unseen;
    if (np_progress_cancelled(run->context->progress))
        np_error_write(err, NP_EINTERRUPTED, "interrupted");
    if (err->status == NP_EINTERRUPTED || (first_launch && err->status == NP_ENOFIT) || too_few ||
        nothing)
        return release_everything(run, err);
    if (save(run, &unlisted) != NP_OK)
        np_progress_note(run->context->progress, "%s", unlisted.message);
    g_autofree char *held =
        np_cost_report_held(run, listed && !run->launch_unseen ? instances->len : wanted(run));
    return np_error_set(err, err->status, "%.550s\n%s", err->message, held);
}

static np_status acquire(np_acquisition *run, np_error *err)
{
    np_lease *lease = run->lease;
    double hold_s = run->asked.hold;
    if (lease->state == NP_LEASE_KEPT) {
        g_autoptr(GHashTable) spared = np_lease_ids(lease, false);
        return release_others(run, spared, err);
    }
    if (!run->resumed) {
        NP_TRY(np_store_lock_lease(run->context->store, lease->id, 0, &run->lock, err));
        lease->deadline = np_deadline_after(hold_s);
    }
    NP_TRY(np_renewal_start(run->cloud, lease->id, lease->deadline, hold_s, &run->renewal, err));
    np_status status = take_steps(run, err);
    lease->deadline = np_renewal_stop(g_steal_pointer(&run->renewal));
    return status == NP_OK || lease->state == NP_LEASE_KEPT ? status : wind_up(run, err);
}

/* A disk that is set to outlive its instance comes free minutes after the job could start. */
static bool spares_leave_costs(np_acquisition *run)
{
    if (!np_cloud_has_tags(run->cloud))
        return false;
    g_autoptr(GPtrArray) listed = NULL;
    g_autoptr(GHashTable) kept = np_lease_ids(run->lease, false);
    np_cloud_query query = {run->lease->id, .leftovers = true};
    np_error unlisted;
    return np_cloud_list(run->cloud, &query, &listed, &unlisted) != NP_OK ||
           np_sweep_finds_costs(&(np_sweep){.spared = kept, .committed = true}, listed);
}

np_status np_acquisition_run(np_acquisition *run, np_error *err)
{
    np_watchdog *watchdog = NULL;
    if (run->lease->state != NP_LEASE_KEPT)
        NP_TRY(check_cancelled(run, err));
    if (!run->asked.no_watchdog)
        NP_TRY(np_watchdog_start(run, &watchdog, err));
    np_status status = acquire(run, err);
    np_watchdog_let_go(watchdog, status == NP_OK ? watchdog != NULL && spares_leave_costs(run)
                                                 : run->lease->round > 0 && !run->emptied);
    return status;
}

np_status np_acquisition_hosts(np_acquisition *run, np_snapshot **snapshot, GArray **order,
                               np_error *err)
{
    const np_lease *lease = run->lease;
    g_autofree char *cluster = NULL;
    if (run->placed != NULL) {
        *snapshot = np_snapshot_ref(np_network_snapshot(run->placed->placement->network));
    } else {
        NP_TRY(np_store_cluster_of(run->context->store, lease->snapshot, &cluster, err));
        NP_TRY(np_store_load(run->context->store, cluster, lease->snapshot, snapshot, err));
    }
    *order = g_array_new(false, false, sizeof(uint32_t));
    for (guint i = 0; i < lease->instances->len; i++) {
        const np_leased *leased = &g_array_index(lease->instances, np_leased, i);
        if (leased->fate != NP_FATE_JOB)
            continue;
        uint32_t host = np_snapshot_find_host(*snapshot, leased->host ?: "");
        if (host == NP_NONE)
            return np_error_set(err, NP_ESTORE, "the lease's snapshot lacks %s", leased->id);
        g_array_append_val(*order, host);
    }
    return NP_OK;
}
