/* Sorts hosts into groups, and a job's positions into the blocks that a group must hold whole. */
#include "base/sets.h"
#include "placer/search/scope.h"
#include <string.h>

static uint32_t level_number(const char *level)
{
    guint64 number = 0;
    if (g_ascii_string_to_unsigned(level, 10, 1, NP_MAX_DEPTH, &number, NULL))
        return number;
    if (strcmp(level, "rack") == 0)
        return 1;
    return strcmp(level, "pod") == 0 ? 2 : 0;
}

static void group_by_label(np_groups *groups, const np_snapshot *snapshot, const char *key)
{
    g_autoptr(GHashTable) numbers = g_hash_table_new(g_str_hash, g_str_equal);
    for (uint32_t host = 0; host < snapshot->hosts->len; host++) {
        const char *value = np_pairs_get(&np_snapshot_host(snapshot, host)->labels, key);
        if (value != NULL && !g_hash_table_contains(numbers, value))
            g_hash_table_insert(numbers, (void *)value, GUINT_TO_POINTER(groups->count++));
        groups->group_of[host] =
            value != NULL ? GPOINTER_TO_UINT(g_hash_table_lookup(numbers, value)) : NP_NONE;
    }
}

np_status np_groups_init(np_groups *groups, const np_network *network, const char *level,
                         const char *flag, np_error *err)
{
    *groups = (np_groups){g_new0(uint32_t, network->host_count + 1), 0};
    group_by_label(groups, np_network_snapshot(network), level);
    if (groups->count > 0)
        return NP_OK;
    uint32_t number = level_number(level);
    if (number == 0)
        return np_error_set(err, NP_EINVAL,
                            "%s: no host has the label \"%.80s\", and it is not rack, pod or the "
                            "number of a level",
                            flag, level);
    if (!network->is_tree)
        return np_error_set(err, NP_EINVAL, "%s %s: this snapshot has no switches", flag, level);
    groups->count = network->fabric->switch_count;
    for (uint32_t host = 0; host < network->host_count; host++) {
        groups->group_of[host] = np_network_group(network, host, number);
        /* A host that hangs from a higher switch shares no lower one with any other. */
        if (groups->group_of[host] == NP_NONE)
            groups->group_of[host] = groups->count++;
    }
    return NP_OK;
}

void np_groups_clear(np_groups *groups)
{
    g_clear_pointer(&groups->group_of, g_free);
}

/* Renumbers the pairs of a zone and an outer zone, as they come. */
static void cut_zones(np_groups *zones, const np_groups *outer, uint32_t host_count)
{
    g_autofree uint64_t *pairs = g_new(uint64_t, host_count);
    g_autoptr(GHashTable) first_hosts = g_hash_table_new(g_int64_hash, g_int64_equal);
    zones->count = 0;
    for (uint32_t host = 0; host < host_count; host++) {
        uint32_t *zone = &zones->group_of[host];
        if (*zone == NP_NONE || outer->group_of[host] == NP_NONE) {
            *zone = NP_NONE;
            continue;
        }
        pairs[host] = (uint64_t)*zone * outer->count + outer->group_of[host];
        const uint64_t *first = g_hash_table_lookup(first_hosts, &pairs[host]);
        *zone = first != NULL ? zones->group_of[first - pairs] : zones->count++;
        if (first == NULL)
            g_hash_table_add(first_hosts, &pairs[host]);
    }
}

/* Replicas that share a run of --nvlink-hosts cannot be in different groups. */
static void bundle_replicas(np_blocks *spread, const np_job *job)
{
    uint32_t replicas = np_grid_size(&job->hosts, NP_AXIS_DATA);
    g_autofree uint32_t *sets = np_sets_new(replicas);
    spread->block_of = g_new0(uint32_t, job->host_count);
    for (uint32_t position = 0; position < job->host_count; position++) {
        spread->block_of[position] = np_grid_coordinate(&job->hosts, NP_AXIS_DATA, position);
        uint32_t a = np_sets_find(sets, spread->block_of[position]);
        uint32_t b = np_sets_find(sets, spread->block_of[position - position % job->domain_hosts]);
        sets[MAX(a, b)] = MIN(a, b);
    }
    g_autofree uint32_t *numbers = g_new0(uint32_t, replicas);
    for (uint32_t replica = 0; replica < replicas; replica++) {
        uint32_t first = np_sets_find(sets, replica);
        numbers[replica] = first == replica ? spread->block_count++ : numbers[first];
    }
    for (uint32_t position = 0; position < job->host_count; position++)
        spread->block_of[position] = numbers[spread->block_of[position]];
}

np_status np_rules_set_blocks(np_rules *rules, const np_network *network,
                              const np_place_request *request, np_error *err)
{
    const np_job *job = request->job;
    const char *level = request->constraints.spread;
    if (level != NULL) {
        NP_TRY(np_groups_init(&rules->spread.zones, network, level, "--spread", err));
        bundle_replicas(&rules->spread, job);
    }
    if (job->domain_hosts == 1)
        return NP_OK;
    np_blocks *nvlink = &rules->nvlink;
    NP_TRY(np_groups_init(&nvlink->zones, network, "nvlink-domain", "--nvlink-hosts", err));
    if (level != NULL)
        cut_zones(&nvlink->zones, &rules->spread.zones, network->host_count);
    nvlink->block_of = g_new(uint32_t, job->host_count);
    for (uint32_t position = 0; position < job->host_count; position++)
        nvlink->block_of[position] = position / job->domain_hosts;
    nvlink->block_count = (job->host_count - 1) / job->domain_hosts + 1;
    return NP_OK;
}
