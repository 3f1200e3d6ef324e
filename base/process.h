/* Starts other programs. No shell is involved. */
#pragma once

#include "base/error.h"
#include <sys/types.h>

typedef enum {
    NP_IN_OUR_GROUP,   /* so Ctrl-C reaches it too */
    NP_BOUND_TO_US,    /* the same, and it gets SIGTERM should the thread that started it die */
    NP_IN_OWN_GROUP,   /* whose id is its own; signals are as in a fresh process */
    NP_IN_OWN_SESSION, /* the same, and it outlives the terminal */
} np_process_tie;

enum { NP_NO_STREAM = -1 };

typedef struct {
    const char *const *argv;
    int streams[3]; /* for its input, output and errors; NP_NO_STREAM is /dev/null */
    np_process_tie tie;
    char **environment;  /* NULL for this process's */
    const char *program; /* NULL for the first word of `argv`, on the PATH */
} np_spawning;

/* Every process that netplace starts on this machine starts here. It inherits no other descriptor,
 * such as one that holds the store's lock. The caller waits for it. */
NP_CHECKED np_status np_spawn(const np_spawning *how, pid_t *out, np_error *err);

/* Neither end passes to a program that is started. */
NP_CHECKED np_status np_pipe_open(int ends[2], np_error *err);

/* For work that keeps descriptors for each host: the usual soft limit is 1,024. */
void np_allow_many_files(void);

/* Of a status from waitpid: 128 + the signal, if one ended the process. */
int np_exit_code(int status);

typedef struct {
    int exit_code; /* 128 + the signal, if one ended it */
    char *output;
    char *errors;
} np_process_result;

void np_process_result_clear(np_process_result *result);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(np_process_result, np_process_result_clear)

/* Runs one to its end, under a deadline. A failing exit is a result, not an error. `input` may be
 * NULL. */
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
