#include "ops/cloud/leases.h"

#include "base/units.h"
#include "cloud/settings.h"
#include "cloud/sweep.h"
#include "ops/cloud/lease.h"
#include <math.h>
#include <string.h>

#define LOCK_WAIT_S 2.0

typedef struct {
    bool dry_run, gone;
} release_settings;

const np_option_group np_gc_options = {
    "Releasing",
    (const np_option[]){
        {"dry-run", NP_OPTION_FLAG, NULL, NULL, "say what would be released, and release nothing",
         NP_INTO(release_settings, dry_run)},
        {0},
    },
};

const np_option_group np_release_lease_options = {
    "Ended instances",
    (const np_option[]){
        {"gone", NP_OPTION_FLAG, NULL, NULL,
         "close a lease whose instances are not listed, since they were ended some other way",
         NP_INTO(release_settings, gone)},
        {0},
    },
};

typedef struct {
    np_context *context;
    const np_options *options;
    cJSON *result;
    release_settings asked;
} lease_work;

/* A lease that only its tags tell of has no `provider`, and is never saved. */
typedef np_status visitor(const lease_work *work, np_cloud *cloud, np_lease *lease, np_error *err);

static release_settings read_settings(const np_options *options)
{
    release_settings asked;
    np_options_bind(options, &np_gc_options, &asked);
    np_options_bind(options, &np_release_lease_options, &asked);
    return asked;
}

static const char *chosen_provider(const np_options *options)
{
    return np_options_text(options, "provider")
               ?: (np_options_given(options, "provider-command") ? "exec" : NULL);
}

static np_status visit_stored(const lease_work *work, np_lease *lease, visitor *visit,
                              np_error *err)
{
    g_autoptr(np_cloud) cloud = NULL;
    NP_TRY(np_lease_open_cloud(work->context, lease, work->options, &cloud, err));
    return visit(work, cloud, lease, err) == NP_OK ? NP_OK : np_error_prefix(err, "%s", lease->id);
}

static np_status visit_tagged(const lease_work *work, GHashTable *visited, visitor *visit,
                              np_error *err)
{
    g_autoptr(np_cloud) cloud = NULL;
    g_autoptr(GPtrArray) listed = NULL;
    NP_TRY(np_cloud_open(work->options, work->context->progress, &cloud, err));
    NP_TRY(np_cloud_list(cloud, &(np_cloud_query){.leftovers = true}, &listed, err));
    np_error first = {0};
    for (guint i = 0; i < listed->len; i++) {
        const char *id = ((np_instance *)listed->pdata[i])->lease;
        if (np_lease_id_check(id, err) != NP_OK || !g_hash_table_add(visited, g_strdup(id)))
            continue;
        g_autoptr(np_lease) lease = np_lease_new(id);
        if (visit(work, cloud, lease, err) != NP_OK)
            np_error_keep_first(&first, np_error_prefix(err, "%s", id), err);
    }
    return np_error_pass(&first, err);
}

static np_status visit_all(const lease_work *work, bool settled_too, visitor *visit, np_error *err)
{
    const char *provider = chosen_provider(work->options);
    g_autoptr(GPtrArray) leases = NULL;
    g_autoptr(GHashTable) visited = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    NP_TRY(np_store_leases(work->context->store, &leases, err));
    np_error first = {0};
    for (guint i = 0; i < leases->len; i++) {
        np_lease *lease = leases->pdata[i];
        if ((provider != NULL && strcmp(provider, lease->provider) != 0) ||
            (lease->settled && !settled_too))
            continue;
        np_status status = visit_stored(work, lease, visit, err);
        if (status == NP_ECONFLICT && np_options_given(work->options, "provider-command")) {
            np_progress_note(work->context->progress, "passed over: %s", err->message);
            continue;
        }
        if (status == NP_OK)
            g_hash_table_add(visited, g_strdup(lease->id));
        else if (first.status != NP_OK)
            np_progress_note(work->context->progress, "%s", err->message);
        np_error_keep_first(&first, status, err);
    }
    if (provider == NULL && leases->len == 0)
        np_progress_note(work->context->progress,
                         "the store knows no lease; --provider looks for them by their tags");
    if (provider != NULL && strcmp(provider, "exec") != 0)
        np_error_keep_first(&first, visit_tagged(work, visited, visit, err), err);
    return np_error_pass(&first, err);
}

/* The latest that anything says, so that a renewal protects all once it has reached one. */
static int64_t deadline_of(const np_lease *lease, const GPtrArray *listed)
{
    int64_t deadline = lease->deadline;
    for (guint i = 0; i < listed->len; i++) {
        const np_instance *instance = listed->pdata[i];
        if (instance->keep != NP_KEPT)
            deadline = MAX(deadline, instance->deadline);
    }
    return deadline;
}

/* The store's word counts beside the tags': a listing can be stale, and `exec` has no tags. */
static GHashTable *kept_ids(const np_lease *lease)
{
    return lease->state == NP_LEASE_KEPT ? np_lease_ids(lease, false) : NULL;
}

static void add_deadline(cJSON *entry, int64_t deadline)
{
    /* Later than any date that can be written: the tag has been edited. */
    if (deadline < 253402300800)
        np_json_add_text(entry, "deadline", np_date(deadline).text);
}

static np_status list_lease(const lease_work *work, np_cloud *cloud, np_lease *lease, np_error *err)
{
    g_autoptr(GPtrArray) listed = NULL;
    NP_TRY(np_cloud_list(cloud, &(np_cloud_query){lease->id, .leftovers = true}, &listed, err));
    g_autoptr(GHashTable) kept = kept_ids(lease);
    bool committed = np_instances_committed(listed) || lease->state == NP_LEASE_KEPT;
    g_autoptr(cJSON) instances = cJSON_CreateArray();
    unsigned live = 0;
    for (guint i = 0; i < listed->len; i++) {
        const np_instance *instance = listed->pdata[i];
        if (instance->state == NP_ENDING)
            continue;
        cJSON *item = np_json_append_object(instances);
        np_json_add_text(item, "id", instance->id);
        np_json_add_text(item, "kind", np_instance_kind_names[instance->kind]);
        np_json_add_text(item, "host", instance->host);
        np_json_add_text(item, "state", np_instance_state_names[instance->state]);
        cJSON_AddBoolToObject(item, "kept",
                              np_sweep_spares(&(np_sweep){.spared = kept}, instance, committed));
        live += np_instance_live(instance);
    }
    if (instances->child == NULL && (lease->provider == NULL || lease->state == NP_LEASE_RELEASED))
        return NP_OK;
    cJSON *entry = np_json_append_object((cJSON *)np_json_get(work->result, "leases"));
    np_json_add_text(entry, "id", lease->id);
    np_json_add_text(entry, "provider", cloud->provider->name);
    np_json_add_text(entry, "scope", cloud->scope);
    np_json_add_text(entry, "state",
                     np_lease_state_names[committed ? NP_LEASE_KEPT : lease->state]);
    cJSON_AddBoolToObject(entry, "stored", lease->provider != NULL);
    if (!committed)
        add_deadline(entry, deadline_of(lease, listed));
    if (lease->provider != NULL && !isnan(np_lease_price(lease)))
        cJSON_AddNumberToObject(entry, "cost_per_hour", live * np_lease_price(lease));
    cJSON_AddItemToObject(entry, "instances", g_steal_pointer(&instances));
    return NP_OK;
}

np_status np_op_cloud_list(np_context *context, const np_options *options, cJSON **out,
                           np_error *err)
{
    *out = cJSON_CreateObject();
    cJSON_AddArrayToObject(*out, "leases");
    return visit_all(&(lease_work){context, options, *out, read_settings(options)}, true,
                     list_lease, err);
}

static cJSON *new_report(const np_options *options)
{
    cJSON *report = cJSON_CreateObject();
    cJSON_AddBoolToObject(report, "dry_run", read_settings(options).dry_run);
    cJSON_AddArrayToObject(report, "released");
    cJSON_AddArrayToObject(report, "waiting");
    return report;
}

static cJSON *report_waiting(const lease_work *work, const np_lease *lease, const char *why)
{
    cJSON *entry = np_json_append_object((cJSON *)np_json_get(work->result, "waiting"));
    np_json_add_text(entry, "lease", lease->id);
    np_json_add_text(entry, "why", why);
    return entry;
}

static np_status save(const lease_work *work, const np_lease *lease, np_error *err)
{
    if (lease->provider == NULL || work->asked.dry_run)
        return NP_OK;
    return np_store_save_lease(work->context->store, lease, err);
}

static np_status sweep_and_report(const lease_work *work, np_cloud *cloud, np_sweep sweep,
                                  np_error *err)
{
    g_autoptr(GPtrArray) released = np_instances_new();
    sweep.leftovers = true;
    sweep.dry_run = work->asked.dry_run;
    np_status status = np_cloud_sweep(cloud, &sweep, released, err);
    for (guint i = 0; i < released->len; i++) {
        const np_instance *instance = released->pdata[i];
        cJSON *entry = np_json_append_object((cJSON *)np_json_get(work->result, "released"));
        np_json_add_text(entry, "lease", instance->lease);
        np_json_add_text(entry, "id", instance->id);
        np_json_add_text(entry, "kind", np_instance_kind_names[instance->kind]);
    }
    return status;
}

/* Finishes the tagging that a killed run had committed to, or that a user began by hand. */
static np_status roll_forward(const lease_work *work, np_cloud *cloud, np_lease *lease,
                              const GPtrArray *listed, np_error *err)
{
    g_autoptr(GPtrArray) chosen = np_instances_live(listed);
    for (guint i = chosen->len; i-- > 0;) {
        const np_instance *instance = chosen->pdata[i];
        if (instance->keep != NP_CHOSEN && !instance->timer_unaware)
            g_ptr_array_remove_index_fast(chosen, i);
    }
    if (!work->asked.dry_run)
        NP_TRY(np_cloud_keep(cloud, chosen, NP_KEPT, err));
    if (lease->state != NP_LEASE_KEEPING)
        return NP_OK;
    lease->state = NP_LEASE_KEPT;
    return save(work, lease, err);
}

static np_status collect_locked(const lease_work *work, np_cloud *cloud, np_lease *lease,
                                np_error *err)
{
    g_autoptr(GPtrArray) listed = NULL;
    NP_TRY(np_cloud_list(cloud, &(np_cloud_query){lease->id, .leftovers = true}, &listed, err));
    bool committed = np_instances_committed(listed) || lease->state == NP_LEASE_KEPT;
    np_error first = {0};
    if (committed)
        np_error_keep_first(&first, roll_forward(work, cloud, lease, listed, err), err);
    int64_t deadline = deadline_of(lease, listed);
    g_autoptr(GHashTable) kept = kept_ids(lease);
    np_sweep sweep = {.lease = lease->id, .spared = kept, .committed = committed};
    if (np_date_now() < deadline && lease->state != NP_LEASE_RELEASED) {
        if (!committed || np_sweep_finds_costs(&sweep, listed))
            add_deadline(report_waiting(work, lease, "its deadline has not passed"), deadline);
        return np_error_pass(&first, err);
    }
    /* First, so that nobody resumes a lease that is half released. A store that cannot be written
     * is no reason to go on paying. */
    lease->state = committed ? lease->state : NP_LEASE_RELEASED;
    np_error_keep_first(&first, save(work, lease, err), err);
    bool clean = true;
    for (guint i = 0; i < listed->len; i++)
        clean &= np_sweep_spares(&sweep, listed->pdata[i], committed);
    /* Once released and settled it is not listed, which would hide what a failed release left. */
    g_autoptr(GPtrArray) live = np_instances_live(listed);
    bool lingering = lease->state == NP_LEASE_RELEASED && live->len > 0;
    lease->settled = clean && !lingering && np_date_now() - NP_LEASE_SETTLING_S > deadline;
    if (!clean)
        NP_TRY(sweep_and_report(work, cloud, sweep, err));
    if (!committed)
        np_lease_mark_emptied(lease);
    NP_TRY(save(work, lease, err));
    return np_error_pass(&first, err);
}

static np_status collect(const lease_work *work, np_cloud *cloud, np_lease *lease, np_error *err)
{
    g_autoptr(np_lock) lock = NULL;
    np_status status = np_store_lock_lease(work->context->store, lease->id, 0, &lock, err);
    if (status == NP_ECONFLICT) {
        report_waiting(work, lease, "its run is still alive");
        return NP_OK;
    }
    NP_TRY(status);
    /* Its run may have ended since the leases were read. */
    g_autoptr(np_lease) current = NULL;
    if (lease->provider != NULL)
        NP_TRY(np_store_load_lease(work->context->store, lease->id, &current, err));
    return collect_locked(work, cloud, current ?: lease, err);
}

np_status np_op_cloud_gc(np_context *context, const np_options *options, cJSON **out, np_error *err)
{
    *out = new_report(options);
    return visit_all(&(lease_work){context, options, *out, read_settings(options)}, false, collect,
                     err);
}

np_status np_op_cloud_collect(np_context *context, const np_options *options, const char *id,
                              cJSON **out, np_error *err)
{
    *out = new_report(options);
    lease_work work = {context, options, *out, read_settings(options)};

    g_autoptr(np_lease) lease = NULL;
    np_status status = np_store_load_lease(context->store, id, &lease, err);
    if (status != NP_ENOTFOUND)
        return status != NP_OK ? status : visit_stored(&work, lease, collect, err);
    g_autoptr(np_cloud) cloud = NULL;
    NP_TRY(np_cloud_open(options, context->progress, &cloud, err));
    lease = np_lease_new(id);
    /* Without the store or tags, nothing tells a candidate from a job's host. */
    return np_cloud_has_tags(cloud) ? collect(&work, cloud, lease, err) : NP_OK;
}

/* Whether the store has reason to think that some of its instances run. */
static bool should_have_instances(const np_lease *lease)
{
    bool timed_out =
        lease->state == NP_LEASE_ACQUIRING && lease->timed && np_date_now() > lease->deadline;
    return lease->provider != NULL && lease->state != NP_LEASE_RELEASED && lease->expected > 0 &&
           !timed_out;
}

static void note_unlisted(const lease_work *work, const np_cloud *cloud, const np_lease *lease)
{
    g_autoptr(GHashTable) kept = np_lease_ids(lease, false);
    const cJSON *entry = NULL;
    cJSON_ArrayForEach (entry, np_json_get(work->result, "released"))
        g_hash_table_remove(kept, np_json_text(entry, "id"));
    g_autofree char **ids = (char **)g_hash_table_get_keys_as_array(kept, NULL);
    g_autofree char *list = g_strjoinv(" ", ids);
    if (*ids != NULL)
        np_progress_note(cloud->progress,
                         "%s had also kept %.300s, which %s does not list as running; make sure "
                         "that they have ended",
                         lease->id, list, cloud->scope);
}

static np_status release_all(const lease_work *work, np_cloud *cloud, np_lease *lease,
                             np_error *err)
{
    int before = cJSON_GetArraySize(np_json_get(work->result, "released"));
    np_lease_state former = lease->state;
    bool expected = should_have_instances(lease) && !work->asked.gone;
    lease->state = NP_LEASE_RELEASED;
    lease->settled = false;
    np_error unsaved = {0};
    np_error_keep_first(&unsaved, save(work, lease, err), err);
    NP_TRY(sweep_and_report(work, cloud, (np_sweep){.lease = lease->id, .kept_too = true}, err));
    bool found = cJSON_GetArraySize(np_json_get(work->result, "released")) > before;
    /* Another account lists nothing either, and there they would go on costing. */
    if (expected && !found) {
        lease->state = former;
        NP_TRY(save(work, lease, err));
        return np_error_set(err, NP_EFAILED,
                            "%s lists none of its %u instances, so nothing was released; use the "
                            "credentials that rented them, or add --gone if they have ended",
                            cloud->scope, lease->expected);
    }
    if (former == NP_LEASE_KEPT)
        note_unlisted(work, cloud, lease);
    np_lease_mark_emptied(lease);
    np_error_keep_first(&unsaved, save(work, lease, err), err);
    if (unsaved.status != NP_OK)
        return np_error_set(err, unsaved.status, "released, but not recorded: %s", unsaved.message);
    if (found)
        return NP_OK;
    if (lease->provider == NULL)
        return np_error_set(err, NP_ENOTFOUND, "neither the store nor %s has the lease %s",
                            cloud->scope, lease->id);
    np_progress_note(cloud->progress, "%s has nothing left in %s", lease->id, cloud->scope);
    return NP_OK;
}

static np_status release_lease(const lease_work *work, const char *id, np_error *err)
{
    g_autoptr(np_lock) lock = NULL;
    g_autoptr(np_lease) lease = NULL;
    NP_TRY(np_store_lock_lease(work->context->store, id, LOCK_WAIT_S, &lock, err));
    np_status status = np_store_load_lease(work->context->store, id, &lease, err);
    if (status != NP_ENOTFOUND)
        return status != NP_OK ? status : visit_stored(work, lease, release_all, err);
    if (chosen_provider(work->options) == NULL)
        return np_error_set(err, status, "%s; give --provider to find it by its tags",
                            err->message);
    g_autoptr(np_cloud) cloud = NULL;
    NP_TRY(np_cloud_open(work->options, work->context->progress, &cloud, err));
    lease = np_lease_new(id);
    return release_all(work, cloud, lease, err);
}

np_status np_op_cloud_release(np_context *context, const np_options *options,
                              const char *const *ids, cJSON **out, np_error *err)
{
    *out = new_report(options);
    if (*ids == NULL)
        return np_error_set(err, NP_EINVAL, "name a lease; netplace cloud list shows them");
    for (size_t i = 0; ids[i] != NULL; i++)
        NP_TRY(np_lease_id_check(ids[i], err));
    np_error first = {0};
    for (; *ids != NULL; ids++) {
        np_status status =
            release_lease(&(lease_work){context, options, *out, read_settings(options)}, *ids, err);
        if (status != NP_OK && first.status != NP_OK)
            np_progress_note(context->progress, "%s", err->message);
        np_error_keep_first(&first, status, err);
    }
    return np_error_pass(&first, err);
}
