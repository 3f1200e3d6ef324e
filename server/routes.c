#include "matrix/choice.h"
#include "ops/place/diagnose.h"
#include "ops/place/repair.h"
#include "ops/probe/probe.h"
#include "ops/snapshots/export.h"
#include "ops/snapshots/history.h"
#include "ops/snapshots/import.h"
#include "server/handlers.h"

#define MAX_UPLOAD_BYTES (256U << 20)
#define MAX_NODES_BYTES (32U << 20) /* a scheduler may send whole Node objects */
#define CLUSTER "/v1/clusters/{cluster}"
#define PLACEMENT CLUSTER "/placements/{id}"
#define GROUPS(...) ((const np_option_group *const[]){__VA_ARGS__, NULL})

const np_endpoint np_routes[] = {
    {"POST", CLUSTER "/placements", NP_ROLE_USER, np_post_placement, GROUPS(NP_BOOKING_GROUPS),
     .any_cluster = true},
    {"GET", CLUSTER "/placements", NP_ROLE_READER, np_get_placements,
     GROUPS(&np_record_filter_options), .any_cluster = true},
    {"GET", CLUSTER "/reservations", NP_ROLE_READER, np_get_reservations,
     GROUPS(&np_record_filter_options), .any_cluster = true},
    {"GET", PLACEMENT, NP_ROLE_READER, np_get_placement, .any_cluster = true},
    {"DELETE", PLACEMENT, NP_ROLE_USER, np_delete_placement, .any_cluster = true},
    {"POST", PLACEMENT "/renew", NP_ROLE_USER, np_post_renewal, GROUPS(&np_hold_options),
     .any_cluster = true},
    {"POST", PLACEMENT "/repair", NP_ROLE_USER, np_post_repair,
     GROUPS(&np_repair_options, NP_BOOKING_GROUPS), .any_cluster = true},
    {"GET", PLACEMENT "/launch", NP_ROLE_READER, np_get_launch_file, np_launch_file_groups,
     .any_cluster = true},

    {"POST", CLUSTER "/extender/filter", NP_ROLE_USER, np_post_extender_filter, NULL,
     MAX_NODES_BYTES},
    {"POST", CLUSTER "/extender/prioritize", NP_ROLE_USER, np_post_extender_prioritize, NULL,
     MAX_NODES_BYTES},

    {"GET", "/v1/clusters", NP_ROLE_READER, np_get_clusters},
    {"GET", CLUSTER, NP_ROLE_READER, np_get_cluster},
    {"GET", CLUSTER "/hosts", NP_ROLE_READER, np_get_hosts},
    {"GET", CLUSTER "/hosts/{host}", NP_ROLE_READER, np_get_host},
    {"PATCH", CLUSTER "/hosts/{host}/labels", NP_ROLE_ADMIN, np_patch_labels, .any_cluster = true},

    {"GET", CLUSTER "/snapshots", NP_ROLE_READER, np_get_snapshots},
    {"POST", CLUSTER "/snapshots", NP_ROLE_ADMIN, np_post_snapshot, GROUPS(NP_IMPORT_GROUPS),
     MAX_UPLOAD_BYTES},
    {"GET", CLUSTER "/snapshots/{snapshot}", NP_ROLE_READER, np_get_snapshot, np_export_groups},

    {"POST", CLUSTER "/probes", NP_ROLE_ADMIN, np_post_probe, GROUPS(NP_PROBE_GROUPS)},
    {"GET", CLUSTER "/probes", NP_ROLE_READER, np_get_probes},
    {"GET", CLUSTER "/probes/{id}", NP_ROLE_READER, np_get_probe},
    {"DELETE", CLUSTER "/probes/{id}", NP_ROLE_ADMIN, np_delete_probe},

    {"GET", CLUSTER "/history", NP_ROLE_READER, np_get_history},
    {"GET", CLUSTER "/snapshots/{snapshot}/diff", NP_ROLE_READER, np_get_diff,
     GROUPS(&np_tolerance_options, &np_choice_options)},
    {"POST", CLUSTER "/diagnosis", NP_ROLE_READER, np_post_diagnosis, GROUPS(NP_DIAGNOSE_GROUPS),
     .any_cluster = true},

    {"GET", "/v1/tokens", NP_ROLE_ADMIN, np_get_tokens},
    {"POST", "/v1/tokens", NP_ROLE_ADMIN, np_post_token, GROUPS(&np_token_options)},
    {"DELETE", "/v1/tokens/{id}", NP_ROLE_ADMIN, np_delete_token},
    {"GET", "/v1/tenants", NP_ROLE_ADMIN, np_get_tenants},
    {"GET", "/v1/tenants/{tenant}", NP_ROLE_READER, np_get_tenant},
    {"PUT", "/v1/tenants/{tenant}", NP_ROLE_ADMIN, np_put_tenant, GROUPS(&np_tenant_options)},

    {"GET", "/", NP_ROLE_NONE, np_get_page_file},
    {"GET", "/ui/page.css", NP_ROLE_NONE, np_get_page_file},
    {"GET", "/ui/page.js", NP_ROLE_NONE, np_get_page_file},
    {"POST", "/ui/clusters/{cluster}/report", NP_ROLE_READER, np_post_report,
     GROUPS(NP_DIAGNOSE_GROUPS), .any_cluster = true},
    {"POST", "/ui/clusters/{cluster}/traffic", NP_ROLE_READER, np_post_traffic,
     GROUPS(&np_current_options, NP_PLACE_GROUPS)},

    {"GET", "/v1/openapi.json", NP_ROLE_NONE, np_get_openapi},
    {"GET", "/healthz", NP_ROLE_NONE, np_get_health},
    {"GET", "/readyz", NP_ROLE_NONE, np_get_readiness},
    {"GET", "/metrics", NP_ROLE_READER, np_get_metrics},
    {0},
};
