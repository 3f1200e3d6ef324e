#include "engines/nccl/calls.h"

#include "prober/wire/system.h"
#include <dlfcn.h>
#include <glob.h>
#include <stdlib.h>

/* cuda.h renames many calls to a versioned symbol, so a name is expanded before it is quoted. */
#define QUOTE(name) #name
#define LOOK_UP(name)                                                                              \
    found = found && (*(void **)&calls->name = dlsym(library, QUOTE(name))) != NULL;

#define WHEEL "/lib*/python3*/*-packages/nvidia/nccl/lib/libnccl.so.2"

/* Where pip and conda put it. An environment that is active comes before the loader's path. */
static const struct {
    const char *variable, *pattern;
} places[] = {
    {"VIRTUAL_ENV", WHEEL},     {"CONDA_PREFIX", WHEEL},   {"CONDA_PREFIX", "/lib/libnccl.so.2"},
    {NULL, "libnccl.so.2"},     {"HOME", "/.local" WHEEL}, {NULL, "/usr/local" WHEEL},
    {NULL, "/opt/conda" WHEEL},
};

static void *open_nccl(char **path)
{
    if (getenv("NETPLACE_NCCL_LIBRARY") != NULL)
        return dlopen(*path = getenv("NETPLACE_NCCL_LIBRARY"), RTLD_NOW | RTLD_GLOBAL);
    for (size_t i = 0; i < sizeof places / sizeof *places; i++) {
        const char *prefix = places[i].variable != NULL ? getenv(places[i].variable) : "";
        char *pattern = np_format("%s%s", prefix ?: "", places[i].pattern);
        glob_t found = {0};
        bool exists = prefix != NULL && pattern[0] == '/' && glob(pattern, 0, NULL, &found) == 0;
        *path = np_format("%s", exists ? found.gl_pathv[0] : pattern);
        void *library = exists || pattern[0] != '/' ? dlopen(*path, RTLD_NOW | RTLD_GLOBAL) : NULL;
        globfree(&found);
        free(pattern);
        if (library != NULL)
            return library;
        free(*path);
    }
    /* For the loader's own words. */
    return dlopen(*path = "libnccl.so.2", RTLD_NOW | RTLD_GLOBAL);
}

const char *np_gpu_calls_load(np_gpu_calls *calls)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_GLOBAL);
    bool found = library != NULL;
    NP_CUDA_CALLS(LOOK_UP)
    if (!found)
        return np_format("cannot load NVIDIA's driver: %s", dlerror());
    library = open_nccl(&calls->path);
    found = library != NULL;
    NP_NCCL_CALLS(LOOK_UP)
    if (!found)
        return np_format("cannot load NCCL: %s (name the job's libnccl.so.2 in "
                         "NETPLACE_NCCL_LIBRARY, or use --engine-wrap)",
                         dlerror());
    return NULL;
}
