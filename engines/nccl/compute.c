/* Multiplies a matrix by itself on the tensor cores, and in turn adds the product to a sum and
 * takes it away. Its values are small whole numbers, so no rounding occurs. The sum therefore ends
 * at zero, and an error in any one product stays in it. */
#include "engines/nccl/compute.h"

#include "engines/nccl/calls.h"
#include "engines/timing.h"
#include "prober/wire/system.h"
#include <stdatomic.h>
#include <stdlib.h>

#define SIDE 4096 /* which keeps an H100 busy for 0.2 ms */
#define VALUES ((size_t)SIDE * SIDE)
#define PART_VALUES (VALUES / 64) /* that are copied at once */
#define BATCH 32                  /* products between two waits; an even number */
#define WINDOW_SECONDS 0.5
#define FINISH_SECONDS 60

static struct {
    np_gpu_calls call;
    void *blas;
    CUdeviceptr matrix, sum;
    pthread_t thread;
    atomic_bool ending;
    bool loaded;
    const char *failure;
    double teraflops; /* of the last window, when the GPU is at its hottest */
    size_t wrong_values;
} test;

static bool cuda(CUresult status)
{
    const char *text = NULL;
    if (status != CUDA_SUCCESS) {
        test.call.cuGetErrorString(status, &text);
        test.failure = np_format("CUDA error %d: %s", status, text ?: "unknown error");
    }
    return status == CUDA_SUCCESS;
}

static bool blas(int status)
{
    if (status != 0)
        test.failure = np_format("cuBLAS error %d", status);
    return status == 0;
}

/* From 8 to 15 in size, with any sign. SIDE squares of those fit the 24 bits of a float. */
static bool fill_matrix(void)
{
    enum { EIGHT = 0x4800, UNITS = 0x0380, SIGN = 0x8000 }; /* in the bits of a half */
    uint16_t *part = np_allocate(PART_VALUES, sizeof *part);
    uint64_t state = 1;
    bool copied = true;
    for (size_t at = 0; copied && at < VALUES; at += PART_VALUES) {
        for (size_t i = 0; i < PART_VALUES; i++) {
            state = state * 6364136223846793005U + 1; /* Knuth's multiplier */
            part[i] = EIGHT | (state >> 48 & (SIGN | UNITS));
        }
        copied = cuda(test.call.cuMemcpyHtoD(test.matrix + at * sizeof *part, part,
                                             PART_VALUES * sizeof *part));
    }
    free(part);
    return copied;
}

static bool run_batch(bool first)
{
    bool queued = true;
    for (int i = 0; queued && i < BATCH; i++) {
        float sign = i % 2 == 0 ? 1 : -1, kept = first && i == 0 ? 0 : 1;
        queued = blas(test.call.cublasGemmEx(
            test.blas, NP_BLAS_TRANSPOSED, NP_BLAS_AS_IS, SIDE, SIDE, SIDE, &sign,
            (void *)test.matrix, NP_BLAS_HALF, SIDE, (void *)test.matrix, NP_BLAS_HALF, SIDE, &kept,
            (void *)test.sum, NP_BLAS_FLOAT, SIDE, NP_BLAS_SUMS_IN_FLOATS, NP_BLAS_ANY_ALGORITHM));
    }
    return queued && cuda(test.call.cuCtxSynchronize());
}

static void count_wrong_values(void)
{
    float *part = np_allocate(PART_VALUES, sizeof *part);
    for (size_t at = 0; test.failure == NULL && at < VALUES; at += PART_VALUES)
        if (cuda(test.call.cuMemcpyDtoH(part, test.sum + at * sizeof *part,
                                        PART_VALUES * sizeof *part)))
            for (size_t i = 0; i < PART_VALUES; i++)
                test.wrong_values += part[i] != 0;
    free(part);
}

static void *keep_loaded(void *context)
{
    cuda(test.call.cuCtxSetCurrent(context));
    while (test.failure == NULL && (!test.ending || test.teraflops == 0)) {
        double started = np_now(), products = 0;
        while (np_now() < started + WINDOW_SECONDS && run_batch(false))
            products += BATCH;
        test.teraflops = products * 2 * SIDE * VALUES * 1e-12 / (np_now() - started);
    }
    count_wrong_values();
    return NULL;
}

void np_compute_start(uint32_t gpu, np_facts *facts)
{
    const np_gpu_calls *call = &test.call;
    CUdevice device = 0;
    CUcontext context = NULL;
    test.failure = np_blas_calls_load(&test.call);
    test.loaded = test.failure == NULL && cuda(call->cuInit(0)) &&
                  cuda(call->cuDeviceGet(&device, (int)gpu)) &&
                  cuda(call->cuDevicePrimaryCtxRetain(&context, device)) &&
                  cuda(call->cuCtxSetCurrent(context)) &&
                  cuda(call->cuMemAlloc(&test.matrix, VALUES * sizeof(uint16_t))) &&
                  cuda(call->cuMemAlloc(&test.sum, VALUES * sizeof(float))) && fill_matrix() &&
                  blas(call->cublasCreate_v2(&test.blas)) && run_batch(true) &&
                  pthread_create(&test.thread, NULL, keep_loaded, context) == 0;
    if (test.loaded)
        np_facts_add(facts, "", "loaded", "yes");
}

void np_compute_finish(np_facts *facts)
{
    np_control_promise(FINISH_SECONDS);
    if (test.loaded && !atomic_exchange(&test.ending, true))
        pthread_join(test.thread, NULL);
    if (test.loaded)
        np_facts_add(facts, "", "loaded", "yes");
    if (!test.loaded || test.failure != NULL) {
        np_facts_add(facts, "", "compute-failure", "%s", test.failure ?: "no thread can start");
        return;
    }
    np_facts_add(facts, "", "teraflops", "%.6g", test.teraflops);
    np_facts_add(facts, "", "wrong-values", "%zu", test.wrong_values);
}
