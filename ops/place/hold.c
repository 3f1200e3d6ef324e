/* Records a placement, and holds its hosts.
 *
 * Holding is optimistic. The search runs with no lock, so that it never delays a renewal. The lock
 * of all holds is taken only to see that the hosts are still free, and to write. A request that
 * finds them taken searches again; some request wins each time, so all of them end. */
#include "ops/place/steps.h"

#include "ops/place/place.h"
#include <inttypes.h>

#define LONG_SEARCHES 3   /* after which it settles for fast effort */
#define MOST_SEARCHES 100 /* after which the caller is told to ask again */

np_status np_placing_replay(np_placing *work, np_error *err)
{
    const np_job_request *request = work->request;
    np_context *context = work->context;
    int64_t id = 0;
    if (request->key != NULL)
        NP_TRY(np_store_find_key(context->store, context->cluster,
                                 np_job_request_tenant(context, request), request->key, &id, err));
    if (id == 0)
        return NP_OK;
    g_autoptr(np_record) record = NULL;
    NP_TRY(np_op_record(context, id, &record, err));
    if (!cJSON_Compare(record->options, work->asked, true) || record->replaces != request->replaces)
        return np_error_set(err, NP_EINVAL,
                            "placement %" PRId64 " has this idempotency key and other options", id);
    np_placing_drop_placement(work->placed);
    work->placed->record = g_steal_pointer(&record);
    return NP_OK;
}

static np_status check_quota(const np_placing *work, uint32_t held_before, np_error *err)
{
    const np_placed_job *placed = work->placed;
    int64_t quota = work->occupancy.max_hosts, others = 0;
    /* A repair keeps only as many spares as are left. */
    int64_t wanted = (int64_t)placed->job->host_count +
                     (placed->placement != NULL                ? placed->placement->spare_count
                      : work->request->mode == NP_PLACE_REPAIR ? 0
                                                               : work->search.constraints.spares);
    /* A quota that was lowered under a running job does not keep it from being mended. */
    if (quota < 0 || wanted <= held_before)
        return NP_OK;
    const char *tenant = np_job_request_tenant(work->context, work->request);
    NP_TRY(
        np_store_count_held(work->context->store, tenant, work->request->replaces, &others, err));
    if (others + wanted <= quota)
        return NP_OK;
    bool never = wanted > quota && work->request->replaces == 0;
    return np_error_because(err, NP_ECONFLICT, never ? NP_REASON_NEVER_FITS : NP_REASON_QUOTA,
                            "tenant %s holds %" PRId64 " hosts, and %" PRId64
                            " more would pass its quota of %" PRId64,
                            tenant, others, wanted, quota);
}

np_status np_placing_admit(np_placing *work, int64_t *replaced_until, np_error *err)
{
    if (work->request->replaces == 0)
        return check_quota(work, 0, err);
    g_autoptr(np_record) replaced = NULL;
    NP_TRY(np_op_record(work->context, work->request->replaces, &replaced, err));
    NP_TRY(np_record_expect_held(work->context, replaced, err));
    *replaced_until = replaced->expires;
    return check_quota(work, replaced->hosts->len, err);
}

/* The job's hosts, and then its spares. */
static uint32_t taken_host(const np_placement *placement, uint32_t index)
{
    return index < placement->host_count ? placement->hosts[index]
                                         : placement->spares[index - placement->host_count];
}

static bool is_still_free(const np_placing *work)
{
    const np_placement *placement = work->placed->placement;
    const bool *unavailable = work->occupancy.unavailable;
    for (uint32_t i = 0; unavailable && i < placement->host_count + placement->spare_count; i++)
        if (unavailable[taken_host(placement, i)])
            return false;
    return true;
}

/* All but its times. */
static np_record *draft_record(const np_placing *work)
{
    const np_job_request *request = work->request;
    const np_placement *placement = work->placed->placement;
    const np_snapshot *snapshot = np_network_snapshot(work->network);
    np_record *record = np_record_new();
    record->cluster = g_strdup(work->context->cluster);
    record->tenant = g_strdup(np_job_request_tenant(work->context, request));
    record->key = g_strdup(request->key);
    record->snapshot = snapshot->id;
    record->replaces = request->replaces;
    record->state = request->reserve ? NP_RECORD_HELD : NP_RECORD_ADVICE;
    record->spare_count = placement->spare_count;
    np_pairs_set_all(&record->tags, &request->tags);
    for (uint32_t i = 0; i < placement->host_count + placement->spare_count; i++) {
        const np_host *host = np_snapshot_host(snapshot, taken_host(placement, i));
        g_ptr_array_add(record->hosts, g_strdup(host->name));
        if (request->reserve && host->identity != NULL) {
            g_ptr_array_set_size(record->identities, (int)i);
            g_ptr_array_add(record->identities, g_strdup(host->identity));
        }
    }
    if (request->reserve)
        np_occupancy_traffic(placement, record->traffic);
    g_autofree char *explanation = np_placed_job_explain(work->placed);
    record->options = cJSON_Duplicate(work->asked, true);
    record->answer = np_placed_job_to_json(work->placed);
    cJSON_DeleteItemFromObjectCaseSensitive(record->answer, "snapshot"); /* the record has it */
    cJSON_AddStringToObject(record->answer, "explanation", explanation);
    return record;
}

typedef struct {
    np_placing *work;
    np_record *draft; /* has an id once it is written */
} hold_attempt;

static np_status hold_if_free(void *self, np_error *err)
{
    const hold_attempt *attempt = self;
    np_placing *work = attempt->work;
    np_record *record = attempt->draft;
    int64_t replaced_until = 0;
    NP_TRY(np_placing_look_around(work, err));
    NP_TRY(np_placing_admit(work, &replaced_until, err));
    if (!is_still_free(work))
        return NP_OK;
    NP_TRY(np_store_now(work->context->store, &record->created, err));
    record->expires = MAX(record->created + work->request->ttl_s, replaced_until);
    return np_store_add_record(work->context->store, record, err);
}

/* Sets the result's record, unless another job has taken one of the hosts. */
static np_status try_to_record(np_placing *work, np_error *err)
{
    np_store *store = work->context->store;
    g_autoptr(np_record) record = draft_record(work);
    if (work->request->reserve) {
        NP_TRY(np_store_with_holds(store, hold_if_free, &(hold_attempt){work, record}, err));
    } else {
        NP_TRY(np_store_now(store, &record->created, err));
        record->expires = record->created;
        NP_TRY(np_store_add_record(store, record, err));
    }
    if (record->id != 0)
        work->placed->record = g_steal_pointer(&record);
    return NP_OK;
}

/* Rivals would all pick the same best hosts again, so the fast ones of a process take turns. */
static np_status search_again(np_placing *work, np_error *err)
{
    static GMutex turn;
    g_autoptr(GMutexLocker) locked G_GNUC_UNUSED =
        work->search.effort == NP_EFFORT_LEVEL_FAST ? g_mutex_locker_new(&turn) : NULL;
    NP_TRY(np_placing_replay(work, err));
    if (work->placed->record != NULL)
        return NP_OK;
    NP_TRY(np_placing_search(work, err));
    if (work->request->probe != NULL)
        g_ptr_array_add(work->placed->placement->notes,
                        g_strdup("Another job took the hosts whose links were confirmed, so this "
                                 "placement is not confirmed."));
    return try_to_record(work, err);
}

np_status np_placing_record(np_placing *work, np_error *err)
{
    NP_TRY(try_to_record(work, err));
    for (int searches = 1; work->placed->record == NULL; searches++) {
        if (searches == MOST_SEARCHES)
            return np_error_set(err, NP_ETIMEOUT, "other jobs keep taking the hosts; ask again");
        if (searches >= LONG_SEARCHES)
            work->search.effort = NP_EFFORT_LEVEL_FAST;
        NP_TRY(search_again(work, err));
    }
    return NP_OK;
}
