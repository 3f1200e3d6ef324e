/* Accelerators, by their makers' data sheets. */
#pragma once

typedef struct {
    const char *name;
    double teraflops; /* dense, in 16 bits */
    double memory_gib;
    double memory_gb_per_s;
    double peer_gb_per_s; /* each way, to the other GPUs of its host: NVLink, or else PCIe */
} np_gpu_type;

/* By a short name or the driver's: "h100", "NVIDIA A100-SXM4-40GB". NULL if it is not known. */
const np_gpu_type *np_gpu_type_find(const char *name);

/* All short names, with commas between them. Free with g_free. */
char *np_gpu_type_names(void);
