#include "ops/place/repair.h"
#include "cli/placement.h"

static const np_option_group record_options = {
    "A job that is on record",
    (const np_option[]){
        {"placement", NP_OPTION_COUNT, "ID", NULL,
         "repair this reservation, with the options that it was placed with; the result has a new "
         "id"},
        {0},
    },
};

static np_status run(const np_call *call, np_error *err)
{
    g_auto(np_placed_answer) answer = {0};
    NP_TRY(np_call_repair(call, &answer, err));
    return np_print_placement(call, &answer, err);
}

const np_command np_command_repair = {
    .name = "repair",
    .summary = "replace a job's failed or slow hosts, and move no other rank",
    .example = "netplace repair --order hostfile --exclude gpu07 > mended",
    .common = "order placement exclude hosts migrations migrate",
    .groups = (const np_option_group *const[]){&np_current_options, &record_options,
                                               &np_repair_options, NP_PLACE_GROUPS,
                                               &np_launch_file_options, &np_roster_options, NULL},
    .run = run,
};
