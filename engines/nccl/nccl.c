/* The NCCL engine: sends, receives and collectives on one GPU's memory. */
#include "engines/nccl/calls.h"
#include "engines/nccl/compute.h"
#include "engines/nccl/log.h"
#include "engines/settings.h"
#include "engines/worker/library.h"
#include "prober/wire/system.h"
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DEPTH 4 /* kernels that wait take up the GPU's few queues */

const bool np_library_channels_are_independent = false;
const uint32_t np_library_depth = DEPTH;
const double np_library_patience_seconds = 60;

struct np_group {
    ncclComm_t communicator;
    CUstream stream;
    CUdeviceptr buffers; /* a collective's input, then its output */
    size_t buffer_bytes;
    pthread_t aborter;
    bool aborting;
};

struct np_channel {
    np_group *group;
    int peer;
    CUevent events[DEPTH];
    unsigned posted, marked, ended;
};

static np_gpu_calls call;
static char failure[512];
static CUcontext context;
static bool batching;
static CUdeviceptr outgoing, incoming;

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
                 np_nccl_last_warning());
    return status == ncclSuccess;
}

const char *np_library_failure(void)
{
    return failure;
}

bool np_library_find_agent(int argc, char **argv, int *in, int *out)
{
    snprintf(failure, sizeof failure, "there is no agent on standard input");
    return np_agent_is_parent(argc, argv, in, out);
}

/* Each GPU's traffic stays on its own NIC, in the group of all as in a pair, and spreads over as
 * many paths as the RDMA engine's. */
static void keep_to_rails(void)
{
    setenv("NCCL_PXN_DISABLE", "1", true);
    setenv("NCCL_CROSS_NIC", "1", true);
    np_nccl_default("NCCL_MNNVL_ENABLE", "0");
    np_nccl_default("NCCL_NETDEVS_POLICY", "MAX:1");
    np_nccl_default("NCCL_IB_QPS_PER_CONNECTION", "2");
}

/* NCCL's own choice may be a rail with no route, or a container's bridge. */
static void meet_on_proven_interface(void)
{
    const char *proven = getenv(NP_USE_INTERFACE);
    char *exact = np_format("=%s", proven ?: "");
    if (proven != NULL)
        np_nccl_default("NCCL_SOCKET_IFNAME", exact);
    free(exact);
}

bool np_library_start(const np_engine_start *start, np_facts *facts)
{
    setenv("CUDA_DEVICE_ORDER", "PCI_BUS_ID", true); /* as nvidia-smi numbers them */
    if (getenv(NP_USE_COMPUTE) != NULL) {
        np_compute_start(start->gpu, facts);
        return true;
    }
    np_nccl_log_capture();
    meet_on_proven_interface();
    if (getenv(NP_USE_AS_JOB) == NULL)
        keep_to_rails();
    /* Each flow has a communicator, and a receive that waits must not hold up another's send. */
    setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", true);
    setenv("NCCL_LAUNCH_ORDER_IMPLICIT", "0", true);
    setenv("NCCL_COMM_BLOCKING", "1", true);
    unsetenv("NCCL_COMM_ID");
    const char *missing = np_gpu_calls_load(&call);
    if (missing != NULL) {
        snprintf(failure, sizeof failure, "%s", missing);
        return false;
    }
    CUdevice device = 0;
    return cuda(call.cuInit(0)) && cuda(call.cuDeviceGet(&device, (int)start->gpu)) &&
           cuda(call.cuDevicePrimaryCtxRetain(&context, device)) &&
           cuda(call.cuCtxSetCurrent(context)) &&
           cuda(call.cuMemAlloc(&outgoing, NP_MAX_MESSAGE_BYTES)) &&
           cuda(call.cuMemAlloc(&incoming, NP_MAX_MESSAGE_BYTES));
}

void np_library_describe(np_facts *facts)
{
    if (getenv(NP_USE_COMPUTE) != NULL) {
        np_compute_finish(facts);
        return;
    }
    int version = 0;
    call.ncclGetVersion(&version);
    int major = version < 10000 ? 1000 : 10000; /* the code grew a digit in 2.9 */
    np_facts_add(facts, "", "nccl-version", "%d.%d.%d", version / major, version % major / 100,
                 version % 100);
    np_facts_add(facts, "", "nccl-library", "%s", call.path);
    np_facts_add(facts, "", "nccl-settings", "interface %s, %ld queue pairs a connection",
                 np_nccl_setting("NCCL_SOCKET_IFNAME") ?: "of its own choice",
                 np_nccl_number("NCCL_IB_QPS_PER_CONNECTION", 1));
    np_nccl_log_describe(facts);
}

char *np_library_ticket(void)
{
    ncclUniqueId id;
    return nccl(call.ncclGetUniqueId(&id)) ? np_to_hex(&id, sizeof id) : NULL;
}

bool np_library_begin(void)
{
    return batching = nccl(call.ncclGroupStart());
}

bool np_library_end(void)
{
    batching = false;
    return nccl(call.ncclGroupEnd());
}

np_group *np_group_join(const np_task *task)
{
    ncclUniqueId id;
    snprintf(failure, sizeof failure, "the other end gave no ticket");
    if (!np_from_hex(task->ticket, &id, sizeof id))
        return NULL;
    np_nccl_log_mark();
    np_group *group = np_allocate(1, sizeof *group);
    if (cuda(call.cuStreamCreate(&group->stream, CU_STREAM_NON_BLOCKING)) &&
        nccl(call.ncclCommInitRank(&group->communicator, (int)task->ranks, id, (int)task->rank)))
        return group;
    np_group_leave(group);
    return NULL;
}

static void *abort_group(void *group)
{
    /* On a thread that has none, NCCL would make a context on GPU 0. */
    call.cuCtxSetCurrent(context);
    if (((np_group *)group)->communicator != NULL)
        call.ncclCommAbort(((np_group *)group)->communicator);
    return NULL;
}

/* An abort frees GPU memory, which waits for every kernel on the GPU, so one abort alone would wait
 * for ever on the receive of another group. */
bool np_group_interrupt(np_group *group)
{
    group->aborting = pthread_create(&group->aborter, NULL, abort_group, group) == 0;
    return true;
}

void np_group_leave(np_group *group)
{
    if (group == NULL)
        return;
    if (group->aborting)
        pthread_join(group->aborter, NULL);
    else
        abort_group(group);
    np_nccl_forget_warnings();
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
    for (int i = 0; i < DEPTH; i++) {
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
    for (; !batching && channel->marked < channel->posted; channel->marked++)
        if (!cuda(call.cuEventRecord(channel->events[channel->marked % DEPTH],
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
    int state =
        state_of(channel->group, call.cuEventQuery(channel->events[channel->ended % DEPTH]));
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

/* Interrupting the flow's own group aborts what is under way. */
bool np_channel_wind_down(np_channel *channel, bool send)
{
    (void)channel;
    (void)send;
    return true;
}

void np_channel_close(np_channel *channel)
{
    for (int i = 0; channel != NULL && i < DEPTH; i++)
        if (channel->events[i] != NULL)
            call.cuEventDestroy(channel->events[i]);
    free(channel);
}
