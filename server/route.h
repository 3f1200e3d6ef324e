/* A route is one handler, and one row in the table of server/routes.c. Those under /v1 also stand
 * in server/openapi.json. Handlers run on many threads at once. */
#pragma once

#include "ops/access.h"

#define NP_MAX_BODY_BYTES ((size_t)1 << 20)

/* In place of a cluster's name, leaves the choice to the server, as a command without --cluster
 * leaves it to netplace. */
#define NP_ANY_CLUSTER "-"

typedef struct np_service np_service;
typedef struct np_endpoint np_endpoint;

typedef struct {
    np_service *service;
    const np_endpoint *route;
    np_caller caller;
    np_pairs parameters; /* the path's, by the names in its braces */
    np_pairs query;
    const char *idempotency_key; /* from the header; may be NULL */
    GString *body;

    /* Its cluster is the path's {cluster}, and its progress is cancelled when time is up. NULL for
     * routes that are open to all. */
    np_context *context;
    bool heavy; /* it has one of the turns at long work */

    /* The answer, which a handler that fails need not touch. */
    unsigned status;        /* starts as 200 */
    const char *media_type; /* static */
    GString *reply;
} np_request;

struct np_endpoint {
    const char *method;
    const char *path; /* "/v1/clusters/{cluster}" */
    np_role role; /* the least that may call it; NP_ROLE_NONE is open to all, and has no store */
    np_status (*handle)(np_request *request, np_error *err);

    /* The options that its body or query may set; ends with NULL; may be NULL. */
    const np_option_group *const *groups;
    uint32_t max_body_bytes; /* 0: NP_MAX_BODY_BYTES */
    bool any_cluster;        /* its {cluster} may be NP_ANY_CLUSTER */
};

/* Ends with a NULL method. */
extern const np_endpoint np_routes[];

/* For a route without options, so that a filter that it lacks is not silently ignored. */
NP_CHECKED np_status np_request_expect_no_options(const np_request *request, np_error *err);

/* The body; an empty one is an empty object. */
NP_CHECKED np_status np_request_json(const np_request *request, cJSON **out, np_error *err);

/* The route's options, set from `members` (which may be NULL) and then the query, apart from
 * `snapshot`, `limit` and `cursor`. Those that are marked local are refused. */
NP_CHECKED np_status np_request_options(const np_request *request, const cJSON *members,
                                        np_options **out, np_error *err);

/* The same, with the whole body as the members. */
NP_CHECKED np_status np_request_body_options(const np_request *request, np_options **out,
                                             np_error *err);

/* Takes `hosts`, a host list or an array of names, out of a body. Gives NULL if it has none. Free
 * with g_strfreev. */
NP_CHECKED np_status np_request_take_hosts(cJSON *body, char ***out, np_error *err);

/* A positive number in the path or the query; 0 if it is in neither. */
NP_CHECKED np_status np_request_id(const np_request *request, const char *name, int64_t *out,
                                   np_error *err);

/* The context's snapshot, from the server's cache: the one in the path or `?snapshot=`, or else the
 * cluster's newest. */
NP_CHECKED np_status np_request_snapshot(np_request *request, np_snapshot **out, np_error *err);

/* Call before work that may take long. It fails, for a 429, if too many requests are at such work.
 */
NP_CHECKED np_status np_request_take_turn(np_request *request, np_error *err);

/* Takes the JSON over. Returns NP_OK. */
np_status np_reply_json(np_request *request, cJSON *json);

/* Lists are {"items": [...], "next": CURSOR}, with no `next` on the last page. */
typedef struct {
    uint32_t limit;
    int64_t cursor; /* 0 for the first page */
} np_page;

NP_CHECKED np_status np_request_page(const np_request *request, np_page *out, np_error *err);

/* These take the array over. The first is given one page, and the next cursor or 0; the second up
 * to limit + 1 items by falling `id`, from below the cursor; the third all there are. */
np_status np_reply_page(np_request *request, cJSON *items, int64_t next);
np_status np_reply_page_by_id(np_request *request, np_page page, cJSON *items);
NP_CHECKED np_status np_reply_page_of(np_request *request, cJSON *items, np_error *err);
