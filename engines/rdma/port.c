#include "engines/rdma/port.h"

#include "engines/settings.h"
#include "engines/worker/program.h"
#include "prober/wire/system.h"
#include <arpa/inet.h>
#include <errno.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>

#define FLOW_LABELS (1 << 20)
#define PKEY_BITS 0x7fff /* the top one tells of full membership */

np_rdma_port np_port;
static _Thread_local char failure[512];

const char *np_library_failure(void)
{
    return failure;
}

bool np_port_fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(failure, sizeof failure, format, arguments);
    va_end(arguments);
    return false;
}

bool np_port_refuses(const char *what)
{
    int cause = errno;
    struct rlimit limit;
    if (cause == ENOMEM && getrlimit(RLIMIT_MEMLOCK, &limit) == 0 &&
        limit.rlim_cur != RLIM_INFINITY)
        return np_port_fail("%s cannot %s, as locked memory is limited to %llu KiB; set ulimit -l "
                            "unlimited, or give the container IPC_LOCK",
                            np_port.name, what, (unsigned long long)limit.rlim_cur >> 10);
    return np_port_fail("%s cannot %s: %s", np_port.name, what, strerror(cause));
}

/* The first line of one of the device's files in sysfs, until the next call; "" if there is none.
 */
static const char *device_file(const char *file)
{
    static char line[1024];
    char *path = np_format("%s/%s", np_port.context->device->ibdev_path, file);
    FILE *opened = fopen(path, "re");
    free(path);
    if (opened == NULL || fgets(line, sizeof line, opened) == NULL)
        line[0] = '\0';
    if (opened != NULL)
        fclose(opened);
    return line;
}

static void move_beside_nic(void)
{
    cpu_set_t allowed, near;
    CPU_ZERO(&near);
    char *rest = (char *)device_file("device/local_cpulist");
    for (; *rest >= '0' && *rest <= '9'; rest += *rest == ',') {
        unsigned long cpu = strtoul(rest, &rest, 10);
        unsigned long last = *rest == '-' ? strtoul(rest + 1, &rest, 10) : cpu;
        for (; cpu <= last && cpu < CPU_SETSIZE; cpu++)
            CPU_SET(cpu, &near);
    }
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0)
        return;
    CPU_AND(&near, &near, &allowed);
    if (CPU_COUNT(&near) > 0)
        sched_setaffinity(0, sizeof near, &near);
}

static bool open_device(const char *name)
{
    struct ibv_device **devices = ibv_get_device_list(NULL), **device = devices;
    while (device != NULL && *device != NULL && strcmp(ibv_get_device_name(*device), name) != 0)
        device++;
    bool listed = device != NULL && *device != NULL;
    np_port.context = listed ? ibv_open_device(*device) : NULL;
    if (!listed)
        np_port_fail("libibverbs does not list %s; it needs the NIC's provider (ibverbs-providers) "
                     "and /dev/infiniband",
                     name);
    else if (np_port.context == NULL)
        np_port_refuses("be opened through /dev/infiniband");
    if (devices != NULL)
        ibv_free_device_list(devices);
    return np_port.context != NULL;
}

/* False for an empty entry. */
static bool read_gid(int index, union ibv_gid *gid)
{
    return ibv_query_gid(np_port.context, np_port.number, index, gid) == 0 &&
           gid->global.interface_id != 0;
}

static long roce_version(int index)
{
    char file[64];
    snprintf(file, sizeof file, "ports/%u/gid_attrs/types/%d", np_port.number, index);
    return strstr(device_file(file), "v2") != NULL ? 2 : 1;
}

/* `range` is like "10.0.0.0/8". NCCL ignores one that is not. */
static bool in_range(const uint8_t *address, int family, const char *range)
{
    char text[INET6_ADDRSTRLEN];
    uint8_t base[16];
    size_t length = strcspn(range, "/");
    snprintf(text, sizeof text, "%.*s", (int)length, range);
    if (range[length] != '/' || inet_pton(family, text, base) != 1)
        return true;
    unsigned long bits = strtoul(range + length + 1, NULL, 10);
    for (unsigned bit = 0; bit < bits && bit < (family == AF_INET ? 32 : 128); bit++)
        if ((address[bit / 8] ^ base[bit / 8]) & 0x80 >> bit % 8)
            return false;
    return true;
}

/* The first routable address of the wanted family and range, in the wanted version of RoCE if there
 * is one. Entry 0 is link-local, and does for a port that has no address. */
static int choose_gid(int entries)
{
    bool six = strcmp(np_nccl_setting("NCCL_IB_ADDR_FAMILY") ?: "", "AF_INET6") == 0;
    const char *range = np_nccl_setting("NCCL_IB_ADDR_RANGE") ?: "";
    long version = np_nccl_number("NCCL_IB_ROCE_VERSION_NUM", 2);
    int chosen = 0;
    for (int index = 0; index < entries; index++) {
        union ibv_gid gid;
        const struct in6_addr *address = (const struct in6_addr *)gid.raw;
        if (!read_gid(index, &gid) || IN6_IS_ADDR_LINKLOCAL(address) ||
            IN6_IS_ADDR_V4MAPPED(address) == six ||
            !in_range(six ? gid.raw : gid.raw + 12, six ? AF_INET6 : AF_INET, range))
            continue;
        if (roce_version(index) == version)
            return index;
        chosen = chosen ?: index;
    }
    return chosen;
}

static bool set_gid(const struct ibv_port_attr *port)
{
    long index = np_port.roce ? np_nccl_number("NCCL_IB_GID_INDEX", -1) : 0;
    index = index >= 0 ? index : choose_gid(port->gid_tbl_len);
    np_port.gid_index = (uint8_t)index;
    return (index <= UINT8_MAX && read_gid((int)index, &np_port.address.gid)) ||
           np_port_fail("%s has no GID at index %ld; give its interface an address, or correct "
                        "NCCL_IB_GID_INDEX",
                        np_port.name, index);
}

/* 0 for an empty entry. */
static unsigned pkey_at(long index)
{
    __be16 key = 0;
    return ibv_query_pkey(np_port.context, np_port.number, (int)index, &key) == 0 ? ntohs(key) : 0;
}

static bool set_pkey(const struct ibv_port_attr *port)
{
    long value = np_nccl_number("NCCL_IB_PKEY_VALUE", -1);
    long index = value >= 0 ? 0 : np_nccl_number("NCCL_IB_PKEY", 0);
    while (value >= 0 && index < port->pkey_tbl_len && ((pkey_at(index) ^ value) & PKEY_BITS) != 0)
        index++;
    np_port.pkey_index = (uint16_t)index;
    return (index < port->pkey_tbl_len && (pkey_at(index) & PKEY_BITS) != 0) ||
           np_port_fail("%s is not in the partition that NCCL_IB_PKEY%s names", np_port.name,
                        value >= 0 ? "_VALUE" : "");
}

static void find_clock(void)
{
    struct ibv_device_attr_ex device = {0};
    if (ibv_query_device_ex(np_port.context, NULL, &device) != 0 || device.hca_core_clock == 0 ||
        device.completion_timestamp_mask == 0)
        return;
    /* A virtual function may state a clock and still refuse such queues. */
    struct ibv_cq_ex *trial = ibv_create_cq_ex(
        np_port.context,
        &(struct ibv_cq_init_attr_ex){.cqe = 1, .wc_flags = IBV_WC_EX_WITH_COMPLETION_TIMESTAMP});
    if (trial == NULL)
        return;
    ibv_destroy_cq(ibv_cq_ex_to_cq(trial));
    np_port.tick_seconds = 1e-3 / (double)device.hca_core_clock; /* which is in kHz */
    np_port.tick_mask = device.completion_timestamp_mask;
}

bool np_port_open(const char *name)
{
    char device[IBV_SYSFS_NAME_MAX];
    size_t length = strcspn(name, ":");
    snprintf(np_port.name, sizeof np_port.name, "%s", name);
    snprintf(device, sizeof device, "%.*s", (int)length, name);
    np_port.number = name[length] == ':' ? (uint8_t)strtoul(name + length + 1, NULL, 10) : 1;
    if (!open_device(device))
        return false;
    move_beside_nic();
    struct ibv_port_attr port = {0};
    if ((errno = ibv_query_port(np_port.context, np_port.number, &port)) != 0)
        return np_port_refuses("describe its port");
    if (port.state != IBV_PORT_ACTIVE)
        return np_port_fail("%s is %s; check its cable, and on InfiniBand the subnet manager", name,
                            ibv_port_state_str(port.state));
    np_port.roce = port.link_layer == IBV_LINK_LAYER_ETHERNET;
    np_port.routed = np_port.roce || (port.flags & IBV_QPF_GRH_REQUIRED);
    np_port.service_level = (uint8_t)np_nccl_number("NCCL_IB_SL", 0);
    np_port.traffic_class = (uint8_t)np_nccl_number("NCCL_IB_TC", 0);
    np_port.address = (np_port_address){.lid = port.lid, .mtu = port.active_mtu};
    find_clock();
    return set_gid(&port) && set_pkey(&port) &&
           ((np_port.domain = ibv_alloc_pd(np_port.context)) != NULL ||
            np_port_refuses("make a protection domain"));
}

void np_port_describe(np_facts *facts)
{
    char gid[INET6_ADDRSTRLEN], where[128];
    inet_ntop(AF_INET6, np_port.address.gid.raw, gid, sizeof gid);
    if (np_port.roce)
        snprintf(where, sizeof where, "RoCE v%ld, GID %u (%s)", roce_version(np_port.gid_index),
                 np_port.gid_index, gid);
    else
        snprintf(where, sizeof where, "InfiniBand, LID %u", np_port.address.lid);
    np_facts_add(facts, "", "rdma-settings",
                 "%s, MTU %u, partition key 0x%04x, traffic class %u, service level %u, %s clock",
                 where, 128U << np_port.address.mtu, pkey_at(np_port.pkey_index),
                 np_port.traffic_class, np_port.service_level,
                 np_port.tick_seconds > 0 ? "the NIC's" : "the host's");
}

struct ibv_ah_attr np_port_path_to(const np_port_address *peer)
{
    uint32_t label = 0;
    np_secure_random(&label, sizeof label);
    return (struct ibv_ah_attr){.grh = {.dgid = peer->gid,
                                        .flow_label = np_port.roce ? label % FLOW_LABELS : 0,
                                        .sgid_index = np_port.gid_index,
                                        .hop_limit = UINT8_MAX,
                                        .traffic_class = np_port.traffic_class},
                                .dlid = peer->lid,
                                .sl = np_port.service_level,
                                .is_global = np_port.routed,
                                .port_num = np_port.number};
}

struct ibv_mr *np_port_memory(size_t bytes, unsigned access)
{
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    struct ibv_mr *region = memory == MAP_FAILED
                                ? NULL
                                : ibv_reg_mr_iova2(np_port.domain, memory, bytes, (uintptr_t)memory,
                                                   access | IBV_ACCESS_LOCAL_WRITE);
    if (region == NULL)
        np_port_refuses("register memory");
    return region;
}
