#include "agent/host.h"
#include "agent/process.h"
#include "prober/wire/system.h"
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MAX_OUTPUT_BYTES (256 << 10)
#define PATIENCE_SECONDS 20
#define XID_CODES 256
#define GPU_QUERY                                                                                  \
    "--query-gpu=index,uuid,name,driver_version,memory.total,memory.used,utilization.gpu,"         \
    "temperature.gpu,clocks.sm,clocks.max.sm,clocks_throttle_reasons.active,"                      \
    "ecc.errors.uncorrected.volatile.total,pcie.link.width.current"

/* False if it printed nothing. */
static bool add_output(np_facts *facts, const char *name, const char *first, const char *second)
{
    int fd = -1;
    pid_t child = np_child_start((const char *[]){"nvidia-smi", first, second, NULL}, &fd);
    if (child < 0)
        return false;
    np_socket_timeout(fd, PATIENCE_SECONDS);
    char *output = np_allocate(MAX_OUTPUT_BYTES + 1, 1);
    bool hangs = !np_read_all(fd, output, MAX_OUTPUT_BYTES) && errno == EAGAIN;
    np_child_end(child, fd);
    bool printed = output[0] != '\0' && !hangs;
    if (printed)
        np_facts_add(facts, "", name, "%s", output);
    if (hangs)
        np_facts_add(facts, "", "gpu-fault", "nvidia-smi hangs");
    free(output);
    return printed;
}

/* The driver logs "NVRM: Xid (PCI:0000:3b:00): 79, ...". Many hosts let only root read that. */
static void add_xids(np_facts *facts)
{
    char *path = np_format("%s/../dev/kmsg", np_sysfs());
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    free(path);
    if (fd < 0)
        return;
    unsigned counts[XID_CODES] = {0};
    char record[8192];
    for (ssize_t length; (length = read(fd, record, sizeof record - 1)) > 0;) {
        record[length] = '\0';
        for (char *at = record; (at = strstr(at, "NVRM: Xid (")) && (at = strstr(at, "): "));) {
            unsigned long code = strtoul(at + strlen("): "), NULL, 10);
            counts[code < XID_CODES ? code : 0]++;
        }
    }
    close(fd);
    np_facts_add(facts, "", "xids", "read");
    for (unsigned code = 1; code < XID_CODES; code++)
        if (counts[code] > 0)
            np_facts_add(facts, "", "xid", "%u %u", code, counts[code]);
}

void np_host_ask_gpus(np_facts *facts)
{
    if (!add_output(facts, "gpu-table", GPU_QUERY, "--format=csv"))
        return;
    add_output(facts, "gpu-processes", "--query-compute-apps=gpu_uuid,pid", "--format=csv");
    add_output(facts, "gpu-topology", "topo", "-m");
    add_output(facts, "gpu-nvlink-errors", "nvlink", "-e");
    add_xids(facts);
}
