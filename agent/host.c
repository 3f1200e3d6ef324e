#include "agent/host.h"

#include "engines/settings.h"
#include "prober/wire/system.h"
#include <arpa/inet.h>
#include <fcntl.h>
#include <glob.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

typedef struct {
    const char *name, *file;
} source;

typedef struct {
    char text[256];
} line;

/* Empty if it cannot be read. */
static line first_line(const char *folder, const char *file)
{
    line first = {""};
    char *path = np_format("%s/%s", folder, file);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    free(path);
    if (fd < 0)
        return first;
    if (read(fd, first.text, sizeof first.text - 1) > 0)
        first.text[strcspn(first.text, "\n")] = '\0';
    close(fd);
    return first;
}

static void add_files(np_facts *facts, const char *device, const char *folder,
                      const source *sources)
{
    for (; sources->name != NULL; sources++) {
        line value = first_line(folder, sources->file);
        if (value.text[0] != '\0')
            np_facts_add(facts, device, sources->name, "%s", value.text);
    }
}

const char *np_sysfs(void)
{
    const char *folder = getenv("NETPLACE_SYSFS");
    return folder != NULL ? folder : "/sys";
}

typedef void device_reader(np_facts *facts, const char *device, const char *folder);

static void each_device(np_facts *facts, const char *class, device_reader *read_device)
{
    char *pattern = np_format("%s/class/%s/*", np_sysfs(), class);
    glob_t found = {0};
    if (glob(pattern, 0, NULL, &found) == 0)
        for (size_t i = 0; i < found.gl_pathc; i++)
            read_device(facts, strrchr(found.gl_pathv[i], '/') + 1, found.gl_pathv[i]);
    globfree(&found);
    free(pattern);
}

static void describe_nic(np_facts *facts, const char *device, const char *folder)
{
    add_files(facts, device, folder, (source[]){{"mbit", "speed"}, {"mtu", "mtu"}, {NULL}});
    np_ethtool_describe(facts, device);
    /* Only hardware keeps its address from one start to the next. */
    if (strcmp(first_line(folder, "addr_assign_type").text, "0") == 0 &&
        first_line(folder, "device/uevent").text[0] != '\0')
        add_files(facts, device, folder, (source[]){{"hardware-address", "address"}, {NULL}});
}

/* A device's first port goes by its name, and later ones by names like "mlx4_0:2". */
static void each_port(np_facts *facts, const char *device, const char *folder,
                      device_reader *read_port)
{
    for (int number = 1, more = true; more; number++) {
        char *port = np_format("%s/ports/%d", folder, number);
        char *name = np_format("%s%s%.0d", device, number > 1 ? ":" : "", number > 1 ? number : 0);
        more = access(port, F_OK) == 0;
        if (more)
            read_port(facts, name, port);
        free(name);
        free(port);
    }
}

/* The path in sysfs of the PCIe root port above a device; "" if there is none. */
static line root_port_of(const char *device)
{
    line root = {""};
    char *path = realpath(device, NULL);
    const char *bus = path != NULL ? strstr(path, "/pci") : NULL;
    const char *port = bus != NULL ? strchr(bus + 1, '/') : NULL;
    if (port != NULL)
        snprintf(root.text, sizeof root.text, "%.*s",
                 (int)(port + 1 - path + strcspn(port + 1, "/")), path);
    free(path);
    return root;
}

/* Those that NVIDIA's or AMD's driver has, under one root port, or with "" under any. */
static unsigned count_gpus(const char *root_port)
{
    char *pattern = np_format("%s/bus/pci/drivers/*/*:*", np_sysfs());
    glob_t found = {0};
    unsigned count = 0;
    if (glob(pattern, 0, NULL, &found) == 0)
        for (size_t i = 0; i < found.gl_pathc; i++)
            count += (strstr(found.gl_pathv[i], "/nvidia/") != NULL ||
                      strstr(found.gl_pathv[i], "/amdgpu/") != NULL) &&
                     (root_port[0] == '\0' ||
                      strcmp(root_port_of(found.gl_pathv[i]).text, root_port) == 0);
    globfree(&found);
    free(pattern);
    return count;
}

static void read_port_state(np_facts *facts, const char *name, const char *folder)
{
    static const source sources[] = {
        {"rdma-state", "state"}, {"rdma-rate", "rate"}, {"rdma-link-layer", "link_layer"}, {NULL}};
    add_files(facts, name, folder, sources);
}

static void describe_port(np_facts *facts, const char *name, const char *folder)
{
    read_port_state(facts, name, folder);
    add_files(facts, name, folder,
              (source[]){{"rdma-type", "../../node_type"},
                         {"rdma-interface", "gid_attrs/ndevs/0"},
                         {"nic-firmware", "../../fw_ver"},
                         {"nic-driver", "../../device/driver/module/version"},
                         {NULL}});
    char *device = np_format("%s/../../device", folder);
    line root = root_port_of(device);
    if (root.text[0] != '\0' && count_gpus(root.text) > 0)
        np_facts_add(facts, name, "rdma-beside-gpu", "yes");
    free(device);
}

static void describe_rdma(np_facts *facts, const char *device, const char *folder)
{
    each_port(facts, device, folder, describe_port);
}

static void add_address(np_facts *facts, const struct ifaddrs *entry)
{
    bool four = entry->ifa_addr->sa_family == AF_INET;
    size_t offset =
        four ? offsetof(struct sockaddr_in, sin_addr) : offsetof(struct sockaddr_in6, sin6_addr);
    int prefix = 0;
    for (size_t i = 0; i < (four ? 4 : 16); i++)
        prefix += __builtin_popcount(((const uint8_t *)entry->ifa_netmask)[offset + i]);
    char text[INET6_ADDRSTRLEN] = "";
    inet_ntop(entry->ifa_addr->sa_family, (const char *)entry->ifa_addr + offset, text,
              sizeof text);
    np_facts_add(facts, entry->ifa_name, "address", "%s/%d", text, prefix);
}

static void describe_addresses(np_facts *facts)
{
    struct ifaddrs *all = NULL;
    if (getifaddrs(&all) != 0)
        return;
    for (const struct ifaddrs *entry = all; entry != NULL; entry = entry->ifa_next)
        if (entry->ifa_addr != NULL && entry->ifa_netmask != NULL && (entry->ifa_flags & IFF_UP) &&
            (entry->ifa_addr->sa_family == AF_INET || entry->ifa_addr->sa_family == AF_INET6))
            add_address(facts, entry);
    freeifaddrs(all);
}

static void describe_default_route(np_facts *facts)
{
    FILE *routes = fopen("/proc/net/route", "re");
    if (routes == NULL)
        return;
    char row[256], device[32], destination[16];
    while (fgets(row, sizeof row, routes) != NULL)
        if (sscanf(row, "%31s %15s", device, destination) == 2 &&
            strcmp(destination, "00000000") == 0)
            np_facts_add(facts, "", "default-route", "%s", device);
    fclose(routes);
}

static void add_locked_memory(np_facts *facts)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_MEMLOCK, &limit) == 0)
        np_facts_add(facts, "", "locked-memory-bytes", "%llu", (unsigned long long)limit.rlim_cur);
}

void np_host_describe(np_facts *facts)
{
    static const source files[] = {
        {"machine-id", "etc/machine-id"},
        {"boot-id", "proc/sys/kernel/random/boot_id"},
        {"tcp-congestion-control", "proc/sys/net/ipv4/tcp_congestion_control"},
        {"neighbour-limit", "proc/sys/net/ipv4/neigh/default/gc_thresh3"},
        {NULL}};
    add_files(facts, "", "", files);
    add_files(facts, "", np_sysfs(),
              (source[]){{"asset-tag", "class/dmi/id/board_asset_tag"},
                         {"product", "class/dmi/id/product_name"},
                         {NULL}});
    struct utsname system;
    uname(&system);
    np_facts_add(facts, "", "hostname", "%s", system.nodename);
    np_facts_add(facts, "", "kernel", "%s", system.release);
    np_facts_add(facts, "", "machine", "%s", system.machine);
    np_facts_add(facts, "", "agent-version", "%s", NP_VERSION);
    cpu_set_t cpus;
    if (sched_getaffinity(0, sizeof cpus, &cpus) == 0)
        np_facts_add(facts, "", "cpus", "%d", CPU_COUNT(&cpus));
    struct stat stack;
    if (stat("/proc/self/ns/net", &stack) == 0)
        np_facts_add(facts, "", "network-namespace", "%llu", (unsigned long long)stack.st_ino);
    add_locked_memory(facts);
    describe_addresses(facts);
    describe_default_route(facts);
    each_device(facts, "net", describe_nic);
    each_device(facts, "infiniband", describe_rdma);
    np_facts_add(facts, "", "watches", "yes");
    np_facts_add(facts, "", "pci-gpus", "%u", count_gpus(""));
    np_facts_add(facts, "", "hca-list", "%s", np_nccl_setting("NCCL_IB_HCA") ?: "");
}

static void count_nic(np_facts *facts, const char *device, const char *folder)
{
    static const source sources[] = {{"mbit", "speed"},
                                     {"mtu", "mtu"},
                                     {"carrier", "carrier"},
                                     {"flaps", "carrier_changes"},
                                     {"rx-bytes", "statistics/rx_bytes"},
                                     {"tx-bytes", "statistics/tx_bytes"},
                                     {"rx-errors", "statistics/rx_errors"},
                                     {"tx-errors", "statistics/tx_errors"},
                                     {"rx-dropped", "statistics/rx_dropped"},
                                     {"tx-dropped", "statistics/tx_dropped"},
                                     {"pcie-lanes", "device/current_link_width"},
                                     {"pcie-speed", "device/current_link_speed"},
                                     {NULL}};
    if (strcmp(device, "lo") == 0)
        return;
    add_files(facts, device, folder, sources);
    np_ethtool_count(facts, device, device);
}

static void count_port(np_facts *facts, const char *device, const char *folder)
{
    static const source sources[] = {{"rx-words", "counters/port_rcv_data"},
                                     {"tx-words", "counters/port_xmit_data"},
                                     {"rx-errors", "counters/port_rcv_errors"},
                                     {"tx-dropped", "counters/port_xmit_discards"},
                                     {"symbol-errors", "counters/symbol_error"},
                                     {"flaps", "counters/link_downed"},
                                     {"ecn-marks", "hw_counters/np_ecn_marked_roce_packets"},
                                     {"retransmits", "hw_counters/packet_seq_err"},
                                     {"timeouts", "hw_counters/local_ack_timeout_err"},
                                     {"pcie-lanes", "../../device/current_link_width"},
                                     {"pcie-speed", "../../device/current_link_speed"},
                                     {NULL}};
    read_port_state(facts, device, folder);
    add_files(facts, device, folder, sources);
    /* A RoCE port's pauses are counted by its Ethernet interface. */
    np_ethtool_count(facts, device, first_line(folder, "gid_attrs/ndevs/0").text);
    /* EFA has none of InfiniBand's counters. */
    if (first_line(folder, sources[0].file).text[0] == '\0')
        add_files(facts, device, folder,
                  (source[]){{"rx-bytes", "hw_counters/rx_bytes"},
                             {"tx-bytes", "hw_counters/tx_bytes"},
                             {NULL}});
}

static void count_rdma(np_facts *facts, const char *device, const char *folder)
{
    each_port(facts, device, folder, count_port);
}

void np_host_count(np_facts *facts)
{
    add_locked_memory(facts);
    each_device(facts, "net", count_nic);
    each_device(facts, "infiniband", count_rdma);
}

static void find_nic_bytes(np_facts *facts, const char *device, const char *folder)
{
    if (strcmp(device, "lo") == 0)
        return;
    np_facts_add(facts, device, "tx", "1 %s/statistics/tx_bytes", folder);
    np_facts_add(facts, device, "rx", "1 %s/statistics/rx_bytes", folder);
}

static void find_port_bytes(np_facts *facts, const char *device, const char *folder)
{
    bool words = first_line(folder, "counters/port_rcv_data").text[0] != '\0';
    np_facts_add(facts, device, "tx", "%d %s/%s", words ? 4 : 1, folder,
                 words ? "counters/port_xmit_data" : "hw_counters/tx_bytes");
    np_facts_add(facts, device, "rx", "%d %s/%s", words ? 4 : 1, folder,
                 words ? "counters/port_rcv_data" : "hw_counters/rx_bytes");
}

static void find_rdma_bytes(np_facts *facts, const char *device, const char *folder)
{
    each_port(facts, device, folder, find_port_bytes);
}

void np_host_byte_counters(np_facts *facts)
{
    each_device(facts, "infiniband", find_rdma_bytes);
    each_device(facts, "net", find_nic_bytes);
}
