#include "sql/access.h"

#include "sql/parts.h"
#include "sql/records.h"
#include <inttypes.h>
#include <math.h>

#define TOKEN_COLUMNS "id, name, tenant, role, created, expires, revoked"
#define TOKEN_FIELDS "id ?name tenant role @created ?@expires ?@revoked"

const char np_token_query[] =
    "SELECT tenant, role FROM np_tokens WHERE digest = $1 AND revoked IS NULL"
    " AND (expires IS NULL OR expires > $2)";
const char np_any_token_query[] = "SELECT id FROM np_tokens LIMIT 1";
const char np_tenants_query[] = "SELECT name, pools, max_hosts FROM np_tenants ORDER BY name";

np_status np_store_add_token(np_store *store, const char *digest, const char *name,
                             const char *tenant, const char *role, int64_t now, int64_t expires,
                             cJSON **out, np_error *err)
{
    return np_db_record(store,
                        "INSERT INTO np_tokens (digest, name, tenant, role, created, expires)"
                        " VALUES ($1, $2, $3, $4, $5, $6) RETURNING " TOKEN_COLUMNS,
                        NP_VALUES(NP_TEXT(digest), NP_TEXT(name), NP_TEXT(tenant), NP_TEXT(role),
                                  NP_INT(now), NP_ID(expires)),
                        TOKEN_FIELDS, out, err);
}

np_status np_store_find_token(np_store *store, const char *digest, int64_t now, cJSON **out,
                              np_error *err)
{
    return np_db_record(store, np_token_query, NP_VALUES(NP_TEXT(digest), NP_INT(now)),
                        "tenant role", out, err);
}

np_status np_store_has_tokens(np_store *store, bool *out, np_error *err)
{
    int64_t id = 0;
    NP_TRY(np_db_int(store, np_any_token_query, NULL, &id, err));
    *out = id != 0;
    return NP_OK;
}

np_status np_store_tokens(np_store *store, cJSON **out, np_error *err)
{
    return np_db_records(store, "SELECT " TOKEN_COLUMNS " FROM np_tokens ORDER BY id", NULL,
                         TOKEN_FIELDS, out, err);
}

np_status np_store_revoke_token(np_store *store, int64_t id, int64_t now, cJSON **out,
                                np_error *err)
{
    NP_TRY(np_db_record(store,
                        "UPDATE np_tokens SET revoked = coalesce(revoked, $2) WHERE id = $1"
                        " RETURNING " TOKEN_COLUMNS,
                        NP_VALUES(NP_INT(id), NP_INT(now)), TOKEN_FIELDS, out, err));
    return *out != NULL ? NP_OK : np_error_set(err, NP_ENOTFOUND, "there is no token %" PRId64, id);
}

np_tenant *np_tenant_new(const char *name)
{
    np_tenant *tenant = g_new(np_tenant, 1);
    *tenant = (np_tenant){g_strdup(name), -1, g_ptr_array_new_with_free_func(g_free)};
    return tenant;
}

void np_tenant_free(np_tenant *tenant)
{
    if (tenant == NULL)
        return;
    g_free(tenant->name);
    g_ptr_array_unref(tenant->pools);
    g_free(tenant);
}

np_status np_store_set_tenant(np_store *store, const np_tenant *tenant, np_error *err)
{
    g_autofree char *pools = np_texts_to_stored(tenant->pools);
    np_value quota = {tenant->max_hosts >= 0 ? NP_DB_INT : NP_DB_NULL,
                      .integer = tenant->max_hosts};
    return np_db_run(store,
                     "INSERT INTO np_tenants VALUES ($1, $2, $3) ON CONFLICT (name)"
                     " DO UPDATE SET max_hosts = excluded.max_hosts, pools = excluded.pools",
                     NP_VALUES(NP_TEXT(tenant->name), quota, NP_TEXT(pools)), err);
}

np_status np_store_tenants(np_store *store, GPtrArray **out, np_error *err)
{
    g_autoptr(np_rows) rows = NULL;
    g_autoptr(GPtrArray) tenants = g_ptr_array_new_with_free_func((GDestroyNotify)np_tenant_free);
    NP_TRY(np_db_query(store, np_tenants_query, NULL, &rows, err));
    NP_TRY(np_rows_need_text(store, rows, 2, "a tenant", err));
    for (size_t row = 0; row < np_rows_count(rows); row++) {
        np_tenant *tenant = np_tenant_new(np_rows_text(rows, row, 0));
        g_ptr_array_add(tenants, tenant);
        NP_TRY(np_texts_from_stored(store, np_rows_text(rows, row, 1), tenant->pools, err));
        if (g_ptr_array_find(tenant->pools, NULL, NULL))
            return np_damaged(store, "a tenant", err);
        if (!isnan(np_rows_real(rows, row, 2)))
            tenant->max_hosts = np_rows_int(rows, row, 2);
    }
    *out = g_steal_pointer(&tenants);
    return NP_OK;
}

np_status np_labels_save(np_store *store, const char *cluster, const char *host,
                         const cJSON *labels, np_error *err)
{
    const cJSON *label;
    cJSON_ArrayForEach (label, labels)
        NP_TRY(np_db_run(store,
                         "INSERT INTO np_labels VALUES ($1, $2, $3, $4)"
                         " ON CONFLICT (cluster, host, label) DO UPDATE SET value = excluded.value",
                         NP_VALUES(NP_TEXT(cluster), NP_TEXT(host), NP_TEXT(label->string),
                                   NP_TEXT(cJSON_GetStringValue(label))),
                         err));
    return NP_OK;
}

np_status np_store_apply_labels(np_store *store, const char *cluster, np_snapshot *snapshot,
                                np_error *err)
{
    g_autoptr(np_rows) rows = NULL;
    NP_TRY(np_db_query(store, "SELECT host, label, value FROM np_labels WHERE cluster = $1",
                       NP_VALUES(NP_TEXT(cluster)), &rows, err));
    NP_TRY(np_rows_need_text(store, rows, 2, "a label", err));
    for (size_t row = 0; row < np_rows_count(rows); row++) {
        uint32_t host = np_snapshot_find_host(snapshot, np_rows_text(rows, row, 0));
        if (host != NP_NONE)
            np_pairs_set(&np_snapshot_host(snapshot, host)->labels, np_rows_text(rows, row, 1),
                         np_rows_text(rows, row, 2));
    }
    return NP_OK;
}
