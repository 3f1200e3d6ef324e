/* The output of "aws ec2 describe-instance-topology". Hosts are named by their instance ids. */
#include "matrix/formats/formats.h"
#include <string.h>

static const cJSON *instances_of(const cJSON *json)
{
    bool bare = cJSON_IsArray(json) && np_loose_get(json->child, "NetworkNodes") != NULL;
    return bare ? json : np_loose_get(json, "Instances");
}

static bool recognises(const np_source *source)
{
    return cJSON_IsArray(instances_of(source->json));
}

static np_status read_instance(np_import *import, const cJSON *instance, np_error *err)
{
    static const char *const labels[][2] = {{"InstanceType", "instance-type"},
                                            {"AvailabilityZone", "zone"},
                                            {"GroupName", "placement-group"},
                                            {"CapacityBlockId", "capacity-block"}};
    const char *id = np_loose_text(instance, "InstanceId");
    const cJSON *nodes = np_loose_get(instance, "NetworkNodes");
    if (id == NULL || !cJSON_IsArray(nodes))
        return np_error_set(err, NP_EINVAL, "it needs an InstanceId and a list of NetworkNodes");
    uint32_t index = 0;
    NP_TRY(np_import_add_host(import, id, &index, err));
    np_host *host = np_snapshot_host(import->snapshot, index);
    np_pairs_set(&host->aliases, "instance-id", id);
    for (size_t i = 0; i < G_N_ELEMENTS(labels); i++)
        np_pairs_set(&host->labels, labels[i][1], np_loose_text(instance, labels[i][0]));
    /* Only an UltraServer's instances have one here. AWS's examples spell its absence "null". */
    const char *block = np_loose_text(instance, "CapacityBlockId") ?: "";
    if (*block != '\0' && strcmp(block, "null") != 0)
        np_pairs_set(&host->labels, NP_DOMAIN_LABEL, block);
    const char *path[NP_MAX_DEPTH];
    size_t length = 0;
    for (const cJSON *node = nodes->child; node != NULL; node = node->next) {
        if (!cJSON_IsString(node) || length == NP_MAX_DEPTH - 1)
            return np_error_set(err, NP_EINVAL, "NetworkNodes must be fewer than %d names",
                                NP_MAX_DEPTH);
        path[length++] = node->valuestring;
    }
    return length > 0 ? np_wiring_add_path(import->wiring, index, NP_TOP, path, length, err)
                      : NP_OK;
}

static np_status read_instances(np_import *import, const np_source *source, np_error *err)
{
    const cJSON *first = instances_of(source->json)->child;
    if (first == NULL)
        return np_error_set(
            err, NP_ENOTFOUND,
            "the list of instances is empty; AWS gives the topology only of running "
            "instances of some types");
    size_t number = 1;
    for (const cJSON *instance = first; instance != NULL; instance = instance->next, number++)
        if (read_instance(import, instance, err) != NP_OK)
            return np_error_prefix(err, "instance %zu", number);
    if (np_loose_text(source->json, "NextToken") != NULL)
        np_snapshot_note(import->snapshot, "%s is one page of several; import them together.",
                         source->name);
    return NP_OK;
}

const np_import_format np_format_aws = {"aws-topology", recognises, read_instances,
                                        .gathers = true};
