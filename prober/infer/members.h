/* Whether uplinks are hashed, and over how many members. */
#pragma once

#include "prober/infer/model.h"

/* Sets the fit's `stream_gbit`, and the members of its uplinks. They stay 0 where the rounds cannot
 * tell. */
void np_members_infer(np_fit *fit);
