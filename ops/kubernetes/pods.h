/* Gives each pod of a job the host of its rank. */
#pragma once

#include "ops/place/place.h"

typedef struct {
    char *job;           /* the same for all of a job's pods, and for no others */
    uint32_t rank;       /* of its host */
    np_options *options; /* NP_BOOKING_GROUPS, from its annotation */
} np_pod;

/* Whether the Pod object has the annotation netplace/job, is not Kueue's, and is not a launcher. */
bool np_pod_wants_placing(const cJSON *pod);

NP_CHECKED np_status np_pod_read(const cJSON *pod, np_pod *out, np_error *err);
void np_pod_clear(np_pod *pod);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(np_pod, np_pod_clear)

/* `feasible` lists the nodes that could take the pod now, and ends with NULL. The job's first pod
 * reserves hosts for all among those, and later ones renew the hold. If a pod's host is no longer
 * feasible, that rank alone moves. Free the name with g_free. */
NP_CHECKED np_status np_op_seat_pod(np_context *context, const np_pod *pod,
                                    const char *const *feasible, char **out, np_error *err);

/* --scheduler-name. */
extern const np_option_group np_pod_renewal_options;

/* Renews the hold of each job that has a pod on a node, and releases that of each whose pods have
 * all succeeded. `out` lists the placements' ids under "renewed" and "released". */
NP_CHECKED np_status np_op_renew_pods(np_context *context, const np_options *options, cJSON **out,
                                      np_error *err);
