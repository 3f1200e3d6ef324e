/* Probing some hosts of a cluster that is in use. */
#pragma once

#include "ops/probe/probe.h"

/* Those of `wanted` that can be probed together without loading a link above a reserved host, with
 * their labels. `known` is the cluster's snapshot, or NULL if it has none. */
NP_CHECKED np_status np_probe_clear_hosts(np_context *context, const np_snapshot *known,
                                          const np_snapshot *wanted, np_snapshot **out,
                                          np_error *err);

/* NP_ECONFLICT if probing `wanted` would load a reserved host, or a link above one. It needs no
 * agents, so that none starts beside a job. */
NP_CHECKED np_status np_probe_refuse_reserved(const np_context *context, const np_snapshot *wanted,
                                              np_error *err);

/* Which of the cluster's hosts a probe speaks for. */
typedef enum {
    /* Its own. The others stay as they were, and so does the wiring, since a few hosts cannot fill
     * the links above them. */
    NP_PROBED_SOME,
    NP_PROBED_INVENTORY, /* all that can be probed: the others stay, and its wiring replaces the old
                          */
    NP_PROBED_ALL,       /* the others have left */
} np_probe_scope;

/* Stores what an open probe has found, and gives its snapshot the stored one's id. */
NP_CHECKED np_status np_probe_store(np_context *context, np_probe *probe, np_probe_scope scope,
                                    np_error *err);

/* Probes `hosts` and stores them; `replace` widens the scope to all. Gives np_probe_to_json of what
 * it probed, with the "cluster". */
NP_CHECKED np_status np_op_probe(np_context *context, const np_probe_request *request,
                                 np_snapshot *hosts, np_probe_scope scope, cJSON **out,
                                 np_error *err);
