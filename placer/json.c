/* A placement's JSON form. */
#include "base/units.h"
#include "placer/network_internal.h"
#include "placer/place.h"
#include "placer/torus/answer.h"

static const char *name_of(const np_network *network, uint32_t host)
{
    return np_snapshot_host(np_network_snapshot(network), host)->name;
}

static void add_number(cJSON *json, const char *key, double value)
{
    cJSON_AddItemToObject(json, key,
                          isfinite(value) ? cJSON_CreateNumber(value) : cJSON_CreateNull());
}

static void add_hosts(cJSON *json, const char *key, const np_network *network,
                      const uint32_t *hosts, uint32_t count)
{
    cJSON *names = cJSON_AddArrayToObject(json, key);
    for (uint32_t i = 0; i < count; i++)
        np_json_append_text(names, name_of(network, hosts[i]));
}

static void describe_phase(cJSON *json, const np_network *network, const np_phase_price *phase)
{
    np_json_add_text(json, "phase", phase->name);
    add_number(json, "seconds", phase->seconds);
    add_number(json, "gbit", phase->gbit);
    if (phase->from != NP_NONE) {
        np_json_add_text(json, "from", name_of(network, phase->from));
        np_json_add_text(json, "to", name_of(network, phase->to));
    }
    if (phase->directed_link == NP_NONE)
        return;
    uint32_t link = phase->directed_link / 2, rails = network->fabric->rail_count;
    if (link < network->port_count) {
        np_json_add_text(json, "host", name_of(network, link / rails));
        cJSON_AddNumberToObject(json, "rail", link % rails);
    } else {
        np_json_add_text(json, "switch",
                         network->fabric->switches[link - network->port_count].name);
    }
    np_json_add_text(json, "direction", phase->directed_link % 2 == NP_UP ? "up" : "down");
}

static void add_price(cJSON *json, const np_price *price)
{
    add_number(json, "step_seconds", price->seconds);
    if (price->training_seconds > 0)
        add_number(json, "training_step_seconds", price->training_seconds);
    add_number(json, "collision_seconds", price->collision_seconds);
    add_number(json, "cost", price->cost);
    cJSON_AddItemToObject(json, "crossing",
                          cJSON_CreateDoubleArray(price->crossing, (int)price->level_count));
    cJSON_AddNumberToObject(json, "unknown_pairs", price->unknown_pairs);
    cJSON_AddNumberToObject(json, "slow_hosts", price->slow_hosts);
}

static void add_comparisons(cJSON *json, const np_placement *placement)
{
    add_price(cJSON_AddObjectToObject(json, "given"), &placement->given);
    add_price(cJSON_AddObjectToObject(json, "sorted"), &placement->sorted);
    add_number(json, "bound", placement->bound);
    add_number(json, "gap",
               placement->meets_bound ? 0 : placement->price.cost / placement->bound - 1);
    static const char *const bases[] = {[NP_BASIS_INCOMPLETE] = "incomplete",
                                        [NP_BASIS_DECLARED] = "declared",
                                        [NP_BASIS_MEASURED] = "measured"};
    np_json_add_text(json, "basis", bases[placement->basis]);
    cJSON_AddItemToObject(json, "evidence",
                          np_evidence_to_json(&np_network_snapshot(placement->network)->evidence));
    cJSON_AddBoolToObject(json, "optimal", placement->optimal);
    cJSON_AddBoolToObject(json, "flat", placement->flat);
}

double np_placement_busy_seconds(const np_placement *placement, uint32_t directed_link)
{
    return placement->price.directed_link_bytes[directed_link] / NP_BYTES_PER_GBIT /
           np_fabric_directed_link_gbit(np_network_snapshot(placement->network)->fabric,
                                        directed_link);
}

typedef struct {
    const char *name;
    double seconds;
} busy_uplink;

static int busiest_first(const void *first, const void *second)
{
    double a = ((const busy_uplink *)first)->seconds, b = ((const busy_uplink *)second)->seconds;
    return (b > a) - (b < a);
}

static void add_busy_uplinks(cJSON *json, const np_placement *placement)
{
    enum { MOST_LISTED = 256 };
    const np_fabric *fabric = np_network_snapshot(placement->network)->fabric;
    g_autoptr(GArray) busy = g_array_new(false, false, sizeof(busy_uplink));
    for (uint32_t i = 0; i < fabric->switch_count; i++) {
        uint32_t link = np_fabric_uplink(fabric, i);
        busy_uplink one = {fabric->switches[i].name,
                           fmax(np_placement_busy_seconds(placement, 2 * link + NP_UP),
                                np_placement_busy_seconds(placement, 2 * link + NP_DOWN))};
        if (one.seconds > 0)
            g_array_append_val(busy, one);
    }
    g_array_sort(busy, busiest_first);
    cJSON *list = cJSON_AddArrayToObject(json, "uplinks");
    for (guint i = 0; i < MIN(busy->len, MOST_LISTED); i++) {
        const busy_uplink *one = &g_array_index(busy, busy_uplink, i);
        cJSON *item = np_json_append_object(list);
        np_json_add_text(item, "switch", one->name);
        add_number(item, "busy_share", one->seconds / placement->price.seconds);
    }
}

cJSON *np_placement_to_json(const np_placement *placement)
{
    const np_network *network = placement->network;
    const np_price *price = &placement->price;
    cJSON *json = cJSON_CreateObject();
    add_hosts(json, "hosts", network, placement->hosts, placement->host_count);
    add_hosts(json, "spares", network, placement->spares, placement->spare_count);
    cJSON_AddNumberToObject(json, "gpus_per_node", placement->gpus_per_host);
    cJSON_AddNumberToObject(json, "snapshot", (double)np_network_snapshot(network)->id);
    np_json_add_text(json, "objective", placement->objective == NP_OBJECTIVE_SUM ? "sum" : "time");
    cJSON_AddBoolToObject(json, "relative", placement->relative);
    add_price(json, price);
    if (price->longest_phase < price->phase_count)
        describe_phase(cJSON_AddObjectToObject(json, "bottleneck"), network,
                       &price->phases[price->longest_phase]);
    cJSON *phases = cJSON_AddArrayToObject(json, "phases");
    for (uint32_t i = 0; i < price->phase_count; i++)
        describe_phase(np_json_append_object(phases), network, &price->phases[i]);
    if (placement->given.phases != NULL)
        add_comparisons(json, placement);
    if (price->directed_link_bytes != NULL && np_network_directed_link_count(network) > 0)
        add_busy_uplinks(json, placement);
    if (placement->torus != NULL)
        cJSON_AddItemToObject(json, "torus", np_torus_answer_to_json(placement));
    cJSON *left_out = cJSON_AddArrayToObject(json, "left_out");
    for (uint32_t i = 0; i < placement->left_out->len; i++) {
        const np_left_out *left = &g_array_index(placement->left_out, np_left_out, i);
        cJSON *entry = np_json_append_object(left_out);
        np_json_add_text(entry, "host", name_of(network, left->host));
        np_json_add_text(entry, "reason", left->reason);
    }
    cJSON_AddNumberToObject(json, "not_needed", placement->unneeded_count);
    np_json_add_texts(json, "notes", placement->notes);
    return json;
}
