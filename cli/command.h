/* A command is one file, cli/commands/NAME.c, that defines `const np_command np_command_NAME`.
 * The build lists those files, so adding one touches nothing else. */
#pragma once

#include "base/options.h"
#include "base/progress.h"

typedef struct np_command np_command;

typedef struct {
    const np_command *command;

    /* The command's groups, and the global one. */
    np_options *options;
    const char *const *operands; /* ends with NULL */
    np_progress *progress;       /* draws on standard error; cancelled by Ctrl-C and SIGTERM */
    int *exit_code; /* for a command that succeeds, and passes another program's status on */
} np_call;

struct np_command {
    const char *name;     /* "place", "cloud acquire" */
    const char *operands; /* "FILE..."; NULL if it takes none */
    const char *summary;
    const char *example;
    const char *common;    /* the options that its help leads with: "hosts nodes"; may be NULL */
    const char *operation; /* of the table, whose options it takes; may be NULL */
    const np_option_group *const *groups; /* besides those; NULL for --format text|json alone */
    const char *columns;                  /* for np_print_table */
    bool winds_down; /* it watches `progress`; other commands die of Ctrl-C at once */
    np_status (*run)(const np_call *call, np_error *err);
};

/* Ends with NULL. */
extern const np_command *const np_commands[];

/* --format text|json, for commands that have no other formats. */
extern const np_option_group np_text_or_json_options;

bool np_call_wants_json(const np_call *call);

/* The command's only operand. */
NP_CHECKED np_status np_call_operand(const np_call *call, const char *what, const char **out,
                                     np_error *err);

/* Results go to standard output. The program checks at exit that they arrived. */
void np_print_json(const cJSON *json);

/* Whether to colour what goes to this file descriptor: a terminal, and no NO_COLOR. */
bool np_wants_colour(int fd);

/* The command's groups, then the global one. Free the array with g_free. */
const np_option_group **np_command_groups(const np_command *command);
