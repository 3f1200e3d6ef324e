/* Inference: a pure function from a recording to a fabric with its doubts. docs/probing.md has the
 * method. */
#pragma once

#include "prober/infer/model.h"

/* Borrows its arguments. */
np_fit *np_fit_new(const np_recording *recording, const np_fabric *known);

/* Takes in the rounds that the recording has gained, but keeps the tree. That is much quicker, and
 * all that planning needs after rounds that compare no ports. */
void np_fit_update(np_fit *fit);
void np_fit_free(np_fit *fit);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(np_fit, np_fit_free)
