/* NCCL's topology XML: what NCCL_TOPO_DUMP_FILE writes, and the outlines that clouds ship for
 * NCCL_TOPO_FILE, which have PCI devices and no names. */
#include "placer/launch/devices.h"

#include <libxml/parser.h>
#include <stdlib.h>
#include <string.h>

enum { SAME_CPU = 200, OTHER_CPU = 250 };

typedef struct {
    const xmlNode *gpus[NP_MAX_DEVICES];
    const xmlNode *nics[NP_MAX_DEVICES]; /* where each hangs in the PCI tree */
    uint32_t gpu_count;
    np_devices *devices;
} survey;

static bool is(const xmlNode *node, const char *name)
{
    return node != NULL && node->type == XML_ELEMENT_NODE &&
           strcmp((const char *)node->name, name) == 0;
}

static const char *attribute(const xmlNode *node, const char *name)
{
    const xmlAttr *found = node != NULL ? xmlHasProp(node, (const xmlChar *)name) : NULL;
    bool plain = found != NULL && found->type == XML_ATTRIBUTE_NODE && found->children != NULL &&
                 found->children->content != NULL;
    return plain ? (const char *)found->children->content : "";
}

static const xmlNode *child(const xmlNode *node, const char *name)
{
    for (node = node->children; node != NULL && !is(node, name);)
        node = node->next;
    return node;
}

static const xmlNode *cpu_above(const xmlNode *node)
{
    while (node != NULL && !is(node, "cpu"))
        node = node->parent;
    return node;
}

static bool add_nic(survey *found, const xmlNode *place, const char *name, bool rdma)
{
    np_devices *devices = found->devices;
    if (devices->nic_count == NP_MAX_DEVICES)
        return false;
    found->nics[devices->nic_count] = place;
    devices->nics[devices->nic_count++] = (np_nic_device){g_strdup(name), rdma};
    return true;
}

/* Class 0x0300 is also a management controller's VGA chip, and 0x12 is AMD's MI300 and later. */
static bool is_gpu(const xmlNode *pci)
{
    const char *class = attribute(pci, "class");
    const char *vendor = attribute(pci, "vendor");
    bool of_gpu_maker = g_strv_contains((const char *[]){"", "0x10de", "0x1002", NULL}, vendor);
    return child(pci, "gpu") != NULL ||
           (g_str_has_prefix(class, "0x03") &&
            (of_gpu_maker || !g_str_has_prefix(class, "0x0300"))) ||
           (g_str_has_prefix(class, "0x12") && of_gpu_maker);
}

/* False past the limits. */
static bool walk(const xmlNode *node, survey *found)
{
    const char *class = is(node, "pci") ? attribute(node, "class") : "";

    /* A dump from an NVLink domain holds all of its hosts. */
    if (is(node, "cpu") && strcmp(attribute(node, "host_hash"),
                                  attribute(child(node->parent, "cpu"), "host_hash")) != 0)
        return true;
    if (is(node, "pci") && is_gpu(node)) {
        if (found->gpu_count == NP_MAX_DEVICES)
            return false;
        found->gpus[found->gpu_count++] = node;
    }
    const xmlNode *nic = child(node, "nic");
    if (g_str_has_prefix(class, "0x02") && (nic == NULL || child(nic, "net") == NULL))
        return add_nic(found, node, attribute(node, "busid"), false);
    /* RDMA ports count from 1; NCCL gives a socket interface port 0. */
    if (is(node, "net") && is(node->parent, "nic"))
        return add_nic(found, node->parent->parent, attribute(node, "name"),
                       strtol(attribute(node, "port"), NULL, 10) > 0);
    for (node = node->children; node != NULL; node = node->next)
        if (node->type == XML_ELEMENT_NODE && !walk(node, found))
            return false;
    return true;
}

/* The PCI bridges from the GPU up to the first that is above the NIC too. */
static uint8_t distance(const xmlNode *gpu, const xmlNode *nic)
{
    uint8_t bridges = 0;
    for (const xmlNode *up = gpu; is(up, "pci") && bridges < SAME_CPU; up = up->parent, bridges++)
        for (const xmlNode *other = nic; is(other, "pci"); other = other->parent)
            if (other == up)
                return bridges;
    return cpu_above(gpu) == cpu_above(nic) ? SAME_CPU : OTHER_CPU;
}

/* Hexadecimal words of 32 bits with commas between them, the highest first. */
static np_status read_mask(const char *mask, GArray *cpus, np_error *err)
{
    uint32_t base = 0;
    for (size_t i = strlen(mask); i-- > 0;) {
        if (mask[i] == ',') {
            base = (base + 31) / 32 * 32;
            continue;
        }
        int digit = g_ascii_xdigit_value(mask[i]);
        if (digit < 0 || base >= NP_MAX_CPUS)
            return np_error_set(err, NP_EINVAL, "the affinity \"%.60s\" is not a mask of CPUs",
                                mask);
        for (uint32_t cpu = base; cpu < base + 4; cpu++)
            if (digit >> (cpu - base) & 1)
                g_array_append_val(cpus, cpu);
        base += 4;
    }
    return NP_OK;
}

static int by_bus(const void *a, const void *b)
{
    return g_ascii_strcasecmp(attribute(*(const xmlNode *const *)a, "busid"),
                              attribute(*(const xmlNode *const *)b, "busid"));
}

/* The driver's number for a GPU, which a dump has and an outline has not; else NP_MAX_DEVICES. */
static uint32_t device_number(const xmlNode *pci)
{
    guint64 number = NP_MAX_DEVICES;
    g_ascii_string_to_unsigned(attribute(child(pci, "gpu"), "dev"), 10, 0, NP_MAX_DEVICES, &number,
                               NULL);
    return (uint32_t)number;
}

static int by_number(const void *a, const void *b)
{
    return (int)device_number(*(const xmlNode *const *)a) -
           (int)device_number(*(const xmlNode *const *)b);
}

/* AMD's driver does not count in bus order. Returns whether each GPU has a number of its own. */
static bool sort_gpus(survey *found)
{
    qsort(found->gpus, found->gpu_count, sizeof *found->gpus, by_number);
    bool numbered = device_number(found->gpus[found->gpu_count - 1]) < NP_MAX_DEVICES;
    for (uint32_t i = 1; i < found->gpu_count; i++)
        numbered &= by_number(&found->gpus[i - 1], &found->gpus[i]) != 0;
    if (!numbered)
        qsort(found->gpus, found->gpu_count, sizeof *found->gpus, by_bus);
    return numbered;
}

static np_status read_system(const xmlNode *system, np_devices *devices, np_error *err)
{
    survey found = {.devices = devices};
    if (!is(system, "system"))
        return np_error_set(err, NP_EINVAL,
                            "XML, but not the <system> that NCCL_TOPO_DUMP_FILE writes; give that, "
                            "or the output of `nvidia-smi topo -m`");
    if (!walk(system, &found))
        return np_error_set(err, NP_ETOOBIG, "more than %d GPUs or NICs", NP_MAX_DEVICES);
    if (found.gpu_count == 0)
        return np_error_set(err, NP_EINVAL,
                            "NCCL's topology XML, but it marks no device as a GPU; give the output "
                            "of `nvidia-smi topo -m` instead");
    bool numbered = sort_gpus(&found);
    for (uint32_t i = 0; i < found.gpu_count; i++) {
        const xmlNode *cpu = cpu_above(found.gpus[i]);
        guint64 numa = 0;
        bool known =
            g_ascii_string_to_unsigned(attribute(cpu, "numaid"), 10, 0, NP_MAX_CPUS, &numa, NULL);
        np_gpu_device *gpu = &devices->gpus[devices->gpu_count++];
        *gpu = (np_gpu_device){numbered ? device_number(found.gpus[i]) : i, known ? (int)numa : -1,
                               g_array_new(false, false, sizeof(uint32_t))};
        NP_TRY(read_mask(attribute(cpu, "affinity"), gpu->cpus, err));
        for (uint32_t nic = 0; nic < devices->nic_count; nic++)
            gpu->distance[nic] = distance(found.gpus[i], found.nics[nic]);
    }
    return NP_OK;
}

np_status np_devices_from_nccl_xml(const char *text, np_devices *devices, np_error *err)
{
    xmlDoc *document = xmlReadMemory(text, (int)strlen(text), NULL, "UTF-8",
                                     XML_PARSE_NONET | XML_PARSE_NOERROR | XML_PARSE_NOWARNING |
                                         XML_PARSE_IGNORE_ENC);
    if (document == NULL) {
        const xmlError *failure = xmlGetLastError();
        np_error_write(err, NP_EINVAL, "line %d: not well-formed XML", failure ? failure->line : 1);
        xmlResetLastError();
        return NP_EINVAL;
    }
    np_status status = read_system(xmlDocGetRootElement(document), devices, err);
    xmlFreeDoc(document);
    return status;
}
