#include "cli/placement.h"

#include "base/text.h"
#include "cli/api.h"
#include "cli/circuits.h"
#include "ops/place/memory.h"
#include "ops/place/repair.h"
#include <stdio.h>
#include <string.h>

const np_option_group np_launch_file_options = {
    "Output",
    (const np_option[]){
        {"format", NP_OPTION_CHOICE, NP_LAUNCH_FORMATS "|json", "hostfile", "what to print"},
        {0},
    },
};

void np_placed_answer_clear(np_placed_answer *answer)
{
    g_clear_pointer(&answer->json, cJSON_Delete);
    g_clear_pointer(&answer->placed, np_placed_job_free);
}

static np_status place_here(np_context *context, const np_job_request *request,
                            np_placed_answer *out, np_error *err)
{
    NP_TRY(np_op_place(context, request, &out->placed, err));
    out->json = np_placed_job_to_json(out->placed);
    return NP_OK;
}

static np_status ask_to_place(const np_call *call, np_placed_answer *out, np_error *err)
{
    if (np_call_server(call) != NULL && np_options_flag(call->options, "probe"))
        return np_error_set(err, NP_EINVAL, "--probe cannot be used with --server; probe first");
    NP_TRY(np_options_inline_trace(call->options, err));
    if (np_call_server(call) != NULL)
        return np_call_json(call, (np_ask){"place", call->options}, &out->json, err);
    g_autoptr(np_context) context = NULL;
    g_autoptr(np_job_request) request = NULL;
    NP_TRY(np_call_context(call, &context, err));
    NP_TRY(np_job_request_read(context, call->options, &request, err));
    return place_here(context, request, out, err);
}

np_status np_call_place(const np_call *call, np_placed_answer *out, np_error *err)
{
    NP_TRY(ask_to_place(call, out, err));
    if (np_options_flag(call->options, "reserve") &&
        g_strcmp0(np_json_text(out->json, "state"), "held") != 0)
        return np_error_set(err, NP_ECONFLICT,
                            "placement %.0f has this key, and its hold has ended",
                            np_json_number(out->json, "id", 0));
    return NP_OK;
}

np_status np_call_repair(const np_call *call, np_placed_answer *out, np_error *err)
{
    const np_options *options = call->options;
    bool recorded = np_options_given(options, "placement");
    bool remote = np_call_server(call) != NULL;
    if (recorded ? np_current_given(options) : remote)
        return np_error_set(err, NP_EINVAL,
                            "a job that is on record is named by --placement ID alone, without "
                            "--order; netplace reservation list has the ids");
    if (remote)
        return np_call_json(
            call, (np_ask){"repair", options, NP_OPERAND(np_options_text(options, "placement"))},
            &out->json, err);
    g_autoptr(np_context) context = NULL;
    g_autoptr(np_job_request) request = NULL;
    int64_t id = np_options_count(options, "placement");
    NP_TRY(np_call_context(call, &context, err));
    NP_TRY(recorded ? np_repair_request_for_record(context, options, id, &request, err)
                    : np_repair_request_for_order(context, options, &request, err));
    return place_here(context, request, out, err);
}

void np_print_explanation(const np_placed_answer *answer)
{
    g_autofree char *made = answer->placed != NULL ? np_placed_job_explain(answer->placed) : NULL;
    fputs(made ?: np_json_text(answer->json, "explanation") ?: "", stderr);
}

static np_status make_launch_file(const np_call *call, const np_placed_job *placed, char **file,
                                  char **advice, np_error *err)
{
    g_auto(np_ranks) ranks = np_placed_job_ranks(placed);
    g_autoptr(np_roster) roster = NULL;
    NP_TRY(np_ranks_roster(&ranks, call->options, call->progress, &roster, err));
    *file = np_launch_file(roster, np_options_text(call->options, "format"));
    *advice = np_launch_advice(roster, np_options_text(call->options, "format"));
    return NP_OK;
}

static np_status fetch_launch_file(const np_call *call, const cJSON *record, char **file,
                                   np_error *err)
{
    g_autofree char *id = g_strdup_printf("%.0f", np_json_number(record, "id", 0));
    return np_call_text(call, (np_ask){"reservation launch", call->options, NP_OPERAND(id)}, file,
                        err);
}

/* A repaired order takes over the job of the one before. */
static np_status remember_job(const np_call *call, const cJSON *placement, np_error *err)
{
    g_auto(np_current) before = {0};
    const char *order =
        np_options_given(call->options, "order") ? np_options_text(call->options, "order") : NULL;
    if (order != NULL && g_file_test(order, G_FILE_TEST_IS_REGULAR))
        NP_TRY(np_current_read_order(call->options, &before, err));
    np_job_remember(before.options ?: call->options, placement);
    return NP_OK;
}

np_status np_print_placement(const np_call *call, const np_placed_answer *answer, np_error *err)
{
    const cJSON *json = answer->json;
    g_autofree char *text = NULL;
    g_autofree char *advice = NULL;
    NP_TRY(np_save_circuits(call, json, err));
    if (np_call_wants_json(call)) {
        text = np_json_print(json, true);
        return np_text_write(NULL, text, strlen(text), err);
    }
    NP_TRY(answer->placed != NULL && answer->placed->placement != NULL
               ? make_launch_file(call, answer->placed, &text, &advice, err)
               : fetch_launch_file(call, json, &text, err));
    NP_TRY(remember_job(call, json, err));
    NP_TRY(np_text_write(NULL, text, strlen(text), err));
    np_print_explanation(answer);
    if (advice != NULL && !np_options_flag(call->options, "quiet"))
        fputs(advice, stderr);
    if (g_strcmp0(np_json_text(json, "state"), "held") == 0)
        np_progress_note(
            call->progress,
            "Placement %.0f holds its hosts until %s; see netplace reservation --help.",
            np_json_number(json, "id", 0), np_json_text(json, "expires"));
    return NP_OK;
}
