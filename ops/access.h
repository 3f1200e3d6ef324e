/* Who may do what through a server: tokens, their roles, and tenants' pools and quotas. */
#pragma once

#include "base/options.h"
#include "ops/context.h"

typedef enum {
    NP_ROLE_NONE,
    NP_ROLE_READER, /* reads measurements, and its tenant's placements */
    NP_ROLE_USER,   /* also places, reserves and releases for its tenant */
    NP_ROLE_ADMIN,  /* everything, for every tenant */
} np_role;

/* Indexed by np_role; ends with NULL. */
extern const char *const np_role_names[];

typedef struct {
    np_role role;
    char tenant[NP_MAX_CLUSTER_NAME + 1];
} np_caller;

extern const np_option_group np_token_options, np_tenant_options;

/* The record has the secret as `token`. Only its digest is stored. */
NP_CHECKED np_status np_op_create_token(np_context *context, const np_options *options, cJSON **out,
                                        np_error *err);

/* A token that is unknown, revoked or expired gives NP_ROLE_NONE. */
NP_CHECKED np_status np_op_identify(np_context *context, const char *token, np_caller *out,
                                    np_error *err);

/* For a server that is about to identify a caller and place in this cluster: reads what both need
 * in one round trip. `token` may be NULL. */
void np_read_ahead(np_context *context, const char *cluster, const char *token);

/* Revoked ones count, so that revoking the last token never opens a server. */
NP_CHECKED np_status np_op_has_tokens(np_context *context, bool *out, np_error *err);

/* Arrays, of tokens without their secrets, and of the tenants that have been set. */
NP_CHECKED np_status np_op_tokens(np_context *context, cJSON **out, np_error *err);
NP_CHECKED np_status np_op_tenants(np_context *context, cJSON **out, np_error *err);

NP_CHECKED np_status np_op_revoke_token(np_context *context, int64_t id, cJSON **out,
                                        np_error *err);

/* Replaces the tenant's pools and quota. */
NP_CHECKED np_status np_op_set_tenant(np_context *context, const np_options *options,
                                      const char *name, cJSON **out, np_error *err);

/* Its quota and pools, and how many hosts it holds. A NULL name is the caller's tenant. */
NP_CHECKED np_status np_op_tenant(np_context *context, const char *name, cJSON **out,
                                  np_error *err);
