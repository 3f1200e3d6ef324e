/* Probing hosts and storing what was found. */
#pragma once

#include "base/options.h"
#include "matrix/snapshot.h"
#include "ops/context.h"
#include "prober/launch/agents.h"
#include "prober/plan/survey.h"

/* --hosts, --exhaustive, --max-time, ... */
extern const np_option_group np_probe_options;

/* --seed, apart because a command that also places has its own, which then serves both. */
extern const np_option_group np_probe_seed_options;

/* Every group that the calls below read, for a command's list of groups. */
#define NP_PROBE_GROUPS &np_probe_options, &np_probe_seed_options, &np_launch_options

/* np_listed_host for each of --hosts, or else of `allocation`. Leaves `out` NULL with neither. */
NP_CHECKED np_status np_read_listed_hosts(const np_options *options, const char *allocation,
                                          GArray **out, np_error *err);

/* A snapshot of np_listed_host elements, with their labels and nothing measured. NULL has none. */
np_snapshot *np_snapshot_of_listed(const GArray *listed);

/* A snapshot of the hosts that --hosts lists, or else of the Slurm allocation that this process
 * runs in, with their labels and nothing measured. With neither it has no hosts. */
NP_CHECKED np_status np_probe_listed_hosts(const np_options *options, np_snapshot **out,
                                           np_error *err);

/* Whether some of these hosts, as their agents describe them, run on one kernel. */
bool np_hosts_share_a_machine(const np_snapshot *hosts);

/* What a survey has found, as a new snapshot that keeps the notes and evidence of `hosts`. */
np_snapshot *np_surveyed_snapshot(const np_survey *survey, const np_snapshot *hosts,
                                  bool sustained);

/* Borrows from the options that it was read from. */
typedef struct {
    bool exhaustive, resume, replace, despite_reservations;
    double max_time_s, sustain_s; /* NaN for none */
    const char *topology_labels;  /* may be NULL */
    uint32_t seed;
    np_launch_settings launch;
} np_probe_request;

np_probe_request np_probe_request_read(const np_options *options);

/* Hosts whose agents are running, and what has been learnt of them. */
typedef struct np_probe np_probe;

/* Starts an agent on each host of `hosts`, a snapshot with no runs that the probe keeps a reference
 * to and fills in. Its fabric, if any, is a declared topology to check. The other arguments must
 * outlive the probe. */
NP_CHECKED np_status np_probe_open(np_context *context, const np_probe_request *request,
                                   np_snapshot *hosts, np_probe **out, np_error *err);

/* Measures and infers. Running out of time gives the best answer so far. Being cancelled keeps the
 * samples for --resume, and is NP_EINTERRUPTED. */
NP_CHECKED np_status np_probe_survey(np_probe *probe, np_error *err);

/* After np_probe_survey: loads these routes and their links. `changed` says whether any fell short,
 * or a host was lost. */
NP_CHECKED np_status np_probe_confirm(np_probe *probe, const np_route *routes, size_t count,
                                      bool *changed, np_error *err);

/* What is known so far. Borrowed until the next call that measures, which makes a new one. */
np_snapshot *np_probe_snapshot(const np_probe *probe);

/* Borrowed, for rounds of the caller's own. */
np_engine *np_probe_engine(const np_probe *probe);

/* Stores the snapshot, or one that was made from it, in the cluster that these hosts belong to. */
NP_CHECKED np_status np_probe_store_as(np_probe *probe, np_snapshot *snapshot, np_error *err);

/* Stops the agents. */
void np_probe_close(np_probe *probe);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(np_probe, np_probe_close)

/* A summary of a probed snapshot: rounds, shared links, evidence, unhealthy hosts and notes. */
cJSON *np_probe_to_json(const np_snapshot *snapshot);
