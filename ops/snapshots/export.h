/* A snapshot as a file for another program. */
#pragma once

#include "base/options.h"
#include "matrix/matrix.h"
#include "ops/context.h"

/* --format, and what the formats read. Ends with NULL. */
extern const np_option_group *const np_export_groups[];

/* Appends to `out`. The history of the context's cluster, unless that is NULL, keeps the names of
 * Kubernetes groups stable. The media type is static text; `media_type` may be NULL. */
NP_CHECKED np_status np_op_export(np_context *context, np_snapshot *snapshot,
                                  const np_options *options, GString *out, const char **media_type,
                                  np_error *err);
