/* A TEST DOUBLE for NCCL, cuBLAS and CUDA's driver. Device memory is host memory, messages
 * are empty files in a folder, and each takes as long as a made-up link would. It shows that the
 * engine's control flow and failures work, and says nothing about any real network.
 *
 * Like NCCL, it blocks in ncclCommInitRank until every rank has come, and in the first send to a
 * peer or receive from one until that peer has made its own call. Calls in a group wait together,
 * at its end. A message that cannot pass stops its whole communicator with an error.
 *
 * DOUBLE_FOLDER    where ranks meet. A file "silent-HOST-GPU" there makes that port pass nothing
 * DOUBLE_HOST      this host's name
 * DOUBLE_GBIT      the rate of each GPU's link, with commas between
 * DOUBLE_NETWORK   what the log calls the network
 * DOUBLE_REDUCE    seconds that an all-reduce of more than a few values takes
 * DOUBLE_NAP       seconds that a fruitless query may sleep, so that many ranks share a processor
 * DOUBLE_TERAFLOPS the pace of matrix products
 * DOUBLE_FAULT     "init", "wrong", "slow", "shared" (each GPU uses both NICs), "miscalculates",
 *                  "indirect" (no GPUDirect), "hang" (on a large send, if FOLDER/hang exists) or
 *                  "crashes" (a matrix product kills the agent, as a loss of power would) */
#include <cuda.h>
#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <nccl.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define MAX_QUEUED 1024
#define MAX_COMMS 4096
#define MAX_DEVICES 8
#define CONNECT_SECONDS 0.01 /* the low end of what NCCL's users report for a first call */
#define ERROR_SECONDS 1.0    /* NCCL's retries take 30 */
#define NAP_MICROSECONDS 5000

typedef struct {
    unsigned sent, received;
    char port[48]; /* "HOST-GPU", once connected */
} peer_state;

struct ncclComm {
    char name[40];
    int rank, ranks;
    peer_state *peers;
    CUstream stream;    /* of its last receive */
    atomic_bool blocks; /* it has received, and is not aborted */
    double fails_at;    /* 0 while all is well */
};

typedef struct {
    enum { JOIN, SEND, RECEIVE } kind;
    int peer;
    ncclComm_t comm;
    size_t count;
    CUstream stream;
} operation;

static operation grouped[MAX_QUEUED];
static int group_size, group_depth;

typedef struct {
    char path[256];
    double arrives; /* 0 until the sender has said */
    ncclComm_t comm;
} awaited;

struct CUstream_st {
    awaited queue[MAX_QUEUED];
    unsigned queued, ended;
    double busy_until;
    unsigned asked_at; /* in `news` */
    CUstream next;
};

struct CUevent_st {
    CUstream stream;
    unsigned after;
};

static int gpu, bell; /* a named pipe, by which senders wake this rank */
static unsigned news;
static CUstream streams;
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
    return gbit * (has_fault("indirect") ? 0.4 : 1);
}

static void log_line(const char *line, const char *more)
{
    FILE *log = fopen(setting("NCCL_DEBUG_FILE", "/dev/null"), "a");
    fprintf(log, "host:1:1 [0] %s%s\n", line, more);
    fclose(log);
}

static bool has_failed(ncclComm_t comm)
{
    return comm != NULL && comm->fails_at > 0 && now() > comm->fails_at;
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
        if (next->arrives == 0 || now() < next->arrives || has_failed(next->comm))
            return CUDA_ERROR_NOT_READY;
    }
    return CUDA_SUCCESS;
}

static int open_bell(const char *port)
{
    char path[256];
    snprintf(path, sizeof path, "%s/bell-%s", setting("DOUBLE_FOLDER", "."), port);
    mkfifo(path, 0600);
    return open(path, O_RDWR | O_NONBLOCK | O_CLOEXEC);
}

static void ring(const char *port)
{
    static char last_port[48];
    static int last_bell = -1;
    if (last_bell < 0 || strcmp(port, last_port) != 0) {
        close(last_bell);
        last_bell = open_bell(port);
        snprintf(last_port, sizeof last_port, "%s", port);
    }
    if (write(last_bell, "x", 1) < 0 && errno != EAGAIN)
        abort();
}

static double longest_nap(void)
{
    return strtod(setting("DOUBLE_NAP", "0"), NULL);
}

/* Sleeps until any stream's next message is due, or a sender rings. */
static void nap(void)
{
    double seconds = longest_nap();
    for (CUstream stream = streams; stream != NULL; stream = stream->next) {
        double due = stream->queue[stream->ended % MAX_QUEUED].arrives;
        if (stream->ended < stream->queued && due > 0)
            seconds = fmin(seconds, fmax(due - now(), 0));
    }
    char rings[256];
    if (poll(&(struct pollfd){bell, POLLIN}, 1, (int)ceil(seconds * 1e3)) > 0 &&
        read(bell, rings, sizeof rings) < 0 && errno != EAGAIN)
        abort();
    news++;
}

/* A stream that is asked twice with no news between shows that the caller has nothing to do. */
static CUresult query(CUstream stream, unsigned count)
{
    if (reached(stream, count) == CUDA_SUCCESS) {
        news++;
        return CUDA_SUCCESS;
    }
    if (stream->asked_at == news)
        nap();
    stream->asked_at = news;
    return CUDA_ERROR_NOT_READY;
}

static CUstream make_stream(void)
{
    CUstream stream = calloc(1, sizeof *stream);
    stream->next = streams;
    return streams = stream;
}

static void destroy_stream(CUstream stream)
{
    CUstream *link = &streams;
    while (*link != stream)
        link = &(*link)->next;
    *link = stream->next;
    free(stream);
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
    snprintf(path, 256, "%s/%s/%d-%d-%u", setting("DOUBLE_FOLDER", "."), comm->name, from, to,
             number);
}

enum { JOINED = -2, SENDER_READY = -3, RECEIVER_READY = -4 }; /* in place of a message's number */

static void own_port(char port[48])
{
    snprintf(port, 48, "%s-%d", setting("DOUBLE_HOST", "host"), gpu);
}

static int take_gpu(int ordinal)
{
    char port[48];
    gpu = ordinal;
    own_port(port);
    bell = open_bell(port);
    return gpu;
}

static bool is_silent(const char *port)
{
    char path[256];
    snprintf(path, sizeof path, "%s/silent-%s", setting("DOUBLE_FOLDER", "."), port);
    return access(path, F_OK) == 0;
}

static bool connects(const operation *call)
{
    const peer_state *peer = &call->comm->peers[call->peer];
    return call->kind != JOIN && (call->kind == SEND ? peer->sent : peer->received) == 0;
}

static void announce(const operation *call)
{
    char path[256], port[48];
    own_port(port);
    if (call->kind == JOIN) {
        name_message(path, call->comm, 0, 0, (unsigned)JOINED);
        int fd = open(path, O_WRONLY | O_CREAT | O_APPEND, 0600);
        if (write(fd, "x", 1) != 1)
            abort();
        close(fd);
    } else if (connects(call)) {
        name_message(path, call->comm, call->comm->rank, call->peer,
                     (unsigned)(call->kind == SEND ? SENDER_READY : RECEIVER_READY));
        if (symlink(port, path) != 0 && errno != EEXIST)
            abort();
    }
}

static void await_others(const operation *call)
{
    char path[256], *port = call->comm->peers[call->peer].port;
    if (call->kind == JOIN) {
        name_message(path, call->comm, 0, 0, (unsigned)JOINED);
        for (struct stat came; stat(path, &came) != 0 || came.st_size < call->comm->ranks;)
            usleep(NAP_MICROSECONDS + (unsigned)(longest_nap() * 1e6) +
                   100 * (unsigned)call->comm->ranks);
    } else if (connects(call)) {
        name_message(path, call->comm, call->peer, call->comm->rank,
                     (unsigned)(call->kind == SEND ? RECEIVER_READY : SENDER_READY));
        while (readlink(path, port, sizeof call->comm->peers->port - 1) <= 0)
            usleep(NAP_MICROSECONDS + (unsigned)(longest_nap() * 1e6));
    }
}

static void log_connection(void)
{
    for (int device = 0; device < MAX_DEVICES; device++) {
        char path[32];
        snprintf(path, sizeof path, "%d%s", device, has_fault("indirect") ? "" : "/GDRDMA");
        if (device == gpu || (has_fault("shared") && device < 2))
            log_line("NCCL INFO Channel 00/1 : 0[0] -> 1[0] [send] via NET/IB/", path);
    }
}

static bool start_send(const operation *call)
{
    char path[256], arrives[64];
    snprintf(path, sizeof path, "%s/hang", setting("DOUBLE_FOLDER", "."));
    if (has_fault("hang") && call->count > 65536 && unlink(path) == 0)
        call->stream->busy_until = INFINITY;
    name_message(path, call->comm, call->comm->rank, call->peer,
                 call->comm->peers[call->peer].sent++);
    awaited *sent = enqueue(call->stream, (double)call->count * 8e-9 / link_gbit());
    sent->comm = call->comm;
    snprintf(arrives, sizeof arrives, "%.9f", sent->arrives);
    bool told = symlink(arrives, path) == 0;
    if (call->stream->ended + 1 == call->stream->queued)
        ring(call->comm->peers[call->peer].port);
    return told;
}

static bool start(const operation *call)
{
    char port[48];
    ncclComm_t comm = call->comm;
    peer_state *peer = &comm->peers[call->peer];
    if (call->kind == SEND && connects(call))
        log_connection();
    own_port(port);
    if (is_silent(port) || is_silent(peer->port)) {
        call->stream->busy_until = INFINITY;
        if (comm->fails_at == 0)
            log_line("NCCL WARN NET/IB: Got completion with status=12 from ", peer->port);
        comm->fails_at = comm->fails_at > 0 ? comm->fails_at : now() + ERROR_SECONDS;
    }
    if (call->kind == SEND)
        return start_send(call);
    awaited *next = &call->stream->queue[call->stream->queued++ % MAX_QUEUED];
    *next = (awaited){.comm = comm};
    comm->stream = call->stream;
    comm->blocks = true;
    name_message(next->path, comm, call->peer, comm->rank, peer->received++);
    return true;
}

static ncclResult_t run_group(void)
{
    bool connecting = false, started = true;
    for (int i = 0; i < group_size; i++) {
        announce(&grouped[i]);
        connecting |= connects(&grouped[i]);
    }
    for (int i = 0; i < group_size; i++)
        await_others(&grouped[i]);
    if (connecting)
        usleep((unsigned)(CONNECT_SECONDS * 1e6));
    for (int i = 0; i < group_size; i++)
        started &= grouped[i].kind == JOIN || start(&grouped[i]);
    group_size = 0;
    return started ? ncclSuccess : ncclSystemError;
}

static ncclResult_t submit(operation call)
{
    if (has_failed(call.comm))
        return ncclRemoteError;
    if (group_size == MAX_QUEUED)
        return ncclInternalError;
    grouped[group_size++] = call;
    return group_depth > 0 ? ncclSuccess : run_group();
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
CUDA_CALL(cuDeviceGet, (CUdevice *device, int ordinal), *device = take_gpu(ordinal))
CUDA_CALL(cuDevicePrimaryCtxRetain, (CUcontext *context, CUdevice device), *context = NULL)
CUDA_CALL(cuCtxSetCurrent, (CUcontext context), (void)0)
CUDA_CALL(cuCtxSynchronize, (void), (void)0)
CUDA_CALL(cuMemAlloc, (CUdeviceptr *at, size_t size), *at = (CUdeviceptr)calloc(size, 1))
CUDA_CALL(cuMemFree, (CUdeviceptr at), free((void *)at))
CUDA_CALL(cuMemcpyHtoD, (CUdeviceptr to, const void *from, size_t size), memcpy((void *)to, from, size))
CUDA_CALL(cuMemcpyDtoH, (void *to, CUdeviceptr from, size_t size), memcpy(to, (void *)from, size))
CUDA_CALL(cuStreamCreate, (CUstream *stream, unsigned flags), *stream = make_stream())
CUDA_CALL(cuStreamDestroy, (CUstream stream), destroy_stream(stream))
CUDA_CALL(cuStreamQuery, (CUstream stream), return query(stream, stream->queued))
CUDA_CALL(cuEventCreate, (CUevent *event, unsigned flags), *event = calloc(1, sizeof **event))
CUDA_CALL(cuEventDestroy, (CUevent event), free(event))
CUDA_CALL(cuEventRecord, (CUevent event, CUstream stream), *event = (struct CUevent_st){stream, stream->queued})
CUDA_CALL(cuEventQuery, (CUevent event), return query(event->stream, event->after))

ncclResult_t ncclGetVersion(int *version) { *version = 29901; return ncclSuccess; }
const char *ncclGetErrorString(ncclResult_t result) { return "the double failed"; }
ncclResult_t ncclGroupStart(void) { group_depth++; return ncclSuccess; }
ncclResult_t ncclGroupEnd(void) { return --group_depth > 0 ? ncclSuccess : run_group(); }
/* clang-format on */

int cublasCreate_v2(void **handle)
{
    return 0;
}

/* It multiplies nothing, which is right for products that cancel each other. The numbers are those
 * of cublas_api.h and library_types.h. */
int cublasGemmEx(void *handle, int transa, int transb, int m, int n, int k, const float *alpha,
                 const void *a, int a_type, int lda, const void *b, int b_type, int ldb,
                 const float *beta, float *c, int c_type, int ldc, int compute_type, int algorithm)
{
    enum { R_32F = 0, R_16F = 2, COMPUTE_32F = 68, STATUS_NOT_SUPPORTED = 15 };
    static float times_added;
    if (a_type != R_16F || b_type != R_16F || c_type != R_32F || compute_type != COMPUTE_32F)
        return STATUS_NOT_SUPPORTED;
    if (has_fault("crashes") && getppid() > 1) {
        kill(getppid(), SIGKILL);
        raise(SIGKILL);
    }
    times_added = *beta * times_added + *alpha;
    c[0] = times_added + (float)has_fault("miscalculates");
    usleep((useconds_t)(2e-6 * m * n * k / strtod(setting("DOUBLE_TERAFLOPS", "6"), NULL)));
    return 0;
}

ncclResult_t ncclGetUniqueId(ncclUniqueId *id)
{
    static unsigned made;
    *id = (ncclUniqueId){0};
    snprintf(id->internal, 40, "%d.%u", getpid(), made++);
    /* A folder of its own, or a thousand ranks would queue for the lock of one. */
    char path[256];
    snprintf(path, sizeof path, "%s/%s", setting("DOUBLE_FOLDER", "."), id->internal);
    return mkdir(path, 0700) == 0 || errno == EEXIST ? ncclSuccess : ncclSystemError;
}

ncclResult_t ncclCommInitRank(ncclComm_t *comm, int ranks, ncclUniqueId id, int rank)
{
    const char *network = setting("DOUBLE_NETWORK", setting("NCCL_NET", "IB"));
    if (strcmp(network, "Socket") == 0)
        log_line("NCCL INFO NET/IB : ", "No device found.");
    log_line("NCCL INFO Using network ", network);
    for (int device = 0; device < MAX_DEVICES && comm_count == 0 && strcmp(network, "Socket") != 0;
         device++) {
        char name[32];
        snprintf(name, sizeof name, "%d 'mlx5_%d'", device, device ^ 1);
        log_line("NCCL INFO NET/IB : GPU Direct RDMA Enabled for HCA ", name);
    }
    *comm = made_comms[comm_count++ % MAX_COMMS] = calloc(1, sizeof **comm);
    memcpy((*comm)->name, id.internal, sizeof(*comm)->name);
    (*comm)->rank = rank;
    (*comm)->ranks = ranks;
    (*comm)->peers = calloc((size_t)ranks, sizeof(peer_state));
    return submit((operation){JOIN, 0, *comm});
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
    *error = has_failed(comm) || (comm->ranks == 2 && access(path, F_OK) == 0) ? ncclRemoteError
                                                                               : ncclSuccess;
    return ncclSuccess;
}

ncclResult_t ncclSend(const void *buffer, size_t count, ncclDataType_t type, int peer,
                      ncclComm_t comm, cudaStream_t stream)
{
    return submit((operation){SEND, peer, comm, count, stream});
}

ncclResult_t ncclRecv(void *buffer, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream)
{
    return submit((operation){RECEIVE, peer, comm, count, stream});
}

/* No data travels. In the engine's pattern rank r's values are rank 0's, 3r places on, with a
 * period of 31, so each rank can work out the others'. */
static float value_of(ncclComm_t comm, const float *own, int rank, size_t index)
{
    return own[(index + 3 * (size_t)(rank + 31 * comm->ranks - comm->rank)) % 31];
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
    enqueue(stream, (count > 1 << 12 ? strtod(setting("DOUBLE_REDUCE", "0.2"), NULL) : 0.001) *
                        (has_fault("slow") ? 5 : 1));
    return ncclSuccess;
}

ncclResult_t ncclAllReduce(const void *in, void *out, size_t count, ncclDataType_t type,
                           ncclRedOp_t how, ncclComm_t comm, cudaStream_t stream)
{
    return reduce(in, out, 0, count, comm, stream);
}

ncclResult_t ncclReduceScatter(const void *in, void *out, size_t count, ncclDataType_t type,
                               ncclRedOp_t how, ncclComm_t comm, cudaStream_t stream)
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
