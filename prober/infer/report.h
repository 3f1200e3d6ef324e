/* How a fit becomes a snapshot. */
#pragma once

#include "prober/infer/fit.h"

/* Sets the snapshot's runs, fabric and evidence, makes its hosts' health no better than was found,
 * and appends notes. `declared` may be NULL. */
void np_fit_report(const np_fit *fit, const np_fabric *declared, np_snapshot *snapshot);

/* Why a port takes no part, or NULL if it does. */
const char *np_fit_fault(const np_fit *fit, uint32_t port);
