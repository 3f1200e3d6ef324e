#include "ops/access.h"

#include "base/units.h"
#include "sql/access.h"
#include "sql/placements.h"
#include <math.h>
#include <openssl/rand.h>
#include <string.h>

#define TOKEN_BYTES 32

const char *const np_role_names[] = {"none", "reader", "user", "admin", NULL};

typedef struct {
    const char *role;
    const char *tenant;
    const char *name;
    double expires_in;
} token_settings;

const np_option_group np_token_options = {
    "The token",
    (const np_option[]){
        {"role", NP_OPTION_CHOICE, "reader|user|admin", "user", "what it may do",
         NP_INTO(token_settings, role)},
        {"tenant", NP_OPTION_TEXT, "NAME", NP_DEFAULT_TENANT,
         "the tenant whose placements the token makes and sees", NP_INTO(token_settings, tenant)},
        {"name", NP_OPTION_TEXT, "TEXT", NULL, "what it is for", NP_INTO(token_settings, name)},
        {"expires-in", NP_OPTION_DURATION, "TIME", NULL,
         "how long the token is valid; by default forever", NP_INTO(token_settings, expires_in)},
        {0},
    },
};

typedef struct {
    double max_hosts;
    const char *const *pools;
} tenant_settings;

const np_option_group np_tenant_options = {
    "The tenant",
    (const np_option[]){
        {"max-hosts", NP_OPTION_COUNT, "N", NULL, "the most hosts that the tenant may hold at once",
         NP_INTO(tenant_settings, max_hosts)},
        {"pools", NP_OPTION_LIST, "NAME,...", NULL,
         "keep it to hosts with such a value of the label \"pool\", and other tenants off them",
         NP_INTO(tenant_settings, pools)},
        {0},
    },
};

static char *digest_of(const char *token)
{
    return g_compute_checksum_for_string(G_CHECKSUM_SHA256, token, -1);
}

np_status np_op_create_token(np_context *context, const np_options *options, cJSON **out,
                             np_error *err)
{
    token_settings asked;
    np_options_bind(options, &np_token_options, &asked);
    NP_TRY(np_cluster_name_check(asked.tenant, err));
    unsigned char secret[TOKEN_BYTES];
    if (RAND_bytes(secret, sizeof secret) != 1)
        return np_error_set(err, NP_EFAILED, "the system has no random numbers to give");
    g_autoptr(GString) token = g_string_new("np_");
    for (size_t i = 0; i < sizeof secret; i++)
        g_string_append_printf(token, "%02x", secret[i]);
    g_autofree char *digest = digest_of(token->str);
    int64_t now = np_date_now();
    double life = asked.expires_in;
    NP_TRY(np_store_add_token(context->store, digest, asked.name, asked.tenant, asked.role, now,
                              isnan(life) ? 0 : now + (int64_t)ceil(MIN(life, INT32_MAX)), out,
                              err));
    cJSON_AddStringToObject(*out, "token", token->str);
    return NP_OK;
}

np_status np_op_identify(np_context *context, const char *token, np_caller *out, np_error *err)
{
    g_autofree char *digest = digest_of(token);
    g_autoptr(cJSON) record = NULL;
    NP_TRY(np_store_find_token(context->store, digest, np_date_now(), &record, err));
    *out = (np_caller){NP_ROLE_NONE};
    for (np_role role = NP_ROLE_READER; record != NULL && role <= NP_ROLE_ADMIN; role++) {
        if (strcmp(np_json_text(record, "role"), np_role_names[role]) == 0) {
            out->role = role;
            g_strlcpy(out->tenant, np_json_text(record, "tenant"), sizeof out->tenant);
        }
    }
    return NP_OK;
}

void np_read_ahead(np_context *context, const char *cluster, const char *token)
{
    g_autofree char *digest = token != NULL ? digest_of(token) : NULL;
    np_store_read_ahead(context->store, cluster, digest, np_date_now());
}

np_status np_op_has_tokens(np_context *context, bool *out, np_error *err)
{
    return np_store_has_tokens(context->store, out, err);
}

np_status np_op_tokens(np_context *context, cJSON **out, np_error *err)
{
    return np_store_tokens(context->store, out, err);
}

np_status np_op_revoke_token(np_context *context, int64_t id, cJSON **out, np_error *err)
{
    return np_store_revoke_token(context->store, id, np_date_now(), out, err);
}

static cJSON *tenant_to_json(const np_tenant *tenant)
{
    cJSON *json = cJSON_CreateObject();
    np_json_add_text(json, "name", tenant->name);
    if (tenant->max_hosts >= 0)
        cJSON_AddNumberToObject(json, "max_hosts", (double)tenant->max_hosts);
    np_json_add_texts(json, "pools", tenant->pools);
    return json;
}

np_status np_op_set_tenant(np_context *context, const np_options *options, const char *name,
                           cJSON **out, np_error *err)
{
    NP_TRY(np_cluster_name_check(name, err));
    tenant_settings asked;
    np_options_bind(options, &np_tenant_options, &asked);
    g_autoptr(np_tenant) tenant = np_tenant_new(name);
    for (const char *const *pool = asked.pools; *pool != NULL; pool++) {
        g_auto(GStrv) names = g_strsplit(*pool, ",", -1);
        for (char **one = names; *one != NULL; one++)
            if (*g_strstrip(*one) != '\0')
                g_ptr_array_add(tenant->pools, g_strdup(*one));
    }
    if (!isnan(asked.max_hosts))
        tenant->max_hosts = (int64_t)asked.max_hosts;
    NP_TRY(np_store_set_tenant(context->store, tenant, err));
    *out = tenant_to_json(tenant);
    return NP_OK;
}

np_status np_op_tenant(np_context *context, const char *name, cJSON **out, np_error *err)
{
    name = name ?: context->tenant ?: NP_DEFAULT_TENANT;
    NP_TRY(np_cluster_name_check(name, err));
    if (context->confined && g_strcmp0(name, context->tenant) != 0)
        return np_error_because(err, NP_EFAILED, NP_REASON_FORBIDDEN,
                                "only an administrator reads another tenant's settings");
    g_autoptr(GPtrArray) tenants = NULL;
    g_autoptr(np_tenant) unset = np_tenant_new(name);
    const np_tenant *tenant = unset;
    int64_t held = 0;
    NP_TRY(np_store_tenants(context->store, &tenants, err));
    NP_TRY(np_store_count_held(context->store, name, 0, &held, err));
    for (guint i = 0; i < tenants->len; i++)
        if (strcmp(((const np_tenant *)tenants->pdata[i])->name, name) == 0)
            tenant = tenants->pdata[i];
    *out = tenant_to_json(tenant);
    cJSON_AddNumberToObject(*out, "held_hosts", (double)held);
    return NP_OK;
}

np_status np_op_tenants(np_context *context, cJSON **out, np_error *err)
{
    g_autoptr(GPtrArray) tenants = NULL;
    NP_TRY(np_store_tenants(context->store, &tenants, err));
    *out = cJSON_CreateArray();
    for (guint i = 0; i < tenants->len; i++)
        cJSON_AddItemToArray(*out, tenant_to_json(tenants->pdata[i]));
    return NP_OK;
}
