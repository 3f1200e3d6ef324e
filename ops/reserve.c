#include "ops/reserve.h"

#include "base/hostlist.h"
#include "base/units.h"
#include "sql/placements.h"
#include <inttypes.h>
#include <math.h>
#include <string.h>

#define MAX_KEY_BYTES 255
#define MAX_TAGS 64
#define MAX_QUICK_RANKS 65536
#define LONG_SEARCHES 3

const np_option_group np_booking_options = {
    "Recording",
    (const np_option[]){
        {"reserve", NP_OPTION_FLAG, NULL, NULL, "hold the hosts, so that no other job gets them"},
        {"idempotency-key", NP_OPTION_TEXT, "KEY", NULL,
         "asking again with this key gives the first answer, and holds nothing more"},
        {"tag", NP_OPTION_LIST, "KEY=VALUE", NULL, "kept with the placement"},
        {0},
    },
};

bool np_booking_asked(const np_options *options)
{
    return np_options_flag(options, "reserve") || np_options_given(options, "idempotency-key") ||
           np_options_given(options, "tag");
}

bool np_booking_is_quick(const np_options *options)
{
    return np_options_choice(options, "effort") == NP_EFFORT_LEVEL_FAST &&
           (uint64_t)np_options_count(options, "nodes") *
                   np_options_count(options, "gpus-per-node") <=
               MAX_QUICK_RANKS;
}

static np_status read_tags(const np_options *options, cJSON **out, np_error *err)
{
    g_auto(np_pairs) tags = {0};
    for (const char *const *tag = np_options_list(options, "tag"); *tag != NULL; tag++) {
        g_auto(GStrv) parts = g_strsplit(*tag, "=", 2);
        if (parts[0] == NULL || parts[1] == NULL || *parts[0] == '\0')
            return np_error_set(err, NP_EINVAL, "--tag: \"%.80s\" is not KEY=VALUE", *tag);
        if (tags.count == MAX_TAGS)
            return np_error_set(err, NP_ETOOBIG, "a placement takes at most %d tags", MAX_TAGS);
        np_pairs_set(&tags, parts[0], parts[1]);
    }
    *out = np_pairs_to_json(&tags);
    return NP_OK;
}

typedef struct {
    np_context *context;
    const np_booking *booking;
    np_new_placement record;
    int64_t ttl;
    int64_t replaced_until; /* the hold that passes to this one */
    cJSON *options, *tags;
    np_occupancy occupancy;
    np_options *hurried; /* the booking's at fast effort, once it may search under the lock */

    /* What the last search found. */
    np_placed_job *placed;
    const np_placement *placement;
    cJSON *details;

    cJSON *answer;
} booking_work;

static void forget_search(booking_work *work)
{
    g_clear_pointer(&work->placed, np_placed_job_free);
    g_clear_pointer(&work->details, cJSON_Delete);
    work->placement = NULL;
}

static void booking_work_clear(booking_work *work)
{
    cJSON_Delete(work->options);
    cJSON_Delete(work->tags);
    forget_search(work);
    np_options_free(work->hurried);
    np_occupancy_clear(&work->occupancy);
    cJSON_Delete(work->answer);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(booking_work, booking_work_clear)

/* Sets the answer if the key has been used. */
static np_status replay(booking_work *work, np_error *err)
{
    const np_new_placement *record = &work->record;
    int64_t id = 0;
    if (record->key != NULL)
        NP_TRY(np_store_find_placement(work->context->store, record->cluster, record->tenant,
                                       record->key, &id, err));
    if (id == 0)
        return NP_OK;
    NP_TRY(np_op_placement(work->context, record->tenant, id, &work->answer, err));
    if (!cJSON_Compare(np_json_get(work->answer, "options"), work->options, true) ||
        np_json_number(work->answer, "replaces", 0) != (double)record->replaces)
        return np_error_set(err, NP_EINVAL,
                            "placement %" PRId64 " has this idempotency key and other options", id);
    return NP_OK;
}

static np_status keep_to_offered(booking_work *work, np_error *err)
{
    const np_snapshot *snapshot = np_network_snapshot(work->booking->network);
    g_autofree bool *barred =
        memset(g_new(bool, snapshot->hosts->len + 1), true, snapshot->hosts->len);
    for (const char *const *name = work->booking->offered; *name != NULL; name++) {
        uint32_t host = np_snapshot_find_host(snapshot, *name);
        if (host == NP_NONE)
            return np_error_set(err, NP_EINVAL, "cluster %s has no host %.255s",
                                work->record.cluster, *name);
        barred[host] = work->occupancy.unavailable != NULL && work->occupancy.unavailable[host];
    }
    g_free(work->occupancy.unavailable);
    work->occupancy.unavailable = g_steal_pointer(&barred);
    return NP_OK;
}

static np_status look_around(booking_work *work, np_error *err)
{
    const np_booking *booking = work->booking;
    np_occupancy_clear(&work->occupancy);
    NP_TRY(np_occupancy_load(work->context, booking->network, booking->tenant, booking->replaces,
                             work->record.created, &work->occupancy, err));
    return booking->offered != NULL ? keep_to_offered(work, err) : NP_OK;
}

static np_status search(booking_work *work, np_error *err)
{
    const np_booking *booking = work->booking;
    np_place_setting setting = {.unavailable = work->occupancy.unavailable,
                                .others_gbit = work->occupancy.others_gbit,
                                .now = work->record.created,
                                .progress = work->context->progress};
    forget_search(work);
    work->details = cJSON_CreateObject();
    np_status status =
        booking->place != NULL
            ? booking->place(booking->self, &setting, &work->placed, work->details, err)
            : np_op_place_on(booking->network, work->hurried ?: booking->options, &setting,
                             &work->placed, err);
    if (status == NP_ENOFIT && work->occupancy.outside_pools > 0)
        return np_error_set(err, status,
                            "%s; pools keep tenant %s off %u hosts, which count as held",
                            err->message, booking->tenant, work->occupancy.outside_pools);
    NP_TRY(status);
    np_occupancy_hide(work->placed->placement, setting.unavailable);
    work->placement = work->placed->placement;

    /* Now, while the occupancy that the request borrows is still there. */
    g_autoptr(cJSON) placement = np_placed_job_to_json(work->placed);
    g_autofree char *explanation = np_placement_explain(work->placement);
    cJSON_AddStringToObject(placement, "explanation", explanation);
    np_record_merge(work->details, placement);
    return NP_OK;
}

/* The job's hosts, and then its spares. */
static uint32_t taken_host(const np_placement *placement, uint32_t index)
{
    return index < placement->host_count ? placement->hosts[index]
                                         : placement->spares[index - placement->host_count];
}

static bool is_still_free(const booking_work *work)
{
    const np_placement *placement = work->placement;
    const bool *unavailable = work->occupancy.unavailable;
    for (uint32_t i = 0; unavailable && i < placement->host_count + placement->spare_count; i++)
        if (unavailable[taken_host(placement, i)])
            return false;
    return true;
}

/* What np_op_placement would give, without reading it back. */
static cJSON *answer_for(booking_work *work, int64_t id)
{
    const np_new_placement *record = &work->record;
    cJSON *answer = cJSON_CreateObject();
    cJSON_AddNumberToObject(answer, "id", (double)id);
    cJSON_AddStringToObject(answer, "cluster", record->cluster);
    cJSON_AddStringToObject(answer, "tenant", record->tenant);
    cJSON_AddNumberToObject(answer, "snapshot", (double)record->snapshot);
    cJSON_AddStringToObject(answer, "created", np_date(record->created).text);
    cJSON_AddStringToObject(answer, "state", record->expires != 0 ? "held" : "advice");
    if (record->expires != 0)
        cJSON_AddStringToObject(answer, "expires", np_date(record->expires).text);
    if (record->replaces != 0)
        cJSON_AddNumberToObject(answer, "replaces", (double)record->replaces);
    cJSON_AddItemToObject(answer, "tags", g_steal_pointer(&work->tags));
    cJSON_AddItemToObject(answer, "options", g_steal_pointer(&work->options));
    np_record_merge(answer, work->details);
    return answer;
}

/* NULL if none is known. */
static cJSON *identities_of(const np_placement *placement, const np_snapshot *snapshot)
{
    g_autoptr(cJSON) identities = cJSON_CreateArray();
    bool any = false;
    for (uint32_t i = 0; i < placement->host_count + placement->spare_count; i++) {
        const char *identity = np_snapshot_host(snapshot, taken_host(placement, i))->identity;
        cJSON_AddItemToArray(identities,
                             identity ? cJSON_CreateString(identity) : cJSON_CreateNull());
        any |= identity != NULL;
    }
    return any ? g_steal_pointer(&identities) : NULL;
}

static np_status write_record(booking_work *work, np_error *err)
{
    const np_placement *placement = work->placement;
    const np_snapshot *snapshot = np_network_snapshot(work->booking->network);
    g_autoptr(cJSON) hosts = cJSON_CreateArray();
    for (uint32_t i = 0; i < placement->host_count + placement->spare_count; i++)
        np_json_append_text(hosts, np_snapshot_host(snapshot, taken_host(placement, i))->name);
    g_autoptr(cJSON) traffic =
        work->record.expires != 0 ? np_occupancy_traffic(placement) : cJSON_CreateArray();
    g_autoptr(cJSON) identities =
        work->record.expires != 0 ? identities_of(placement, snapshot) : NULL;
    np_new_placement record = work->record;
    record.identities = identities;
    record.hosts = hosts;
    record.spare_count = placement->spare_count;
    record.traffic = traffic;
    record.result = work->details;
    int64_t id = 0;
    NP_TRY(np_store_add_placement(work->context->store, &record, &id, err));
    work->answer = answer_for(work, id);
    return NP_OK;
}

static np_status check_quota(const booking_work *work, np_error *err)
{
    const np_new_placement *record = &work->record;
    if (work->occupancy.max_hosts < 0)
        return NP_OK;
    int64_t held = 0;
    uint32_t wanted = work->placement->host_count + work->placement->spare_count;
    NP_TRY(np_store_count_held(work->context->store, record->tenant, record->replaces,
                               record->created, &held, err));
    /* A quota that was lowered under a running job does not keep it from being mended. */
    int64_t before = held;
    if (record->replaces != 0)
        NP_TRY(np_store_count_held(work->context->store, record->tenant, 0, record->created,
                                   &before, err));
    if (held + wanted > MAX(work->occupancy.max_hosts, before))
        return np_error_set(err, NP_ECONFLICT,
                            "tenant %s holds %" PRId64 " hosts, and %u more would pass its quota "
                            "of %" PRId64,
                            record->tenant, held, wanted, work->occupancy.max_hosts);
    return NP_OK;
}

static np_status expect_replaced_held(booking_work *work, np_error *err)
{
    const np_new_placement *record = &work->record;
    return record->replaces != 0
               ? np_record_expect_held(work->context, NULL, record->replaces, record->created,
                                       &work->replaced_until, err)
               : NP_OK;
}

static np_status hold(void *self, np_error *err)
{
    booking_work *work = self;
    NP_TRY(replay(work, err));
    if (work->answer != NULL)
        return NP_OK;
    NP_TRY(expect_replaced_held(work, err));
    NP_TRY(look_around(work, err));
    if (work->placement == NULL || !is_still_free(work)) {
        if (work->hurried == NULL)
            return NP_OK;
        NP_TRY(search(work, err));
    }
    NP_TRY(check_quota(work, err));
    work->record.expires = MAX(np_date_now() + work->ttl, work->replaced_until);
    return write_record(work, err);
}

static np_status advise(booking_work *work, np_error *err)
{
    NP_TRY(look_around(work, err));
    NP_TRY(search(work, err));
    np_status status = write_record(work, err);
    return status == NP_ECONFLICT && work->record.key != NULL ? replay(work, err) : status;
}

/* A quick search runs under the lock, since rivals would otherwise all pick the same best hosts. A
 * longer one would stall every renewal and release there, so it runs before the lock, and settles
 * for a fast one only if its hosts keep being taken. */
static np_status reserve(booking_work *work, np_error *err)
{
    np_store *store = work->context->store;
    int tries = np_booking_is_quick(work->booking->options) ? 0 : LONG_SEARCHES;
    for (; tries > 0 && work->answer == NULL; tries--) {
        NP_TRY(look_around(work, err));
        np_status status = search(work, err);
        if (status == NP_ENOFIT) { /* perhaps because a twin with the same key took the hosts */
            np_error no_fit = *err;
            NP_TRY(replay(work, err));
            if (work->answer == NULL)
                NP_TRY(expect_replaced_held(work, err));
            *err = no_fit;
            return work->answer != NULL ? NP_OK : status;
        }
        NP_TRY(status);
        NP_TRY(np_store_with_holds(store, work->record.created, hold, work, err));
    }
    if (work->answer != NULL)
        return NP_OK;
    work->hurried = np_options_copy(work->booking->options);
    NP_TRY(np_options_set(work->hurried, "effort", "fast", err));
    return np_store_with_holds(store, work->record.created, hold, work, err);
}

np_status np_op_book(np_context *context, const np_booking *booking, cJSON **out, np_error *err)
{
    g_auto(booking_work) work = {context, booking};
    const char *key = np_options_text(booking->options, "idempotency-key");
    if (key != NULL && (*key == '\0' || strlen(key) > MAX_KEY_BYTES))
        return np_error_set(err, NP_EINVAL, "an idempotency key has 1 to %d bytes", MAX_KEY_BYTES);
    NP_TRY(np_ttl_read(booking->options, &work.ttl, err));
    NP_TRY(read_tags(booking->options, &work.tags, err));
    work.options = np_options_to_json(booking->options);
    if (booking->offered != NULL) {
        g_autofree char *list =
            np_hostlist_compress(booking->offered, g_strv_length((char **)booking->offered));
        cJSON_AddStringToObject(work.options, "hosts", list);
    }
    work.record = (np_new_placement){.cluster = context->cluster,
                                     .tenant = booking->tenant,
                                     .key = key,
                                     .snapshot = np_network_snapshot(booking->network)->id,
                                     .created = np_date_now(),
                                     .replaces = booking->replaces,
                                     .options = work.options,
                                     .tags = work.tags};
    NP_TRY(replay(&work, err));
    if (work.answer == NULL)
        NP_TRY(np_options_flag(booking->options, "reserve") ? reserve(&work, err)
                                                            : advise(&work, err));
    *out = g_steal_pointer(&work.answer);
    return NP_OK;
}
