/* The handlers that routes.c lists, by the file that they are in. */
#pragma once

#include "server/route.h"

typedef np_status np_handler(np_request *request, np_error *err);

np_handler np_get_health, np_get_readiness, np_get_metrics; /* metrics.c */
np_handler np_get_openapi;                                  /* openapi.c */

/* clusters.c */
np_handler np_get_clusters, np_get_cluster, np_get_hosts, np_get_host, np_patch_labels;

/* snapshots.c */
np_handler np_get_snapshots, np_post_snapshot, np_get_snapshot;

/* placements.c */
np_handler np_get_placements, np_get_reservations, np_post_placement, np_get_placement,
    np_get_launch_file, np_post_renewal, np_post_repair, np_delete_placement;

np_handler np_post_extender_filter, np_post_extender_prioritize; /* extender.c */
np_handler np_post_diagnosis, np_post_report, np_post_traffic;   /* diagnosis.c */
np_handler np_get_page_file;                                     /* page.c */

np_handler np_get_history, np_get_diff; /* history.c */

/* probes.c */
np_handler np_post_probe, np_get_probes, np_get_probe, np_delete_probe;

/* access.c */
np_handler np_get_tokens, np_post_token, np_delete_token, np_get_tenants, np_get_tenant,
    np_put_tenant;
