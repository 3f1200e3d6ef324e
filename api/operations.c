/* Every operation that is offered on the command line, over HTTP and in C. Each also stands in
 * server/openapi.json, with the schema of its answer. */
#include "api/handlers.h"
#include "matrix/choice.h"
#include "ops/accept/accept.h"
#include "ops/check/check.h"
#include "ops/place/diagnose.h"
#include "ops/place/repair.h"
#include "ops/snapshots/export.h"
#include "ops/snapshots/import.h"
#include "ops/verify/verify.h"
#include <string.h>

#define MAX_UPLOAD_BYTES (256U << 20)

#define CLUSTER "/v1/clusters/{cluster}"
#define PLACEMENT CLUSTER "/placements/{id}"

#define ROW(called, method, path, role, handler, groups, ...)                                      \
    {                                                                                              \
        method, path, NP_ROLE_##role, handler, groups, .name = called, __VA_ARGS__                 \
    }

const np_operation np_operations[] = {
    ROW("place", "POST", CLUSTER "/placements", USER, np_post_placement,
        NP_GROUPS(NP_BOOKING_GROUPS), .traits = NP_FINDS_CLUSTER | NP_PLACES),
    ROW("plan", "POST", CLUSTER "/plan", USER, np_post_plan, NP_GROUPS(NP_PLACE_GROUPS),
        .traits = NP_FINDS_CLUSTER),
    ROW("repair", "POST", PLACEMENT "/repair", USER, np_post_repair,
        NP_GROUPS(&np_repair_options, NP_BOOKING_GROUPS), .traits = NP_FINDS_CLUSTER),
    ROW("placement list", "GET", CLUSTER "/placements", READER, np_get_placements,
        NP_GROUPS(&np_record_filter_options), .traits = NP_LISTS),
    ROW("reservation list", "GET", CLUSTER "/reservations", READER, np_get_reservations,
        NP_GROUPS(&np_record_filter_options), .traits = NP_LISTS | NP_FINDS_CLUSTER),
    ROW("reservation show", "GET", PLACEMENT, READER, np_get_placement, NULL,
        .traits = NP_FINDS_CLUSTER),
    ROW("reservation launch", "GET", PLACEMENT "/launch", READER, np_get_launch_file,
        np_launch_file_groups, .traits = NP_FINDS_CLUSTER),
    ROW("reservation renew", "POST", PLACEMENT "/renew", USER, np_post_renewal,
        NP_GROUPS(&np_hold_options), .traits = NP_FINDS_CLUSTER),
    ROW("reservation release", "DELETE", PLACEMENT, USER, np_delete_placement, NULL,
        .traits = NP_FINDS_CLUSTER),

    ROW("cluster list", "GET", "/v1/clusters", READER, np_get_clusters, NULL, .traits = NP_LISTS),
    ROW("cluster show", "GET", CLUSTER, READER, np_get_cluster, NULL),
    ROW("host list", "GET", CLUSTER "/hosts", READER, np_get_hosts, NULL, .traits = NP_LISTS),
    ROW("host show", "GET", CLUSTER "/hosts/{host}", READER, np_get_host, NULL),
    ROW("host label", "PATCH", CLUSTER "/hosts/{host}/labels", ADMIN, np_patch_labels, NULL,
        .traits = NP_TAKES_LONG | NP_FINDS_CLUSTER),

    ROW("snapshot list", "GET", CLUSTER "/snapshots", READER, np_get_snapshots, NULL,
        .traits = NP_LISTS),
    ROW("import", "POST", CLUSTER "/snapshots", ADMIN, np_post_snapshot,
        NP_GROUPS(NP_IMPORT_GROUPS),
        .traits = NP_TAKES_LONG | NP_ADDS_SNAPSHOT | NP_UPLOADS | NP_CREATES,
        .max_body_bytes = MAX_UPLOAD_BYTES),
    ROW("export", "GET", CLUSTER "/snapshots/{snapshot}", READER, np_get_snapshot, np_export_groups,
        .traits = NP_TAKES_LONG),
    ROW("show", "GET", CLUSTER "/summary", READER, np_get_summary, NP_GROUPS(&np_choice_options),
        .traits = NP_TAKES_LONG),
    ROW("diff", "GET", CLUSTER "/snapshots/{snapshot}/diff", READER, np_get_diff,
        NP_GROUPS(&np_diff_options, &np_tolerance_options, &np_choice_options),
        .traits = NP_TAKES_LONG | NP_FINDS_CLUSTER),
    ROW("history", "GET", CLUSTER "/history", READER, np_get_history,
        NP_GROUPS(&np_history_options)),
    ROW("history set", "PATCH", CLUSTER "/history", ADMIN, np_patch_history,
        NP_GROUPS(&np_history_options, &np_pin_options, &np_keep_options), .traits = NP_TAKES_LONG),
    ROW("diagnose", "POST", CLUSTER "/diagnosis", READER, np_post_diagnosis,
        NP_GROUPS(NP_DIAGNOSE_GROUPS), .traits = NP_TAKES_LONG | NP_FINDS_CLUSTER),
    ROW("report", "POST", CLUSTER "/report", READER, np_post_report, NP_GROUPS(NP_DIAGNOSE_GROUPS),
        .traits = NP_TAKES_LONG | NP_FINDS_CLUSTER),

    ROW("probe", "POST", CLUSTER "/probes", ADMIN, np_post_probe, NP_GROUPS(NP_PROBE_GROUPS),
        .traits = NP_ADDS_SNAPSHOT | NP_QUEUES),
    ROW("check", "POST", CLUSTER "/checks", ADMIN, np_post_check, NP_GROUPS(NP_CHECK_GROUPS),
        .traits = NP_ADDS_SNAPSHOT | NP_QUEUES),
    ROW("verify", "POST", CLUSTER "/verifications", ADMIN, np_post_verification,
        NP_GROUPS(NP_VERIFY_GROUPS), .traits = NP_FINDS_CLUSTER | NP_QUEUES),
    ROW("accept", "POST", CLUSTER "/acceptances", ADMIN, np_post_acceptance,
        NP_GROUPS(NP_ACCEPT_GROUPS), .traits = NP_ADDS_SNAPSHOT | NP_QUEUES),
    ROW("acceptance list", "GET", CLUSTER "/acceptances", READER, np_get_acceptances, NULL,
        .traits = NP_LISTS),
    ROW("acceptance show", "GET", CLUSTER "/acceptances/{id}", READER, np_get_acceptance, NULL),
    ROW("queue list", "GET", CLUSTER "/probes", READER, np_get_probes, NULL, .traits = NP_LISTS),
    ROW("queue show", "GET", CLUSTER "/probes/{id}", READER, np_get_probe, NULL),
    ROW("queue cancel", "DELETE", CLUSTER "/probes/{id}", ADMIN, np_delete_probe, NULL),

    ROW("token list", "GET", "/v1/tokens", ADMIN, np_get_tokens, NULL, .traits = NP_LISTS),
    ROW("token create", "POST", "/v1/tokens", ADMIN, np_post_token, NP_GROUPS(&np_token_options),
        .traits = NP_CREATES),
    ROW("token revoke", "DELETE", "/v1/tokens/{id}", ADMIN, np_delete_token, NULL),
    ROW("tenant list", "GET", "/v1/tenants", ADMIN, np_get_tenants, NULL, .traits = NP_LISTS),
    ROW("tenant show", "GET", "/v1/tenants/{tenant}", READER, np_get_tenant, NULL),
    ROW("tenant set", "PUT", "/v1/tenants/{tenant}", ADMIN, np_put_tenant,
        NP_GROUPS(&np_tenant_options)),
    {0},
};

const np_operation *np_operation_named(const char *name)
{
    for (const np_operation *operation = np_operations; operation->method != NULL; operation++)
        if (g_strcmp0(operation->name, name) == 0)
            return operation;
    return NULL;
}

char *np_operation_operand(const np_operation *operation)
{
    const char *last = strrchr(operation->path, '{');
    if (last == NULL || g_str_has_prefix(last, "{cluster}") || g_str_has_prefix(last, "{snapshot}"))
        return NULL;
    return g_strndup(last + 1, strcspn(last + 1, "}"));
}
