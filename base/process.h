/* Runs a program to its end, under a deadline. */
#pragma once

#include "base/error.h"

typedef struct {
    int exit_code; /* 128 + the signal, if one ended it */
    char *output;
    char *errors;
} np_process_result;

void np_process_result_clear(np_process_result *result);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(np_process_result, np_process_result_clear)

/* No shell is involved. A failing exit is a result, not an error. `input` may be NULL. */
NP_CHECKED np_status np_process_run(const char *const *argv, const char *input, double timeout_s,
                                    np_process_result *out, np_error *err);

/* The same, with `environment` in place of this process's; NULL keeps that. */
NP_CHECKED np_status np_process_run_with(const char *const *argv, char **environment,
                                         const char *input, double timeout_s,
                                         np_process_result *out, np_error *err);

/* Splits a user's command into words as a shell would. Free with g_strfreev. */
NP_CHECKED np_status np_command_split(const char *command, char ***out, np_error *err);

/* The variable, or NULL if it is unset or empty. */
const char *np_environment(const char *name);
