/* Google's application default credentials, and gcloud's defaults. */
#include "base/units.h"
#include "cloud/providers/gcp.h"
#include "cloud/tree.h"
#include <openssl/pem.h>
#include <string.h>

#define SCOPE "https://www.googleapis.com/auth/compute"
#define WIDE_SCOPE "https://www.googleapis.com/auth/cloud-platform"
#define TOKEN_URL "https://oauth2.googleapis.com/token"
enum { LIFETIME_S = 3600 };

G_DEFINE_AUTOPTR_CLEANUP_FUNC(BIO, BIO_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(EVP_PKEY, EVP_PKEY_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(EVP_MD_CTX, EVP_MD_CTX_free)

static char *gcloud_file(const char *name)
{
    const char *folder = np_environment("CLOUDSDK_CONFIG");
    return folder != NULL ? g_build_filename(folder, name, NULL)
                          : g_build_filename(g_get_home_dir(), ".config", "gcloud", name, NULL);
}

static char *gcloud_setting(const char *variable, const char *key)
{
    if (np_environment(variable) != NULL)
        return g_strdup(np_environment(variable));
    g_autofree char *pointer = gcloud_file("active_config");
    g_autofree char *active = g_strdup(np_environment("CLOUDSDK_ACTIVE_CONFIG_NAME"));
    if (active == NULL && !g_file_get_contents(pointer, &active, NULL, NULL))
        active = g_strdup("default");
    g_autofree char *name = g_strconcat("configurations/config_", g_strstrip(active), NULL);
    g_autofree char *path = gcloud_file(name);
    g_auto(np_pairs) settings = {0};
    np_error unreadable;
    return np_ini_read(path, &settings, &unreadable) == NP_OK
               ? g_strdup(np_pairs_get(&settings, key))
               : NULL;
}

char *np_gcp_default_project(void)
{
    const char *named =
        np_environment("GOOGLE_CLOUD_PROJECT") ?: np_environment("CLOUDSDK_CORE_PROJECT");
    const char *path = np_environment("GOOGLE_APPLICATION_CREDENTIALS");
    g_autoptr(cJSON) key = NULL;
    np_error reported_with_the_token;
    if (named == NULL && path && np_secret_json_file(path, &key, &reported_with_the_token) == NP_OK)
        named = np_json_text(key, "project_id");
    return g_strdup(named) ?: gcloud_setting("CLOUDSDK_CORE_PROJECT", "core/project");
}

char *np_gcp_default_zone(void)
{
    return gcloud_setting("CLOUDSDK_COMPUTE_ZONE", "compute/zone");
}

static void append_base64url(GString *text, const void *data, size_t length)
{
    g_autofree char *encoded = g_base64_encode(data, length);
    g_strdelimit(g_strdelimit(encoded, "+", '-'), "/", '_');
    g_string_append_len(text, encoded, (gssize)strcspn(encoded, "="));
}

static void append_json(GString *text, const cJSON *json)
{
    g_autofree char *printed = np_json_print(json, false);
    append_base64url(text, printed, strlen(printed));
}

static np_status append_signature(GString *jwt, const char *pem, np_error *err)
{
    g_autoptr(BIO) text = BIO_new_mem_buf(pem, -1);
    /* An empty pass phrase, or OpenSSL would ask for one on the terminal. */
    g_autoptr(EVP_PKEY) key = PEM_read_bio_PrivateKey(text, NULL, NULL, "");
    if (key == NULL || !EVP_PKEY_is_a(key, "RSA"))
        return np_error_set(err, NP_EFAILED, "the service account's private_key is no RSA key");
    g_autoptr(EVP_MD_CTX) signer = EVP_MD_CTX_new();
    size_t length = (size_t)EVP_PKEY_get_size(key);
    g_autofree unsigned char *signature = g_malloc(length);
    if (EVP_DigestSignInit(signer, NULL, EVP_sha256(), NULL, key) != 1 ||
        EVP_DigestSign(signer, signature, &length, (unsigned char *)jwt->str, jwt->len) != 1)
        return np_error_set(err, NP_EFAILED, "cannot sign with the service account's key");
    g_string_append_c(jwt, '.');
    append_base64url(jwt, signature, length);
    return NP_OK;
}

static np_status from_service_account(const cJSON *file, const char *ca_file, np_token *out,
                                      np_error *err)
{
    g_autoptr(cJSON) header = cJSON_CreateObject();
    np_json_add_text(header, "alg", "RS256");
    np_json_add_text(header, "typ", "JWT");
    np_json_add_text(header, "kid", np_json_text(file, "private_key_id"));
    g_autoptr(cJSON) claims = cJSON_CreateObject();
    np_json_add_text(claims, "iss", np_json_text(file, "client_email"));
    np_json_add_text(claims, "scope", SCOPE);
    np_json_add_text(claims, "aud", TOKEN_URL);
    double now = (double)np_date_now();
    cJSON_AddNumberToObject(claims, "iat", now);
    cJSON_AddNumberToObject(claims, "exp", now + LIFETIME_S);
    g_autoptr(GString) jwt = g_string_new(NULL);
    append_json(jwt, header);
    g_string_append_c(jwt, '.');
    append_json(jwt, claims);
    NP_TRY(append_signature(jwt, np_json_text(file, "private_key") ?: "", err));
    g_autoptr(GString) form = g_string_new(NULL);
    np_form_add(form, "grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer");
    np_form_add(form, "assertion", jwt->str);
    return np_token_from_grant(np_json_text(file, "token_uri") ?: TOKEN_URL, form, jwt->str,
                               ca_file, out, err);
}

static np_status from_user(const cJSON *file, const char *ca_file, np_token *out, np_error *err)
{
    static const char *const members[] = {"client_id", "client_secret", "refresh_token"};
    g_autoptr(GString) form = g_string_new("grant_type=refresh_token");
    for (size_t i = 0; i < G_N_ELEMENTS(members); i++)
        np_form_add(form, members[i], np_json_text(file, members[i]));
    return np_token_from_grant(np_json_text(file, "token_uri") ?: TOKEN_URL, form,
                               np_json_text(file, "refresh_token"), ca_file, out, err);
}

/* The identity that a CI system or a cluster has handed to this job. */
static np_status read_subject_token(const cJSON *source, char **out, np_error *err)
{
    g_autofree char *text = NULL;
    if (np_json_text(source, "file") != NULL) {
        NP_TRY(np_secret_file(np_json_text(source, "file"), &text, err));
    } else {
        g_autoptr(np_http_request) request =
            np_http_request_new("GET", np_json_text(source, "url") ?: "", NULL, NULL);
        NP_TRY(np_pairs_from_json(&request->headers, np_json_get(source, "headers"), err));
        NP_TRY(np_token_service_send(request, NULL, err));
        if (!np_http_succeeded(request))
            return np_error_set(err, NP_EFAILED, "the identity source answered %ld",
                                request->status);
        text = g_strdup(request->reply->str);
    }
    g_autoptr(cJSON) json = NULL;
    const char *field = np_tree_text(source, "format/subject_token_field_name");
    if (field != NULL)
        NP_TRY(np_secret_json(text, "the external identity", &json, err));
    *out = g_strdup(field != NULL ? np_json_text(json, field) : text);
    return NP_OK;
}

static np_status from_external_account(const cJSON *file, const char *ca_file, np_token *out,
                                       np_error *err)
{
    g_autofree char *subject = NULL;
    NP_TRY(read_subject_token(np_json_get(file, "credential_source"), &subject, err));
    g_autoptr(GString) form = g_string_new(NULL);
    np_form_add(form, "grant_type", "urn:ietf:params:oauth:grant-type:token-exchange");
    np_form_add(form, "requested_token_type", "urn:ietf:params:oauth:token-type:access_token");
    np_form_add(form, "scope", WIDE_SCOPE);
    np_form_add(form, "audience", np_json_text(file, "audience"));
    np_form_add(form, "subject_token_type", np_json_text(file, "subject_token_type"));
    np_form_add(form, "subject_token", subject);
    return np_token_from_grant(np_json_text(file, "token_url") ?: "", form, subject, ca_file, out,
                               err);
}

/* Trades `token` for one of the service account that the file names, if it names one. */
static np_status impersonate(const cJSON *file, const char *ca_file, np_token *token, np_error *err)
{
    const char *url = np_json_text(file, "service_account_impersonation_url");
    if (url == NULL)
        return NP_OK;
    g_autoptr(cJSON) body = cJSON_CreateObject();
    np_tree_put_text(body, "scope/0", SCOPE);
    g_autoptr(np_http_request) request = np_http_request_json("POST", url, body);
    g_autofree char *bearer = g_strconcat("Bearer ", token->text, NULL);
    g_clear_pointer(&token->text, g_free);
    np_pairs_set(&request->headers, "Authorization", bearer);
    NP_TRY(np_token_service_send(request, ca_file, err));
    g_autoptr(cJSON) reply = NULL;
    NP_TRY(np_secret_json(request->reply->str, "the impersonation's reply", &reply, err));
    if (np_json_text(reply, "accessToken") == NULL)
        return np_error_set(err, NP_EFAILED, "cannot act as the service account (%ld)",
                            request->status);
    token->text = g_strdup(np_json_text(reply, "accessToken"));
    token->expires = (double)np_date_now() + LIFETIME_S;
    return NP_OK;
}

/* AWS's identity, which a source with an environment_id gives, has to be signed. */
static bool has_plain_source(const cJSON *file)
{
    const cJSON *source = np_json_get(file, "credential_source");
    return (np_json_text(source, "file") != NULL || np_json_text(source, "url") != NULL) &&
           np_json_get(source, "environment_id") == NULL;
}

/* gcloud finds the same file, and knows every kind. */
static np_status from_file(const cJSON *file, const char *ca_file, np_token *out, np_error *err)
{
    if (np_tree_is(file, "type", "service_account"))
        return from_service_account(file, ca_file, out, err);
    if (np_tree_is(file, "type", "authorized_user"))
        return from_user(file, ca_file, out, err);
    if (np_tree_is(file, "type", "external_account") && has_plain_source(file)) {
        NP_TRY(from_external_account(file, ca_file, out, err));
        return impersonate(file, ca_file, out, err);
    }
    if (np_token_from_command("gcloud auth application-default print-access-token", out, err) !=
        NP_OK)
        return np_error_prefix(err, "Google credentials of this kind need gcloud");
    return NP_OK;
}

np_status np_gcp_find_token(const np_cloud *cloud, np_token *out, np_error *err)
{
    const char *given = np_environment("CLOUDSDK_AUTH_ACCESS_TOKEN");
    if (given != NULL) {
        *out = (np_token){g_strdup(given), (double)np_date_now() + LIFETIME_S, "the environment"};
        return NP_OK;
    }
    const char *named = np_environment("GOOGLE_APPLICATION_CREDENTIALS");
    g_autofree char *usual = gcloud_file("application_default_credentials.json");
    if (named != NULL || g_file_test(usual, G_FILE_TEST_EXISTS)) {
        g_autoptr(cJSON) file = NULL;
        out->source = named != NULL ? "GOOGLE_APPLICATION_CREDENTIALS" : "gcloud's login";
        NP_TRY(np_secret_json_file(named ?: usual, &file, err));
        return from_file(file, cloud->settings.endpoint_ca, out, err);
    }
    g_autofree char *url =
        g_strdup_printf("http://%s/computeMetadata/v1/instance/service-accounts/default/token",
                        np_environment("GCE_METADATA_HOST") ?: "169.254.169.254");
    out->source = "the instance's service account";
    if (np_token_from_metadata(url, "Metadata-Flavor", "Google", out, err) != NP_OK)
        return np_error_set(err, NP_EFAILED,
                            "found no Google credentials (%s); set GOOGLE_APPLICATION_CREDENTIALS, "
                            "or run: gcloud auth application-default login",
                            err->message);
    return NP_OK;
}
