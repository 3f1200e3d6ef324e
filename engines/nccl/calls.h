/* The calls into NCCL and CUDA's driver. They are looked up at run time, so that the engine uses
 * the job's own libraries, whatever their version. */
#pragma once

#include <cuda.h>
#include <nccl.h>
#include <stdbool.h>

/* clang-format off */
#define NP_CUDA_CALLS(X)                                                                           \
    X(cuInit) X(cuGetErrorString) X(cuDeviceGet) X(cuDevicePrimaryCtxRetain) X(cuCtxSetCurrent)    \
    X(cuCtxSynchronize) X(cuMemAlloc) X(cuMemFree) X(cuMemcpyHtoD) X(cuMemcpyDtoH)                 \
    X(cuStreamCreate) X(cuStreamDestroy) X(cuStreamQuery) X(cuEventCreate) X(cuEventDestroy)       \
    X(cuEventRecord) X(cuEventQuery)

#define NP_NCCL_CALLS(X)                                                                           \
    X(ncclGetVersion) X(ncclGetErrorString) X(ncclGetUniqueId) X(ncclCommInitRank)                 \
    X(ncclCommAbort) X(ncclCommGetAsyncError) X(ncclGroupStart) X(ncclGroupEnd) X(ncclSend)        \
    X(ncclRecv) X(ncclAllReduce) X(ncclAllGather) X(ncclReduceScatter)
/* clang-format on */

#define NP_DECLARE_CALL(name) __typeof__(name) *(name);
typedef struct {
    NP_CUDA_CALLS(NP_DECLARE_CALL)
    NP_NCCL_CALLS(NP_DECLARE_CALL)
    char *path; /* of NCCL */
} np_gpu_calls;

/* Returns what is missing, or NULL. */
const char *np_gpu_calls_load(np_gpu_calls *calls);
