#include "base/lazy/lazy.h"

#include <dlfcn.h>
#include <stdio.h>
#include <unistd.h>

const char np_libcurl[] = CURL_SONAME;
const char np_libmicrohttpd[] = MICROHTTPD_SONAME;
const char np_libpq[] = PQ_SONAME;
const char np_libxml2[] = XML2_SONAME;

void *np_lazy_symbol(const char *library, const char *name, void *_Atomic *found)
{
    if (*found != NULL)
        return *found;
    void *handle = dlopen(library, RTLD_LAZY);
    *found = handle != NULL ? dlsym(handle, name) : NULL;
    if (*found == NULL) {
        fprintf(stderr, "netplace: cannot load a library: %s\n", dlerror());
        _exit(1);
    }
    return *found;
}
