#include "engines/settings.h"

#include "prober/wire/system.h"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void take_from_file(const char *path, const char *name)
{
    FILE *file = fopen(path, "re");
    if (file == NULL)
        return;
    size_t length = strlen(name);
    for (char line[1024]; fgets(line, sizeof line, file) != NULL;) {
        line[strcspn(line, "\r\n")] = '\0';
        if (strncmp(line, name, length) == 0 && line[length] == '=')
            setenv(name, line + length + 1, false);
    }
    fclose(file);
}

const char *np_nccl_setting(const char *name)
{
    char *own = np_format("%s/.nccl.conf", getenv("HOME") ?: "");
    take_from_file(getenv("NCCL_CONF_FILE") ?: own, name);
    take_from_file("/etc/nccl.conf", name);
    free(own);
    const char *value = getenv(name);
    return value != NULL && value[0] != '\0' ? value : NULL;
}

long np_nccl_number(const char *name, long fallback)
{
    const char *text = np_nccl_setting(name) ?: "";
    char *end = NULL;
    long number = strtol(text, &end, 0);
    return end != text && number >= 0 ? number : fallback;
}

void np_nccl_default(const char *name, const char *value)
{
    if (np_nccl_setting(name) == NULL)
        setenv(name, value, true);
}
