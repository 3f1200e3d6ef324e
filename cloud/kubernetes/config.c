#include "base/process.h"
#include "base/text.h"
#include "base/yaml.h"
#include "cloud/kubernetes/client.h"
#include <string.h>

#define MAX_FILE_BYTES (16 << 20)
#define PLUGIN_TIMEOUT_S 120
#define SERVICE_ACCOUNT "/var/run/secrets/kubernetes.io/serviceaccount"

typedef struct {
    const char *file, *context;
} kube_settings;

const np_option_group np_kubeconfig_options = {
    "Reaching Kubernetes",
    (const np_option[]){
        {"kubeconfig", NP_OPTION_TEXT, "FILE", NULL,
         "by default KUBECONFIG, ~/.kube/config, or the pod's service account", .local = true,
         NP_INTO(kube_settings, file)},
        {"context", NP_OPTION_TEXT, "NAME", NULL, "by default the kubeconfig's current one",
         .local = true, NP_INTO(kube_settings, context)},
        {NULL},
    },
};

/* Of several files, the first to define a name counts. Paths are relative to their own file. */
typedef struct {
    GPtrArray *files; /* cJSON */
    GPtrArray *folders;
} kubeconfig;

typedef struct {
    const cJSON *fields;
    const char *folder;
} entry;

static np_status add_file(kubeconfig *config, const char *path, np_error *err)
{
    g_autofree char *text = NULL;
    cJSON *file = NULL;
    NP_TRY(np_text_read(path, NULL, MAX_FILE_BYTES, &text, err));
    if (np_json_or_yaml_parse(text, &file, err) != NP_OK) {
        np_json_error_unquote(err);
        return np_error_prefix(err, "%s", path);
    }
    g_ptr_array_add(config->files, file);
    g_ptr_array_add(config->folders, g_path_get_dirname(path));
    return NP_OK;
}

static np_status load_files(kubeconfig *config, const char *given, np_error *err)
{
    if (given != NULL)
        return add_file(config, given, err);
    const char *listed = g_getenv("KUBECONFIG");
    g_autofree char *usual = g_build_filename(g_get_home_dir(), ".kube", "config", NULL);
    g_auto(GStrv) paths = g_strsplit(listed != NULL && *listed != '\0' ? listed : usual, ":", -1);
    for (char **path = paths; *path != NULL; path++)
        if (g_file_test(*path, G_FILE_TEST_EXISTS))
            NP_TRY(add_file(config, *path, err));
    return NP_OK;
}

/* `kind` is "context", "cluster" or "user". */
static np_status find_entry(const kubeconfig *config, const char *kind, const char *name,
                            entry *out, np_error *err)
{
    g_autofree char *section = g_strconcat(kind, "s", NULL);
    for (guint i = 0; name != NULL && i < config->files->len; i++) {
        const cJSON *item = NULL;
        cJSON_ArrayForEach (item, np_json_get(config->files->pdata[i], section)) {
            if (g_strcmp0(np_json_text(item, "name"), name) == 0) {
                *out = (entry){np_json_get(item, kind), config->folders->pdata[i]};
                return NP_OK;
            }
        }
    }
    return np_error_set(err, NP_EINVAL, "the kubeconfig has no %s \"%.80s\"", kind,
                        name ? name : "");
}

/* NULL also for an empty one, and for YAML's null. */
static const char *setting(const cJSON *fields, const char *key)
{
    const char *text = np_json_text(fields, key);
    return text != NULL && *text != '\0' && strcmp(text, "null") != 0 ? text : NULL;
}

static np_status read_beside(entry from, const char *key, char **out, np_error *err)
{
    const char *path = setting(from.fields, key);
    if (path == NULL)
        return NP_OK;
    g_autofree char *whole =
        g_path_is_absolute(path) ? g_strdup(path) : g_build_filename(from.folder, path, NULL);
    return np_text_read(whole, NULL, MAX_FILE_BYTES, out, err);
}

/* KEY names a file, and KEY-data holds its content in base64. */
static np_status read_pem(entry from, const char *key, char **out, np_error *err)
{
    g_autofree char *data_key = g_strconcat(key, "-data", NULL);
    const char *data = setting(from.fields, data_key);
    if (data == NULL)
        return read_beside(from, key, out, err);
    gsize length = 0;
    g_autofree char *bytes = (char *)g_base64_decode(data, &length);
    *out = g_strndup(bytes, length);
    return NP_OK;
}

static char **plugin_command(entry user, const cJSON *exec)
{
    g_autoptr(GStrvBuilder) command = g_strv_builder_new();
    g_autoptr(cJSON) info = cJSON_CreateObject();
    np_json_add_text(info, "apiVersion", setting(exec, "apiVersion"));
    np_json_add_text(info, "kind", "ExecCredential");
    cJSON_AddFalseToObject(cJSON_AddObjectToObject(info, "spec"), "interactive");
    g_autofree char *text = np_json_print(info, false);
    g_autofree char *variable = g_strconcat("KUBERNETES_EXEC_INFO=", text, NULL);
    const char *program = setting(exec, "command");
    g_autofree char *beside = g_build_filename(user.folder, program, NULL);
    g_strv_builder_add_many(command, "env", variable,
                            strchr(program, '/') && *program != '/' ? beside : program, NULL);
    const cJSON *word = NULL;
    cJSON_ArrayForEach (word, np_json_get(exec, "args"))
        if (cJSON_IsString(word))
            g_strv_builder_add(command, word->valuestring);
    return g_strv_builder_end(command);
}

/* Managed clusters hand out short-lived credentials through a program. */
static np_status ask_plugin(np_kube *kube, entry user, const cJSON *exec, np_error *err)
{
    g_auto(GStrv) command = plugin_command(user, exec);
    g_auto(GStrv) environment = g_get_environ();
    const cJSON *variable = NULL;
    cJSON_ArrayForEach (variable, np_json_get(exec, "env"))
        if (setting(variable, "name") != NULL && np_json_text(variable, "value") != NULL)
            environment = g_environ_setenv(environment, setting(variable, "name"),
                                           np_json_text(variable, "value"), true);
    g_auto(np_process_result) result = {0};
    NP_TRY(np_process_run_with((const char *const *)command, environment, NULL, PLUGIN_TIMEOUT_S,
                               &result, err));
    g_autoptr(cJSON) credential = NULL;
    if (result.exit_code != 0 ||
        np_json_parse(result.output, strlen(result.output), &credential, err) != NP_OK)
        return np_error_set(err, NP_EFAILED, "the kubeconfig's %s gave no credentials: %.600s",
                            setting(exec, "command"), g_strstrip(result.errors));
    const cJSON *status = np_json_get(credential, "status");
    kube->token = g_strdup(setting(status, "token"));
    kube->certificate_pem = g_strdup(setting(status, "clientCertificateData"));
    kube->key_pem = g_strdup(setting(status, "clientKeyData"));
    return NP_OK;
}

static np_status read_user(np_kube *kube, entry user, np_error *err)
{
    const cJSON *exec = np_json_get(user.fields, "exec");
    if (setting(user.fields, "as") != NULL || np_json_get(user.fields, "auth-provider") != NULL)
        return np_error_set(err, NP_EINVAL,
                            "a kubeconfig's `as` and `auth-provider` are not supported; go through "
                            "`kubectl proxy`");
    if (setting(exec, "command") != NULL)
        return ask_plugin(kube, user, exec, err);
    NP_TRY(read_beside(user, "tokenFile", &kube->token, err));
    if (kube->token == NULL)
        kube->token = g_strdup(setting(user.fields, "token"));
    NP_TRY(read_pem(user, "client-certificate", &kube->certificate_pem, err));
    return read_pem(user, "client-key", &kube->key_pem, err);
}

static np_status from_kubeconfig(np_kube *kube, const kubeconfig *config, const char *name,
                                 np_error *err)
{
    for (guint i = 0; name == NULL && i < config->files->len; i++)
        name = setting(config->files->pdata[i], "current-context");
    if (name == NULL)
        return np_error_set(err, NP_EINVAL,
                            "the kubeconfig has no current context; give --context");
    entry context = {0};
    entry cluster = {0};
    entry user = {0};
    NP_TRY(find_entry(config, "context", name, &context, err));
    NP_TRY(find_entry(config, "cluster", setting(context.fields, "cluster"), &cluster, err));
    kube->server = g_strdup(setting(cluster.fields, "server"));
    if (kube->server == NULL)
        return np_error_set(err, NP_EINVAL, "the kubeconfig's cluster has no server");
    NP_TRY(read_pem(cluster, "certificate-authority", &kube->ca_pem, err));
    if (setting(context.fields, "user") == NULL)
        return NP_OK;
    NP_TRY(find_entry(config, "user", setting(context.fields, "user"), &user, err));
    return read_user(kube, user, err);
}

static np_status from_service_account(np_kube *kube, np_error *err)
{
    const char *host = g_getenv("KUBERNETES_SERVICE_HOST");
    const char *port = g_getenv("KUBERNETES_SERVICE_PORT");
    if (host == NULL || port == NULL)
        return np_error_set(err, NP_EINVAL,
                            "no Kubernetes cluster is configured; give --kubeconfig");
    kube->in_cluster = true;
    kube->server = strchr(host, ':') ? g_strdup_printf("https://[%s]:%s", host, port)
                                     : g_strdup_printf("https://%s:%s", host, port);
    NP_TRY(np_text_read(SERVICE_ACCOUNT "/ca.crt", NULL, MAX_FILE_BYTES, &kube->ca_pem, err));
    return np_text_read(SERVICE_ACCOUNT "/token", NULL, MAX_FILE_BYTES, &kube->token, err);
}

np_status np_kube_configure(np_kube *kube, const np_options *options, np_error *err)
{
    g_autoptr(GPtrArray) files = g_ptr_array_new_with_free_func((GDestroyNotify)cJSON_Delete);
    g_autoptr(GPtrArray) folders = g_ptr_array_new_with_free_func(g_free);
    kubeconfig config = {files, folders};
    kube_settings settings;
    np_options_bind(options, &np_kubeconfig_options, &settings);
    NP_TRY(load_files(&config, settings.file, err));
    const char *context = settings.context;
    NP_TRY(files->len > 0 || context != NULL ? from_kubeconfig(kube, &config, context, err)
                                             : from_service_account(kube, err));
    if (kube->token != NULL)
        g_strstrip(kube->token);
    return NP_OK;
}
