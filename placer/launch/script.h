/* The shell script that each process of a job starts as. It sets that process's variables, and
 * then becomes the user's command. */
#pragma once

#include "placer/launch.h"
#include "placer/launch/command.h"

typedef struct {
    const np_user_command *command;
    const char *task_variable; /* in which the launcher counts its processes from 0 */
    bool per_host;             /* one process on each host, which starts the ranks itself */
    bool bind;                 /* to each rank's cores; every seat must have them */
    bool slurm;                /* Slurm's variables describe the job's hosts, in their order */
} np_start;

/* Free with g_free. */
char *np_start_script(const np_roster *roster, const np_start *start);
