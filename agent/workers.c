#include "agent/workers.h"

#include "agent/process.h"
#include "engines/control.h"
#include "prober/wire/system.h"
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define START_SECONDS 120 /* a wrapper may have to start a container */
#define ATTACH_SECONDS 30
#define SILENCE_SECONDS 8

typedef struct {
    pid_t pid; /* 0 for mpirun's child */
    int fd;    /* -1 once it has gone */
    uint32_t task_count;
    np_message answer;
} worker;

static worker workers[NP_WIRE_MAX_RAILS];
static uint32_t worker_count;
static int meeting_point = -1, program_fd = -1;

static void end_worker(worker *one)
{
    if (one->pid > 0)
        np_child_end(one->pid, one->fd);
    else if (one->fd >= 0)
        close(one->fd);
    one->pid = 0;
    one->fd = -1;
}

static void tell(worker *one, const np_message *message)
{
    if (one->fd >= 0 && !np_message_send(one->fd, message))
        end_worker(one);
}

static bool hear(worker *one, np_message_type expected)
{
    do
        np_message_clear(&one->answer);
    while (one->fd >= 0 && np_message_receive(one->fd, &one->answer) &&
           one->answer.type == NP_MSG_WORKING);
    bool heard = one->answer.frame != NULL && one->answer.type == expected;
    if (!heard)
        end_worker(one);
    return heard;
}

/* Answers with the first failure, or with all facts. Those of later rails have its number as their
 * device. */
static void hear_facts(void)
{
    for (uint32_t rail = 0; rail < worker_count; rail++) {
        if (!hear(&workers[rail], NP_MSG_FACTS)) {
            const char *text = workers[rail].answer.text;
            np_control_fail("its engine failed on rail %u%s%s", rail, text ? ": " : "",
                            text ? text : "");
            return;
        }
    }
    np_facts facts = {0};
    for (uint32_t rail = 0; rail < worker_count; rail++) {
        char device[16];
        snprintf(device, sizeof device, "%.0u", rail);
        const np_message *told = &workers[rail].answer;
        for (uint32_t i = 0; i < told->fact_count; i++)
            np_facts_add(&facts, device, told->facts[i].name, "%s", told->facts[i].value);
    }
    np_control_answer_facts(&facts);
}

/* The file stays mapped for as long as the agent runs. */
static bool load_installed(np_engine_start *start)
{
    char self[PATH_MAX] = "";
    if (readlink("/proc/self/exe", self, sizeof self - 1) < 0)
        return false;
    *strrchr(self, '/') = '\0';
    char *path = np_format("%s/netplace-%s", self, start->name);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    free(path);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0)
        return false;
    start->program_bytes = (uint32_t)status.st_size;
    start->program = mmap(NULL, start->program_bytes, PROT_READ, MAP_PRIVATE, fd, 0);
    close(fd);
    return start->program != MAP_FAILED;
}

/* Waits for the program's first sign of life, since some kinds of `head` read on past its end. */
static bool ship(worker *one, const np_engine_start *start)
{
    char line[256] = "";
    for (size_t length = 0; np_read_all(one->fd, &line[length], 1);) {
        if (line[length] == '\n' && strncmp(line, NP_BOOT_MARK, strlen(NP_BOOT_MARK)) == 0) {
            int size = snprintf(line, sizeof line, "%u\n", start->program_bytes);
            return np_write_all(one->fd, line, (size_t)size) &&
                   np_write_all(one->fd, start->program, start->program_bytes) &&
                   np_message_receive(one->fd, &one->answer);
        }
        length = line[length] == '\n' ? 0 : length + (length + 1 < sizeof line);
        memset(line + length, 0, sizeof line - length);
    }
    return false;
}

/* The loader reads it only when a program starts. The host's own folders stay first. */
static void extend_library_path(const char *environment)
{
    static const char name[] = "\nLD_LIBRARY_PATH=";
    const char *more = strstr(environment, name), *own = getenv("LD_LIBRARY_PATH") ?: "";
    if (more == NULL)
        return;
    char *folders = np_format("%.*s", (int)strcspn(more + strlen(name), "\n"), more + strlen(name));
    char *path = np_format("%s%s%s", own, own[0] != '\0' ? ":" : "", folders);
    if (strstr(own, folders) == NULL)
        setenv("LD_LIBRARY_PATH", path, true);
    free(path);
    free(folders);
}

/* As the agent itself was shipped, so that a container needs nothing but a shell. */
static void start_children(const np_engine_start *start)
{
    char *command = np_format("exec %s sh -c '%s'", start->wrap, NP_BOOT_SCRIPT);
    if (start->wrap[0] == '\0')
        extend_library_path(start->environment);
    for (; worker_count < start->rail_count; worker_count++) {
        worker *one = &workers[worker_count];
        np_message_clear(&one->answer);
        one->fd = -1;
        one->pid = np_child_start((const char *[]){"sh", "-c", command, NULL}, &one->fd);
        np_socket_timeout(one->fd, START_SECONDS);
    }
    free(command);
    for (uint32_t rail = 0; rail < worker_count; rail++) {
        if (!ship(&workers[rail], start))
            end_worker(&workers[rail]);
        np_socket_timeout(workers[rail].fd, SILENCE_SECONDS);
        np_engine_start own = {.environment = start->environment,
                               .gpu = rail * start->gpu / worker_count};
        tell(&workers[rail], &(np_message){NP_MSG_ENGINE, .engine = own});
    }
    hear_facts();
}

/* mpirun starts the program, from this process's memory, and it comes to the meeting point. */
static void offer_to_mpirun(const np_engine_start *start)
{
    uint64_t random = 0;
    char name[32];
    np_secure_random(&random, sizeof random);
    snprintf(name, sizeof name, "netplace-%016llx", (unsigned long long)random);
    close(meeting_point);
    close(program_fd);
    meeting_point = np_meeting_point(name, true);
    program_fd = memfd_create("netplace-mpi", MFD_CLOEXEC);
    if (meeting_point < 0 || !np_write_all(program_fd, start->program, start->program_bytes)) {
        np_control_fail("it cannot get ready for mpirun: %s", strerror(errno));
        return;
    }
    np_facts facts = {0};
    np_facts_add(&facts, "", "program", "/proc/%d/fd/%d", getpid(), program_fd);
    np_facts_add(&facts, "", "meeting-point", "%s", name);
    np_control_answer_facts(&facts);
}

void np_workers_start(np_engine_start start, bool installed)
{
    for (; worker_count > 0; worker_count--)
        end_worker(&workers[worker_count - 1]);
    bool mpi = strcmp(start.name, "mpi") == 0;
    if (!mpi && strcmp(start.name, "nccl") != 0 && strcmp(start.name, "rdma") != 0)
        np_control_fail("its agent knows no such engine");
    else if (installed && !load_installed(&start))
        np_control_fail("netplace-%s is not installed beside its agent", start.name);
    else if (mpi)
        offer_to_mpirun(&start);
    else
        start_children(&start);
}

void np_workers_attach(void)
{
    np_socket_timeout(meeting_point, ATTACH_SECONDS);
    int fd = -1;
    while ((fd = accept4(meeting_point, NULL, NULL, SOCK_CLOEXEC)) >= 0 &&
           !np_peer_is_same_user(fd))
        close(fd);
    if (fd < 0) {
        np_control_fail("mpirun started no rank there");
        return;
    }
    np_socket_timeout(fd, SILENCE_SECONDS);
    workers[0].fd = fd;
    worker_count = 1;
    tell(&workers[0], &(np_message){NP_MSG_ENGINE});
    hear_facts();
}

void np_workers_describe(void)
{
    for (uint32_t rail = 0; rail < worker_count; rail++)
        tell(&workers[rail], &(np_message){NP_MSG_DESCRIBE_ENGINE});
    hear_facts();
}

void np_workers_assign(const np_assignment *round)
{
    np_message part = {NP_MSG_ROUND, .round = *round};
    part.round.tasks = np_allocate(round->task_count, sizeof(np_task));
    for (uint32_t rail = 0; rail < worker_count; rail++) {
        part.round.task_count = 0;
        for (uint32_t i = 0; i < round->task_count; i++)
            if (round->tasks[i].rail == rail)
                part.round.tasks[part.round.task_count++] = round->tasks[i];
        workers[rail].task_count = part.round.task_count;
        if (part.round.task_count > 0)
            tell(&workers[rail], &part);
    }
    np_message_clear(&part);
}

void np_workers_step(np_message_type step, const np_assignment *round, np_result *results)
{
    for (uint32_t i = 0; i < round->task_count; i++) {
        results[i].fault = NP_FAULT_ENGINE;
        results[i].text = NP_ENGINE_DIED;
    }
    for (uint32_t rail = 0; rail < worker_count; rail++)
        if (workers[rail].task_count > 0)
            tell(&workers[rail], &(np_message){step});
    for (uint32_t rail = 0; rail < worker_count; rail++) {
        worker *one = &workers[rail];
        if (one->task_count == 0 || !hear(one, NP_MSG_REPORT) ||
            one->answer.result_count != one->task_count)
            continue;
        for (uint32_t i = 0, next = 0; i < round->task_count; i++)
            if (round->tasks[i].rail == rail)
                results[i] = one->answer.results[next++];
    }
}
