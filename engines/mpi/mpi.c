/* The MPI engine: whatever fabric the library drives, on host memory. */
#include "engines/timing.h"
#include "engines/worker/library.h"
#include "prober/wire/system.h"
#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/tcp.h>
#include <math.h>
#include <mpi.h>
#include <netinet/in.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define DAEMON_PATIENCE_MS 3000
#define SMALL_BYTES 64
#define TAGS 32766 /* the standard promises 32767 */
#define GROUP_TAG TAGS
#define CLOCK_TAG (TAGS + 1)
#define CLOCK_SECONDS 3e-3
#define SLOWEST_BYTES_PER_SECOND 1e5

const bool np_library_channels_are_independent = true;
const uint32_t np_library_depth = NP_CHANNEL_DEPTH;
const double np_library_patience_seconds = 10;

/* A ticket lists the members' ranks in the world. Only collectives need a communicator. */
struct np_group {
    int *members;
    int count;
    MPI_Comm communicator;
};

struct np_channel {
    int peer, tag;
    MPI_Request requests[NP_CHANNEL_DEPTH];
    unsigned posted, ended;
    bool saw_end, sent_end;
    double told_at;                 /* when a receiver last sent its clock */
    double way_back, idle_way_back; /* with the unknown offset of the two clocks */
};

static char failure[MPI_MAX_ERROR_STRING];
static char *outgoing, *incoming;
static uint64_t flow_bytes; /* all that it has sent */

static bool check(int status)
{
    if (status != MPI_SUCCESS)
        MPI_Error_string(status, failure, &(int){0});
    return status == MPI_SUCCESS;
}

const char *np_library_failure(void)
{
    return failure;
}

/* Open MPI's daemon for this job would wait for many minutes on a host that is cut off from mpirun.
 * A child of this rank stays behind for a moment, and kills it if it does not go by itself. */
static void see_daemon_out(void)
{
    char path[32], name[16] = "";
    snprintf(path, sizeof path, "/proc/%d/comm", getppid());
    int file = open(path, O_RDONLY);
    if (read(file, name, sizeof name - 1) < 0 || strcmp(name, "orted\n") != 0)
        return;
    int daemon = (int)syscall(SYS_pidfd_open, getppid(), 0);
    if (daemon < 0 || _Fork() != 0)
        return;
    setsid();
    dup2(daemon, 0);
    closefrom(1);
    if (poll(&(struct pollfd){0, POLLIN}, 1, DAEMON_PATIENCE_MS) == 0)
        syscall(SYS_pidfd_send_signal, 0, SIGKILL, NULL, 0);
}

bool np_library_find_agent(int argc, char **argv, int *in, int *out)
{
    np_control_before_end(see_daemon_out);
    *in = *out = argc == 2 ? np_meeting_point(argv[1], false) : -1;
    snprintf(failure, sizeof failure, "there is no agent of this user on this host");
    return *in >= 0 && np_peer_is_same_user(*in);
}

bool np_library_start(const np_engine_start *start, np_facts *facts)
{
    (void)start;
    outgoing = np_allocate(NP_MAX_MESSAGE_BYTES, 1);
    incoming = np_allocate(NP_MAX_MESSAGE_BYTES, 1);
    int rank = 0, ranks = 0;
    if (!check(MPI_Init(NULL, NULL)) ||
        !check(MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN)))
        return false;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    np_facts_add(facts, "", "rank", "%d of %d", rank, ranks);
    return true;
}

static uint64_t bytes_sent_over_tcp(void)
{
    uint64_t bytes = 0;
    DIR *files = opendir("/proc/self/fd");
    for (const struct dirent *file = NULL; files != NULL && (file = readdir(files)) != NULL;) {
        struct tcp_info info = {0};
        if (getsockopt((int)strtol(file->d_name, NULL, 10), IPPROTO_TCP, TCP_INFO, &info,
                       &(socklen_t){sizeof info}) == 0)
            bytes += info.tcpi_bytes_acked;
    }
    if (files != NULL)
        closedir(files);
    return bytes;
}

/* MPI does not tell which network it took, but the kernel counts what its sockets carry. */
void np_library_describe(np_facts *facts)
{
    char version[MPI_MAX_LIBRARY_VERSION_STRING] = "";
    MPI_Get_library_version(version, &(int){0});
    np_facts_add(facts, "", "mpi-version", "%.*s", (int)strcspn(version, ",\n"), version);
    if (flow_bytes > 0)
        np_facts_add(facts, "", "mpi-network", "%s",
                     2 * bytes_sent_over_tcp() > flow_bytes ? "tcp" : "other");
}

char *np_library_ticket(void)
{
    snprintf(failure, sizeof failure, "the coordinator writes MPI's tickets");
    return NULL;
}

bool np_library_begin(void)
{
    return true;
}

bool np_library_end(void)
{
    return true;
}

np_group *np_group_join(const np_task *task)
{
    np_group *group = np_allocate(1, sizeof *group);
    *group = (np_group){np_allocate(task->ranks, sizeof(int)), (int)task->ranks, MPI_COMM_NULL};
    char *rest = (char *)task->ticket;
    for (int i = 0; i < group->count; i++)
        group->members[i] = (int)strtol(rest, &rest, 10);
    return group;
}

/* Flows wind down instead. */
bool np_group_interrupt(np_group *group)
{
    (void)group;
    return false;
}

void np_group_leave(np_group *group)
{
    if (group == NULL)
        return;
    if (group->communicator != MPI_COMM_NULL)
        MPI_Comm_free(&group->communicator);
    free(group->members);
    free(group);
}

static bool make_communicator(void *self, const np_exchange *exchange)
{
    np_group *group = self;
    if (exchange->part * exchange->ranks > INT_MAX)
        return check(MPI_ERR_COUNT);
    np_control_promise(np_library_patience_seconds);
    if (group->communicator != MPI_COMM_NULL)
        return true;
    MPI_Group world = MPI_GROUP_NULL, members = MPI_GROUP_NULL;
    bool made =
        check(MPI_Comm_group(MPI_COMM_WORLD, &world)) &&
        check(MPI_Group_incl(world, group->count, group->members, &members)) &&
        check(MPI_Comm_create_group(MPI_COMM_WORLD, members, GROUP_TAG, &group->communicator));
    MPI_Group_free(&members);
    MPI_Group_free(&world);
    return made;
}

static bool run_collective(void *self, const np_exchange *x)
{
    MPI_Comm all = ((np_group *)self)->communicator;
    int part = (int)x->part, ranks = (int)x->ranks, rank = (int)x->rank;
    np_control_promise(np_library_patience_seconds +
                       (double)(x->part * x->ranks * sizeof(float)) / SLOWEST_BYTES_PER_SECOND);
    switch (x->kind) {
    case NP_TIME_ALL_REDUCE:
        return check(MPI_Allreduce(x->in, x->out, part * ranks, MPI_FLOAT, MPI_SUM, all));
    case NP_TIME_ALL_GATHER:
        return check(MPI_Allgather(x->in, part, MPI_FLOAT, x->out, part, MPI_FLOAT, all));
    case NP_TIME_REDUCE_SCATTER:
        return check(MPI_Reduce_scatter_block(x->in, x->out, part, MPI_FLOAT, MPI_SUM, all));
    case NP_TIME_ALL_TO_ALL:
        return check(MPI_Alltoall(x->in, part, MPI_FLOAT, x->out, part, MPI_FLOAT, all));
    default:
        return check(MPI_Sendrecv(x->in, part * ranks, MPI_FLOAT, (rank + 1) % ranks, 0, x->out,
                                  part * ranks, MPI_FLOAT, (rank + ranks - 1) % ranks, 0, all,
                                  MPI_STATUS_IGNORE));
    }
}

const np_exchanger np_group_exchanger = {run_collective, make_communicator};

np_channel *np_channel_open(np_group *group, const np_task *task)
{
    np_channel *channel = np_allocate(1, sizeof *channel);
    channel->peer = group->members[task->peer_rank];
    channel->tag = (int)(task->id % TAGS);
    channel->way_back = channel->idle_way_back = NAN;
    return channel;
}

/* Large sends end only once they are being received, so that seconds of data never pile up in
 * socket buffers. What arrives is never read, so all channels receive into one buffer. */
bool np_channel_post(np_channel *channel, bool send, size_t bytes)
{
    MPI_Request *request = &channel->requests[channel->posted++ % NP_CHANNEL_DEPTH];
    flow_bytes += send && bytes > SMALL_BYTES ? bytes : 0;
    return check(send ? (bytes > SMALL_BYTES ? MPI_Issend : MPI_Isend)(
                            outgoing, (int)bytes, MPI_BYTE, channel->peer, channel->tag,
                            MPI_COMM_WORLD, request)
                      : MPI_Irecv(incoming, (int)bytes, MPI_BYTE, channel->peer, channel->tag,
                                  MPI_COMM_WORLD, request));
}

int np_channel_poll(np_channel *channel)
{
    int ended = 0, bytes = 0;
    MPI_Status status;
    if (!check(MPI_Test(&channel->requests[channel->ended % NP_CHANNEL_DEPTH], &ended, &status)))
        return -1;
    if (ended) {
        channel->ended++;
        MPI_Get_count(&status, MPI_BYTE, &bytes);
        channel->saw_end |= bytes == 0;
    }
    return ended;
}

double np_channel_delay_back(np_channel *channel, bool send)
{
    double time = np_now();
    if (!send && time > channel->told_at + CLOCK_SECONDS) {
        channel->told_at = time;
        MPI_Send(&time, 1, MPI_DOUBLE, channel->peer, CLOCK_TAG, MPI_COMM_WORLD);
    }
    int came = 0;
    while (send &&
           check(MPI_Iprobe(channel->peer, CLOCK_TAG, MPI_COMM_WORLD, &came, MPI_STATUS_IGNORE)) &&
           came) {
        MPI_Recv(&time, 1, MPI_DOUBLE, channel->peer, CLOCK_TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        channel->way_back = np_now() - time;
        channel->idle_way_back = fmin(channel->idle_way_back, channel->way_back);
    }
    return fmax(channel->way_back - channel->idle_way_back, 0);
}

/* A send cannot be taken back, so the receiver reads on until an empty message. */
bool np_channel_wind_down(np_channel *channel, bool send)
{
    while (channel->ended < channel->posted && np_channel_poll(channel) > 0)
        continue;
    if (send && !channel->sent_end && channel->ended == channel->posted)
        channel->sent_end = np_channel_post(channel, true, 0);
    if (!send && !channel->saw_end && channel->ended == channel->posted)
        np_channel_post(channel, false, NP_MAX_MESSAGE_BYTES);
    return send ? channel->sent_end && channel->ended == channel->posted : channel->saw_end;
}

void np_channel_close(np_channel *channel)
{
    for (; channel != NULL && channel->ended < channel->posted; channel->ended++) {
        MPI_Request *request = &channel->requests[channel->ended % NP_CHANNEL_DEPTH];
        if (*request != MPI_REQUEST_NULL && MPI_Cancel(request) == MPI_SUCCESS)
            MPI_Request_free(request);
    }
    free(channel);
}
