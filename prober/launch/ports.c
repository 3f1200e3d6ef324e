/* Which of each host's RDMA ports carry a job's traffic. Each host's own are found first. Then the
 * names that most hosts agree on stand for a host that differs, so that a port which is down or has
 * come up slow is reported, and shifts no other. */
#include "base/statistics.h"
#include "base/text.h"
#include "prober/launch/cluster.h"
#include <math.h>
#include <string.h>

typedef struct {
    const char *name, *layer;
    double gbit;
    bool kept;
} port;

/* NOLINTBEGIN(bugprone-macro-parentheses): it declares its argument */
#define EACH_PORT(one, ports)                                                                      \
    for (port *one = (port *)(ports)->data;                                                        \
         one != NULL && one < (port *)(ports)->data + (ports)->len; one++)
/* NOLINTEND(bugprone-macro-parentheses) */

static bool is_active(const np_cluster *cluster, uint32_t host, const char *name)
{
    return strstr(np_cluster_fact(cluster, host, name, "rdma-state", ""), "ACTIVE") != NULL;
}

double np_cluster_port_gbit(const np_cluster *cluster, uint32_t host, const char *name)
{
    return g_ascii_strtod(np_cluster_fact(cluster, host, name, "rdma-rate", "nan"), NULL);
}

static int by_name(const void *a, const void *b)
{
    return np_text_order_natural(&((const port *)a)->name, &((const port *)b)->name);
}

static GArray *active_ports(const np_cluster *cluster, uint32_t host)
{
    GArray *ports = g_array_new(false, false, sizeof(port));
    const np_message *hello = &cluster->fleet->agents[host].hello;
    for (const np_fact *fact = hello->facts; fact < hello->facts + hello->fact_count; fact++) {
        if (strcmp(fact->name, "rdma-state") != 0 || !is_active(cluster, host, fact->device) ||
            strpbrk(fact->device, ",\n") != NULL)
            continue;
        port one = {fact->device,
                    np_cluster_fact(cluster, host, fact->device, "rdma-link-layer", ""),
                    fmax(np_cluster_port_gbit(cluster, host, fact->device), 0)};
        g_array_append_val(ports, one);
    }
    g_array_sort(ports, by_name);
    return ports;
}

static void drop_unkept(GArray *ports)
{
    for (guint i = ports->len; i-- > 0;)
        if (!g_array_index(ports, port, i).kept)
            g_array_remove_index(ports, i);
}

/* A sign that would leave no port tells nothing. */
static void narrow(GArray *ports)
{
    bool any = false;
    EACH_PORT(one, ports)
    any |= one->kept;
    if (any)
        drop_unkept(ports);
}

/* Both are like "mlx5_0" or "mlx4_0:2". An entry with no port number means every port. */
static bool entry_names(const char *entry, const char *name, bool exact)
{
    size_t wanted = strcspn(entry, ":"), own = strcspn(name, ":");
    return wanted > 0 && (exact ? wanted == own : wanted <= own) &&
           strncmp(entry, name, wanted) == 0 &&
           (entry[wanted] == '\0' ||
            g_ascii_strtoull(entry + wanted + 1, NULL, 10) ==
                (name[own] == ':' ? g_ascii_strtoull(name + own + 1, NULL, 10) : 1));
}

/* As NCCL reads it: "^" leaves the listed ones out, and without "=" an entry is a prefix. Returns
 * whether the list names the ports one by one. */
static bool apply_hca_list(GArray *ports, const char *list)
{
    bool excludes = list[0] == '^', exact = list[excludes] == '=';
    g_auto(GStrv) entries = g_strsplit(list + excludes + exact, ",", -1);
    EACH_PORT(one, ports)
    {
        bool listed = false;
        for (char **entry = entries; *entry != NULL; entry++)
            listed |= entry_names(*entry, one->name, exact);
        one->kept = listed != excludes;
    }
    drop_unkept(ports);
    return !excludes && ports->len <= g_strv_length(entries);
}

static bool are_alike(const port *a, const port *b)
{
    return a->gbit == b->gbit && strcmp(a->layer, b->layer) == 0;
}

/* The link layer and rate that carry most together. InfiniBand wins a tie. */
static void keep_widest_kind(GArray *ports)
{
    const port *widest = (const port *)ports->data;
    double most = -1;
    EACH_PORT(one, ports)
    {
        double gbit = g_str_equal(one->layer, "InfiniBand");
        EACH_PORT(other, ports)
        gbit += are_alike(one, other) ? other->gbit : 0;
        widest = gbit > most ? one : widest;
        most = fmax(most, gbit);
    }
    EACH_PORT(one, ports)
    one->kept = are_alike(one, widest);
    narrow(ports);
}

/* "" where each rail has a default route of its own. */
static const char *only_default_route(const np_message *hello)
{
    const char *first = np_message_fact(hello, "", "default-route") ?: "";
    for (const np_fact *fact = hello->facts; fact < hello->facts + hello->fact_count; fact++)
        if (strcmp(fact->name, "default-route") == 0 && strcmp(fact->value, first) != 0)
            return "";
    return first;
}

static char **compute_ports(const np_cluster *cluster, uint32_t host)
{
    g_autoptr(GArray) ports = active_ports(cluster, host);
    const char *list =
        g_getenv("NCCL_IB_HCA") ?: np_cluster_fact(cluster, host, "", "hca-list", "");
    if (list[0] == '\0' || !apply_hca_list(ports, list)) {
        EACH_PORT(one, ports)
        one->kept = np_cluster_fact(cluster, host, one->name, "rdma-beside-gpu", NULL) != NULL;
        narrow(ports);
        keep_widest_kind(ports);
        const char *management = only_default_route(&cluster->fleet->agents[host].hello);
        EACH_PORT(one, ports)
        one->kept = !g_str_equal(
            management, np_cluster_fact(cluster, host, one->name, "rdma-interface", "none"));
        narrow(ports);
    }
    g_autoptr(GStrvBuilder) names = g_strv_builder_new();
    EACH_PORT(one, ports)
    g_strv_builder_add(names, one->name);
    return g_strv_builder_end(names);
}

/* Among the hosts that have the usual number. */
static char **commonest_names(const np_cluster *cluster, const GArray *living)
{
    g_autofree double *counts = g_new(double, living->len);
    for (guint i = 0; i < living->len; i++)
        counts[i] = g_strv_length(cluster->stations[g_array_index(living, uint32_t, i)].ports);
    uint32_t usual = np_usual_count(counts, living->len), most = 0;
    g_autoptr(GHashTable) votes = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    char **commonest = NULL;
    for (guint i = 0; i < living->len; i++) {
        char **names = cluster->stations[g_array_index(living, uint32_t, i)].ports;
        if (g_strv_length(names) != usual)
            continue;
        char *key = g_strjoinv(",", names);
        guint count = GPOINTER_TO_UINT(g_hash_table_lookup(votes, key)) + 1;
        g_hash_table_replace(votes, key, GUINT_TO_POINTER(count));
        commonest = count > most ? names : commonest;
        most = MAX(most, count);
    }
    return g_strdupv(commonest);
}

static void hold_against(np_cluster *cluster, uint32_t host, char **usual)
{
    np_station_view *station = &cluster->stations[host];
    guint own = g_strv_length(station->ports);
    if (own == g_strv_length(usual))
        return;
    char **lacking = usual;
    while (*lacking != NULL && is_active(cluster, host, *lacking))
        lacking++;
    if (*lacking == NULL) {
        g_strfreev(station->ports);
        station->ports = g_strdupv(usual);
    } else if (own < g_strv_length(usual)) {
        const char *state = np_cluster_fact(cluster, host, *lacking, "rdma-state", "missing");
        station->port_fault = g_strdup_printf(
            "%u of its RDMA ports are active where its peers have %u; %s is %s, so check its "
            "cable and its switch port",
            own, g_strv_length(usual), *lacking,
            strrchr(state, ' ') ? strrchr(state, ' ') + 1 : state);
    }
}

uint32_t np_usual_count(double *counts, size_t hosts)
{
    double upper = hosts > 1 ? floor((double)hosts / 2) / (double)(hosts - 1) : 0;
    return (uint32_t)lround(np_quantile(counts, hosts, upper));
}

void np_cluster_choose_ports(np_cluster *cluster)
{
    g_autoptr(GArray) living = np_fleet_living(cluster->fleet);
    for (guint i = 0; i < living->len; i++) {
        uint32_t host = g_array_index(living, uint32_t, i);
        cluster->stations[host].ports = compute_ports(cluster, host);
    }
    g_auto(GStrv) usual = commonest_names(cluster, living);
    cluster->port_count = MIN(g_strv_length(usual), NP_WIRE_MAX_RAILS);
    for (guint i = 0; cluster->port_count > 0 && i < living->len; i++) {
        uint32_t host = g_array_index(living, uint32_t, i);
        hold_against(cluster, host, usual);
        if (cluster->stations[host].port_fault != NULL)
            continue;
        /* EFA names no link layer, and iWARP's NICs are not channel adapters. */
        const char *name = cluster->stations[host].ports[0];
        const char *layer = np_cluster_fact(cluster, host, name, "rdma-link-layer", "");
        bool adapter =
            g_str_has_suffix(np_cluster_fact(cluster, host, name, "rdma-type", ""), "CA");
        cluster->roce |= adapter && g_str_equal(layer, "Ethernet");
        cluster->verbs |= cluster->roce || (adapter && g_str_equal(layer, "InfiniBand"));
    }
}
