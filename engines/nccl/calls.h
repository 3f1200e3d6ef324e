/* The calls into NCCL, cuBLAS and CUDA's driver. They are looked up at run time, so that the engine
 * uses the job's own libraries, whatever their version. */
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
    /* As cublas_api.h has them since CUDA 11, so that building does not take it. */
    int (*cublasCreate_v2)(void **handle);
    int (*cublasGemmEx)(void *handle, int transpose_a, int transpose_b, int m, int n, int k,
                        const void *alpha, const void *a, int a_type, int a_rows, const void *b,
                        int b_type, int b_rows, const void *beta, void *c, int c_type, int c_rows,
                        int compute_type, int algorithm);
    const char *path; /* of NCCL or cuBLAS */
} np_gpu_calls;

enum { NP_BLAS_AS_IS = 0, NP_BLAS_TRANSPOSED = 1, NP_BLAS_ANY_ALGORITHM = -1 };
enum { NP_BLAS_FLOAT = 0, NP_BLAS_HALF = 2, NP_BLAS_SUMS_IN_FLOATS = 68 };

/* The driver's calls, with NCCL's or with cuBLAS's. Each returns what is missing, or NULL. */
const char *np_gpu_calls_load(np_gpu_calls *calls);
const char *np_blas_calls_load(np_gpu_calls *calls);
