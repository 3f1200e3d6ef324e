#include "cloud/providers/aws_credentials.h"

#include "base/dates.h"
#include "base/units.h"
#include "cloud/credentials.h"
#include "cloud/providers/aws_query.h"
#include "cloud/settings.h"
#include "cloud/tree.h"
#include <string.h>

enum { MAX_ROLE_CHAIN = 8 };

static char *aws_file(const char *variable, const char *name)
{
    const char *given = np_environment(variable);
    if (given == NULL)
        return g_build_filename(g_get_home_dir(), ".aws", name, NULL);
    return g_str_has_prefix(given, "~/") ? g_build_filename(g_get_home_dir(), given + 2, NULL)
                                         : g_strdup(given);
}

static const char *in_section(const np_pairs *file, const char *kind, const char *name,
                              const char *key)
{
    g_autofree char *path = g_strconcat(kind, name, "/", key, NULL);
    return np_pairs_get(file, path);
}

static const char *in_profile(const np_aws_settings *settings, const char *profile, const char *key)
{
    const char *value = in_section(&settings->credentials, "", profile, key)
                            ?: in_section(&settings->config, "profile ", profile, key);
    if (value == NULL && strcmp(profile, "default") == 0)
        return in_section(&settings->config, "", profile, key);
    return value;
}

static bool has_section(const np_pairs *file, const char *kind, const char *name)
{
    g_autofree char *prefix = g_strconcat(kind, name, "/", NULL);
    for (size_t i = 0; i < file->count; i++)
        if (g_str_has_prefix(file->items[i].key, prefix))
            return true;
    return false;
}

const char *np_aws_environment_profile(void)
{
    return np_environment("AWS_PROFILE") ?: np_environment("AWS_DEFAULT_PROFILE");
}

np_status np_aws_settings_read(np_aws_settings *settings, const char *profile, np_error *err)
{
    g_autofree char *config = aws_file("AWS_CONFIG_FILE", "config");
    g_autofree char *credentials = aws_file("AWS_SHARED_CREDENTIALS_FILE", "credentials");
    NP_TRY(np_ini_read(config, &settings->config, err));
    NP_TRY(np_ini_read(credentials, &settings->credentials, err));
    settings->profile_given = profile != NULL;
    settings->profile = g_strdup(profile ?: np_aws_environment_profile() ?: "default");
    /* Going on could rent machines in another account. */
    if (strcmp(settings->profile, "default") != 0 &&
        !has_section(&settings->config, "profile ", settings->profile) &&
        !has_section(&settings->credentials, "", settings->profile))
        return np_error_set(err, NP_EINVAL, "there is no AWS profile \"%s\" in %s or %s",
                            settings->profile, config, credentials);
    return NP_OK;
}

void np_aws_settings_clear(np_aws_settings *settings)
{
    np_pairs_clear(&settings->config);
    np_pairs_clear(&settings->credentials);
    g_free(settings->profile);
}

const char *np_aws_setting(const np_aws_settings *settings, const char *variable, const char *key)
{
    return np_environment(variable) ?: in_profile(settings, settings->profile, key);
}

/* After botocore's partitions.json. GovCloud's usual endpoints are its FIPS ones. */
static char *usual_endpoint(const np_aws_settings *settings, const char *service)
{
    static const char *const partitions[][2] = {
        {"cn-", "amazonaws.com.cn"},    {"eusc-", "amazonaws.eu"},
        {"us-iso-", "c2s.ic.gov"},      {"us-isob-", "sc2s.sgov.gov"},
        {"eu-isoe-", "cloud.adc-e.uk"}, {"us-isof-", "csp.hci.ic.gov"},
    };
    const char *suffix = "amazonaws.com";
    for (size_t i = 0; i < G_N_ELEMENTS(partitions); i++)
        suffix = g_str_has_prefix(settings->region, partitions[i][0]) ? partitions[i][1] : suffix;
    const char *asked = np_aws_setting(settings, "AWS_USE_FIPS_ENDPOINT", "use_fips_endpoint");
    bool fips = g_ascii_strcasecmp(asked ?: "", "true") == 0 &&
                !g_str_has_prefix(settings->region, "us-gov-");
    return g_strdup_printf("https://%s%s.%s.%s", service, fips ? "-fips" : "", settings->region,
                           suffix);
}

char *np_aws_endpoint(const np_aws_settings *settings, const char *service)
{
    g_autofree char *upper = g_ascii_strup(service, -1);
    g_autofree char *variable = g_strconcat("AWS_ENDPOINT_URL_", upper, NULL);
    g_autofree char *key = g_strconcat(service, "/endpoint_url", NULL);
    const char *services = in_profile(settings, settings->profile, "services");
    const char *url = np_environment(variable) ?: np_environment("AWS_ENDPOINT_URL");
    if (url == NULL && services != NULL)
        url = in_section(&settings->config, "services ", services, key);
    url = url ?: in_profile(settings, settings->profile, "endpoint_url");
    return url != NULL ? g_strdup(url) : usual_endpoint(settings, service);
}

static np_status set_key(const char *id, const char *secret, const char *session,
                         const char *source, np_aws_key *out, np_error *err)
{
    if (id == NULL || secret == NULL)
        return np_error_set(err, NP_EFAILED, "the AWS credentials from %s lack their %s", source,
                            id == NULL ? "key id" : "secret key");
    *out = (np_aws_key){g_strdup(id), g_strdup(secret), g_strdup(session), 0, source};
    return NP_OK;
}

/* The shape that STS, credential processes and the metadata services share. */
static np_status read_key(const cJSON *json, const char *source, np_aws_key *out, np_error *err)
{
    NP_TRY(set_key(np_json_text(json, "AccessKeyId"), np_json_text(json, "SecretAccessKey"),
                   np_json_text(json, "SessionToken") ?: np_json_text(json, "Token"), source, out,
                   err));
    const char *expiration = np_json_text(json, "Expiration");
    return expiration != NULL ? np_date_parse(expiration, &out->expires, err) : NP_OK;
}

static np_status parse_key(const char *text, const char *source, np_aws_key *out, np_error *err)
{
    g_autoptr(cJSON) json = NULL;
    g_autofree char *what = g_strconcat("what came from ", source, NULL);
    NP_TRY(np_secret_json(text, what, &json, err));
    return read_key(json, source, out, err);
}

static np_status from_environment(np_aws_key *out, np_error *err)
{
    return set_key(np_environment("AWS_ACCESS_KEY_ID"), np_environment("AWS_SECRET_ACCESS_KEY"),
                   np_environment("AWS_SESSION_TOKEN"), "the environment", out, err);
}

static np_status from_process(const char *command, np_aws_key *out, np_error *err)
{
    g_autofree char *output = NULL;
    NP_TRY(np_secret_command(command, &output, err));
    return parse_key(output, "credential_process", out, err);
}

/* For what takes a login: AWS's own tool keeps those sessions, and renews them. */
static np_status from_aws_cli(const char *profile, np_aws_key *out, np_error *err)
{
    g_autofree char *quoted = g_shell_quote(profile);
    g_autofree char *command =
        g_strconcat("aws configure export-credentials --profile ", quoted, NULL);
    if (from_process(command, out, err) != NP_OK)
        return np_error_set(err, NP_EFAILED,
                            "the AWS profile %s needs a login, and version 2.9 or later of aws: "
                            "%.600s",
                            profile, err->message);
    out->source = "the AWS CLI's login";
    return NP_OK;
}

/* Without `signer`, the parameters prove who asks. */
static np_status ask_sts(const np_aws_settings *settings, const char *action, cJSON *parameters,
                         const np_aws_key *signer, np_aws_key *out, np_error *err)
{
    np_tree_default(parameters, "RoleSessionName", cJSON_CreateString("netplace"));
    g_autofree char *endpoint = np_aws_endpoint(settings, "sts");
    NP_TRY(np_endpoint_check(endpoint, "the STS endpoint", err));
    g_autoptr(np_http_request) request = np_aws_request(endpoint, "2011-06-15", action, parameters);
    if (signer != NULL)
        np_aws_sign(request, signer, settings->region, "sts", np_date_now());
    NP_TRY(np_token_service_send(request, settings->ca_file, err));
    g_autoptr(cJSON) reply = NULL;
    if (np_aws_reply(request, &reply, err) != NP_OK) {
        np_error_redact(err, np_json_text(parameters, "WebIdentityToken"));
        return NP_EFAILED;
    }
    g_autofree char *path = g_strconcat(action, "Result/Credentials", NULL);
    return read_key(np_tree_at(reply, path), signer ? "an assumed role" : "a web identity", out,
                    err);
}

static np_status from_web_identity(const np_aws_settings *settings, const char *file,
                                   const char *role, const char *session, np_aws_key *out,
                                   np_error *err)
{
    g_autofree char *token = NULL;
    NP_TRY(np_secret_file(file, &token, err));
    g_autoptr(cJSON) parameters = cJSON_CreateObject();
    np_json_add_text(parameters, "RoleArn", role);
    np_json_add_text(parameters, "RoleSessionName", session);
    np_json_add_text(parameters, "WebIdentityToken", token);
    return ask_sts(settings, "AssumeRoleWithWebIdentity", parameters, NULL, out, err);
}

static char *container_url(void)
{
    const char *relative = np_environment("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI");
    return relative != NULL ? g_strconcat("http://169.254.170.2", relative, NULL)
                            : g_strdup(np_environment("AWS_CONTAINER_CREDENTIALS_FULL_URI"));
}

static np_status from_container(np_aws_key *out, np_error *err)
{
    /* ECS's agent and EKS's. */
    static const char *const agents[] = {"http://169.254.170.2:80", "http://169.254.170.23:80",
                                         "http://[fd00:ec2::23]:80", NULL};
    g_autofree char *url = container_url();
    g_autofree char *origin = np_url_origin(url ?: "");
    if (origin == NULL || !g_strv_contains(agents, origin))
        NP_TRY(np_endpoint_check(url ?: "", "the container's credentials address", err));
    const char *file = np_environment("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE");
    g_autofree char *token = NULL;
    if (file != NULL)
        NP_TRY(np_secret_file(file, &token, err));
    g_autoptr(np_http_request) request = np_http_request_new("GET", url, NULL, NULL);
    np_pairs_set(&request->headers, "Authorization",
                 token ?: np_environment("AWS_CONTAINER_AUTHORIZATION_TOKEN"));
    NP_TRY(np_metadata_send(request, err));
    return parse_key(request->reply->str, "the container's role", out, err);
}

/* A PUT for a session where there is none yet, as IMDSv2 wants. */
static np_status ask_instance(const char *base, const char *path, const char *session, char **out,
                              np_error *err)
{
    g_autofree char *url = g_build_path("/", base, "latest", path, NULL);
    g_autoptr(np_http_request) request =
        np_http_request_new(session != NULL ? "GET" : "PUT", url, NULL, NULL);
    np_pairs_set(&request->headers, "X-aws-ec2-metadata-token", session);
    np_pairs_set(&request->headers, "X-aws-ec2-metadata-token-ttl-seconds", session ? NULL : "60");
    NP_TRY(np_metadata_send(request, err));
    *out = g_strstrip(g_strdup(request->reply->str));
    return NP_OK;
}

static np_status from_instance(const np_aws_settings *settings, np_aws_key *out, np_error *err)
{
    if (g_ascii_strcasecmp(np_environment("AWS_EC2_METADATA_DISABLED") ?: "", "true") == 0)
        return np_error_set(err, NP_ENOTFOUND, "the metadata service is switched off");
    const char *base = np_aws_setting(settings, "AWS_EC2_METADATA_SERVICE_ENDPOINT",
                                      "ec2_metadata_service_endpoint")
                           ?: "http://169.254.169.254";
    g_autofree char *session = NULL;
    g_autofree char *role = NULL;
    g_autofree char *text = NULL;
    NP_TRY(ask_instance(base, "api/token", NULL, &session, err));
    NP_TRY(ask_instance(base, "meta-data/iam/security-credentials/", session, &role, err));
    g_autofree char *path = g_strconcat("meta-data/iam/security-credentials/", role, NULL);
    NP_TRY(ask_instance(base, path, session, &text, err));
    return parse_key(text, "the instance's role", out, err);
}

/* Leaves `out` empty if the profile names no credentials. */
static np_status from_profile(const np_aws_settings *settings, const char *profile, unsigned depth,
                              np_aws_key *out, np_error *err);

static np_status find_role_source(const np_aws_settings *settings, const char *profile,
                                  unsigned depth, np_aws_key *out, np_error *err)
{
    const char *source = in_profile(settings, profile, "source_profile");
    const char *kind = in_profile(settings, profile, "credential_source") ?: "";
    if (source != NULL && depth < MAX_ROLE_CHAIN)
        NP_TRY(from_profile(settings, source, depth + 1, out, err));
    else if (strcmp(kind, "Environment") == 0)
        NP_TRY(from_environment(out, err));
    else if (strcmp(kind, "EcsContainer") == 0)
        NP_TRY(from_container(out, err));
    else if (strcmp(kind, "Ec2InstanceMetadata") == 0)
        NP_TRY(from_instance(settings, out, err));
    if (out->id == NULL)
        return np_error_set(err, NP_EINVAL,
                            "the AWS profile %s has nothing to assume its role with", profile);
    return NP_OK;
}

static np_status from_role(const np_aws_settings *settings, const char *profile, unsigned depth,
                           np_aws_key *out, np_error *err)
{
    const char *role = in_profile(settings, profile, "role_arn");
    const char *session = in_profile(settings, profile, "role_session_name");
    const char *token_file = in_profile(settings, profile, "web_identity_token_file");
    if (token_file != NULL)
        return from_web_identity(settings, token_file, role, session, out, err);
    g_auto(np_aws_key) source = {0};
    NP_TRY(find_role_source(settings, profile, depth, &source, err));
    g_autoptr(cJSON) parameters = cJSON_CreateObject();
    np_json_add_text(parameters, "RoleArn", role);
    np_json_add_text(parameters, "RoleSessionName", session);
    np_json_add_text(parameters, "ExternalId", in_profile(settings, profile, "external_id"));
    np_json_add_text(parameters, "DurationSeconds",
                     in_profile(settings, profile, "duration_seconds"));
    return ask_sts(settings, "AssumeRole", parameters, &source, out, err);
}

static np_status from_profile(const np_aws_settings *settings, const char *profile, unsigned depth,
                              np_aws_key *out, np_error *err)
{
    const char *id = in_profile(settings, profile, "aws_access_key_id");
    const char *process = in_profile(settings, profile, "credential_process");
    if (in_profile(settings, profile, "mfa_serial") != NULL && id == NULL && process == NULL)
        return from_aws_cli(profile, out, err);
    /* A source profile's own keys come before its role, so a profile can be its own source. */
    if (in_profile(settings, profile, "role_arn") != NULL && (depth == 0 || id == NULL))
        return from_role(settings, profile, depth, out, err);
    if (in_profile(settings, profile, "sso_account_id") != NULL)
        return from_aws_cli(profile, out, err);
    if (id != NULL)
        return set_key(id, in_profile(settings, profile, "aws_secret_access_key"),
                       in_profile(settings, profile, "aws_session_token"), "the profile", out, err);
    if (process == NULL && in_profile(settings, profile, "login_session") != NULL)
        return from_aws_cli(profile, out, err);
    return process != NULL ? from_process(process, out, err) : NP_OK;
}

np_status np_aws_find_key(const np_aws_settings *settings, np_aws_key *out, np_error *err)
{
    const char *token_file = np_environment("AWS_WEB_IDENTITY_TOKEN_FILE");
    if (!settings->profile_given && np_environment("AWS_ACCESS_KEY_ID") != NULL)
        return from_environment(out, err);
    if (!settings->profile_given && token_file != NULL &&
        in_profile(settings, settings->profile, "role_arn") == NULL)
        return from_web_identity(settings, token_file, np_environment("AWS_ROLE_ARN"),
                                 np_environment("AWS_ROLE_SESSION_NAME"), out, err);
    NP_TRY(from_profile(settings, settings->profile, 0, out, err));
    if (out->id != NULL)
        return NP_OK;
    g_autofree char *container = container_url();
    np_status status =
        container != NULL ? from_container(out, err) : from_instance(settings, out, err);
    if (status == NP_ENOTFOUND)
        return np_error_set(err, NP_EFAILED,
                            "found no AWS credentials (%s); set AWS_ACCESS_KEY_ID and "
                            "AWS_SECRET_ACCESS_KEY, or name a --profile",
                            err->message);
    return status;
}
