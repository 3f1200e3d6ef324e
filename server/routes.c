/* What only a server offers. Those under /v1 also stand in openapi.json. */
#include "matrix/choice.h"
#include "ops/place/diagnose.h"
#include "ops/snapshots/views.h"
#include "server/page.h"
#include "server/service.h"

#define MAX_NODES_BYTES (32U << 20) /* a scheduler may send whole Node objects */

#define CLUSTER "/v1/clusters/{cluster}"
#define VIEW "/ui/clusters/{cluster}"

static const np_operation own_routes[] = {
    {"POST", CLUSTER "/extender/filter", NP_ROLE_USER, np_post_extender_filter, NULL,
     MAX_NODES_BYTES},
    {"POST", CLUSTER "/extender/prioritize", NP_ROLE_USER, np_post_extender_prioritize, NULL,
     MAX_NODES_BYTES},

    {"GET", "/", NP_ROLE_NONE, np_get_page_file},
    {"GET", "/ui/caller", NP_ROLE_READER, np_get_caller},
    {"GET", "/ui/{file}", NP_ROLE_NONE, np_get_page_file},
    {"GET", VIEW "/health", NP_ROLE_READER, np_get_health_view,
     NP_GROUPS(&np_health_view_options, &np_choice_options)},
    {"GET", VIEW "/heat-map", NP_ROLE_READER, np_get_heat_view,
     NP_GROUPS(&np_heat_view_options, &np_choice_options)},
    {"GET", VIEW "/fabric", NP_ROLE_READER, np_get_fabric_view, NP_GROUPS(&np_choice_options)},
    {"GET", VIEW "/held", NP_ROLE_READER, np_get_held_view, NP_GROUPS(&np_choice_options)},
    {"POST", VIEW "/report", NP_ROLE_READER, np_post_report, NP_GROUPS(NP_DIAGNOSE_GROUPS),
     .traits = NP_TAKES_LONG | NP_FINDS_CLUSTER},

    {"GET", "/v1/openapi.json", NP_ROLE_NONE, np_get_openapi},
    {"GET", "/healthz", NP_ROLE_NONE, np_get_health},
    {"GET", "/readyz", NP_ROLE_NONE, np_get_readiness},
    {"GET", "/metrics", NP_ROLE_READER, np_get_metrics},
    {0},
};

const np_operation *np_route_after(const np_operation *route)
{
    if (route == NULL)
        return np_operations;
    if (route[1].method != NULL)
        return route + 1;
    return route->name != NULL ? own_routes : NULL;
}
