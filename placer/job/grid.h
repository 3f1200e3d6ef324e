/* Lays a job's ranks out as Megatron-LM does. */
#pragma once

#include "placer/job.h"

/* Fills the three grids of a job whose counts of hosts, GPUs and ranks are set. */
NP_CHECKED np_status np_job_lay_out(np_job *job, const np_job_spec *spec, np_error *err);

/* The groups of ranks that differ only along the axes in the bit set `axes`, as np_job_phase
 * holds them. Free with g_free. */
uint32_t *np_grid_groups(const np_grid *grid, unsigned axes, uint32_t *group_size);
