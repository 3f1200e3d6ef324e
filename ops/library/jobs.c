/* Placing, holding and mending jobs through a session. */
#include "base/hostfile.h"
#include "base/units.h"
#include "ops/current.h"
#include "ops/library/library.h"
#include "ops/place_probed.h"
#include "ops/repair.h"
#include "ops/reserve.h"
#include "sql/placements.h"

/* A key that was used before gives its record as it is now, whose hosts others may have. */
static np_status rank_record(cJSON *record, const np_options *options, np_network *network,
                             np_ranking **out, np_error *err)
{
    g_autoptr(cJSON) owned = record;
    if (np_options_flag(options, "reserve") && g_strcmp0(np_json_text(owned, "state"), "held") != 0)
        return np_error_set(err, NP_ECONFLICT,
                            "placement %.0f has this key, and its hold has ended",
                            np_json_number(owned, "id", 0));
    return np_ranking_of_json(g_steal_pointer(&owned), network, out, err);
}

/* A record has what a request may, so that a repair on any machine needs none of our files. */
static np_status options_to_record(const np_options *options, np_options **out, np_error *err)
{
    static const np_option_group *const groups[] = {NP_BOOKING_GROUPS, NULL};
    if (np_options_flag(options, "probe"))
        return np_error_set(err, NP_EINVAL, "a placement that is recorded cannot probe first");
    g_autoptr(cJSON) given = np_options_to_json(options);
    for (const char *const *used = (const char *[]){"hosts", "probe", "encoding", NULL}; *used;
         used++)
        cJSON_DeleteItemFromObjectCaseSensitive(given, *used);
    *out = np_options_new(groups);
    if (np_options_fill(*out, given, NP_FROM_REQUEST, err) != NP_OK)
        return np_error_prefix(err, "a placement that is recorded takes a request's options");
    return NP_OK;
}

static np_status book(np_context *context, const np_options *options, np_ranking **out,
                      np_error *err)
{
    g_autoptr(np_options) recorded = NULL;
    g_autoptr(np_network) network = NULL;
    g_autoptr(GArray) listed = NULL;
    NP_TRY(options_to_record(options, &recorded, err));
    NP_TRY(np_place_load(context, options, &network, err));
    NP_TRY(np_read_listed_hosts(options, np_place_setting_here(context).allocation, &listed, err));
    g_autofree const char **offered = listed != NULL ? g_new0(const char *, listed->len + 1) : NULL;
    for (guint i = 0; listed != NULL && i < listed->len; i++)
        offered[i] = g_array_index(listed, np_listed_host, i).name;
    cJSON *record = NULL;
    NP_TRY(np_op_book(context, &(np_booking){network, recorded, NP_DEFAULT_TENANT, offered},
                      &record, err));
    return rank_record(record, recorded, network, out, err);
}

np_status np_session_place(np_session *session, const char *options, np_ranking **out,
                           np_error *err)
{
    static const np_option_group *const groups[] = {NP_BOOKING_GROUPS, NP_PROBE_FIRST_GROUPS,
                                                    &np_library_file_options, NULL};
    NP_BEGIN_CALL(session);
    g_autoptr(np_options) read = NULL;
    np_placed_job *placed = NULL;
    NP_TRY(np_library_options(groups, options, &read, err));
    if (np_booking_asked(read))
        return book(context, read, out, err);
    NP_TRY(np_op_place_probed(context, read, &placed, err));
    *out = np_ranking_of_job(placed, g_steal_pointer(&read));
    return NP_OK;
}

static np_status repair_order(np_context *context, const char *options, np_ranking **out,
                              np_error *err)
{
    static const np_option_group *const groups[] = {
        &np_current_options, &np_repair_options, NP_PLACE_GROUPS, &np_library_file_options, NULL};
    g_autoptr(np_options) read = NULL;
    g_autoptr(np_repair) repair = NULL;
    NP_TRY(np_library_options(groups, options, &read, err));
    NP_TRY(np_op_repair(context, read, &repair, err));
    return np_ranking_of_json(np_repair_to_json(repair), repair->placement->network, out, err);
}

static np_status repair_record(np_context *context, int64_t id, const char *options,
                               np_ranking **out, np_error *err)
{
    static const np_option_group *const groups[] = {NP_BOOKING_GROUPS, &np_repair_options, NULL};
    g_autoptr(np_options) read = NULL;
    g_autoptr(cJSON) broken = NULL;
    g_autoptr(np_network) network = NULL;
    cJSON *record = NULL;
    NP_TRY(np_library_options(groups, options, &read, err));
    NP_TRY(np_context_settle(context, err));
    NP_TRY(np_op_placement(context, NULL, id, &broken, err));
    NP_TRY(np_repair_inherit(broken, read, err));
    NP_TRY(np_place_load(context, read, &network, err));
    NP_TRY(np_op_book_repair(context, network, broken, read, &record, err));
    return rank_record(record, read, network, out, err);
}

np_status np_session_repair(np_session *session, int64_t id, const char *options, np_ranking **out,
                            np_error *err)
{
    NP_BEGIN_CALL(session);
    return id == 0 ? repair_order(context, options, out, err)
                   : repair_record(context, id, options, out, err);
}

np_status np_session_renew(np_session *session, int64_t id, const char *options, np_error *err)
{
    static const np_option_group *const groups[] = {&np_hold_options, NULL};
    NP_BEGIN_CALL(session);
    g_autoptr(np_options) read = NULL;
    g_autoptr(cJSON) record = NULL;
    NP_TRY(np_library_options(groups, options, &read, err));
    NP_TRY(np_context_settle(context, err));
    return np_op_renew(context, read, NULL, id, &record, err);
}

np_status np_session_release(np_session *session, int64_t id, np_error *err)
{
    NP_BEGIN_CALL(session);
    g_autoptr(cJSON) record = NULL;
    NP_TRY(np_context_settle(context, err));
    return np_op_release(context, NULL, id, &record, err);
}

np_status np_session_reservations(np_session *session, char **result, np_error *err)
{
    NP_BEGIN_CALL(session);
    cJSON *records = NULL;
    NP_TRY(np_context_settle(context, err));
    NP_TRY(np_store_placements(context->store, context->cluster, NULL, true, 0, UINT32_MAX,
                               np_date_now(), &records, err));
    return np_library_hand_over(records, result);
}
