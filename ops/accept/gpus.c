/* Holds hosts' GPUs against the promise and against each other, by what nvidia-smi says. */
#include "matrix/readings.h"
#include "ops/accept/steps.h"
#include <math.h>
#include <string.h>

bool np_has_gpus(const np_snapshot *hosts)
{
    for (uint32_t host = 0; host < hosts->hosts->len; host++)
        if (np_snapshot_host(hosts, host)->gpu_count > 0)
            return true;
    return false;
}

static void blame(np_acceptance *self, np_criterion *criterion, np_grade grade, uint32_t host,
                  char *text, const char *command)
{
    np_criterion_fault(
        self, criterion,
        (np_shortcoming){grade, host, NP_NONE, text, np_reproduce_on(self, host, "%s", command)},
        NP_UNHEALTHY);
}

static bool is_model(const char *model, const char *promised)
{
    g_autofree char *whole = g_ascii_strdown(model ?: "", -1),
                    *part = g_ascii_strdown(promised, -1);
    g_strdelimit(whole, "-_", ' ');
    return strstr(whole, g_strdelimit(part, "-_", ' ')) != NULL;
}

static bool answers(const np_acceptance *self, uint32_t host)
{
    return np_snapshot_host(self->snapshot, host)->health != NP_UNREACHABLE;
}

static void judge_inventory(np_acceptance *self)
{
    const np_accept_request *asked = self->request;
    uint32_t count = self->snapshot->hosts->len;
    np_criterion *criterion = np_criterion_add(self, "gpus", true);
    if (!np_has_gpus(self->snapshot)) {
        np_criterion_say(criterion, NP_UNKNOWN,
                         "nvidia-smi shows none on any host, or is not there");
        return;
    }
    g_autofree double *counts = g_new(double, count), *sizes = g_new(double, count);
    for (uint32_t index = 0; index < count; index++) {
        const np_host *host = np_snapshot_host(self->snapshot, index);
        counts[index] = answers(self, index) ? (double)host->gpu_count : NAN;
        sizes[index] = host->gpu_count > 0 ? host->gpus[0].memory_bytes : NAN;
    }
    double due = asked->gpus > 0 ? asked->gpus : np_usual_value(counts, count);
    double memory = np_usual_value(sizes, count);
    for (uint32_t index = 0; index < count; index++) {
        const np_host *host = np_snapshot_host(self->snapshot, index);
        char *text = NULL;
        if (answers(self, index) && host->gpu_count < due)
            text = g_strdup_printf("shows %u of %.0f GPUs", host->gpu_count, due);
        for (const np_gpu *gpu = host->gpus; text == NULL && gpu != host->gpus + host->gpu_count;
             gpu++)
            if (asked->gpu != NULL && !is_model(gpu->model, asked->gpu))
                text = g_strdup_printf("has a GPU of the model %s, where %s was promised",
                                       gpu->model ?: "unknown", asked->gpu);
            else if (gpu->memory_bytes < NP_SLOW_SHARE * memory)
                text = g_strdup_printf("has a GPU of %s, where %s is usual",
                                       np_quantity(gpu->memory_bytes, NP_BYTES).text,
                                       np_quantity(memory, NP_BYTES).text);
        if (text != NULL)
            blame(self, criterion, NP_FAIL, index, text,
                  "nvidia-smi --query-gpu=name,memory.total --format=csv");
    }
    np_criterion_say(criterion, NP_PASS, "each host is to have %.0f%s%s", due,
                     asked->gpu != NULL ? " of the model " : "", asked->gpu ?: "");
}

static double usual_lanes(const np_acceptance *self)
{
    g_autoptr(GArray) lanes = g_array_new(false, false, sizeof(double));
    for (uint32_t host = 0; host < self->snapshot->hosts->len; host++)
        for (uint32_t gpu = 0; gpu < np_snapshot_host(self->snapshot, host)->gpu_count; gpu++)
            g_array_append_vals(
                lanes, &(double){np_gpu_reading(self->heated, host, gpu, NP_READING_GPU_LANES)}, 1);
    return np_usual_value((double *)lanes->data, lanes->len);
}

/* Returns whether its ECC errors are known. */
static bool judge_gpu(np_acceptance *self, np_criterion *criterion, uint32_t host, uint32_t gpu,
                      double due_lanes)
{
    double errors = np_gpu_reading(self->heated, host, gpu, NP_READING_GPU_ECC_ERRORS);
    double lanes = np_gpu_reading(self->heated, host, gpu, NP_READING_GPU_LANES);
    double nvlink = np_gpu_reading(self->heated, host, gpu, NP_READING_NVLINK_ERRORS) -
                    np_gpu_reading(self->before, host, gpu, NP_READING_NVLINK_ERRORS);
    if (errors > 0)
        blame(self, criterion, NP_FAIL, host,
              g_strdup_printf("has %.0f uncorrected ECC errors on GPU %u", errors, gpu),
              "nvidia-smi -q -d ECC");
    if (lanes < due_lanes &&
        np_gpu_reading(self->before, host, gpu, NP_READING_GPU_LANES) < due_lanes)
        blame(self, criterion, NP_FAIL, host,
              g_strdup_printf("runs GPU %u on %g PCIe lanes, where %g is usual", gpu, lanes,
                              due_lanes),
              "nvidia-smi --query-gpu=index,pcie.link.width.current --format=csv");
    if (nvlink > 0)
        blame(self, criterion, NP_REMARK, host,
              g_strdup_printf("counted %.0f NVLink errors on GPU %u", nvlink, gpu),
              "nvidia-smi nvlink -e");
    return !isnan(errors);
}

static void judge_health(np_acceptance *self)
{
    np_criterion *criterion = np_criterion_add(self, "gpu-health", false);
    double lanes = usual_lanes(self);
    uint32_t gpus = 0, known = 0;
    for (uint32_t host = 0; host < self->snapshot->hosts->len; host++)
        for (uint32_t gpu = 0; gpu < np_snapshot_host(self->snapshot, host)->gpu_count;
             gpu++, gpus++)
            known += judge_gpu(self, criterion, host, gpu, lanes);
    np_criterion_say(criterion, known == gpus ? NP_PASS : NP_UNKNOWN,
                     "%u of %u GPUs reported their ECC errors", known, gpus);
}

/* One from before the test may have been mended by a reset since. */
static void judge_xids(np_acceptance *self)
{
    np_criterion *criterion = np_criterion_add(self, "xids", false);
    uint32_t hosts = 0, known = 0;
    for (uint32_t host = 0; host < self->snapshot->hosts->len; host++) {
        double count = np_inspected(self->heated, host, NULL, NP_READING_XIDS);
        double fresh = count - np_inspected(self->before, host, NULL, NP_READING_XIDS);
        hosts += np_snapshot_host(self->snapshot, host)->gpu_count > 0;
        known += !isnan(count);
        if (count > 0)
            blame(self, criterion, fresh > 0 ? NP_FAIL : NP_REMARK, host,
                  g_strdup_printf("logged Xids of hardware faults %s the test: %.0f",
                                  fresh > 0 ? "during" : "before", fresh > 0 ? fresh : count),
                  "dmesg | grep Xid");
    }
    np_criterion_say(criterion, known >= hosts ? NP_PASS : NP_UNKNOWN,
                     "the kernel's log could be read on %u of %u hosts", known, hosts);
}

static void judge_gpudirect(np_acceptance *self)
{
    np_criterion *criterion = np_criterion_add(self, "gpudirect", false);
    uint32_t on = 0, count = self->snapshot->hosts->len;
    for (uint32_t host = 0; host < count; host++)
        on += g_strcmp0(
                  np_pairs_get(&np_snapshot_host(self->snapshot, host)->facts, NP_FACT_GPUDIRECT),
                  "on") == 0;
    for (uint32_t host = 0; host < count; host++)
        if (g_strcmp0(
                np_pairs_get(&np_snapshot_host(self->snapshot, host)->facts, NP_FACT_GPUDIRECT),
                "off") == 0)
            blame(self, criterion, on > 0 ? NP_FAIL : NP_REMARK, host,
                  g_strdup("sends through host memory, without GPUDirect RDMA"),
                  "lsmod | grep peermem; lspci -vv | grep ACSCtl");
    np_criterion_say(criterion, on + criterion->faults->len == count ? NP_PASS : NP_UNKNOWN,
                     "NCCL was seen to use it on %u of %u hosts", on, count);
}

void np_judge_gpus(np_acceptance *self)
{
    if (np_has_gpus(self->snapshot) || self->request->gpus > 0 || self->request->gpu != NULL)
        judge_inventory(self);
    if (!np_has_gpus(self->snapshot))
        return;
    judge_health(self);
    judge_xids(self);
    if (!g_str_equal(self->transport, "tcp"))
        judge_gpudirect(self);
}
