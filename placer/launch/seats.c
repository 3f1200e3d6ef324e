#include "placer/seats.h"

#include "base/hostlist.h"
#include "base/text.h"
#include "placer/launch/devices.h"
#include <string.h>

void np_devices_free(np_devices *devices)
{
    for (uint32_t i = 0; i < devices->gpu_count; i++)
        g_array_unref(devices->gpus[i].cpus);
    for (uint32_t i = 0; i < devices->nic_count; i++)
        g_free(devices->nics[i].name);
    g_free(devices);
}

static uint32_t count_nearest(const np_devices *devices, const np_gpu_device *gpu)
{
    uint8_t least = UINT8_MAX;
    uint32_t count = 0;
    for (uint32_t nic = 0; nic < devices->nic_count; nic++) {
        if (gpu->distance[nic] < least)
            count = 0;
        least = MIN(least, gpu->distance[nic]);
        count += gpu->distance[nic] == least;
    }
    return count;
}

/* The nearest, and of those the one that has been picked least. */
static uint32_t pick_nic(const np_devices *devices, const np_gpu_device *gpu, uint32_t *picks)
{
    uint32_t best = 0;
    for (uint32_t nic = 1; nic < devices->nic_count; nic++)
        if (gpu->distance[nic] < gpu->distance[best] ||
            (gpu->distance[nic] == gpu->distance[best] && picks[nic] < picks[best]))
            best = nic;
    picks[best]++;
    return best;
}

/* Where every GPU has two NICs beside it, both carry its traffic. Where only one GPU has, the
 * second is for storage or management. */
static void share_nics(const np_devices *devices, np_seating *seating)
{
    uint32_t picks[NP_MAX_DEVICES] = {0};
    uint32_t each = devices->nic_count;
    for (uint32_t i = 0; i < devices->gpu_count; i++)
        each = MIN(each, count_nearest(devices, &devices->gpus[i]));
    for (uint32_t turn = 0; turn < each; turn++) {
        for (uint32_t i = 0; i < seating->count; i++) {
            uint32_t nic = pick_nic(devices, &devices->gpus[i], picks);
            if (turn == 0)
                seating->seats[i].nic = g_strdup(devices->nics[nic].name);
        }
    }
    GString *list = g_string_new(NULL);
    for (uint32_t nic = 0; nic < devices->nic_count; nic++)
        if (picks[nic] > 0 && devices->nics[nic].rdma)
            g_string_append_printf(list, "%s%s", list->len ? "," : "", devices->nics[nic].name);
    seating->rdma_devices = g_string_free(list, list->len == 0);
}

/* Linux numbers every core's first thread, and then every core's second, so "0-23,48-71" is 24
 * cores of a host that has 48. Threads may be missing, if they are offline or outside a cpuset. */
static uint32_t cpu_at(const np_gpu_device *gpu, uint32_t i)
{
    return g_array_index(gpu->cpus, uint32_t, i);
}

/* Whether each of the GPU's CPUs past the host's cores is a thread of one of its own cores. */
static bool fits_cores(const np_gpu_device *gpu, uint32_t host_cores)
{
    uint32_t last = 0;
    for (uint32_t i = 0; i < gpu->cpus->len; i++) {
        uint32_t core = cpu_at(gpu, i) % host_cores;
        if (cpu_at(gpu, i) < host_cores)
            last = core;
        else if (i == 0 || core < cpu_at(gpu, 0) || core > last)
            return false;
    }
    return true;
}

/* The fewest that fit every GPU, of the counts that the gaps in their lists suggest. Where there is
 * none, as in "0-23" or "0,2,4,6", each CPU passes for a core. */
static uint32_t count_host_cores(const np_devices *devices)
{
    uint32_t fewest = NP_MAX_CPUS;
    for (const np_gpu_device *gpu = devices->gpus; gpu < devices->gpus + devices->gpu_count; gpu++)
        for (uint32_t i = 2; i < gpu->cpus->len; i++) {
            uint32_t cores = cpu_at(gpu, i) - cpu_at(gpu, 0);
            bool fits = cores < fewest && cpu_at(gpu, i) > cpu_at(gpu, i - 1) + 1 &&
                        cpu_at(gpu, 1) == cpu_at(gpu, 0) + 1;
            for (uint32_t other = 0; fits && other < devices->gpu_count; other++)
                fits = fits_cores(&devices->gpus[other], cores);
            if (fits)
                fewest = cores;
        }
    return fewest;
}

static void append_ranges(GString *list, const uint32_t *cpus, uint32_t count)
{
    for (uint32_t first = 0, last = 0; first < count; first = ++last) {
        while (last + 1 < count && cpus[last + 1] == cpus[last] + 1)
            last++;
        g_string_append_printf(list, "%s%u", list->len ? "," : "", cpus[first]);
        if (last > first)
            g_string_append_printf(list, "-%u", cpus[last]);
    }
}

static uint32_t first_cpu(const np_gpu_device *gpu)
{
    return gpu->cpus->len > 0 ? g_array_index(gpu->cpus, uint32_t, 0) : UINT32_MAX;
}

/* hwloc numbers threads a core after another, and cores a NUMA node after another. Cores that are
 * near no GPU are taken to be like this one's. */
static uint32_t threads_before(const np_devices *devices, const np_gpu_device *gpu,
                               uint32_t host_cores)
{
    uint32_t count = gpu->cpus->len;
    if (count > 1 && cpu_at(gpu, 1) > cpu_at(gpu, 0) + 1)
        return cpu_at(gpu, 0) * count; /* the nodes take turns, so this is its node's number */
    bool seen[NP_MAX_CPUS] = {false};
    uint16_t threads[NP_MAX_CPUS] = {0};
    for (const np_gpu_device *at = devices->gpus; at < devices->gpus + devices->gpu_count; at++)
        for (uint32_t i = 0; i < at->cpus->len; i++) {
            threads[cpu_at(at, i) % host_cores] += !seen[cpu_at(at, i)];
            seen[cpu_at(at, i)] = true;
        }
    uint32_t before = 0;
    for (uint32_t core = 0; core < cpu_at(gpu, 0); core++)
        before += threads[core] > 0 ? threads[core] : threads[cpu_at(gpu, 0)];
    return before;
}

/* The ranks whose GPUs are near the same CPUs divide them, a whole core at a time. */
static void share_cores(const np_devices *devices, uint32_t host_cores, uint32_t ranks,
                        uint32_t rank, np_seat *seat)
{
    const np_gpu_device *gpu = &devices->gpus[rank];
    uint32_t before = 0;
    uint32_t sharers = 1;
    for (uint32_t i = 0; i < ranks; i++) {
        bool shares = i != rank && first_cpu(&devices->gpus[i]) == first_cpu(gpu);
        before += shares && i < rank;
        sharers += shares;
    }
    uint32_t cores = 0;
    while (cores < gpu->cpus->len && cpu_at(gpu, cores) < host_cores)
        cores++;
    uint32_t first = before * cores / sharers;
    uint32_t last = MAX((before + 1) * cores / sharers, first + 1) - 1;
    g_autoptr(GArray) own = g_array_new(false, false, sizeof(uint32_t));
    seat->first_thread = threads_before(devices, gpu, host_cores);
    for (uint32_t i = 0; i < gpu->cpus->len; i++) {
        uint32_t cpu = cpu_at(gpu, i);
        if (cpu % host_cores < cpu_at(gpu, first))
            seat->first_thread++;
        else if (cpu % host_cores <= cpu_at(gpu, last))
            g_array_append_val(own, cpu);
    }
    GString *list = g_string_new(NULL);
    append_ranges(list, (const uint32_t *)own->data, own->len);
    seat->cores = g_string_free(list, false);
    seat->thread_count = own->len;
}

static np_status read_devices(const char *text, np_devices *devices, np_error *err)
{
    if (strlen(text) > NP_MAX_WIRING_BYTES)
        return np_error_set(err, NP_ETOOBIG, "larger than the limit of 1 MiB");
    g_autofree char *unstyled = np_text_unstyled(text);
    text = unstyled ?: text;
    const char *start = text + strspn(text, " \t\r\n");
    bool is_rocm = strstr(text, "(Topology)") != NULL || strstr(text, "between two GPUs") != NULL;
    NP_TRY(*start == '<' ? np_devices_from_nccl_xml(start, devices, err)
           : is_rocm     ? np_devices_from_rocm_smi(text, devices, err)
                         : np_devices_from_nvidia_smi(text, devices, err));
    /* These names end up in launch files, as hosts' names do. */
    for (uint32_t nic = 0; nic < devices->nic_count; nic++)
        if (np_host_name_check(devices->nics[nic].name, err) != NP_OK)
            return np_error_set(err, NP_EINVAL, "\"%.40s\" is not the name of a NIC",
                                devices->nics[nic].name);
    return NP_OK;
}

np_status np_seating_new(const char *text, uint32_t ranks, np_seating **out, np_error *err)
{
    g_autoptr(np_devices) devices = g_new0(np_devices, 1);
    NP_TRY(read_devices(text, devices, err));
    if (ranks > devices->gpu_count)
        return np_error_set(err, NP_EINVAL, "it has %u GPUs, and the job needs %u on each host",
                            devices->gpu_count, ranks);
    np_seating *seating = g_new(np_seating, 1);
    *seating = (np_seating){g_new0(np_seat, ranks), ranks};
    uint32_t host_cores = count_host_cores(devices);
    for (uint32_t i = 0; i < ranks; i++) {
        seating->seats[i] = (np_seat){.gpu = devices->gpus[i].index, .numa = devices->gpus[i].numa};
        if (devices->gpus[i].cpus->len > 0)
            share_cores(devices, host_cores, ranks, i, &seating->seats[i]);
    }
    share_nics(devices, seating);
    *out = seating;
    return NP_OK;
}

void np_seating_free(np_seating *seating)
{
    if (seating == NULL)
        return;
    for (uint32_t i = 0; i < seating->count; i++) {
        g_free(seating->seats[i].nic);
        g_free(seating->seats[i].cores);
    }
    g_free(seating->seats);
    g_free(seating->rdma_devices);
    g_free(seating);
}
