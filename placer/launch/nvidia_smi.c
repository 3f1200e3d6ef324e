/* The table that `nvidia-smi topo -m` prints. Pasting turns its tabs into spaces, so it is read as
 * words. */
#include "placer/launch/devices.h"

#include "base/text.h"
#include <string.h>

typedef struct {
    uint32_t gpus, nics;
    bool has_cpus, has_numa, has_own_numa;
} columns;

static bool names_gpu(const char *word, uint32_t gpu)
{
    g_autofree char *name = g_strdup_printf("GPU%u", gpu);
    return word != NULL && g_ascii_strcasecmp(word, name) == 0;
}

static np_status read_header(char **words, columns *header, np_devices *devices, np_error *err)
{
    while (names_gpu(words[header->gpus], header->gpus))
        header->gpus++;
    char **word = &words[header->gpus];
    for (; *word != NULL && !g_strv_contains((const char *[]){"CPU", "NUMA", "GPU", NULL}, *word);
         word++) {
        if (header->nics++ < NP_MAX_DEVICES)
            devices->nics[devices->nic_count++] =
                (np_nic_device){g_strdup(*word), !g_str_has_prefix(*word, "NIC")};
    }
    if (header->gpus > NP_MAX_DEVICES || header->nics > NP_MAX_DEVICES)
        return np_error_set(err, NP_ETOOBIG, "more than %d GPUs or NICs", NP_MAX_DEVICES);
    for (; word[0] != NULL && word[1] != NULL; word++) {
        header->has_cpus |= strcmp(word[0], "CPU") == 0;
        header->has_numa |= strcmp(word[0], "NUMA") == 0 && strcmp(word[1], "Affinity") == 0;
        header->has_own_numa |= strcmp(word[0], "NUMA") == 0 && strcmp(word[1], "ID") == 0;
    }
    return NP_OK;
}

static np_status read_distance(const char *word, uint8_t *distance, np_error *err)
{
    /* Nearest first. Drivers before 2017 said SOC for SYS. */
    static const char *const ways[] = {"NV", "C2C", "PIX", "PXB", "PHB", "NODE", "SYS", "SOC"};
    for (*distance = 0; *distance < G_N_ELEMENTS(ways); ++*distance)
        if (g_str_has_prefix(word, ways[*distance]))
            return NP_OK;
    return np_error_set(err, NP_EINVAL,
                        "\"%.40s\" is not a kind of connection that `nvidia-smi topo -m` prints",
                        word);
}

static np_status read_cpus(const char *list, GArray *cpus, np_error *err)
{
    g_auto(GStrv) ranges = g_strsplit(strcmp(list, "N/A") == 0 ? "" : list, ",", -1);
    guint64 least = 0;
    for (char **range = ranges; *range != NULL; range++) {
        g_auto(GStrv) ends = g_strsplit(*range, "-", 2);
        guint64 first = 0;
        guint64 last = 0;
        if (ends[0] == NULL || least == NP_MAX_CPUS ||
            !g_ascii_string_to_unsigned(ends[0], 10, least, NP_MAX_CPUS - 1, &first, NULL) ||
            !g_ascii_string_to_unsigned(ends[ends[1] != NULL], 10, first, NP_MAX_CPUS - 1, &last,
                                        NULL))
            return np_error_set(err, NP_EINVAL, "\"%.60s\" is not a list of CPUs", list);
        for (uint32_t cpu = first; cpu <= last; cpu++)
            g_array_append_val(cpus, cpu);
        least = last + 1;
    }
    return NP_OK;
}

/* nvidia-smi leaves the cell blank where it may use none of the GPU's CPUs, as in a container.
 * `cells` are the row's words after its connections. */
static bool cpus_are_blank(const char *line, char **cells, const columns *header)
{
    if (g_strv_length(cells) >= 1U + header->has_numa + header->has_own_numa)
        return false;
    uint32_t column = 1 + header->gpus + header->nics;
    g_auto(GStrv) fields = g_strsplit(line, "\t", -1);
    if (g_strv_length(fields) > column)
        return *g_strstrip(fields[column]) == '\0';

    /* Without tabs: no GPU is near only one or two CPUs, but it is near as many NUMA nodes. */
    g_autoptr(GArray) first = g_array_new(false, false, sizeof(uint32_t));
    np_error ignored;
    return read_cpus(cells[0], first, &ignored) == NP_OK && first->len > 0 && first->len <= 2;
}

static np_status read_gpu(const char *line, char **words, const columns *header,
                          np_devices *devices, np_error *err)
{
    uint32_t index = devices->gpu_count++;
    np_gpu_device *gpu = &devices->gpus[index];
    *gpu = (np_gpu_device){index, -1, g_array_new(false, false, sizeof(uint32_t))};
    if (g_strv_length(words) < 1 + header->gpus + header->nics)
        return np_error_set(err, NP_EINVAL, "%s has fewer cells than the header", words[0]);
    words++;
    for (uint32_t other = 0; other < header->gpus; other++, words++)
        if (other != index)
            NP_TRY(read_distance(*words, &(uint8_t){0}, err));
    for (uint32_t nic = 0; nic < header->nics; nic++)
        NP_TRY(read_distance(*words++, &gpu->distance[nic], err));
    if (header->has_cpus && *words != NULL && !cpus_are_blank(line, words, header))
        NP_TRY(read_cpus(*words++, gpu->cpus, err));
    /* A GPU that is near several NUMA nodes, as in "0-1", has none of its own. */
    guint64 numa = 0;
    if (header->has_numa && *words != NULL &&
        g_ascii_string_to_unsigned(*words, 10, 0, NP_MAX_CPUS, &numa, NULL))
        gpu->numa = (int)numa;
    return NP_OK;
}

/* A line such as "NIC0: mlx5_0". */
static void read_legend(char **words, np_devices *devices)
{
    for (np_nic_device *nic = devices->nics; nic < devices->nics + devices->nic_count; nic++) {
        if (g_str_has_prefix(words[0], nic->name) &&
            strcmp(words[0] + strlen(nic->name), ":") == 0) {
            g_free(nic->name);
            *nic = (np_nic_device){g_strdup(words[1]), true};
        }
    }
}

static np_status read_line(const char *line, columns *header, np_devices *devices, np_error *err)
{
    g_auto(GStrv) words = np_text_words(line, " \t\r|");
    if (header->gpus == 0)
        return names_gpu(words[0], 0) ? read_header(words, header, devices, err) : NP_OK;
    if (devices->gpu_count < header->gpus && names_gpu(words[0], devices->gpu_count))
        return read_gpu(line, words, header, devices, err);
    if (g_strv_length(words) == 2)
        read_legend(words, devices);
    return NP_OK;
}

np_status np_devices_from_nvidia_smi(const char *text, np_devices *devices, np_error *err)
{
    /* The header is underlined even in a pipe, and a paste may lose or respell the escape. */
    g_autoptr(GRegex) styling =
        g_regex_new("(\\^\\[|\uFFFD|\u241B)?\\[[0-9;]*m", G_REGEX_RAW, 0, NULL);
    g_autofree char *plain = g_regex_replace_literal(styling, text, -1, 0, "", 0, NULL);
    g_auto(GStrv) lines = g_strsplit(plain, strchr(plain, '\n') ? "\n" : "\r", -1);
    columns header = {0};
    for (size_t i = 0; lines[i] != NULL; i++)
        if (read_line(lines[i], &header, devices, err) != NP_OK)
            return np_error_prefix(err, "line %zu", i + 1);
    if (header.gpus == 0)
        return np_error_set(err, NP_EINVAL,
                            "neither the output of `nvidia-smi topo -m` or `rocm-smi --showtopo`, "
                            "nor NCCL's topology XML");
    if (devices->gpu_count < header.gpus)
        return np_error_set(err, NP_EINVAL, "the row of GPU%u is missing", devices->gpu_count);
    return NP_OK;
}
