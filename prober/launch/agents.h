/* Starts an agent on each host, and gives the engine that drives them. */
#pragma once

#include "prober/launch/launch.h"

/* The snapshot's hosts need only their names. This fills in their identity, aliases, NICs (one a
 * rail), GPUs, facts and health. A host that does not answer is marked unreachable and is `lost`
 * to the engine; it is an error only if none answers. A snapshot that has no hosts gets those
 * of the Slurm allocation, or with --launcher mpirun those of mpirun's.
 *
 * With --engine exec no agent starts, and hosts gain only their rails.
 *
 * The engine borrows `progress`, and its rounds end early once that is cancelled. Closing it stops
 * every agent. */
NP_CHECKED np_status np_agents_start(np_snapshot *snapshot, const np_options *options,
                                     np_progress *progress, np_engine **out, np_error *err);

/* The same, for hosts that may be running jobs. Those that `spare` names are lost to the engine,
 * and keep their health. If that leaves no pair, the engine may run no round at all. */
NP_CHECKED np_status np_agents_start_sparing(np_snapshot *snapshot, const np_options *options,
                                             np_progress *progress, np_sparer *spare, void *self,
                                             np_engine **out, np_error *err);

/* Asks every agent of an engine from np_agents_start what its host is doing and how it is, and
 * appends the readings to `run`, adding hosts to it as needed. No data link carries anything.
 * docs/agents.md lists the readings. Counters only grow, so two calls give a rate. With `gpus`,
 * nvidia-smi is run as well, which can take seconds. The exec engine has no readings. */
NP_CHECKED np_status np_agents_inspect(np_engine *engine, bool gpus, np_run *run, np_error *err);
