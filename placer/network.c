#include "placer/network.h"

#include "matrix/history/age.h"
#include "placer/network_internal.h"

/* A measured pair this much slower than its links say is believed over them. Among thousands of
 * noisy samples some are, so it takes more where the links fit most samples loosely. */
#define CONTRADICTION 1.15
#define CONTRADICTION_IN_NOISE 1.35
#define RESIDUALS 8
#define FEW_HOSTS 512
#define MANY_HOSTS 4096

static double delay_of(double round_trip_us)
{
    return round_trip_us * 0.5e-6;
}

static float *pair_table(const np_network *network, np_metric metric)
{
    size_t count = network->host_count;
    float *table = g_new(float, count *count);
    for (uint32_t from = 0; from < count; from++) {
        for (uint32_t to = 0; to < count; to++) {
            np_cell cell = np_matrix_cell(network->matrix, metric, from, to);
            double value =
                metric == NP_BANDWIDTH ? np_inverse_rate(cell.value) : delay_of(cell.value);
            table[from * count + to] = cell.origin == NP_CELL_UNREACHABLE ? INFINITY : value;
        }
    }
    return table;
}

static double largest_finite(const float *table, size_t count)
{
    float most = 0;
    for (size_t i = 0; i < count; i++)
        most = isfinite(table[i]) ? MAX(most, table[i]) : most;
    return most;
}

static bool has_samples(const np_network *network, np_metric metric)
{
    const uint32_t *receivers = NULL;
    for (uint32_t host = 0; host < network->host_count; host++)
        if (np_matrix_sampled(network->matrix, metric, host, &receivers) > 0)
            return true;
    return false;
}

static np_fabric *one_switch(const np_network *network)
{
    size_t count = network->host_count;
    np_fabric *fabric = np_fabric_new(NP_FABRIC_TREE, count, 1);
    uint32_t root = np_fabric_add_switch(fabric, "all", np_link_to(NP_NONE, NAN, NP_LINK_ASSUMED));
    for (uint32_t host = 0; host < count; host++)
        fabric->ports[host].parent = root;
    for (size_t at = 0; network->pair_inverse_rate != NULL && at < count * count; at++) {
        if (!isfinite(network->pair_inverse_rate[at]))
            continue;
        double gbit = np_inverse_rate(network->pair_inverse_rate[at]);
        double *up = &fabric->ports[at / count].gbit[NP_UP];
        double *down = &fabric->ports[at % count].gbit[NP_DOWN];
        *up = *up >= gbit ? *up : gbit;
        *down = *down >= gbit ? *down : gbit;
    }
    return fabric;
}

static void index_links(np_network *network)
{
    const np_fabric *fabric = network->fabric;
    network->port_count = np_fabric_uplink(fabric, 0);
    network->link_count = np_fabric_link_count(fabric);
    network->above = g_new(uint32_t, network->link_count);
    for (uint32_t i = 0; i < network->link_count; i++) {
        const np_link *link = np_fabric_link(fabric, i);
        network->above[i] = link->parent == NP_NONE ? NP_NONE : network->port_count + link->parent;
        if (link->latency_us > 0 && network->pair_delay == NULL) {
            if (network->link_delay == NULL)
                network->link_delay = g_new0(double, network->link_count);
            network->link_delay[i] = delay_of(link->latency_us);
        }
    }
    network->levels = np_fabric_levels(fabric);
    for (uint32_t i = 0; i < fabric->switch_count; i++)
        network->level_count = MAX(network->level_count, network->levels[i]);
    network->sorted = np_fabric_sorted_hosts(fabric);
}

typedef struct {
    uint32_t from;
    np_odd_pair pair;
} odd_cell;

static void add_if_odd(const np_network *network, uint32_t from, uint32_t to, GArray *cells)
{
    np_cell cell = np_matrix_cell(network->matrix, NP_BANDWIDTH, from, to);
    np_cell wired = np_matrix_fabric_cell(network->matrix, NP_BANDWIDTH, from, to);
    bool cut =
        cell.origin == NP_CELL_UNREACHABLE ||
        (cell.origin != NP_CELL_MEASURED &&
         np_matrix_cell(network->matrix, NP_LATENCY, from, to).origin == NP_CELL_UNREACHABLE);
    bool failed = cell.origin == NP_CELL_UNKNOWN && !isnan(wired.value);
    double residual = np_network_snapshot(network)->fabric->residual;
    double factor = fmin(fmax(1 + RESIDUALS * residual, CONTRADICTION), CONTRADICTION_IN_NOISE);
    bool slow = !isnan(cell.value) && !(cell.value * factor >= wired.value);
    odd_cell odd = {from, {to, cut ? INFINITY : np_inverse_rate(cell.value)}};
    if (cut || failed || slow)
        g_array_append_val(cells, odd);
}

static int by_pair(const void *a, const void *b)
{
    const odd_cell *x = a, *y = b;
    return x->from != y->from ? (int)x->from - (int)y->from : (int)x->pair.to - (int)y->pair.to;
}

static void find_odd_pairs(np_network *network)
{
    const np_snapshot *snapshot = np_network_snapshot(network);
    g_autoptr(GArray) cells = g_array_new(false, false, sizeof(odd_cell));
    for (np_metric metric = NP_BANDWIDTH; metric <= NP_LATENCY; metric++) {
        for (uint32_t from = 0; from < network->host_count; from++) {
            const uint32_t *to = NULL;
            size_t count = np_matrix_sampled(network->matrix, metric, from, &to);
            for (size_t i = 0; i < count; i++) {
                if (np_snapshot_host(snapshot, from)->health == NP_UNREACHABLE ||
                    np_snapshot_host(snapshot, to[i])->health == NP_UNREACHABLE)
                    continue;
                add_if_odd(network, from, to[i], cells);
                add_if_odd(network, to[i], from, cells);
            }
        }
    }
    if (cells->len == 0)
        return;
    g_array_sort(cells, by_pair);
    network->odd_start = g_new0(size_t, network->host_count + 1);
    network->odd_pairs = g_new(np_odd_pair, cells->len);
    for (uint32_t i = 0; i < cells->len; i++) {
        const odd_cell *cell = &g_array_index(cells, odd_cell, i);
        if (i > 0 && by_pair(cell - 1, cell) == 0)
            continue;
        network->odd_pairs[network->odd_count++] = cell->pair;
        network->odd_start[cell->from + 1]++;
        if (isfinite(cell->pair.inverse_rate))
            network->worst_inverse_rate = MAX(network->worst_inverse_rate, cell->pair.inverse_rate);
    }
    for (uint32_t host = 0; host < network->host_count; host++)
        network->odd_start[host + 1] += network->odd_start[host];
}

/* A table grows with the square of the hosts, so a large tree goes by its links' latencies. */
static bool wants_delay_table(const np_network *network)
{
    if (!network->is_tree || network->host_count <= FEW_HOSTS)
        return true;
    const np_fabric *fabric = np_network_snapshot(network)->fabric;
    for (uint32_t port = 0; port < np_fabric_uplink(fabric, 0); port++)
        if (fabric->ports[port].latency_us > 0)
            return false;
    return network->host_count <= MANY_HOSTS;
}

/* A pair that failed a collective counts as unknown, even where another test gave it a cell, until
 * it is measured again. A test that failed nearly everywhere says nothing of pairs. */
static void doubt_failed_pairs(np_network *network, const np_run *run)
{
    size_t count = network->host_count;
    g_autofree uint32_t *hosts = np_snapshot_map_hosts(np_network_snapshot(network), run);
    g_autoptr(GHashTable) failed = g_hash_table_new(NULL, NULL);
    for (guint i = 0; i < run->groups->len; i++) {
        const np_group_sample *group = &g_array_index(run->groups, np_group_sample, i);
        if (group->failure == NULL || group->hosts->len != 2)
            continue;
        uint32_t a = hosts[g_array_index(group->hosts, uint32_t, 0)];
        uint32_t b = hosts[g_array_index(group->hosts, uint32_t, 1)];
        if (a == NP_NONE || b == NP_NONE ||
            np_matrix_cell(network->matrix, NP_BANDWIDTH, a, b).at > run->started)
            continue;
        g_hash_table_add(failed, &network->pair_inverse_rate[a * count + b]);
        g_hash_table_add(failed, &network->pair_inverse_rate[b * count + a]);
    }
    if (2 * (size_t)g_hash_table_size(failed) > (size_t)run->hosts->len * (run->hosts->len - 1))
        return;
    g_autoptr(GList) inverse_rates = g_hash_table_get_keys(failed);
    for (GList *at = inverse_rates; at != NULL; at = at->next)
        if (isfinite(*(float *)at->data))
            *(float *)at->data = NAN;
}

static void tabulate_pairs(np_network *network)
{
    size_t cells = (size_t)network->host_count * network->host_count;

    if (!network->is_tree && has_samples(network, NP_BANDWIDTH)) {
        network->pair_inverse_rate = pair_table(network, NP_BANDWIDTH);
        network->worst_inverse_rate = largest_finite(network->pair_inverse_rate, cells);
        const GPtrArray *runs = np_network_snapshot(network)->runs;
        for (guint i = 0; i < runs->len; i++)
            doubt_failed_pairs(network, runs->pdata[i]);
    }
    if (has_samples(network, NP_LATENCY) && wants_delay_table(network)) {
        network->pair_delay = pair_table(network, NP_LATENCY);
        network->worst_delay = largest_finite(network->pair_delay, cells);
    }
}

static void clear_network(void *data)
{
    np_network *network = data;
    np_matrix_free(network->matrix);
    if (!network->is_tree)
        np_fabric_free(network->fabric);
    g_free(network->measured_at);
    g_free(network->above);
    g_free(network->levels);
    g_free(network->sorted);
    g_free(network->link_inverse_rate);
    g_free(network->members);
    np_collision_curves_free(network->curves);
    g_free(network->link_delay);
    g_free(network->pair_inverse_rate);
    g_free(network->pair_delay);
    g_free(network->odd_start);
    g_free(network->odd_pairs);
}

np_status np_network_new(np_snapshot *snapshot, const np_matrix_choice *choice, np_network **out,
                         np_error *err)
{
    g_autoptr(np_network) network = g_atomic_rc_box_new0(np_network);
    network->matrix = np_matrix_new(snapshot, choice);
    network->choice = choice != NULL ? *choice : (np_matrix_choice){0};
    network->choice.transport = g_intern_string(network->choice.transport);
    network->curves = np_collision_curves_new();
    network->host_count = snapshot->hosts->len;
    network->measured_at = np_host_measured_dates(snapshot);
    network->has_bandwidth = np_matrix_has(network->matrix, NP_BANDWIDTH);
    network->has_latency = np_matrix_has(network->matrix, NP_LATENCY);
    network->is_tree = snapshot->fabric != NULL && snapshot->fabric->kind == NP_FABRIC_TREE;
    if (!network->is_tree && network->host_count > NP_MAX_MATRIX_HOSTS &&
        (has_samples(network, NP_BANDWIDTH) || has_samples(network, NP_LATENCY)))
        return np_error_set(err, NP_ETOOBIG,
                            "without a topology, at most %d hosts can be placed on; this snapshot "
                            "has %u",
                            NP_MAX_MATRIX_HOSTS, network->host_count);
    tabulate_pairs(network);
    network->fabric = network->is_tree ? snapshot->fabric : one_switch(network);
    index_links(network);
    np_network_settle_capacities(network);
    if (network->is_tree)
        find_odd_pairs(network);
    *out = g_steal_pointer(&network);
    return NP_OK;
}

np_status np_network_like(const np_network *model, np_snapshot *snapshot, np_network **out,
                          np_error *err)
{
    return np_network_new(snapshot, &model->choice, out, err);
}

np_network *np_network_ref(np_network *network)
{
    return g_atomic_rc_box_acquire(network);
}

void np_network_unref(np_network *network)
{
    if (network != NULL)
        g_atomic_rc_box_release_full(network, clear_network);
}

np_snapshot *np_network_snapshot(const np_network *network)
{
    return np_matrix_snapshot(network->matrix);
}

const np_matrix *np_network_matrix(const np_network *network)
{
    return network->matrix;
}

uint32_t np_network_directed_link_count(const np_network *network)
{
    return network->is_tree ? 2 * network->link_count : 0;
}

static const np_odd_pair *odd_pair(const np_network *network, uint32_t from, uint32_t to)
{
    if (network->odd_start == NULL)
        return NULL;
    size_t low = network->odd_start[from], high = network->odd_start[from + 1];
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (network->odd_pairs[middle].to == to)
            return &network->odd_pairs[middle];
        if (network->odd_pairs[middle].to < to)
            low = middle + 1;
        else
            high = middle;
    }
    return NULL;
}

static void read_inverse_rate(const np_network *network, float inverse_rate, np_pair_cost *pair)
{
    pair->unknown = isnan(inverse_rate);
    pair->unreachable = isinf(inverse_rate);
    pair->inverse_rate = isfinite(inverse_rate) ? inverse_rate : network->worst_inverse_rate;
}

static void read_delay(const np_network *network, float delay, np_pair_cost *pair)
{
    pair->delay = isfinite(delay) ? delay : network->worst_delay;
    if (network->is_tree)
        return;
    pair->unreachable |= isinf(delay);
    pair->unknown |= isnan(delay) && !network->has_bandwidth;
}

np_pair_cost np_network_route(const np_network *network, uint32_t from, uint32_t to, uint32_t rail,
                              uint32_t directed_links[NP_MAX_PATH], uint32_t *directed_link_count)
{
    uint32_t from_port = np_fabric_port(network->fabric, from, rail);
    uint32_t to_port = np_fabric_port(network->fabric, to, rail);
    uint32_t count = np_fabric_path(network->fabric, from_port, to_port, directed_links);
    np_pair_cost pair = {0};
    if (count == 0) {
        bool attached = network->above[from_port] != NP_NONE && network->above[to_port] != NP_NONE;
        read_inverse_rate(network, attached ? INFINITY : NAN, &pair);
        directed_links[count++] = 2 * from_port + NP_UP;
        directed_links[count++] = 2 * to_port + NP_DOWN;
    }
    size_t cell = (size_t)from * network->host_count + to;
    const np_odd_pair *odd = odd_pair(network, from, to);
    if (odd != NULL)
        read_inverse_rate(network, odd->inverse_rate, &pair);
    else if (network->pair_inverse_rate != NULL)
        read_inverse_rate(network, network->pair_inverse_rate[cell], &pair);
    if (network->pair_delay != NULL)
        read_delay(network, network->pair_delay[cell], &pair);
    for (uint32_t i = 0; network->link_delay != NULL && i < count; i++)
        pair.delay += network->link_delay[directed_links[i] / 2];
    *directed_link_count = count;
    return pair;
}

double np_network_weight(const np_network *network, np_pair_cost pair,
                         const uint32_t *directed_links, uint32_t directed_link_count)
{
    if (network->has_latency && !network->has_bandwidth)
        return pair.delay;
    for (uint32_t i = 0; i < directed_link_count; i++)
        pair.inverse_rate = MAX(pair.inverse_rate, network->link_inverse_rate[directed_links[i]]);
    return pair.inverse_rate;
}

uint32_t np_network_group(const np_network *network, uint32_t host, uint32_t level)
{
    uint32_t group = NP_NONE;
    for (uint32_t link = network->above[np_fabric_port(network->fabric, host, 0)];
         link != NP_NONE && network->levels[link - network->port_count] <= level;
         link = network->above[link])
        group = link - network->port_count;
    return group;
}

double np_network_distance(const np_network *network, uint32_t from, uint32_t to)
{
    if (from == to)
        return 0;
    uint32_t directed_links[NP_MAX_PATH], count = 0;
    np_pair_cost pair = np_network_route(network, from, to, 0, directed_links, &count);
    if (pair.unreachable)
        return INFINITY;
    /* Weights are far below 1, so they only order hosts that are as many hops away. */
    return (pair.unknown ? NP_UNKNOWN_DISTANCE : count) +
           np_network_weight(network, pair, directed_links, count);
}
