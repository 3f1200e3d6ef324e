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
NP_CHECKED np_status np_agents_start(np_snapshot *snapshot, const np_launch_settings *settings,
                                     np_progress *progress, np_engine **out, np_error *err);

/* The same, for sending as a job would: auto takes NCCL where there are GPUs, and leaves NCCL's
 * settings alone. With `collectives`, it takes an engine that can time them. */
NP_CHECKED np_status np_agents_start_as_job(np_snapshot *snapshot,
                                            const np_launch_settings *settings,
                                            np_progress *progress, bool collectives,
                                            np_engine **out, np_error *err);

/* Whether auto chose the RDMA engine on hosts with GPUs, and they have yet to be tried. */
bool np_agents_have_untried_gpus(const np_engine *engine);

/* Sends by NCCL between GPUs of hosts that `found` has side by side. What it learns goes into the
 * health, facts and notes of both `found` and the snapshot that the engine was started with. */
NP_CHECKED np_status np_agents_confirm_gpus(np_engine *engine, np_snapshot *found, np_error *err);

/* The same, for hosts that may be running jobs. Those that `spare` names are lost to the engine,
 * and keep their health. If that leaves no pair, the engine may run no round at all. */
NP_CHECKED np_status np_agents_start_sparing(np_snapshot *snapshot,
                                             const np_launch_settings *settings,
                                             np_progress *progress, np_sparer *spare, void *self,
                                             np_engine **out, np_error *err);

/* Asks every agent of an engine from np_agents_start what its host is doing and how it is, and
 * appends the readings to `run`, adding hosts to it as needed. No data link carries anything.
 * docs/engines.md lists the readings. Counters only grow, so two calls give a rate. With `gpus`,
 * nvidia-smi is run as well, which can take seconds. The exec engine has no readings. */
NP_CHECKED np_status np_agents_inspect(np_engine *engine, bool gpus, np_run *run, np_error *err);

/* The same, with the readings of a few seconds of a running job's traffic, between two readings
 * of the counters. */
NP_CHECKED np_status np_agents_watch(np_engine *engine, np_run *run, np_error *err);
