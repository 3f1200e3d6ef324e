#include "engines/nccl/log.h"

#include "prober/wire/system.h"
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define CONNECTION "] via NET/" /* as in "[send] via NET/IB/3/GDRDMA" */
#define MAX_DEVICES 256

static int log_fd = -1;
static size_t marked, warned_before;

/* The log dies with the process, and is all that tells where a call hung. */
static void print_last_line(void)
{
    char tail[400] = "";
    off_t size = lseek(log_fd, 0, SEEK_END), room = sizeof tail - 1;
    ssize_t length = pread(log_fd, tail, (size_t)room, size > room ? size - room : 0);
    if (length <= 1)
        return;
    tail[length - 1] = '\0';
    fprintf(stderr, "the engine hung in NCCL, whose log ends: %s\n",
            strrchr(tail, '\n') != NULL ? strrchr(tail, '\n') + 1 : tail);
}

void np_nccl_log_capture(void)
{
    np_control_on_hang(print_last_line);
    char path[32];
    log_fd = memfd_create("nccl-log", 0);
    snprintf(path, sizeof path, "/proc/self/fd/%d", log_fd);
    setenv("NCCL_DEBUG_FILE", path, true);
    setenv("NCCL_DEBUG", "INFO", true);
    setenv("NCCL_DEBUG_SUBSYS", "INIT,NET", true);
}

static size_t log_size(void)
{
    off_t size = lseek(log_fd, 0, SEEK_END);
    return size > 0 ? (size_t)size : 0;
}

void np_nccl_log_mark(void)
{
    marked = log_size();
}

void np_nccl_forget_warnings(void)
{
    warned_before = log_size();
}

/* Free it. */
static char *read_log(void)
{
    size_t size = log_size();
    char *log = np_allocate(size + 1, 1);
    if (pread(log_fd, log, size, 0) < 0)
        log[0] = '\0';
    return log;
}

/* What follows the last `mark`, up to one of `ends`; "" if there is none. */
static const char *after_last(const char *log, const char *mark, const char *ends)
{
    static char found[256];
    found[0] = '\0';
    for (const char *at = log; (at = strstr(at, mark)) != NULL;) {
        at += strlen(mark);
        snprintf(found, sizeof found, "%.*s", (int)strcspn(at, ends), at);
    }
    return found;
}

const char *np_nccl_last_warning(void)
{
    char *log = read_log();
    const char *warning = after_last(log + strnlen(log, warned_before), "NCCL WARN ", "\n");
    free(log);
    return warning;
}

static void add_if_any(np_facts *facts, const char *name, const char *value)
{
    if (value[0] != '\0')
        np_facts_add(facts, "", name, "%s", value);
}

/* Connections give a device's number, and "GPU Direct RDMA Enabled for HCA 3 'mlx5_3'" its name. */
static void add_nics(np_facts *facts, const char *log)
{
    bool used[MAX_DEVICES] = {false};
    for (const char *at = log + strnlen(log, marked); (at = strstr(at, CONNECTION)) != NULL;) {
        at += strlen(CONNECTION);
        at += strcspn(at, "/\n");
        if (*at == '/')
            used[strtoul(at + 1, NULL, 10) % MAX_DEVICES] = true;
    }
    char names[512] = "", mark[32];
    for (int device = 0; device < MAX_DEVICES; device++) {
        snprintf(mark, sizeof mark, " for HCA %d '", device);
        const char *name = used[device] ? after_last(log, mark, "'\n") : "";
        size_t length = strlen(names);
        /* libfabric calls an EFA device by its name and "-rdm". */
        int own = (int)(strstr(name, "-rdm") != NULL ? strstr(name, "-rdm") - name : INT_MAX);
        if (name[0] != '\0')
            snprintf(names + length, sizeof names - length, "%s%.*s", length > 0 ? "+" : "", own,
                     name);
    }
    add_if_any(facts, "nccl-nics", names);
}

void np_nccl_log_describe(np_facts *facts)
{
    char *log = read_log();
    add_if_any(facts, "nccl-network", after_last(log, "Using network ", "\n"));
    add_if_any(facts, "nccl-rdma-devices", after_last(log, "NET/IB : ", "\n"));
    add_if_any(facts, "nccl-warning", after_last(log, "NCCL WARN ", "\n"));
    const char *path = after_last(log, CONNECTION, "\n");
    if (path[0] != '\0')
        np_facts_add(facts, "", "gpudirect", "%s", strstr(path, "GDRDMA") ? "on" : "off");
    add_nics(facts, log);
    free(log);
}
