#include "ops/occupancy.h"

#include "base/units.h"
#include "sql/access.h"
#include "sql/placements.h"
#include <string.h>

/* An element of the traffic is an array of these. */
enum { POSITION, RAIL, STEPS, UP_GBIT, DOWN_GBIT, TERMS };

static void add_uplinks(const np_placement *placement, const np_fabric *fabric, uint32_t position,
                        uint32_t rail, bool *seen, cJSON *traffic)
{
    uint32_t at = fabric->ports[np_fabric_port(fabric, placement->hosts[position], rail)].parent;
    for (uint32_t steps = 0; at != NP_NONE && !seen[at]; steps++) {
        uint32_t lane = 2 * np_fabric_uplink(fabric, at);
        double terms[TERMS] = {position, rail, steps,
                               np_placement_lane_gbit(placement, lane + NP_UP),
                               np_placement_lane_gbit(placement, lane + NP_DOWN)};
        if (terms[UP_GBIT] + terms[DOWN_GBIT] > 0)
            cJSON_AddItemToArray(traffic, cJSON_CreateDoubleArray(terms, TERMS));
        seen[at] = true;
        at = fabric->switches[at].uplink.parent;
    }
}

cJSON *np_occupancy_traffic(const np_placement *placement)
{
    cJSON *traffic = cJSON_CreateArray();
    if (np_network_lane_count(placement->network) == 0 || placement->price.lane_bytes == NULL)
        return traffic;
    const np_fabric *fabric = np_network_snapshot(placement->network)->fabric;
    g_autofree bool *seen = g_new0(bool, fabric->switch_count);
    for (uint32_t position = 0; position < placement->host_count; position++)
        for (uint32_t rail = 0; rail < fabric->rail_count; rail++)
            add_uplinks(placement, fabric, position, rail, seen, traffic);
    return traffic;
}

static void mark(np_occupancy *occupancy, const np_snapshot *snapshot, uint32_t host)
{
    if (occupancy->unavailable == NULL)
        occupancy->unavailable = g_new0(bool, snapshot->hosts->len);
    occupancy->unavailable[host] = true;
}

static void add_load(np_occupancy *occupancy, const np_network *network, const GArray *hosts,
                     const cJSON *element)
{
    const np_fabric *fabric = np_network_snapshot(network)->fabric;
    double terms[TERMS] = {0};
    const cJSON *term = element->child;
    for (int i = 0; i < TERMS && term != NULL; i++, term = term->next)
        terms[i] = MAX(term->valuedouble, 0);
    if (terms[POSITION] >= hosts->len || terms[RAIL] >= fabric->rail_count)
        return;
    uint32_t host = g_array_index(hosts, uint32_t, (guint)terms[POSITION]);
    if (host == NP_NONE)
        return;
    uint32_t at = fabric->ports[np_fabric_port(fabric, host, (uint32_t)terms[RAIL])].parent;
    for (uint32_t steps = 0; at != NP_NONE && steps < terms[STEPS]; steps++)
        at = fabric->switches[at].uplink.parent;
    if (at == NP_NONE)
        return;
    if (occupancy->others_gbit == NULL)
        occupancy->others_gbit = g_new0(double, np_network_lane_count(network));
    occupancy->others_gbit[2 * np_fabric_uplink(fabric, at) + NP_UP] += terms[UP_GBIT];
    occupancy->others_gbit[2 * np_fabric_uplink(fabric, at) + NP_DOWN] += terms[DOWN_GBIT];
}

/* Finds holders' hosts in a snapshot. */
typedef struct {
    const np_snapshot *snapshot;
    GHashTable *by_identity; /* host numbers plus one; NULL until it is needed */
} host_finder;

static void host_finder_clear(host_finder *finder)
{
    g_clear_pointer(&finder->by_identity, g_hash_table_unref);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(host_finder, host_finder_clear)

static uint32_t find_machine(host_finder *finder, const char *identity)
{
    if (finder->by_identity == NULL) {
        finder->by_identity = g_hash_table_new(g_str_hash, g_str_equal);
        for (uint32_t i = 0; i < finder->snapshot->hosts->len; i++) {
            char *known = np_snapshot_host(finder->snapshot, i)->identity;
            if (known != NULL)
                g_hash_table_insert(finder->by_identity, known, GUINT_TO_POINTER(i + 1));
        }
    }
    uint32_t found = GPOINTER_TO_UINT(g_hash_table_lookup(finder->by_identity, identity));
    return found != 0 ? found - 1 : NP_NONE;
}

/* As uint32_t, with NP_NONE for one that is not there. A name means something only in the holder's
 * own cluster; an identity also finds a machine that another cluster has, or that was renamed. */
static GArray *hosts_of(host_finder *finder, const cJSON *holder)
{
    GArray *hosts = g_array_new(false, false, sizeof(uint32_t));
    const cJSON *name = cJSON_GetArrayItem(np_json_get(holder, "hosts"), 0);
    const cJSON *identity = cJSON_GetArrayItem(np_json_get(holder, "identities"), 0);
    while (name != NULL || identity != NULL) {
        uint32_t host = NP_NONE;
        if (name != NULL && cJSON_IsString(name))
            host = np_snapshot_find_host(finder->snapshot, name->valuestring);
        if (host == NP_NONE && identity != NULL && cJSON_IsString(identity))
            host = find_machine(finder, identity->valuestring);
        g_array_append_val(hosts, host);
        name = name != NULL ? name->next : NULL;
        identity = identity != NULL ? identity->next : NULL;
    }
    return hosts;
}

static void mark_all(np_occupancy *occupancy, const np_snapshot *snapshot, const GArray *hosts)
{
    for (guint i = 0; i < hosts->len; i++)
        if (g_array_index(hosts, uint32_t, i) != NP_NONE)
            mark(occupancy, snapshot, g_array_index(hosts, uint32_t, i));
}

np_status np_held_hosts(np_context *context, const np_snapshot *snapshot, bool **out, np_error *err)
{
    g_autoptr(cJSON) holders = NULL;
    NP_TRY(np_store_holders(context->store, context->cluster, np_date_now(), &holders, err));
    g_auto(host_finder) finder = {snapshot};
    np_occupancy occupancy = {g_new0(bool, snapshot->hosts->len + 1)};
    for (const cJSON *holder = holders->child; holder != NULL; holder = holder->next) {
        g_autoptr(GArray) hosts = hosts_of(&finder, holder);
        mark_all(&occupancy, snapshot, hosts);
    }
    *out = occupancy.unavailable;
    return NP_OK;
}

/* A tenant with pools keeps to them. One without keeps out of the pools that others have. */
static void apply_tenancy(np_occupancy *occupancy, const np_snapshot *snapshot,
                          const cJSON *tenants, const char *name)
{
    g_autoptr(GHashTable) own = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) given = g_hash_table_new(g_str_hash, g_str_equal);
    for (const cJSON *tenant = tenants->child; tenant != NULL; tenant = tenant->next) {
        bool is_own = strcmp(np_json_text(tenant, "name"), name) == 0;
        if (is_own)
            occupancy->max_hosts = (int64_t)np_json_number(tenant, "max_hosts", -1);
        for (const cJSON *pool = np_json_get(tenant, "pools")->child; pool; pool = pool->next)
            if (cJSON_IsString(pool))
                g_hash_table_add(is_own ? own : given, pool->valuestring);
    }
    bool confined = g_hash_table_size(own) > 0;
    if (!confined && g_hash_table_size(given) == 0)
        return;
    for (uint32_t host = 0; host < snapshot->hosts->len; host++) {
        const char *pool = np_pairs_get(&np_snapshot_host(snapshot, host)->labels, "pool");
        bool listed = pool != NULL && g_hash_table_contains(confined ? own : given, pool);
        occupancy->outside_pools += listed != confined;
        if (listed != confined)
            mark(occupancy, snapshot, host);
    }
}

/* The job that asks. */
typedef struct {
    const char *tenant;
    int64_t placement;
    bool *runs_on; /* by host; NULL for a job that has no hosts yet */
    uint32_t host_count;
} asker;

static bool is_own(const asker *job, const cJSON *holder, const GArray *hosts)
{
    if (job->runs_on == NULL)
        return np_json_number(holder, "id", 0) == (double)job->placement;
    uint32_t shared = 0;
    for (guint i = 0; i < hosts->len; i++)
        shared += g_array_index(hosts, uint32_t, i) != NP_NONE &&
                  job->runs_on[g_array_index(hosts, uint32_t, i)];
    return 2 * shared > job->host_count &&
           (job->tenant == NULL || strcmp(job->tenant, np_json_text(holder, "tenant")) == 0);
}

static np_status load(np_context *context, const np_network *network, const asker *job, int64_t now,
                      np_occupancy *out, np_error *err)
{
    g_autoptr(cJSON) holders = NULL;
    g_autoptr(cJSON) tenants = NULL;
    NP_TRY(np_store_holders(context->store, context->cluster, now, &holders, err));
    if (job->tenant != NULL)
        NP_TRY(np_store_tenants(context->store, &tenants, err));
    *out = (np_occupancy){.max_hosts = -1};
    g_auto(host_finder) finder = {np_network_snapshot(network)};
    for (const cJSON *holder = holders->child; holder != NULL; holder = holder->next) {
        g_autoptr(GArray) hosts = hosts_of(&finder, holder);
        if (is_own(job, holder, hosts))
            continue;
        mark_all(out, finder.snapshot, hosts);
        const cJSON *traffic =
            np_network_lane_count(network) ? np_json_get(holder, "traffic") : NULL;
        const cJSON *element;
        cJSON_ArrayForEach (element, traffic)
            add_load(out, network, hosts, element);
    }
    if (job->tenant != NULL)
        apply_tenancy(out, finder.snapshot, tenants, job->tenant);
    return NP_OK;
}

np_status np_occupancy_load(np_context *context, const np_network *network, const char *tenant,
                            int64_t except, int64_t now, np_occupancy *out, np_error *err)
{
    return load(context, network, &(asker){tenant, except}, now, out, err);
}

np_status np_occupancy_beside(np_context *context, const np_network *network, const char *tenant,
                              const char *const *own, int64_t now, np_occupancy *out, np_error *err)
{
    const np_snapshot *snapshot = np_network_snapshot(network);
    g_autofree bool *runs_on = g_new0(bool, snapshot->hosts->len + 1);
    asker job = {tenant, .runs_on = runs_on};
    for (; own != NULL && own[job.host_count] != NULL; job.host_count++) {
        uint32_t host = np_snapshot_find_host(snapshot, own[job.host_count]);
        if (host != NP_NONE)
            runs_on[host] = true;
    }
    NP_TRY(load(context, network, &job, now, out, err));
    for (uint32_t host = 0; out->unavailable != NULL && host < snapshot->hosts->len; host++)
        out->unavailable[host] &= !runs_on[host];
    return NP_OK;
}

void np_occupancy_clear(np_occupancy *occupancy)
{
    g_clear_pointer(&occupancy->unavailable, g_free);
    g_clear_pointer(&occupancy->others_gbit, g_free);
}

void np_occupancy_hide(np_placement *placement, const bool *unavailable)
{
    np_left_out *hosts = (np_left_out *)placement->left_out->data;
    guint kept = 0;
    for (guint i = 0; i < placement->left_out->len; i++)
        if (unavailable == NULL || !unavailable[hosts[i].host])
            hosts[kept++] = hosts[i];
    if (kept < placement->left_out->len)
        g_ptr_array_add(placement->notes,
                        g_strdup_printf("Reserved for others, or not on offer: %u of the hosts.",
                                        placement->left_out->len - kept));
    g_array_set_size(placement->left_out, kept);
}
