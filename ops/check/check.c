#include "ops/check/check.h"

#include "base/hostfile.h"
#include "base/units.h"
#include "matrix/choice.h"
#include "matrix/history/baseline.h"
#include "matrix/history/match.h"
#include "ops/check/steps.h"
#include "ops/probe/prior.h"
#include "ops/probe/probe.h"
#include "prober/plan/survey.h"
#include "sql/access.h"
#include <math.h>
#include <string.h>

const np_option_group np_check_options = {
    "The check",
    (const np_option[]){
        {"hosts", NP_OPTION_TEXT, "FILE|LIST", NULL,
         "the hosts to check; by default the Slurm allocation, or else the snapshot's",
         .local = true},
        {"busy", NP_OPTION_TEXT, "FILE|LIST", NULL,
         "hosts that run jobs, besides those that are found to", .local = true},
        {"max-time", NP_OPTION_DURATION, "TIME", "5min", "start no round after this long",
         NP_INTO(np_check_request, max_time_s)},
        {"max-bytes", NP_OPTION_BYTES, "SIZE", NULL, "send about this much at most",
         NP_INTO(np_check_request, max_bytes)},
        {"forget-after", NP_OPTION_DURATION, "TIME", "24h",
         "drop a host that is no longer listed once it has not been measured for this long",
         NP_INTO(np_check_request, forget_after_s)},
        {0},
    },
};

typedef struct {
    np_snapshot *snapshot;
    uint32_t *inner_host;
    np_guard *guard;
} watch;

typedef struct {
    np_context *context;
    const np_check_request *request;
    np_launch_settings launch; /* the request's, completed from the last snapshot */
    double started;
    np_lock *lock;
    np_snapshot *live; /* the listed hosts */
    np_snapshot *last;

    np_engine *engine;
    watch early; /* before MPI or NCCL starts; empty with TCP */
    watch watch;
    char **spared; /* the early guard's reasons, for each live host */
    np_run *windows[NP_WATCH_WINDOWS];
} session;

static void watch_clear(watch *self)
{
    np_guard_free(self->guard);
    np_snapshot_unref(self->snapshot);
    g_free(self->inner_host);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(watch, watch_clear)

static void session_clear(session *self)
{
    watch_clear(&self->early);
    watch_clear(&self->watch);
    np_engine_close(self->engine);
    np_lock_release(self->lock);

    for (int i = 0; i < NP_WATCH_WINDOWS; i++)
        np_run_unref(self->windows[i]);
    g_free(self->spared);
    np_snapshot_unref(self->live);
    np_snapshot_unref(self->last);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(session, session_clear)

/* Leaves `last` NULL for hosts that were never probed. */
static np_status find_last(session *self, np_error *err)
{
    np_context *context = self->context;
    uint32_t count = self->live->hosts->len;
    NP_TRY(count > 0 ? np_context_choose_like(context, self->live, err)
                     : np_context_settle(context, err));
    if (context->cluster == NULL)
        NP_TRY(np_context_choose_for(context, self->live, err));
    NP_TRY(np_context_lock(context, "check", 0, &self->lock, err));
    np_status status = np_context_load(context, &self->last, err);
    if (status != NP_OK)
        return status == NP_ENOTFOUND && count > 0 ? NP_OK : status;
    for (uint32_t host = 0; count == 0 && host < self->last->hosts->len; host++)
        np_snapshot_add_host(self->live, np_snapshot_host(self->last, host)->name);
    if (self->last->fabric == NULL || self->last->fabric->kind != NP_FABRIC_TREE)
        return np_error_set(err, NP_EINVAL,
                            "the newest snapshot of cluster %s has no tree of links to check; run "
                            "netplace probe first",
                            context->cluster);
    return NP_OK;
}

static np_status start_watch(session *self, np_engine *engine, watch *out, np_error *err)
{
    out->snapshot = self->last == NULL
                        ? np_snapshot_ref(self->live)
                        : np_check_extend(self->last, self->live, self->request->forget_after_s);
    NP_TRY(np_store_apply_labels(self->context->store, self->context->cluster, out->snapshot, err));
    out->inner_host = np_same_hosts(out->snapshot, self->live);
    np_guard *guard = out->guard =
        np_guard_new(engine, np_agents_inspect, out->snapshot, out->inner_host);
    guard->shared_machine = np_hosts_share_a_machine(self->live);
    guard->deadline = self->started + self->request->max_time_s;
    if (!isnan(self->request->max_bytes))
        guard->max_bytes = self->request->max_bytes;
    for (uint32_t host = 0; self->spared != NULL && host < guard->engine.host_count; host++)
        if (out->inner_host[host] != NP_NONE)
            guard->busy[host] = g_strdup(self->spared[out->inner_host[host]]);
    return np_check_mark_busy(self->context, self->request->busy, guard, err);
}

/* Looks for jobs, and watches their traffic for as long as there is any. Where no TCP connection
 * tells how long the job waits, pings do, unless they would start MPI or NCCL beside it. */
static np_status watch_jobs(session *self, np_guard *guard, np_error *err)
{
    NP_TRY(np_guard_look(guard, err));
    bool moves = false;
    for (uint32_t host = 0; self->last != NULL && host < guard->engine.host_count; host++)
        moves |= guard->busy[host] != NULL && guard->inner_host[host] != NP_NONE;
    for (int i = 0; moves && i < NP_WATCH_WINDOWS && np_clock() < guard->deadline; i++) {
        np_progress_step(self->context->progress, "watching the running jobs", NAN);
        self->windows[i] = np_run_new(NP_RUN_CHECK, "", "", 0);
        NP_TRY(np_agents_watch(guard->inner, self->windows[i], err));
        g_auto(np_job_window) window = np_job_window_read(guard->snapshot, self->windows[i]);
        moves = np_job_window_mark_busy(&window, guard);
        if (moves && !np_job_window_is_tcp(&window) && guard != self->early.guard)
            NP_TRY(np_ping_busy_ports(guard, self->windows[i], err));
    }
    return self->windows[0] != NULL ? np_guard_look(guard, err) : NP_OK;
}

/* Merely starting NCCL takes GPU memory and runs an all-reduce, so jobs are found before that. */
static np_status spare_busy_hosts(void *data, np_engine *engine, char *const **reasons,
                                  np_error *err)
{
    session *self = data;
    NP_TRY(start_watch(self, engine, &self->early, err));
    NP_TRY(watch_jobs(self, self->early.guard, err));
    *reasons = self->spared = g_new0(char *, engine->host_count);
    for (uint32_t host = 0; host < self->early.snapshot->hosts->len; host++)
        if (self->early.inner_host[host] != NP_NONE)
            self->spared[self->early.inner_host[host]] = self->early.guard->busy[host];
    return NP_OK;
}

static np_status start_agents(session *self, np_error *err)
{
    NP_TRY(np_agents_start_sparing(self->live, &self->launch, self->context->progress,
                                   spare_busy_hosts, self, &self->engine, err));
    return start_watch(self, self->engine, &self->watch, err);
}

/* With a watch over the live hosts alone. */
static np_status probe_all(session *self, const char *why, cJSON **report, np_error *err)
{
    np_context *context = self->context;
    g_autoptr(np_fabric) declared = NULL;
    NP_TRY(np_probe_prior(context, NULL, self->live, &declared, err));
    np_guard *guard = self->watch.guard;
    np_survey_settings settings = {.shared_machine = guard->shared_machine, .seed = g_random_int()};
    g_autoptr(np_survey) survey = np_survey_new(&guard->engine, &settings, context->progress);
    if (declared != NULL)
        np_survey_declare(survey, declared);
    NP_TRY(np_guard_look(guard, err));
    for (uint32_t host = 0; host < self->live->hosts->len; host++)
        if (guard->busy[host] != NULL)
            return np_error_set(err, NP_EFAILED,
                                "checked nothing: %s is busy (%s), and which links it shares is "
                                "not known yet; run netplace probe while no job runs",
                                np_snapshot_host(self->live, host)->name, guard->busy[host]);
    if (np_survey_run(survey, err) != NP_OK)
        return np_error_prefix(err, "the whole network must be probed");
    if (np_progress_cancelled(context->progress))
        return np_error_set(err, NP_EINTERRUPTED, "interrupted; nothing was stored");
    g_autoptr(np_snapshot) snapshot = np_surveyed_snapshot(survey, self->live, false);
    np_snapshot_note(snapshot, "%s", why);
    NP_TRY(np_context_save(context, snapshot, err));
    *report = np_first_check_report(guard, snapshot, context->cluster);
    return NP_OK;
}

static np_status check_first_time(session *self, cJSON **report, np_error *err)
{
    NP_TRY(start_agents(self, err));
    return probe_all(self,
                     "These hosts had no snapshot, so they were probed, and nothing was compared.",
                     report, err);
}

/* A probe loads every link, so it waits for a sound and idle cluster. */
static bool should_probe(const np_check *check)
{
    const np_snapshot *snapshot = check->snapshot;
    const np_fabric *fabric = snapshot->fabric;
    bool unplaced = false;
    bool hindered = check->guard->state != NP_GUARD_OPEN;
    for (guint i = 0; i < check->changes->len; i++)
        hindered |= g_array_index(check->changes, np_change, i).worse;
    for (uint32_t link = 0; link < np_fabric_link_count(fabric); link++)
        hindered |= check->links[link] == NP_LINK_UNCONFIRMED;
    for (uint32_t host = 0; host < snapshot->hosts->len; host++) {
        hindered |= check->guard->busy[host] != NULL;
        unplaced |= fabric->ports[np_fabric_port(fabric, host, 0)].parent == NP_NONE &&
                    np_snapshot_host(snapshot, host)->health <= NP_SLOW;
    }
    return unplaced && !hindered;
}

/* If this fails, the check that came before it still stands. */
static void place_new_hosts(session *self, cJSON **report)
{
    g_clear_pointer(&self->last, np_snapshot_unref);
    g_auto(watch) checked = self->watch;
    self->watch = (watch){0};
    cJSON *probed = NULL;
    np_error failure;
    np_status status = start_watch(self, self->engine, &self->watch, &failure);
    if (status == NP_OK) {
        self->watch.guard->bytes = checked.guard->bytes;
        status = probe_all(self,
                           "No known link was degraded, and all hosts were then probed to "
                           "place the new ones.",
                           &probed, &failure);
    }
    if (status != NP_OK) {
        np_progress_note(self->context->progress, "New hosts were not placed: %s", failure.message);
        return;
    }
    cJSON_Delete(*report);
    *report = probed;
}

/* Where all hosts are containers on one machine, starting their shells together costs a running job
 * more than the flows do. */
static bool is_one_machine(const np_snapshot *last)
{
    const char *kernel = np_pairs_get(&np_snapshot_host(last, 0)->facts, "boot-id");
    bool one = kernel != NULL;
    for (uint32_t host = 1; host < last->hosts->len; host++)
        one &= g_strcmp0(np_pairs_get(&np_snapshot_host(last, host)->facts, "boot-id") ?: kernel,
                         kernel) == 0;
    return one;
}

static np_status require_like(const np_engine *engine, const np_matrix *matrix, np_error *err)
{
    const np_snapshot *snapshot = np_matrix_snapshot(matrix);
    np_matrix_choice then = np_matrix_chosen(matrix, NP_BANDWIDTH);
    uint32_t rails = snapshot->fabric != NULL ? snapshot->fabric->rail_count : 0;
    g_autofree char *now =
        np_choice_describe((np_matrix_choice){engine->transport, engine->gpus, engine->streams});
    g_autofree char *before = then.transport != NULL ? np_choice_describe(then) : g_strdup(now);
    if (strcmp(now, before) == 0 && rails == engine->rail_count)
        return NP_OK;
    return np_error_set(err, NP_EINVAL,
                        "snapshot %" G_GINT64_FORMAT " (%s; %u rails) cannot be compared with this "
                        "check (%s; %u rails); use the flags that it was taken with, or run "
                        "netplace probe for a new baseline",
                        snapshot->id, before, rails, now, engine->rail_count);
}

static np_status check_again(session *self, cJSON **report, np_error *err)
{
    np_context *context = self->context;
    np_cluster_entry cluster;
    NP_TRY(np_store_cluster(context->store, context->cluster, &cluster, err));
    g_autoptr(GPtrArray) history =
        g_ptr_array_new_with_free_func((GDestroyNotify)np_snapshot_unref);
    guint origin_at = 0;
    NP_TRY(np_check_history(context, self->last, cluster.baseline, history, &origin_at, err));
    g_autoptr(np_matrix) last = np_matrix_new(self->last, NULL);
    g_autoptr(np_matrix) reference = np_matrix_new(history->pdata[origin_at], NULL);
    g_autoptr(np_matrix) oldest = origin_at > 0 ? np_matrix_new(history->pdata[0], NULL) : NULL;

    /* The engine would otherwise choose afresh, and its samples might not be like the old ones. */
    self->launch.streams = self->launch.streams ?: np_matrix_chosen(last, NP_BANDWIDTH).streams;
    if (self->launch.logins == 0 && is_one_machine(self->last))
        self->launch.logins = 1;
    NP_TRY(start_agents(self, err));
    NP_TRY(require_like(self->engine, last, err));
    NP_TRY(require_like(self->engine, reference, err));

    np_snapshot *snapshot = self->watch.snapshot;
    g_autofree double *baseline = np_baseline_rates(snapshot, history, self->request->tolerance);
    g_auto(np_check) check = {self->watch.guard,        snapshot,       baseline,         reference,
                              self->request->tolerance, g_random_int(), context->progress};
    if (self->early.guard != NULL)
        check.readings = np_activity_readings(self->early.guard->activity);
    else
        NP_TRY(watch_jobs(self, check.guard, err));
    memcpy(check.windows, self->windows, sizeof check.windows);
    check.last = self->last;
    check.oldest = oldest;
    NP_TRY(np_check_run(&check, err));
    g_autofree char *origin = g_strdup_printf("%" G_GINT64_FORMAT, np_snapshot_origin(self->last));
    np_pairs_set(&check.run->facts, NP_ORIGIN_FACT, origin);
    NP_TRY(np_context_save(context, snapshot, err));
    np_check_date_changes(context, &check);
    *report = np_check_report(&check, context->cluster, cluster.baseline);
    if (should_probe(&check))
        place_new_hosts(self, report);
    return NP_OK;
}

np_status np_read_busy_hosts(const np_options *options, GArray **out, np_error *err)
{
    const char *list = np_options_text(options, "busy");
    if (np_options_hosts(options, "busy") != NULL)
        *out = g_array_ref(np_options_hosts(options, "busy"));
    else if (list != NULL && np_hostfile_read_any(list, NULL, out, err) != NP_OK)
        return np_error_prefix(err, "--busy");
    return NP_OK;
}

np_status np_check_request_read(const np_options *options, np_check_request *out, np_error *err)
{
    *out = (np_check_request){.launch = np_launch_settings_read(options)};
    np_options_bind(options, &np_check_options, out);
    NP_TRY(np_thinning_read(options, &out->thinning, err));
    NP_TRY(np_tolerance_read(options, &out->tolerance, err));
    NP_TRY(np_probe_listed_hosts(options, &out->hosts, err));
    return np_read_busy_hosts(options, &out->busy, err);
}

void np_check_request_clear(np_check_request *request)
{
    g_clear_pointer(&request->hosts, np_snapshot_unref);
    g_clear_pointer(&request->busy, g_array_unref);
}

np_status np_op_check(np_context *context, const np_check_request *request, cJSON **report,
                      np_error *err)
{
    if (context->snapshot_id != 0)
        return np_error_set(err, NP_EINVAL,
                            "a check extends the newest snapshot; to compare with another, pin it "
                            "with netplace history --pin");
    g_auto(session) self = {context, request, request->launch, np_clock(),
                            .live = np_snapshot_ref(request->hosts)};
    NP_TRY(find_last(&self, err));
    NP_TRY(self.last != NULL ? check_again(&self, report, err)
                             : check_first_time(&self, report, err));
    cJSON_AddNumberToObject(*report, "seconds", round(1000 * (np_clock() - self.started)) / 1000);

    /* An alarm matters more than a tidy store. */
    size_t deleted = 0;
    np_error failure;
    if (np_history_thin(context, &request->thinning, np_date_now(), &deleted, &failure) != NP_OK)
        np_progress_note(context->progress, "History was not thinned: %s", failure.message);
    return NP_OK;
}
