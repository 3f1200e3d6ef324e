/* The program of the RDMA, NCCL or MPI engine: started for an agent, which kills it if it hangs. */
#include "engines/worker/program.h"
#include "engines/worker/round.h"
#include "prober/wire/system.h"
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#define START_SECONDS 60

bool np_agent_is_parent(int argc, char **argv, int *in, int *out)
{
    /* Libraries print to standard output. */
    *in = STDIN_FILENO;
    *out = dup(STDOUT_FILENO);
    return argc == 2 && strcmp(argv[1], "--netplace-agent") == 0 &&
           dup2(STDERR_FILENO, STDOUT_FILENO) >= 0;
}

static void start(const np_engine_start *settings)
{
    np_control_promise(START_SECONDS);
    char *lines = np_format("%s", settings->environment), *rest = lines;
    for (char *line = NULL; (line = strsep(&rest, "\n")) != NULL;) {
        const char *name = strsep(&line, "=");
        if (line != NULL)
            setenv(name, line, true);
    }
    free(lines);
    np_facts facts = {0};
    if (np_library_start(settings, &facts))
        np_control_answer_facts(&facts);
    else
        np_control_fail("%s", np_library_failure());
}

static void step(const np_assignment *round, np_message_type type)
{
    np_message report = np_report_for(round);
    np_worker_step(type, report.results);
    np_control_answer(&report);
    np_message_clear(&report);
}

int main(int argc, char **argv)
{
    int in = -1, out = -1;
    if (!np_library_find_agent(argc, argv, &in, &out)) {
        fprintf(stderr, "%s: %s; netplace starts this program itself\n", NP_PROGRAM,
                np_library_failure());
        return 2;
    }
    prctl(PR_SET_NAME, NP_PROGRAM);
    prctl(PR_SET_TIMERSLACK, 1000); /* by default every nap is 50 us too long */
    np_control_start(in, out);
    np_control_answer(&(np_message){NP_MSG_WORKING});
    np_message round = {0};
    for (;;) {
        np_message message;
        np_worker_keep_flowing();
        np_control_receive(INFINITY, &message);
        if (message.type == NP_MSG_ENGINE) {
            start(&message.engine);
        } else if (message.type == NP_MSG_ROUND) {
            np_message former = round;
            round = message;
            message = former;
            np_worker_assign(&round.round);
        } else if (message.type >= NP_MSG_OFFER) {
            step(&round.round, message.type);
        } else {
            np_facts facts = {0};
            np_library_describe(&facts);
            np_control_answer_facts(&facts);
        }
        np_message_clear(&message);
    }
}
