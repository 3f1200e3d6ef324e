#include "cli/keeper.h"

#include "base/units.h"
#include "cli/remote.h"
#include "ops/place/repair.h"
#include <math.h>

#define RENEWALS_IN_A_TTL 3 /* so that one may fail */
#define RETRY_S 10

static bool is_held(const cJSON *record)
{
    return g_strcmp0(np_json_text(record, "state"), "held") == 0;
}

np_job_keeper np_job_keeper_of(const np_call *call, const cJSON *placement)
{
    static const np_option_group *const groups[] = {&np_repair_options, NP_BOOKING_GROUPS, NULL};
    double id = np_json_number(placement, "id", 0);
    /* A record has its own options. A keyed hold is found again by a later run. */
    return (np_job_keeper){call, id > 0 ? np_options_new(groups) : np_options_copy(call->options),
                           id, is_held(placement),
                           is_held(placement) && np_options_flag(call->options, "reserve") &&
                               !np_options_given(call->options, "idempotency-key")};
}

void np_job_keeper_clear(np_job_keeper *keeper)
{
    if (keeper->owned)
        np_take_back(keeper->call, "reservation release", keeper->id, "Placement", "released");
    g_clear_pointer(&keeper->repair, np_options_free);
}

static np_status ask_of_record(const np_job_keeper *keeper, const char *operation,
                               const np_options *options, cJSON **out, np_error *err)
{
    g_autofree char *id = g_strdup_printf("%.0f", keeper->id);
    return np_call_json(keeper->call, (np_ask){operation, options, NP_OPERAND(id)}, out, err);
}

static np_status renew(const np_job_keeper *keeper, int64_t *ttl_s, np_error *err)
{
    static const np_option_group *const groups[] = {&np_hold_options, NULL};
    g_autoptr(np_options) options = np_options_new(groups);
    g_autoptr(cJSON) record = NULL;
    np_options_inherit(options, keeper->call->options);
    NP_TRY(ask_of_record(keeper, "reservation renew", options, &record, err));
    const char *own = np_json_text(np_json_get(record, "options"), "ttl");
    if (own != NULL && !np_options_given(options, "ttl"))
        NP_TRY(np_options_set(options, "ttl", own, err));
    return np_ttl_read(options, ttl_s, err);
}

/* The job goes on whatever becomes of its hold. */
static void tend(void *self)
{
    np_job_keeper *keeper = self;
    if (!keeper->held || np_clock() < keeper->renew_at)
        return;
    int64_t ttl_s = 0;
    np_error failure;
    np_status status = renew(keeper, &ttl_s, &failure);
    keeper->renew_at = np_clock() + (status == NP_OK ? (double)ttl_s / RENEWALS_IN_A_TTL : RETRY_S);
    if (status != NP_OK)
        np_progress_note(keeper->call->progress, "Placement %.0f could not be renewed: %s",
                         keeper->id, failure.message);
    if (status == NP_ECONFLICT)
        keeper->held = keeper->owned = false;
}

np_status np_call_record_ranks(const np_call *call, const cJSON *record, np_ranks *out,
                               np_error *err)
{
    if (np_call_server(call) != NULL)
        return np_remote_ranks(call, record, out, err);
    g_autoptr(np_context) context = NULL;
    g_autoptr(np_record) stored = NULL;
    g_autoptr(np_snapshot) newest = NULL;
    NP_TRY(np_call_context(call, &context, err));
    NP_TRY(np_op_record(context, (int64_t)np_json_number(record, "id", 0), &stored, err));
    NP_TRY(np_context_load(context, &newest, err));
    return np_record_ranks(context, stored, newest, out, err);
}

static void note_repair(const np_job_keeper *keeper, const char *explanation)
{
    g_autofree char *text = g_strdup(explanation ?: "");
    np_progress_note(keeper->call->progress, "%s", g_strchomp(text));
}

/* The hold passes to a new record. */
static np_status repair_record(np_job_keeper *keeper, np_ranks *out, np_error *err)
{
    g_autoptr(cJSON) record = NULL;
    NP_TRY(ask_of_record(keeper, "repair", keeper->repair, &record, err));
    keeper->id = np_json_number(record, "id", 0);
    note_repair(keeper, np_json_text(record, "explanation"));
    if (keeper->held)
        np_progress_note(keeper->call->progress, "The hold has passed to placement %.0f.",
                         keeper->id);
    return np_call_record_ranks(keeper->call, record, out, err);
}

static np_status repair_order(np_job_keeper *keeper, const np_ranks *ranks, np_ranks *out,
                              np_error *err)
{
    g_autoptr(GString) order = g_string_new(NULL);
    for (guint i = 0; i < ranks->hosts->len; i++)
        g_string_append_printf(
            order, "%s\n",
            np_snapshot_host(ranks->snapshot, g_array_index(ranks->hosts, uint32_t, i))->name);
    NP_TRY(np_options_set(keeper->repair, "order-list", order->str, err));
    NP_TRY(np_options_set_count(keeper->repair, "gpus-per-node", ranks->gpus_per_host, err));
    g_autoptr(np_context) context = NULL;
    g_autoptr(np_job_request) request = NULL;
    g_autoptr(np_placed_job) repaired = NULL;
    NP_TRY(np_call_context(keeper->call, &context, err));
    NP_TRY(np_repair_request_for_order(context, keeper->repair, &request, err));
    g_clear_pointer(&request->probe, np_snapshot_unref);
    request->search.constraints.spares = 0;
    NP_TRY(np_op_place(context, request, &repaired, err));
    g_autofree char *explanation = np_placed_job_explain(repaired);
    note_repair(keeper, explanation);
    *out = np_placed_job_ranks(repaired);
    return NP_OK;
}

static np_status replace(void *self, const char *const *faulty, np_ranks *ranks, np_error *err)
{
    np_job_keeper *keeper = self;
    np_ranks mended = {0};
    for (; *faulty != NULL; faulty++)
        NP_TRY(np_options_set(keeper->repair, "exclude", *faulty, err));
    NP_TRY(keeper->id > 0 ? repair_record(keeper, &mended, err)
                          : repair_order(keeper, ranks, &mended, err));
    np_ranks_clear(ranks);
    *ranks = mended;
    return NP_OK;
}

np_host_keeper np_job_keeper_hooks(np_job_keeper *keeper)
{
    return (np_host_keeper){replace, tend, keeper};
}
