/* The handlers that operations.c lists, by the file that they are in. */
#pragma once

#include "api/operation.h"

typedef np_status np_handler(np_request *request, np_error *err);

/* clusters.c */
np_handler np_get_clusters, np_get_cluster, np_get_hosts, np_get_host, np_patch_labels;

/* snapshots.c */
np_handler np_get_snapshots, np_post_snapshot, np_get_snapshot, np_get_summary;

/* placements.c */
np_handler np_get_placements, np_get_reservations, np_post_placement, np_post_plan,
    np_get_placement, np_get_launch_file, np_post_renewal, np_post_repair, np_delete_placement;

/* diagnosis.c */
np_handler np_post_diagnosis, np_post_report;

/* history.c */
np_handler np_get_history, np_patch_history, np_get_diff;

/* measurements.c */
np_handler np_post_probe, np_post_check, np_post_verification, np_get_probes, np_get_probe,
    np_delete_probe, np_post_acceptance, np_get_acceptances, np_get_acceptance;

/* access.c */
np_handler np_get_tokens, np_post_token, np_delete_token, np_get_tenants, np_get_tenant,
    np_put_tenant;
