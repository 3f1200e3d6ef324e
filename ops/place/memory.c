#include "ops/place/memory.h"

#include "base/text.h"
#include "ops/context.h"
#include <glib/gstdio.h>
#include <string.h>

#define MAX_KEPT_BYTES (4 << 20)
#define SLOT_DIGITS 3 /* of the digest name the file, so there are at most 4,096 */

static char *digest_of(char **names)
{
    g_autofree char *order = g_strjoinv("\n", names);
    return g_compute_checksum_for_string(G_CHECKSUM_SHA256, order, -1);
}

static char *path_of(const char *digest)
{
    g_autofree char *folder = np_state_folder();
    return g_strdup_printf("%s/jobs/%.*s.json", folder, SLOT_DIGITS, digest);
}

/* Without what a hostfile says itself. */
static cJSON *description_of(const np_options *options)
{
    static const np_option_group *const groups[] = {&np_job_options, NULL};
    g_autoptr(np_options) own = np_options_new(groups);
    np_options_inherit(own, options);
    cJSON *job = np_options_to_json(own);
    cJSON_DeleteItemFromObjectCaseSensitive(job, "nodes");
    cJSON_DeleteItemFromObjectCaseSensitive(job, "gpus_per_node");
    return job;
}

static np_status keep(const np_options *options, const cJSON *placement, const char *digest,
                      np_error *err)
{
    g_autofree char *path = path_of(digest);
    g_autoptr(np_options) own = np_options_copy(options);
    NP_TRY(np_options_inline_job(own, err));
    g_autoptr(cJSON) kept = cJSON_CreateObject();
    cJSON *job = description_of(own);
    cJSON_AddItemToObject(kept, "job", job);
    if (job->child == NULL || np_options_given(own, "traffic") ||
        np_json_get(placement, "torus") != NULL) {
        g_unlink(path);
        return NP_OK;
    }
    /* A step was measured in another order, but its compute holds in any. */
    if (np_options_given(own, "measured-step")) {
        g_autofree char *compute = g_strdup_printf(
            "%.0fus", 1e6 * np_json_number(np_json_get(placement, "job"), "compute_seconds", 0));
        cJSON_DeleteItemFromObjectCaseSensitive(job, "measured_step");
        np_json_add_text(job, "compute_time", compute);
    }
    np_json_add_text(kept, "order", digest);
    cJSON_AddNumberToObject(kept, "gpus_per_node", np_json_number(placement, "gpus_per_node", 1));
    g_autofree char *text = np_json_print(kept, false);
    g_autofree char *folder = g_path_get_dirname(path);
    g_mkdir_with_parents(folder, 0700);
    /* It is not worth a wait for the disk. */
    if (!g_file_set_contents_full(path, text, -1, G_FILE_SET_CONTENTS_NONE, 0600, NULL))
        return np_error_set(err, NP_EFAILED, "%s cannot be written", path);
    return NP_OK;
}

void np_job_remember(const np_options *options, const cJSON *placement)
{
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    const cJSON *hosts = np_json_get(placement, "hosts");
    const cJSON *host = NULL;
    cJSON_ArrayForEach (host, hosts)
        g_strv_builder_add(builder, cJSON_GetStringValue(host) ?: "");
    g_auto(GStrv) names = g_strv_builder_end(builder);
    g_autofree char *digest = digest_of(names);
    np_error err;
    if (keep(options, placement, digest, &err) != NP_OK)
        g_debug("the job is not remembered: %s", err.message);
}

np_status np_job_recall(np_options *options, char **names, np_error *err)
{
    g_autoptr(cJSON) described = description_of(options);
    g_autofree char *digest = digest_of(names);
    g_autofree char *path = path_of(digest);
    g_autofree char *text = NULL;
    g_autoptr(cJSON) kept = NULL;
    np_error absent;
    if (described->child != NULL ||
        np_text_read(path, NULL, MAX_KEPT_BYTES, &text, &absent) != NP_OK ||
        np_json_parse(text, strlen(text), &kept, &absent) != NP_OK ||
        g_strcmp0(np_json_text(kept, "order"), digest) != 0 ||
        !cJSON_IsObject(np_json_get(kept, "job")) ||
        np_json_number(kept, "gpus_per_node", 0) !=
            MAX(np_options_count(options, "gpus-per-node"), 1))
        return NP_OK;
    if (np_options_fill(options, np_json_get(kept, "job"), NP_FROM_REQUEST, err) != NP_OK)
        return np_error_prefix(err, "%s", path);
    return NP_OK;
}
