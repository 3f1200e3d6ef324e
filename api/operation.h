/* An operation is one handler, and one row in the table of api/operations.c. Commands, the remote
 * client, the server's routes, OpenAPI and the C library all work from that table. Handlers run on
 * many threads at once. */
#pragma once

#include "ops/access.h"

/* In place of a cluster's name, leaves the choice to the server, as a command without --cluster
 * leaves it to netplace. */
#define NP_ANY_CLUSTER "-"

typedef struct np_service np_service;
typedef struct np_operation np_operation;

typedef struct {
    const np_operation *route;

    /* Its cluster is the path's {cluster}. In a server its progress is cancelled when time is up,
     * and it is NULL for routes that are open to all. */
    np_context *context;
    np_pairs parameters; /* the path's, by the names in its braces */
    np_options *options; /* of the route's groups; NULL if it has none */
    GString *body;
    const char *const *files; /* that a caller in this process gives in place of an upload */

    /* Only over HTTP. */
    np_service *service;
    bool from_owner; /* the server's own user or root sent it, and through no proxy */
    np_caller caller;
    np_pairs query;
    const char *idempotency_key; /* from the header; may be NULL */
    bool heavy;                  /* it has one of the turns at long work */

    /* The answer, which a handler that fails need not touch. */
    unsigned status;        /* starts as 200 */
    const char *media_type; /* static */
    GString *reply;
} np_request;

typedef enum {
    NP_LISTS = 1 << 0,         /* it answers with pages */
    NP_TAKES_LONG = 1 << 1,    /* a server gives it one of its turns */
    NP_FINDS_CLUSTER = 1 << 2, /* by an id or by hosts, where none is named */
    NP_ADDS_SNAPSHOT = 1 << 3, /* so a server must be told its cluster */
    NP_UPLOADS = 1 << 4,       /* its body is a file, and its options are in the query */
    NP_QUEUES =
        1 << 5, /* a server answers with an entry of its queue, for "queue show" to follow */
    NP_CREATES = 1 << 6, /* it answers with 201 */
    NP_PLACES = 1 << 7,  /* so a server reads the holds along with the token */
} np_operation_trait;

struct np_operation {
    const char *method;
    const char *path; /* "/v1/clusters/{cluster}" */
    np_role role; /* the least that may call it; NP_ROLE_NONE is open to all, and has no store */
    np_status (*handle)(np_request *request, np_error *err);

    /* The options that its body or query may set; ends with NULL; may be NULL. */
    const np_option_group *const *groups;
    uint32_t max_body_bytes; /* 0: the server's usual limit */
    unsigned traits;         /* np_operation_trait */
    const char *name; /* as commands and the library know it; NULL for what only a server has */
};

/* Ends with a NULL method. */
extern const np_operation np_operations[];

/* NULL if there is none. */
const np_operation *np_operation_named(const char *name);

/* The name in the path's braces that a caller's operand fills, or NULL. Free with g_free. */
char *np_operation_operand(const np_operation *operation);

/* What a caller outside a server asks. Zeroed members are left out. */
typedef struct {
    const char *operation;
    const np_options *options;   /* trusted as flags are; they declare the operation's groups */
    const char *const *operands; /* one for the path, or the files of an upload; ends with NULL */
    const char *body;            /* of an operation that has no options */
} np_ask;

#define NP_OPERAND(text) ((const char *const[]){text, NULL})

/* Runs it in this process. A list comes whole, as an array. Free the answer with g_free. */
NP_CHECKED np_status np_operation_run(np_context *context, const np_ask *ask, char **out,
                                      np_error *err);

/* For a server, whose request is begun, given its route, query, body and context, served, and then
 * cleared. */
void np_request_init(np_request *request, np_service *service);
void np_request_clear(np_request *request);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(np_request, np_request_clear)
NP_CHECKED np_status np_request_serve(np_request *request, np_error *err);

/* The first step of that: sets the options from the body and the query. Those that are marked local
 * are refused. */
NP_CHECKED np_status np_request_read_options(np_request *request, np_error *err);

/* Takes "snapshot" out of an object of options, for the context. */
NP_CHECKED np_status np_context_take_snapshot(np_context *context, cJSON *members, np_error *err);

/* The rest is for handlers. */

/* The body; an empty one is an empty object. */
NP_CHECKED np_status np_request_json(const np_request *request, cJSON **out, np_error *err);

/* A positive number in the path or the query; 0 if it is in neither. */
NP_CHECKED np_status np_request_id(const np_request *request, const char *name, int64_t *out,
                                   np_error *err);

/* The context's snapshot, from the cache if there is a server. */
NP_CHECKED np_status np_request_snapshot(np_request *request, np_snapshot **out, np_error *err);

/* Takes the JSON over. Returns NP_OK. */
np_status np_reply_json(np_request *request, cJSON *json);

/* Answers with what an operation gives for the path's {id}. */
NP_CHECKED np_status np_reply_for_id(np_request *request,
                                     np_status (*operation)(np_context *, int64_t, cJSON **,
                                                            np_error *),
                                     np_error *err);

/* Over HTTP, lists are {"items": [...], "next": CURSOR}, with no `next` on the last page. */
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
