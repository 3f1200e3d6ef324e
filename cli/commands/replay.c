#include "ops/probe/replay.h"
#include "base/units.h"
#include "cli/context.h"
#include "cli/probe_summary.h"
#include "ops/probe/probe.h"

static np_status run(const np_call *call, np_error *err)
{
    double start = np_clock();
    const char *path = NULL;
    g_autoptr(np_context) context = NULL;
    g_autoptr(np_snapshot) snapshot = NULL;
    NP_TRY(np_call_operand(call, "recording", &path, err));
    NP_TRY(np_call_context(call, &context, err));
    NP_TRY(np_op_replay(context, path, &snapshot, err));
    g_autoptr(cJSON) json = np_probe_to_json(snapshot);
    np_json_add_text(json, "cluster", context->cluster);
    return np_print_probe(call, json, "Replayed", np_clock() - start, err);
}

const np_command np_command_replay = {
    .name = "replay",
    .operands = "FILE",
    .summary = "find the fabric again from a probe's recording, with no traffic",
    .example = "netplace replay recording.json --cluster replayed",
    .groups = (const np_option_group *const[]){&np_text_or_json_options, NULL},
    .run = run,
};
