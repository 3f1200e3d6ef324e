/* Passes on what many processes print, with a label before each line. */
#pragma once

#include "base/error.h"

typedef struct np_relay np_relay;

np_relay *np_relay_new(void);

/* First passes on what is still waiting. */
void np_relay_free(np_relay *relay);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(np_relay, np_relay_free)

/* Gives a descriptor whose lines go to `target`. The caller closes it. `label` is borrowed. */
NP_CHECKED np_status np_relay_open(np_relay *relay, const char *label, int target, int *out,
                                   np_error *err);

/* Passes on what has come, and waits up to `seconds` if nothing has. */
void np_relay_pump(np_relay *relay, double seconds);
