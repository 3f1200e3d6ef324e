/* What a caller says of how agents are to start. */
#pragma once

#include "base/options.h"
#include "base/progress.h"
#include "matrix/snapshot.h"
#include "prober/engine.h"

/* --rsh, --engine, --interface, --subnet, --port, --launcher, --engine-wrap, ... */
extern const np_option_group np_launch_options;

/* In the order of --launcher. */
typedef enum { NP_BY_ANY, NP_BY_SSH, NP_BY_SRUN, NP_BY_MPIRUN, NP_BY_STANDING } np_launcher;

/* Their values. Text is borrowed from the options, which must outlive the agents. */
typedef struct {
    int engine;
    const char *engine_command;
    double engine_timeout;
    int launcher;
    const char *rsh;
    uint32_t logins;
    double connect_timeout;
    const char *interface;
    const char *subnet;
    bool listed_addresses;
    uint32_t port;
    uint32_t streams;
    const char *token_file;
    const char *agent;
    const char *mpirun;
    const char *engine_wrap;
    bool port_given; /* so that no other will do */
    bool by_exec;    /* the user's own program measures, and no agent starts */
} np_launch_settings;

np_launch_settings np_launch_settings_read(const np_options *options);

/* The words of --rsh or its default. Free with g_strfreev. */
NP_CHECKED np_status np_rsh_words(const np_launch_settings *settings, char ***out, np_error *err);

/* Called before MPI or NCCL starts, with an engine that may only be inspected. It gives, for each
 * host, why that must not start there, or NULL; the caller keeps the array. */
typedef np_status np_sparer(void *self, np_engine *engine, char *const **reasons, np_error *err);
