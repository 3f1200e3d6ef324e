/* Which of its addresses each host is measured on. */
#include "matrix/readings.h"
#include "prober/launch/cluster.h"
#include <gio/gio.h>
#include <math.h>
#include <string.h>

#define FAST_NIC_GBIT 50 /* slower ones beside GPUs are for management */

typedef struct {
    const char *device;
    char *text, *subnet;
    GInetAddress *address;
} candidate;

typedef struct {
    np_cluster *cluster;
    bool one_machine;
    GArray **candidates; /* by host */
    GHashTable *holders; /* of an address or a subnet: how many hosts have it */
    char **interfaces;   /* by rail; NULL if not given, like the subnets */
    GPtrArray *subnets;
} chooser;

static void clear_candidate(void *item)
{
    candidate *self = item;
    g_free(self->text);
    g_free(self->subnet);
    g_clear_object(&self->address);
}

static char *subnet_of(GInetAddress *address, uint64_t prefix)
{
    uint8_t bytes[16] = {0};
    for (size_t bit = 0; bit < MIN(prefix, 8 * g_inet_address_get_native_size(address)); bit++)
        bytes[bit / 8] |= g_inet_address_to_bytes(address)[bit / 8] & (0x80 >> bit % 8);
    g_autoptr(GInetAddress) base =
        g_inet_address_new_from_bytes(bytes, g_inet_address_get_family(address));
    g_autofree char *text = g_inet_address_to_string(base);
    return g_strdup_printf("%s/%u", text, (unsigned)prefix);
}

static guint holders_of(const chooser *self, const char *key)
{
    return GPOINTER_TO_UINT(g_hash_table_lookup(self->holders, key));
}

static GArray *list_candidates(chooser *self, uint32_t host)
{
    GArray *list = g_array_new(false, false, sizeof(candidate));
    g_array_set_clear_func(list, clear_candidate);
    g_autoptr(GHashTable) counted = g_hash_table_new(g_str_hash, g_str_equal);
    const np_message *hello = &self->cluster->fleet->agents[host].hello;
    for (uint32_t i = 0; np_cluster_has(self->cluster, host) && i < hello->fact_count; i++) {
        const char *value = hello->facts[i].value, *slash = strchr(value, '/');
        if (strcmp(hello->facts[i].name, "address") != 0 || slash == NULL)
            continue;
        candidate one = {hello->facts[i].device, g_strndup(value, slash - value)};
        one.address = g_inet_address_new_from_string(one.text);
        if (one.address == NULL ||
            (g_inet_address_get_is_link_local(one.address) && strchr(one.text, ':') != NULL)) {
            clear_candidate(&one);
            continue;
        }
        one.subnet = subnet_of(one.address, g_ascii_strtoull(slash + 1, NULL, 10));
        g_array_append_val(list, one);
        for (char *const *key = (char *[]){one.text, one.subnet, NULL}; *key != NULL; key++)
            if (g_hash_table_add(counted, *key))
                g_hash_table_insert(self->holders, g_strdup(*key),
                                    GUINT_TO_POINTER(holders_of(self, *key) + 1));
    }
    return list;
}

static bool is_host_local(const candidate *one)
{
    static const char *const bridges[] = {"docker", "virbr",  "br-",    "cni",         "flannel",
                                          "cali",   "cilium", "kube-",  "lxc",         "lxdbr",
                                          "podman", "tunl",   "vxlan.", "nodelocaldns"};
    for (size_t i = 0; i < G_N_ELEMENTS(bridges); i++)
        if (g_str_has_prefix(one->device, bridges[i]))
            return true;
    return g_inet_address_get_is_loopback(one->address) ||
           g_inet_address_get_is_link_local(one->address);
}

static bool is_eligible(const chooser *self, const candidate *one, uint32_t rail)
{
    if (!self->one_machine && holders_of(self, one->text) > 1)
        return false;
    if (self->interfaces != NULL && !g_pattern_match_simple(self->interfaces[rail], one->device))
        return false;
    if (self->subnets->len > 0)
        return g_inet_address_mask_matches(self->subnets->pdata[rail], one->address);
    if (self->interfaces != NULL)
        return true;
    return self->one_machine ? g_inet_address_get_is_loopback(one->address) : !is_host_local(one);
}

static double line_gbit(const np_cluster *cluster, uint32_t host, const char *device)
{
    double mbit = g_ascii_strtod(np_cluster_fact(cluster, host, device, "mbit", "0"), NULL);
    return mbit > 0 && mbit < 1e9 ? mbit / 1000 : NAN;
}

bool np_cluster_has_pci_gpus(const np_cluster *cluster, uint32_t host)
{
    return !g_str_equal(np_cluster_fact(cluster, host, "", "pci-gpus", "0"), "0");
}

/* There TCP only brings the hosts together, and an RDMA fabric need not carry it. */
static bool measures_by_rdma(const np_cluster *cluster, uint32_t host)
{
    np_library wanted = cluster->settings.engine;
    const np_message *hello = &cluster->fleet->agents[host].hello;
    bool gpus = np_cluster_has_pci_gpus(cluster, host);
    if (wanted == NP_TCP || wanted == NP_MPI || (wanted == NP_AUTO && !gpus))
        return false;
    for (uint32_t i = 0; i < hello->fact_count; i++)
        if (strcmp(hello->facts[i].name, "rdma-state") == 0)
            return true;
    return false;
}

/* A subnet that most hosts are on beats one that few are; then the faster NIC wins, then the one
 * with the default route, then IPv4. Beside RDMA, the default route comes first. */
static double merit(const chooser *self, uint32_t host, const candidate *one, guint living)
{
    bool common = 2 * holders_of(self, one->subnet) > living;
    const char *routed = np_cluster_fact(self->cluster, host, "", "default-route", "");
    return 1e9 * common + 1e3 * fmax(line_gbit(self->cluster, host, one->device), 0) +
           (measures_by_rdma(self->cluster, host) ? 2e9 : 2) * (strcmp(routed, one->device) == 0) +
           (strchr(one->text, ':') == NULL);
}

static const candidate *best_for(const chooser *self, uint32_t host, uint32_t rail, guint living)
{
    const candidate *best = NULL;
    for (guint i = 0; i < self->candidates[host]->len; i++) {
        const candidate *one = &g_array_index(self->candidates[host], candidate, i);
        if (is_eligible(self, one, rail) &&
            (best == NULL || merit(self, host, one, living) > merit(self, host, best, living)))
            best = one;
    }
    return best;
}

static void lose_for_want_of_address(const chooser *self, uint32_t host)
{
    g_autoptr(GString) has = g_string_new(NULL);
    for (guint i = 0; i < self->candidates[host]->len; i++) {
        const candidate *one = &g_array_index(self->candidates[host], candidate, i);
        g_string_append_printf(has, "%s%s %s", i > 0 ? ", " : "", one->device, one->text);
    }
    np_fleet_lose(self->cluster->fleet, host, "it has no address of its own %s (it has %s)",
                  self->interfaces != NULL || self->subnets->len > 0
                      ? "that --interface and --subnet allow"
                      : "that others could reach",
                  has->len > 0 ? has->str : "none");
}

static void choose_for(const chooser *self, uint32_t index, guint living)
{
    np_cluster *cluster = self->cluster;
    np_host *host = np_snapshot_host(cluster->snapshot, index);
    np_station_view *station = &cluster->stations[index];
    station->addresses = g_new0(char *, cluster->tcp_rails + 1);
    station->devices = g_new0(char *, cluster->tcp_rails + 1);
    np_host_forget_nics(host);
    np_pairs_set(&host->facts, NP_FACT_SOCKET_INTERFACE, NULL);
    for (uint32_t rail = 0; rail < cluster->tcp_rails; rail++) {
        const candidate *best = best_for(self, index, rail, living);
        if (best == NULL) {
            lose_for_want_of_address(self, index);
            return;
        }
        station->addresses[rail] = g_strdup(best->text);
        station->devices[rail] = np_printable(best->device, false);
        np_host_add_nic(host, station->devices[rail], best->text,
                        line_gbit(cluster, index, best->device));
        g_autofree char *mtu =
            np_printable(np_cluster_fact(cluster, index, best->device, "mtu", ""), false);
        if (mtu[0] != '\0' &&
            (rail == 0 ||
             g_ascii_strtod(mtu, NULL) <
                 g_ascii_strtod(np_pairs_get(&host->facts, NP_FACT_MTU) ?: "inf", NULL)))
            np_pairs_set(&host->facts, NP_FACT_MTU, mtu);
    }
}

/* For hosts behind NAT, whose own addresses mean nothing to each other. */
static void use_listed_name(np_cluster *cluster, uint32_t index)
{
    np_host *host = np_snapshot_host(cluster->snapshot, index);
    const char *at = strrchr(host->name, '@');
    g_autoptr(GResolver) resolver = g_resolver_get_default();
    g_autoptr(GError) failure = NULL;
    GList *found =
        g_resolver_lookup_by_name(resolver, at != NULL ? at + 1 : host->name, NULL, &failure);
    if (found == NULL) {
        np_fleet_lose(cluster->fleet, index, "%s", failure->message);
        return;
    }
    np_station_view *station = &cluster->stations[index];
    station->addresses = g_new0(char *, 2);
    station->addresses[0] = g_inet_address_to_string(found->data);
    g_resolver_free_addresses(found);
    np_host_forget_nics(host);
    np_host_add_nic(host, NULL, station->addresses[0], NAN);
}

static np_status read_subnets(const char *list, GPtrArray *subnets, np_error *err)
{
    g_auto(GStrv) texts = g_strsplit(list != NULL ? list : "", ",", -1);
    for (char **text = texts; *text != NULL; text++) {
        g_auto(GStrv) parts = g_strsplit(g_strstrip(*text), "/", 2);
        g_autoptr(GInetAddress) address =
            g_strv_length(parts) == 2 ? g_inet_address_new_from_string(parts[0]) : NULL;
        guint64 prefix = 0;
        if (address == NULL ||
            !g_ascii_string_to_unsigned(parts[1], 10, 0,
                                        8 * g_inet_address_get_native_size(address), &prefix, NULL))
            return np_error_set(err, NP_EINVAL, "--subnet: \"%s\" is not like 10.0.0.0/16", *text);
        g_autofree char *base = subnet_of(address, prefix);
        g_ptr_array_add(subnets, g_inet_address_mask_new_from_string(base, NULL));
    }
    return NP_OK;
}

static np_status read_rails(const np_launch_settings *settings, char ***interfaces,
                            GPtrArray *subnets, uint32_t *rails, np_error *err)
{
    NP_TRY(read_subnets(settings->subnet, subnets, err));
    const char *list = settings->interface;
    *interfaces = list != NULL && list[0] != '\0' ? g_strsplit(list, ",", -1) : NULL;
    guint named = *interfaces != NULL ? g_strv_length(*interfaces) : 0;
    if (named > 0 && subnets->len > 0 && named != subnets->len)
        return np_error_set(err, NP_EINVAL, "--interface lists %u rails and --subnet lists %u",
                            named, subnets->len);
    if ((named > 0 || subnets->len > 0) && settings->listed_addresses)
        return np_error_set(err, NP_EINVAL,
                            "--listed-addresses goes with neither --interface nor --subnet");
    *rails = MAX(MAX(named, subnets->len), 1);
    if (*rails > NP_WIRE_MAX_RAILS)
        return np_error_set(err, NP_ETOOBIG, "at most %d rails", NP_WIRE_MAX_RAILS);
    return NP_OK;
}

np_status np_cluster_count_rails(np_cluster *cluster, np_error *err)
{
    g_auto(GStrv) interfaces = NULL;
    g_autoptr(GPtrArray) subnets = g_ptr_array_new_with_free_func(g_object_unref);
    return read_rails(&cluster->settings, &interfaces, subnets, &cluster->tcp_rails, err);
}

np_status np_cluster_choose_addresses(np_cluster *cluster, bool one_machine, np_error *err)
{
    g_auto(GStrv) interfaces = NULL;
    g_autoptr(GPtrArray) subnets = g_ptr_array_new_with_free_func(g_object_unref);
    NP_TRY(read_rails(&cluster->settings, &interfaces, subnets, &cluster->tcp_rails, err));
    g_autoptr(GHashTable) holders = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GPtrArray) lists = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref);
    chooser self = {cluster, one_machine, NULL, holders, interfaces, subnets};
    for (uint32_t host = 0; host < cluster->fleet->count; host++)
        g_ptr_array_add(lists, list_candidates(&self, host));
    self.candidates = (GArray **)lists->pdata;
    g_autoptr(GArray) living = np_fleet_living(cluster->fleet);
    for (guint i = 0; i < living->len; i++) {
        if (cluster->settings.listed_addresses)
            use_listed_name(cluster, g_array_index(living, uint32_t, i));
        else
            choose_for(&self, g_array_index(living, uint32_t, i), living->len);
    }
    return NP_OK;
}

void np_cluster_forget_tcp_rails(np_cluster *cluster, uint32_t index)
{
    np_host *host = np_snapshot_host(cluster->snapshot, index);
    np_pairs_set(&host->facts, NP_FACT_SOCKET_INTERFACE, host->nics[0].device ?: "");
    np_host_forget_nics(host);
}

void np_cluster_note_other_nics(np_cluster *cluster)
{
    g_autoptr(GArray) living = np_fleet_living(cluster->fleet);
    uint32_t host = g_array_index(living, uint32_t, 0);
    char **measured = cluster->stations[host].devices;
    if (measured == NULL || cluster->one_machine || cluster->tcp_rails > 1 ||
        (np_snapshot_host(cluster->snapshot, host)->gpu_count == 0 &&
         !np_cluster_has_pci_gpus(cluster, host)))
        return;
    g_autoptr(GString) others = g_string_new(NULL);
    const np_message *hello = &cluster->fleet->agents[host].hello;
    for (const np_fact *fact = hello->facts; fact < hello->facts + hello->fact_count; fact++)
        if (strcmp(fact->name, "hardware-address") == 0 && strcmp(fact->device, measured[0]) != 0 &&
            np_message_fact(hello, fact->device, "address") != NULL &&
            line_gbit(cluster, host, fact->device) >=
                fmax(line_gbit(cluster, host, measured[0]), FAST_NIC_GBIT))
            g_string_append_printf(others, "%s%s", others->len > 0 ? "," : "", fact->device);
    g_autofree char *clean = np_printable(others->str, false);
    if (others->len > 0)
        np_snapshot_note(
            cluster->snapshot,
            "Only %s was measured, and GPUs may send on the hosts' other fast NICs, as "
            "with GPUDirect-TCPX. --interface %s measures those as rails.",
            measured[0], clean);
}
