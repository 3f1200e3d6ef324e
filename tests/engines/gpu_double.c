/* A TEST DOUBLE for NCCL and CUDA's driver. It is neither: device memory is host memory, messages
 * are empty files in a folder, and each takes as long as a made-up link would. It shows that the
 * engine's control flow and failures work, and says nothing about any real network.
 *
 * DOUBLE_FOLDER    where ranks meet
 * DOUBLE_GBIT      the rate of each GPU's link, with commas between
 * DOUBLE_NETWORK   what the log calls the network
 * DOUBLE_FAULT     "init", "wrong", "slow", "shared" (each GPU uses both NICs) or "hang" (on the
 * first large send, if FOLDER/hang exists) */
#include <cuda.h>
#include <fcntl.h>
#include <math.h>
#include <nccl.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define MAX_RANKS 64
#define MAX_QUEUED 256
#define MAX_COMMS 4096

struct ncclComm {
    char name[40];
    int rank, ranks;
    unsigned sent[MAX_RANKS], received[MAX_RANKS];
    CUstream stream;    /* of its last receive */
    atomic_bool blocks; /* it has received, and is not aborted */
};

typedef struct {
    char path[256];
    double arrives; /* 0 until the sender has said */
} awaited;

struct CUstream_st {
    awaited queue[MAX_QUEUED];
    unsigned queued, ended;
    double busy_until;
};

struct CUevent_st {
    CUstream stream;
    unsigned after;
};

static int gpu;
static ncclComm_t made_comms[MAX_COMMS];
static int comm_count;

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static const char *setting(const char *name, const char *fallback)
{
    return getenv(name) != NULL ? getenv(name) : fallback;
}

static bool has_fault(const char *name)
{
    return strcmp(setting("DOUBLE_FAULT", ""), name) == 0;
}

static double link_gbit(void)
{
    char *rest = (char *)setting("DOUBLE_GBIT", "10");
    double gbit = strtod(rest, &rest);
    for (int i = 0; i < gpu && *rest == ','; i++)
        gbit = strtod(rest + 1, &rest);
    return gbit;
}

static void log_line(const char *line, const char *more)
{
    FILE *log = fopen(setting("NCCL_DEBUG_FILE", "/dev/null"), "a");
    fprintf(log, "host:1:1 [0] %s%s\n", line, more);
    fclose(log);
}

static CUresult reached(CUstream stream, unsigned count)
{
    for (; stream->ended < count; stream->ended++) {
        awaited *next = &stream->queue[stream->ended % MAX_QUEUED];
        char text[64] = "";
        if (next->arrives == 0 && readlink(next->path, text, sizeof text - 1) > 0) {
            next->arrives = strtod(text, NULL);
            unlink(next->path);
        }
        if (next->arrives == 0 || now() < next->arrives)
            return CUDA_ERROR_NOT_READY;
    }
    return CUDA_SUCCESS;
}

static awaited *enqueue(CUstream stream, double seconds)
{
    awaited *next = &stream->queue[stream->queued++ % MAX_QUEUED];
    stream->busy_until = fmax(stream->busy_until, now()) + seconds;
    *next = (awaited){.arrives = stream->busy_until};
    return next;
}

static void name_message(char path[256], ncclComm_t comm, int from, int to, unsigned number)
{
    snprintf(path, 256, "%s/%s-%d-%d-%u", setting("DOUBLE_FOLDER", "."), comm->name, from, to,
             number);
}

#pragma GCC diagnostic ignored "-Wunused-parameter"
#pragma GCC diagnostic ignored "-Wmissing-prototypes"
/* NOLINTBEGIN(misc-unused-parameters,readability-inconsistent-declaration-parameter-name) */

#define CUDA_CALL(name, parameters, ...)                                                           \
    CUresult name parameters                                                                       \
    {                                                                                              \
        __VA_ARGS__;                                                                               \
        return CUDA_SUCCESS;                                                                       \
    }

/* clang-format off */
CUDA_CALL(cuInit, (unsigned flags), if (has_fault("init")) return CUDA_ERROR_NO_DEVICE)
CUDA_CALL(cuGetErrorString, (CUresult error, const char **text), *text = "the double has no GPU")
CUDA_CALL(cuDeviceGet, (CUdevice *device, int ordinal), *device = gpu = ordinal)
CUDA_CALL(cuDevicePrimaryCtxRetain, (CUcontext *context, CUdevice device), *context = NULL)
CUDA_CALL(cuCtxSetCurrent, (CUcontext context), (void)0)
CUDA_CALL(cuCtxSynchronize, (void), (void)0)
CUDA_CALL(cuMemAlloc, (CUdeviceptr *at, size_t size), *at = (CUdeviceptr)calloc(size, 1))
CUDA_CALL(cuMemFree, (CUdeviceptr at), free((void *)at))
CUDA_CALL(cuMemcpyHtoD, (CUdeviceptr to, const void *from, size_t size), memcpy((void *)to, from, size))
CUDA_CALL(cuMemcpyDtoH, (void *to, CUdeviceptr from, size_t size), memcpy(to, (void *)from, size))
CUDA_CALL(cuStreamCreate, (CUstream *stream, unsigned flags), *stream = calloc(1, sizeof **stream))
CUDA_CALL(cuStreamDestroy, (CUstream stream), free(stream))
CUDA_CALL(cuStreamQuery, (CUstream stream), return reached(stream, stream->queued))
CUDA_CALL(cuEventCreate, (CUevent *event, unsigned flags), *event = calloc(1, sizeof **event))
CUDA_CALL(cuEventDestroy, (CUevent event), free(event))
CUDA_CALL(cuEventRecord, (CUevent event, CUstream stream), *event = (struct CUevent_st){stream, stream->queued})
CUDA_CALL(cuEventQuery, (CUevent event), return reached(event->stream, event->after))

ncclResult_t ncclGetVersion(int *version) { *version = 29901; return ncclSuccess; }
const char *ncclGetErrorString(ncclResult_t result) { return "the double failed"; }
ncclResult_t ncclGroupStart(void) { return ncclSuccess; }
ncclResult_t ncclGroupEnd(void) { return ncclSuccess; }
/* clang-format on */

ncclResult_t ncclGetUniqueId(ncclUniqueId *id)
{
    static unsigned made;
    *id = (ncclUniqueId){0};
    snprintf(id->internal, 40, "%d.%u", getpid(), made++);
    return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t *comm, int ranks, ncclUniqueId id, int rank)
{
    const char *network = setting("DOUBLE_NETWORK", setting("NCCL_NET", "IB"));
    if (strcmp(network, "Socket") == 0)
        log_line("NCCL INFO NET/IB : ", "No device found.");
    log_line("NCCL INFO Using network ", network);
    if (strcmp(network, "Socket") != 0) {
        log_line("NCCL INFO NET/IB : GPU Direct RDMA Enabled for HCA 0 ", "'mlx5_1'");
        log_line("NCCL INFO NET/IB : GPU Direct RDMA Enabled for HCA 1 ", "'mlx5_0'");
    }
    *comm = made_comms[comm_count++ % MAX_COMMS] = calloc(1, sizeof **comm);
    memcpy((*comm)->name, id.internal, sizeof(*comm)->name);
    (*comm)->rank = rank;
    (*comm)->ranks = ranks;
    return ranks <= MAX_RANKS ? ncclSuccess : ncclInvalidArgument;
}

static void name_farewell(char path[256], ncclComm_t comm)
{
    name_message(path, comm, -1, -1, 0);
}

/* As on a GPU, it waits for the receives of other communicators, and the peer sees an error. */
ncclResult_t ncclCommAbort(ncclComm_t comm)
{
    char path[256];
    name_farewell(path, comm);
    close(creat(path, 0600));
    comm->blocks = false;
    for (int i = 0; i < comm_count && i < MAX_COMMS; i++)
        while (made_comms[i]->blocks &&
               made_comms[i]->stream->ended < made_comms[i]->stream->queued)
            usleep(1000);
    return ncclSuccess;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *error)
{
    char path[256];
    name_farewell(path, comm);
    *error = comm->ranks == 2 && access(path, F_OK) == 0 ? ncclRemoteError : ncclSuccess;
    return ncclSuccess;
}

ncclResult_t ncclSend(const void *buffer, size_t count, ncclDataType_t type, int peer,
                      ncclComm_t comm, cudaStream_t stream)
{
    char path[256], arrives[64];
    snprintf(path, sizeof path, "%s/hang", setting("DOUBLE_FOLDER", "."));
    if (has_fault("hang") && count > 1024 && unlink(path) == 0) {
        stream->busy_until = INFINITY;
    }
    for (int device = 0; device < 2 && comm->sent[peer] == 0; device++)
        if (device == gpu || has_fault("shared"))
            log_line("NCCL INFO Channel 00/1 : 0[0] -> 1[0] [send] via NET/IB/",
                     device == 0 ? "0/GDRDMA" : "1/GDRDMA");
    name_message(path, comm, comm->rank, peer, comm->sent[peer]++);
    snprintf(arrives, sizeof arrives, "%.9f",
             enqueue(stream, (double)count * 8e-9 / link_gbit())->arrives);
    return symlink(arrives, path) == 0 ? ncclSuccess : ncclSystemError;
}

ncclResult_t ncclRecv(void *buffer, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream)
{
    awaited *next = &stream->queue[stream->queued++ % MAX_QUEUED];
    *next = (awaited){.arrives = 0};
    comm->stream = stream;
    comm->blocks = true;
    name_message(next->path, comm, peer, comm->rank, comm->received[peer]++);
    return ncclSuccess;
}

/* No data travels. In the engine's pattern rank r's values are rank 0's, 3r places on, with a
 * period of 31, so each rank can work out the others'. */
static float value_of(ncclComm_t comm, const float *own, int rank, size_t index)
{
    return own[(index + 3 * (size_t)(rank + 31 * MAX_RANKS - comm->rank)) % 31];
}

static ncclResult_t reduce(const float *in, float *out, size_t first, size_t count, ncclComm_t comm,
                           CUstream stream)
{
    float sums[31] = {0};
    for (size_t i = 0; i < 31; i++)
        for (int rank = 0; rank < comm->ranks; rank++)
            sums[i] += value_of(comm, in, rank, i);
    /* Only the first call works, and the wait is long, so that a busy machine does not show. */
    for (size_t i = 0; i < count && out[count - 1] == 0; i++)
        out[i] = sums[(first + i) % 31] + (i == 0 && has_fault("wrong"));
    enqueue(stream, (count > 1 << 20 ? 0.2 : 0.001) * (has_fault("slow") ? 5 : 1));
    return ncclSuccess;
}

ncclResult_t ncclAllReduce(const void *in, void *out, size_t count, ncclDataType_t type,
                           ncclRedOp_t operation, ncclComm_t comm, cudaStream_t stream)
{
    return reduce(in, out, 0, count, comm, stream);
}

ncclResult_t ncclReduceScatter(const void *in, void *out, size_t count, ncclDataType_t type,
                               ncclRedOp_t operation, ncclComm_t comm, cudaStream_t stream)
{
    return reduce(in, out, (size_t)comm->rank * count, count, comm, stream);
}

ncclResult_t ncclAllGather(const void *in, void *out, size_t count, ncclDataType_t type,
                           ncclComm_t comm, cudaStream_t stream)
{
    for (size_t i = 0; i < count * (size_t)comm->ranks; i++)
        ((float *)out)[i] = value_of(comm, in, (int)(i / count), i % count);
    return ncclSuccess;
}

/* NOLINTEND(misc-unused-parameters,readability-inconsistent-declaration-parameter-name) */
