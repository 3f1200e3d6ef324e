/* The NCCL engine: sends, receives and collectives on one GPU's memory. */
#include "engines/nccl/calls.h"
#include "engines/timing.h"
#include "engines/worker/library.h"
#include "prober/wire/system.h"
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

const bool np_library_channels_are_independent = false;
const double np_library_patience_seconds = 60;

struct np_group {
    ncclComm_t communicator;
    CUstream stream;
    CUdeviceptr buffers; /* a collective's input, then its output */
    size_t buffer_bytes;
};

struct np_channel {
    np_group *group;
    int peer;
    CUevent events[NP_CHANNEL_DEPTH];
    unsigned posted, marked, ended;
};

static np_gpu_calls call;
static char failure[512];
static CUdeviceptr outgoing, incoming;
static int log_fd = -1;

/* The last line of NCCL's log that holds `mark`, from the mark on; "" if there is none. */
static const char *last_logged(const char *mark)
{
    static char found[256];
    found[0] = '\0';
    off_t size = lseek(log_fd, 0, SEEK_END);
    char *log = np_allocate(size > 0 ? (size_t)size + 1 : 1, 1);
    if (size > 0 && pread(log_fd, log, (size_t)size, 0) > 0)
        for (const char *at = log; (at = strstr(at, mark)) != NULL; at++)
            snprintf(found, sizeof found, "%.*s", (int)strcspn(at, "\n"), at);
    free(log);
    return found;
}

static bool cuda(CUresult status)
{
    const char *text = "unknown error";
    if (status != CUDA_SUCCESS) {
        call.cuGetErrorString(status, &text);
        snprintf(failure, sizeof failure, "CUDA error %d: %s", status, text ? text : "");
    }
    return status == CUDA_SUCCESS;
}

static bool nccl(ncclResult_t status)
{
    if (status != ncclSuccess)
        snprintf(failure, sizeof failure, "NCCL: %s. %s", call.ncclGetErrorString(status),
                 last_logged("NCCL WARN"));
    return status == ncclSuccess;
}

const char *np_library_failure(void)
{
    return failure;
}

bool np_library_find_agent(int argc, char **argv, int *in, int *out)
{
    snprintf(failure, sizeof failure, "there is no agent on standard input");
    /* Libraries print to standard output. */
    *in = STDIN_FILENO;
    *out = dup(STDOUT_FILENO);
    return argc == 2 && strcmp(argv[1], "--netplace-agent") == 0 &&
           dup2(STDERR_FILENO, STDOUT_FILENO) >= 0;
}

/* Only NCCL's log tells which transport it chose. */
static void capture_log(void)
{
    char path[32];
    log_fd = memfd_create("nccl-log", 0);
    snprintf(path, sizeof path, "/proc/self/fd/%d", log_fd);
    setenv("NCCL_DEBUG_FILE", path, true);
    setenv("NCCL_DEBUG", "INFO", true);
    setenv("NCCL_DEBUG_SUBSYS", "INIT,NET", true);
}

bool np_library_start(const np_engine_start *start, np_facts *facts)
{
    (void)facts;
    capture_log();
    /* Number GPUs as nvidia-smi does, and keep each one's traffic on its own NIC. */
    setenv("CUDA_DEVICE_ORDER", "PCI_BUS_ID", true);
    setenv("NCCL_PXN_DISABLE", "1", false);
    setenv("NCCL_COMM_BLOCKING", "1", true);
    unsetenv("NCCL_COMM_ID");
    const char *missing = np_gpu_calls_load(&call);
    if (missing != NULL) {
        snprintf(failure, sizeof failure, "%s", missing);
        return false;
    }
    CUdevice device = 0;
    CUcontext context = NULL;
    return cuda(call.cuInit(0)) && cuda(call.cuDeviceGet(&device, (int)start->gpu)) &&
           cuda(call.cuDevicePrimaryCtxRetain(&context, device)) &&
           cuda(call.cuCtxSetCurrent(context)) &&
           cuda(call.cuMemAlloc(&outgoing, NP_MAX_MESSAGE_BYTES)) &&
           cuda(call.cuMemAlloc(&incoming, NP_MAX_MESSAGE_BYTES));
}

static void add_logged(np_facts *facts, const char *name, const char *mark)
{
    const char *line = last_logged(mark);
    if (line[0] != '\0')
        np_facts_add(facts, "", name, "%s", line + strlen(mark));
}

void np_library_describe(np_facts *facts)
{
    int version = 0;
    call.ncclGetVersion(&version);
    int major = version < 10000 ? 1000 : 10000; /* the code grew a digit in 2.9 */
    np_facts_add(facts, "", "nccl-version", "%d.%d.%d", version / major, version % major / 100,
                 version % 100);
    add_logged(facts, "nccl-network", "Using network ");
    add_logged(facts, "nccl-rdma-devices", "NET/IB : ");
    add_logged(facts, "nccl-warning", "NCCL WARN ");
    const char *path = last_logged("via NET/");
    if (path[0] != '\0')
        np_facts_add(facts, "", "gpudirect", "%s", strstr(path, "GDRDMA") ? "on" : "off");
}

char *np_library_ticket(void)
{
    ncclUniqueId id;
    if (!nccl(call.ncclGetUniqueId(&id)))
        return NULL;
    char *text = np_allocate(2 * sizeof id + 1, 1);
    for (size_t i = 0; i < sizeof id; i++)
        snprintf(text + 2 * i, 3, "%02x", (unsigned char)id.internal[i]);
    return text;
}

bool np_library_begin(void)
{
    return nccl(call.ncclGroupStart());
}

bool np_library_end(void)
{
    return nccl(call.ncclGroupEnd());
}

np_group *np_group_join(const np_task *task)
{
    ncclUniqueId id;
    snprintf(failure, sizeof failure, "the other end gave no ticket");
    if (strlen(task->ticket) != 2 * sizeof id)
        return NULL;
    for (size_t i = 0; i < sizeof id; i++)
        id.internal[i] =
            (char)strtol((char[]){task->ticket[2 * i], task->ticket[2 * i + 1], '\0'}, NULL, 16);
    np_group *group = np_allocate(1, sizeof *group);
    if (cuda(call.cuStreamCreate(&group->stream, CU_STREAM_NON_BLOCKING)) &&
        nccl(call.ncclCommInitRank(&group->communicator, (int)task->ranks, id, (int)task->rank)))
        return group;
    np_group_leave(group);
    return NULL;
}

void np_group_leave(np_group *group)
{
    if (group == NULL)
        return;
    if (group->communicator != NULL)
        call.ncclCommAbort(group->communicator);
    if (group->stream != NULL)
        call.cuStreamDestroy(group->stream);
    if (group->buffers != 0)
        call.cuMemFree(group->buffers);
    free(group);
}

/* Like np_channel_poll, given what CUDA says of a stream or an event. */
static int state_of(const np_group *group, CUresult status)
{
    if (status != CUDA_ERROR_NOT_READY)
        return cuda(status) ? 1 : -1;
    ncclResult_t trouble = ncclSuccess;
    return nccl(call.ncclCommGetAsyncError(group->communicator, &trouble)) && nccl(trouble) ? 0
                                                                                            : -1;
}

static size_t bytes_of(const np_exchange *x)
{
    return x->part * x->ranks * sizeof(float);
}

static bool upload(void *self, const np_exchange *x)
{
    np_group *group = self;
    np_control_promise(np_library_patience_seconds);
    if (group->buffer_bytes < 2 * bytes_of(x)) {
        if (group->buffers != 0)
            call.cuMemFree(group->buffers);
        group->buffers = group->buffer_bytes = 0;
        if (!cuda(call.cuMemAlloc(&group->buffers, 2 * bytes_of(x))))
            return false;
        group->buffer_bytes = 2 * bytes_of(x);
    }
    /* A copy from pageable memory may return before it has landed. */
    return cuda(call.cuMemcpyHtoD(group->buffers, x->in, bytes_of(x))) &&
           cuda(call.cuMemcpyHtoD(group->buffers + bytes_of(x), x->out, bytes_of(x))) &&
           cuda(call.cuCtxSynchronize());
}

static bool download(void *self, const np_exchange *x)
{
    return cuda(call.cuMemcpyDtoH(x->out, ((np_group *)self)->buffers + bytes_of(x), bytes_of(x)));
}

static bool trade(const np_group *group, const float *in, uint32_t to, float *out, uint32_t from,
                  size_t count)
{
    return nccl(call.ncclSend(in, count, ncclFloat, (int)to, group->communicator, group->stream)) &&
           nccl(
               call.ncclRecv(out, count, ncclFloat, (int)from, group->communicator, group->stream));
}

static bool enqueue(const np_group *group, const np_exchange *x)
{
    float *in = (float *)group->buffers, *out = in + x->part * x->ranks;
    ncclComm_t all = group->communicator;
    bool queued = true;
    switch (x->kind) {
    case NP_TIME_ALL_REDUCE:
        return nccl(call.ncclAllReduce(in, out, x->part * x->ranks, ncclFloat, ncclSum, all,
                                       group->stream));
    case NP_TIME_ALL_GATHER:
        return nccl(call.ncclAllGather(in, out, x->part, ncclFloat, all, group->stream));
    case NP_TIME_REDUCE_SCATTER:
        return nccl(
            call.ncclReduceScatter(in, out, x->part, ncclFloat, ncclSum, all, group->stream));
    case NP_TIME_ALL_TO_ALL:
        for (uint32_t peer = 0; queued && peer < x->ranks; peer++)
            queued = trade(group, in + peer * x->part, peer, out + peer * x->part, peer, x->part);
        return queued;
    default:
        return trade(group, in, (x->rank + 1) % x->ranks, out, (x->rank + x->ranks - 1) % x->ranks,
                     x->part * x->ranks);
    }
}

static bool run_collective(void *self, const np_exchange *x)
{
    const np_group *group = self;
    np_control_promise(np_library_patience_seconds);
    if (!np_library_begin())
        return false;
    bool queued = enqueue(group, x);
    if (!np_library_end() || !queued)
        return false;
    int state = 0;
    while ((state = state_of(group, call.cuStreamQuery(group->stream))) == 0)
        sched_yield();
    return state > 0;
}

const np_exchanger np_group_exchanger = {run_collective, upload, download};

np_channel *np_channel_open(np_group *group, const np_task *task)
{
    np_channel *channel = np_allocate(1, sizeof *channel);
    *channel = (np_channel){group, (int)task->peer_rank};
    for (int i = 0; i < NP_CHANNEL_DEPTH; i++) {
        if (!cuda(call.cuEventCreate(&channel->events[i], CU_EVENT_DISABLE_TIMING))) {
            np_channel_close(channel);
            return NULL;
        }
    }
    return channel;
}

/* An event can follow a message only once its batch has ended, so that is done late. */
static bool mark_posted(np_channel *channel)
{
    for (; channel->marked < channel->posted; channel->marked++)
        if (!cuda(call.cuEventRecord(channel->events[channel->marked % NP_CHANNEL_DEPTH],
                                     channel->group->stream)))
            return false;
    return true;
}

bool np_channel_post(np_channel *channel, bool send, size_t bytes)
{
    const np_group *group = channel->group;
    if (!mark_posted(channel))
        return false;
    channel->posted++;
    return nccl(send ? call.ncclSend((void *)outgoing, bytes, ncclChar, channel->peer,
                                     group->communicator, group->stream)
                     : call.ncclRecv((void *)incoming, bytes, ncclChar, channel->peer,
                                     group->communicator, group->stream));
}

int np_channel_poll(np_channel *channel)
{
    if (!mark_posted(channel))
        return -1;
    int state = state_of(channel->group,
                         call.cuEventQuery(channel->events[channel->ended % NP_CHANNEL_DEPTH]));
    channel->ended += state > 0;
    return state;
}

/* NCCL keeps its own window, and gives no way to time the way back beside a flow. */
double np_channel_delay_back(np_channel *channel, bool send)
{
    (void)channel;
    (void)send;
    return 0;
}

/* Leaving the flow's own group aborts what is under way. */
bool np_channel_wind_down(np_channel *channel, bool send)
{
    (void)channel;
    (void)send;
    return true;
}

void np_channel_close(np_channel *channel)
{
    for (int i = 0; channel != NULL && i < NP_CHANNEL_DEPTH; i++)
        if (channel->events[i] != NULL)
            call.cuEventDestroy(channel->events[i]);
    free(channel);
}
