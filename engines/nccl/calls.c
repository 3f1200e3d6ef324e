#include "engines/nccl/calls.h"

#include "prober/wire/system.h"
#include <dlfcn.h>
#include <glob.h>
#include <stdlib.h>

/* cuda.h renames many calls to a versioned symbol, so a name is expanded before it is quoted. */
#define QUOTE(name) #name
#define LOOK_UP(name)                                                                              \
    found = found && (*(void **)&calls->name = dlsym(library, QUOTE(name))) != NULL;

#define WHEELS "/lib*/python3*/*-packages/nvidia/*/lib/"

/* Where pip and conda put them. An environment that is active comes before the loader's path. */
static const struct {
    const char *variable, *folder;
} places[] = {
    {"VIRTUAL_ENV", WHEELS},     {"CONDA_PREFIX", WHEELS},
    {"CONDA_PREFIX", "/lib/"},   {NULL, ""},
    {"HOME", "/.local" WHEELS},  {NULL, "/usr/local" WHEELS},
    {NULL, "/opt/conda" WHEELS}, {NULL, "/usr/local/cuda/lib64/"},
};

static void *open_in(const char *prefix, const char *folder, const char *name, char **path)
{
    char *pattern = np_format("%s%s%s", prefix, folder, name);
    glob_t found = {0};
    bool exists = pattern[0] == '/' && glob(pattern, 0, NULL, &found) == 0;
    *path = np_format("%s", exists ? found.gl_pathv[0] : pattern);
    void *library = exists || pattern[0] != '/' ? dlopen(*path, RTLD_NOW | RTLD_GLOBAL) : NULL;
    globfree(&found);
    free(pattern);
    if (library == NULL)
        free(*path);
    return library;
}

/* By any of `names`, which end with NULL. */
static void *open_library(const char *const *names, const char **path)
{
    for (size_t i = 0; i < sizeof places / sizeof *places; i++) {
        const char *prefix = places[i].variable != NULL ? getenv(places[i].variable) : "";
        for (const char *const *name = names; prefix != NULL && *name != NULL; name++) {
            void *library = open_in(prefix, places[i].folder, *name, (char **)path);
            if (library != NULL)
                return library;
        }
    }
    /* For the loader's own words. */
    return dlopen(*path = names[0], RTLD_NOW | RTLD_GLOBAL);
}

static const char *load_driver(np_gpu_calls *calls)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_GLOBAL);
    bool found = library != NULL;
    NP_CUDA_CALLS(LOOK_UP)
    return found ? NULL : np_format("cannot load NVIDIA's driver: %s", dlerror());
}

const char *np_gpu_calls_load(np_gpu_calls *calls)
{
    const char *missing = load_driver(calls);
    if (missing != NULL)
        return missing;
    calls->path = getenv("NETPLACE_NCCL_LIBRARY");
    void *library = calls->path != NULL
                        ? dlopen(calls->path, RTLD_NOW | RTLD_GLOBAL)
                        : open_library((const char *[]){"libnccl.so.2", NULL}, &calls->path);
    bool found = library != NULL;
    NP_NCCL_CALLS(LOOK_UP)
    return found ? NULL
                 : np_format("cannot load NCCL: %s (name the job's libnccl.so.2 in "
                             "NETPLACE_NCCL_LIBRARY, or use --engine-wrap)",
                             dlerror());
}

const char *np_blas_calls_load(np_gpu_calls *calls)
{
    static const char *const names[] = {"libcublas.so.13", "libcublas.so.12", "libcublas.so.11",
                                        NULL};
    const char *missing = load_driver(calls);
    if (missing != NULL)
        return missing;
    void *library = open_library(names, &calls->path);
    bool found = library != NULL;
    LOOK_UP(cublasCreate_v2)
    LOOK_UP(cublasGemmEx)
    return found ? NULL
                 : np_format("cannot load cuBLAS: %s (add its folder to LD_LIBRARY_PATH, or use "
                             "--engine-wrap)",
                             dlerror());
}
