/* Which ports work, and which rails reach each other. */
#pragma once

#include "prober/infer/recording.h"

typedef enum {
    NP_PORT_WORKS,
    NP_PORT_QUIET,  /* its last pings or flows failed, too few to blame it */
    NP_PORT_STALLS, /* pings pass, and flows fail */
    NP_PORT_DEAD,   /* nothing passes, or its host is lost */
} np_port_state;

typedef struct {
    np_port_state *ports;
    uint32_t plane[NP_MAX_RAILS]; /* the same for rails that reach each other */
} np_liveness;

np_liveness np_liveness_infer(const np_recording *recording);

static inline bool np_port_is_usable(const np_liveness *liveness, uint32_t port)
{
    return liveness->ports[port] <= NP_PORT_QUIET;
}
