/* Azure's credentials: a service principal, a workload identity, the CLI's login or a managed
 * identity. */
#include "cloud/providers/azure.h"

static char *cli_file(const char *name)
{
    const char *folder = np_environment("AZURE_CONFIG_DIR");
    return folder != NULL ? g_build_filename(folder, name, NULL)
                          : g_build_filename(g_get_home_dir(), ".azure", name, NULL);
}

/* NULL if nobody is logged in. */
static char *cli_subscription(void)
{
    g_autofree char *path = cli_file("azureProfile.json");
    g_autoptr(cJSON) profile = NULL;
    np_error missing;
    if (np_secret_json_file(path, &profile, &missing) != NP_OK)
        return NULL;
    const cJSON *subscription = NULL;
    cJSON_ArrayForEach (subscription, np_json_get(profile, "subscriptions"))
        if (np_json_flag(subscription, "isDefault"))
            return g_strdup(np_json_text(subscription, "id"));
    return NULL;
}

char *np_azure_default_subscription(void)
{
    return g_strdup(np_environment("AZURE_SUBSCRIPTION_ID")) ?: cli_subscription();
}

/* A sovereign cloud's tokens are for its own endpoint; a proxy's are for the public one. */
static const char *resource(const np_cloud *cloud)
{
    const char *endpoint = ((const np_rest *)cloud)->endpoint;
    return g_str_has_prefix(endpoint, "https://management.") ? endpoint
                                                             : "https://management.azure.com";
}

static np_status from_principal(const np_cloud *cloud, const char *secret, const char *token_file,
                                np_token *out, np_error *err)
{
    const char *tenant = np_environment("AZURE_TENANT_ID");
    const char *client = np_environment("AZURE_CLIENT_ID");
    if (tenant == NULL || client == NULL)
        return np_error_set(err, NP_EFAILED, "set AZURE_TENANT_ID and AZURE_CLIENT_ID too");
    g_autofree char *assertion = NULL;
    if (secret == NULL)
        NP_TRY(np_secret_file(token_file, &assertion, err));
    g_autofree char *scope = g_strconcat(resource(cloud), "/.default", NULL);
    g_autoptr(GString) form = g_string_new("grant_type=client_credentials");
    np_form_add(form, "client_id", client);
    np_form_add(form, "scope", scope);
    np_form_add(form, "client_secret", secret);
    np_form_add(form, "client_assertion", assertion);
    np_form_add(form, "client_assertion_type",
                secret == NULL ? "urn:ietf:params:oauth:client-assertion-type:jwt-bearer" : NULL);
    const char *authority = np_environment("AZURE_AUTHORITY_HOST") ?: "login.microsoftonline.com";
    g_autofree char *base =
        g_strconcat(g_str_has_prefix(authority, "http") ? "" : "https://", authority, NULL);
    g_autofree char *url = g_build_path("/", base, tenant, "oauth2/v2.0/token", NULL);
    out->source = secret != NULL ? "a service principal" : "a workload identity";
    return np_token_from_grant(url, form, secret ?: assertion, cloud->settings.endpoint_ca, out,
                               err);
}

static np_status from_cli(const np_cloud *cloud, np_token *out, np_error *err)
{
    g_autofree char *subscription = g_shell_quote(cloud->settings.subscription);
    g_autofree char *command =
        g_strconcat("az account get-access-token --query accessToken --output tsv --subscription ",
                    subscription, NULL);
    out->source = "the Azure CLI's login";
    return np_token_from_command(command, out, err);
}

static np_status from_managed_identity(const np_cloud *cloud, np_token *out, np_error *err)
{
    const char *host =
        np_environment("AZURE_POD_IDENTITY_AUTHORITY_HOST") ?: "http://169.254.169.254";
    g_autofree char *path = g_build_path("/", host, "metadata/identity/oauth2/token?", NULL);
    g_autoptr(GString) url = g_string_new(path);
    np_form_add(url, "api-version", "2018-02-01");
    np_form_add(url, "resource", resource(cloud));
    np_form_add(url, "client_id", np_environment("AZURE_CLIENT_ID"));
    out->source = "a managed identity";
    if (np_token_from_metadata(url->str, "Metadata", "true", out, err) != NP_OK)
        return np_error_set(err, NP_EFAILED,
                            "found no Azure credentials (%s); set AZURE_TENANT_ID, AZURE_CLIENT_ID "
                            "and AZURE_CLIENT_SECRET, or run: az login",
                            err->message);
    return NP_OK;
}

np_status np_azure_find_token(const np_cloud *cloud, np_token *out, np_error *err)
{
    const char *secret = np_environment("AZURE_CLIENT_SECRET");
    const char *token_file = np_environment("AZURE_FEDERATED_TOKEN_FILE");
    if (secret != NULL || token_file != NULL)
        return from_principal(cloud, secret, token_file, out, err);
    g_autofree char *logged_in = cli_subscription();
    if (logged_in != NULL)
        return from_cli(cloud, out, err);
    /* Going on could rent as the machine's identity, and not as the one that was meant. */
    if (np_environment("AZURE_CLIENT_CERTIFICATE_PATH") != NULL)
        return np_error_set(err, NP_EFAILED,
                            "for a certificate, first run: az login --service-principal");
    if (np_environment("IDENTITY_ENDPOINT") != NULL)
        return np_error_set(
            err, NP_EFAILED,
            "for the identity of IDENTITY_ENDPOINT, first run: az login --identity");
    return from_managed_identity(cloud, out, err);
}
