/* Host names and Slurm host lists. */
#pragma once

#include "base/error.h"

#define NP_MAX_HOSTS 262144
#define NP_MAX_NAME_BYTES 255

/* A name that can stand in a launch file and as an argument: letters, digits and "._:@%+/-",
 * not starting with "-". */
NP_CHECKED np_status np_host_name_check(const char *name, np_error *err);

/* For a GHashTable in which "GPU1" and "gpu1." are "gpu1", as they are to a resolver. */
guint np_host_name_hash(const void *name);
gboolean np_host_names_equal(const void *first, const void *second);

/* Appends the names of "gpu[01-16],login" to `names` (which frees with g_free), in order. */
NP_CHECKED np_status np_hostlist_expand(const char *list, GPtrArray *names, np_error *err);

/* The inverse, which never reorders. Free with g_free. */
char *np_hostlist_compress(const char *const *names, size_t count);

/* The length of `text` up to the first separator that is outside brackets. */
size_t np_hostlist_word_length(const char *text, const char *separators);
