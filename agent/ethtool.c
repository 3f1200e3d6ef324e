/* What `ethtool -i` and `ethtool -S` print, which sysfs does not have. */
#include "agent/host.h"
#include "prober/wire/system.h"
#include <fnmatch.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

/* The kernel writes as many as the driver has by then, which grows with its queues. */
#define SPARE_STATISTICS 4096

/* By the names of ENA's and mlx5's drivers. */
static const struct {
    const char *fact, *pattern;
} sums[] = {
    {"over-allowance", "*_allowance_exceeded"},
    {"pauses", "rx_pause_ctrl_phy"},
};

static bool ask(const char *device, void *question)
{
    struct ifreq request = {.ifr_data = question};
    snprintf(request.ifr_name, sizeof request.ifr_name, "%s", device);
    int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return false;
    bool answered = ioctl(fd, SIOCETHTOOL, &request) == 0;
    close(fd);
    return answered;
}

void np_ethtool_describe(np_facts *facts, const char *device)
{
    struct ethtool_drvinfo info = {ETHTOOL_GDRVINFO};
    if (!ask(device, &info))
        return;
    np_facts_add(facts, device, "nic-driver", "%.32s %.32s", info.driver, info.version);
    if (info.fw_version[0] != '\0')
        np_facts_add(facts, device, "nic-firmware", "%.32s", info.fw_version);
}

static void add_sums(np_facts *facts, const char *device, const struct ethtool_gstrings *names,
                     const struct ethtool_stats *values)
{
    for (size_t row = 0; row < sizeof sums / sizeof *sums; row++) {
        unsigned long long sum = 0;
        bool found = false;
        for (size_t i = 0; i < names->len && i < values->n_stats; i++) {
            char name[ETH_GSTRING_LEN + 1];
            snprintf(name, sizeof name, "%.32s", names->data + i * ETH_GSTRING_LEN);
            bool counts = fnmatch(sums[row].pattern, name, 0) == 0;
            sum += counts ? values->data[i] : 0;
            found |= counts;
        }
        if (found)
            np_facts_add(facts, device, sums[row].fact, "%llu", sum);
    }
}

void np_ethtool_count(np_facts *facts, const char *device, const char *interface)
{
    struct ethtool_drvinfo info = {ETHTOOL_GDRVINFO};
    if (!ask(interface, &info) || info.n_stats == 0)
        return;
    size_t most = (size_t)info.n_stats + SPARE_STATISTICS;
    struct ethtool_gstrings *names = np_allocate(sizeof *names + most * ETH_GSTRING_LEN, 1);
    struct ethtool_stats *values = np_allocate(sizeof *values + most * sizeof(uint64_t), 1);
    names->cmd = ETHTOOL_GSTRINGS;
    names->string_set = ETH_SS_STATS;
    values->cmd = ETHTOOL_GSTATS;
    if (ask(interface, names) && ask(interface, values))
        add_sums(facts, device, names, values);
    free(names);
    free(values);
}
