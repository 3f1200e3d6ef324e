/* The options that describe a job, and how they become the placer's description of it. */
#pragma once

#include "base/options.h"
#include "placer/job.h"

extern const np_option_group np_job_options;

/* A description, with what it borrows. */
typedef struct {
    np_job_spec spec;
    double measured_step_s; /* in the given order; 0 where there is none */
    char *rank_order;
    np_traced_job *trace;
} np_described_job;

void np_described_job_clear(np_described_job *described);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(np_described_job, np_described_job_clear)

/* Reads the options and the files that they name. `options` holds np_job_options, and may hold
 * --encoding. Clear `out` after a failure too. */
NP_CHECKED np_status np_job_describe(const np_options *options, np_described_job *out,
                                     np_error *err);

/* On hosts that are known to have so many GPUs, or 0; --gpus-per-node overrides that. It borrows
 * from the description. */
np_job_spec np_described_job_spec(const np_described_job *described, uint32_t known_gpus);

/* The job of that description. */
NP_CHECKED np_status np_job_from_options(const np_options *options, uint32_t known_gpus,
                                         np_job **out, np_error *err);

/* Puts --trace-json in the place of --trace, whose files are too large to read twice. */
NP_CHECKED np_status np_options_inline_trace(np_options *options, np_error *err);

/* Puts what the files of --job, --model and --trace say in their place. */
NP_CHECKED np_status np_options_inline_job(np_options *options, np_error *err);
