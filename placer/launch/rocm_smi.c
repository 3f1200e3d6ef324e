/* What `rocm-smi --showtopo` prints. It gives each GPU's NUMA node, and neither CPUs nor NICs. */
#include "placer/launch/devices.h"

#include <stdlib.h>

np_status np_devices_from_rocm_smi(const char *text, np_devices *devices, np_error *err)
{
    g_autoptr(GRegex) pattern =
        g_regex_new("GPU\\[(\\d{1,9})\\]\\s*: \\(Topology\\) Numa Node: (-1|\\d{1,4})\\b",
                    G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    for (g_regex_match(pattern, text, 0, &match); g_match_info_matches(match);
         g_match_info_next(match, NULL)) {
        g_auto(GStrv) parts = g_match_info_fetch_all(match);
        uint32_t index = devices->gpu_count;
        if (index == NP_MAX_DEVICES)
            return np_error_set(err, NP_ETOOBIG, "more than %d GPUs", NP_MAX_DEVICES);
        if (strtoul(parts[1], NULL, 10) != index)
            return np_error_set(err, NP_EINVAL, "rocm-smi's line for GPU[%u] is missing", index);
        devices->gpus[devices->gpu_count++] = (np_gpu_device){
            index, (int)strtol(parts[2], NULL, 10), g_array_new(false, false, sizeof(uint32_t))};
    }
    if (devices->gpu_count == 0)
        return np_error_set(
            err, NP_EINVAL,
            "rocm-smi's output has no NUMA nodes; give all of `rocm-smi --showtopo`");
    return NP_OK;
}
