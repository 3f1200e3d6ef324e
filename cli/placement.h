/* How commands get a placement, and print it. */
#pragma once

#include "cli/command.h"
#include "ops/place/place.h"

/* --format: a launch file, or json. Use np_roster_options with it. */
extern const np_option_group np_launch_file_options;

/* Zeroed is empty. */
typedef struct {
    cJSON *json;           /* the placement, or its record */
    np_placed_job *placed; /* NULL unless this process made it */
} np_placed_answer;

void np_placed_answer_clear(np_placed_answer *answer);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(np_placed_answer, np_placed_answer_clear)

/* Through the call's server, or else on its database. */
NP_CHECKED np_status np_call_place(const np_call *call, np_placed_answer *out, np_error *err);
NP_CHECKED np_status np_call_repair(const np_call *call, np_placed_answer *out, np_error *err);

/* On standard error. */
void np_print_explanation(const np_placed_answer *answer);

/* The JSON; or else the launch file, with the explanation and how to start the job on standard
 * error. */
NP_CHECKED np_status np_print_placement(const np_call *call, const np_placed_answer *answer,
                                        np_error *err);
