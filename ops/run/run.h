/* Starting a user's command with its ranks in the chosen order. */
#pragma once

#include "ops/place/place.h"
#include "placer/launch.h"

/* --launcher, --per, --rsh, --bind, ... */
extern const np_option_group np_run_options;

uint32_t np_run_restarts(const np_options *options);

/* The processes to start on this machine: one launcher, or one ssh for each host. */
typedef struct {
    const char *launcher; /* static */
    GPtrArray *commands;  /* each a GStrv */
    char *hostfile;       /* a temporary file; may be NULL */
    bool keeps_hostfile;  /* unless this is set, it is removed with the plan */
    const np_roster *roster;
    bool per_host;
    char *script; /* that each task runs */

    bool by_ssh;       /* with a command for each host */
    GPtrArray *logins; /* the words before each host's name, as a GStrv; empty under srun */
    bool watched, labels_output, labels_errors;
} np_run_plan;

/* Borrows the roster. */
NP_CHECKED np_status np_run_plan_new(const np_roster *roster, const np_options *options,
                                     const char *const *words, np_progress *progress,
                                     np_run_plan **out, np_error *err);
void np_run_plan_free(np_run_plan *plan);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(np_run_plan, np_run_plan_free)

cJSON *np_run_plan_to_json(const np_run_plan *plan);

/* For a person to read. Free with g_free. */
char *np_run_plan_to_text(const np_run_plan *plan);

uint32_t np_run_plan_logins_at_once(const np_run_plan *plan);
