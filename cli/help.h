#pragma once

#include "cli/command.h"

#define NP_TAGLINE "measure the network between machines, and pick a job's hosts and rank order"

/* An option as help pages and completions show it. */
typedef struct {
    const np_option *option;
    const char *heading; /* its group's title, on the first of a group; else NULL */
    char *term;          /* "--nodes K" */
    char *meaning;       /* with the default */
} np_help_entry;

/* np_help_entry elements, for each option that the command takes, its common ones first. */
GArray *np_help_entries(const np_command *command);

typedef struct {
    const np_command *command;
    const char *heading; /* its topic's title, on the first of a topic; else NULL */
} np_help_topic_entry;

/* np_help_topic_entry elements, for each command. */
GArray *np_help_topics(void);

/* Free these three with g_free. */
char *np_help_usage(const np_command *command);
char *np_help_command(const np_command *command);

/* Lists the commands whose names start with `prefix`. */
char *np_help_overview(const char *prefix);
