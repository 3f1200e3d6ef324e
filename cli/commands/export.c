#include "base/process.h"
#include "base/text.h"
#include "cli/api.h"
#include <string.h>

enum { SINFO_WAIT_S = 20 };

static bool slurm_is_set_up(void)
{
    g_autofree char *sinfo = g_find_program_in_path("sinfo");
    return sinfo != NULL && (np_environment("SLURM_CONF") != NULL ||
                             g_file_test("/etc/slurm/slurm.conf", G_FILE_TEST_EXISTS) ||
                             g_file_test("/run/slurm/conf/slurm.conf", G_FILE_TEST_EXISTS));
}

/* Slurm stops scheduling the nodes that a topology leaves out, so its own list completes ours. */
static np_status add_slurm_nodes(const np_call *call, np_error *err)
{
    if (!g_str_has_prefix(np_options_text(call->options, "format"), "slurm") ||
        np_options_given(call->options, "slurm-nodes"))
        return NP_OK;
    g_auto(np_process_result) listed = {0};
    const char *argv[] = {"sinfo", "--all", "--noheader", "--format=%N", NULL};
    bool set_up = slurm_is_set_up();
    if (set_up && np_process_run(argv, NULL, SINFO_WAIT_S, &listed, err) == NP_OK &&
        listed.exit_code == 0)
        return np_options_set(call->options, "slurm-nodes", g_strstrip(listed.output), err);
    np_progress_note(call->progress,
                     "%s, so only the snapshot's hosts are listed. Slurm will not "
                     "schedule any other nodes; name them all with --slurm-nodes.",
                     set_up ? "sinfo failed" : "Slurm is not set up here");
    return NP_OK;
}

static np_status run(const np_call *call, np_error *err)
{
    g_autofree char *text = NULL;
    NP_TRY(add_slurm_nodes(call, err));
    NP_TRY(np_call_text(call, (np_ask){"export", call->options}, &text, err));
    return np_text_write(NULL, text, strlen(text), err);
}

const np_command np_command_export = {
    .name = "export",
    .summary = "write a snapshot as a matrix, a topology or a scheduler's configuration",
    .example = "netplace export --format slurm > topology.conf",
    .operation = "export",

    .run = run,
};
