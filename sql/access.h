/* Tokens, tenants and standing labels. Tokens are JSON as docs/api.md gives it. */
#pragma once

#include "sql/store.h"

/* `expires` may be 0. */
NP_CHECKED np_status np_store_add_token(np_store *store, const char *digest, const char *name,
                                        const char *tenant, const char *role, int64_t now,
                                        int64_t expires, cJSON **out, np_error *err);

/* NULL unless the token is good at `now`. */
NP_CHECKED np_status np_store_find_token(np_store *store, const char *digest, int64_t now,
                                         cJSON **out, np_error *err);

/* Revoked ones count, so that revoking the last token never opens a server. */
NP_CHECKED np_status np_store_has_tokens(np_store *store, bool *out, np_error *err);
NP_CHECKED np_status np_store_tokens(np_store *store, cJSON **out, np_error *err);
NP_CHECKED np_status np_store_revoke_token(np_store *store, int64_t id, int64_t now, cJSON **out,
                                           np_error *err);

typedef struct {
    char *name;
    int64_t max_hosts; /* held at once, in all clusters; negative for no quota */
    GPtrArray *pools;  /* values of the label "pool" */
} np_tenant;

/* With no quota and no pools. */
np_tenant *np_tenant_new(const char *name);
void np_tenant_free(np_tenant *tenant);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(np_tenant, np_tenant_free)

NP_CHECKED np_status np_store_set_tenant(np_store *store, const np_tenant *tenant, np_error *err);

/* Each np_tenant that has been set, by name. */
NP_CHECKED np_status np_store_tenants(np_store *store, GPtrArray **out, np_error *err);

/* Gives the hosts of a snapshot that is not stored yet the labels that were set for them. */
NP_CHECKED np_status np_store_apply_labels(np_store *store, const char *cluster,
                                           np_snapshot *snapshot, np_error *err);
