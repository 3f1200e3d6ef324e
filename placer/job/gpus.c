#include "placer/job/gpus.h"

#include <glib.h>
#include <stdbool.h>

/* A variant stands before its family. */
static const np_gpu_type types[] = {
    {"gb300", 2500, 278, 8000, 900},  {"gb200", 2500, 185, 8000, 900},
    {"b300", 2250, 268, 8000, 900},   {"b200", 2250, 179, 8000, 900},
    {"gh200", 989, 95, 4000, 450},    {"h200-nvl", 835, 140, 4800, 64},
    {"h200", 989, 140, 4800, 450},    {"h100-pcie", 756, 80, 2000, 64},
    {"h100-nvl", 835, 93, 3900, 64},  {"h100", 989, 80, 3350, 450},
    {"h800", 989, 80, 3350, 200},     {"a100-pcie-40gb", 312, 40, 1555, 32},
    {"a100-pcie", 312, 80, 1935, 32}, {"a100-40gb", 312, 40, 1555, 300},
    {"a100", 312, 80, 2039, 300},     {"l40s", 362, 45, 864, 32},
    {"l4", 121, 22, 300, 32},         {"mi355x", 2500, 288, 8000, 538},
    {"mi325x", 1307, 256, 6000, 448}, {"mi300x", 1307, 192, 5300, 448},
};

static bool has_words(char **words, const char *name)
{
    g_auto(GStrv) wanted = g_strsplit(name, "-", -1);
    for (char **word = wanted; *word != NULL; word++)
        if (!g_strv_contains((const char *const *)words, *word))
            return false;
    return true;
}

const np_gpu_type *np_gpu_type_find(const char *name)
{
    g_autofree char *lower = g_ascii_strdown(name != NULL ? name : "", -1);
    g_auto(GStrv) words = g_strsplit_set(lower, " -_", -1);
    for (size_t i = 0; i < G_N_ELEMENTS(types); i++)
        if (has_words(words, types[i].name))
            return &types[i];
    return NULL;
}

char *np_gpu_type_names(void)
{
    GString *names = g_string_new(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(types); i++)
        g_string_append_printf(names, "%s%s", i > 0 ? ", " : "", types[i].name);
    return g_string_free(names, false);
}
