/* Lists in text results, cut to what a screen holds. */
#pragma once

#include "base/json.h"

/* A JSON array of host names as a host list of at most about `width` bytes. Free with g_free. */
char *np_listing_hosts(const cJSON *names, size_t width);

/* Prints a title and then each item, or its "text", on a line; nothing for an empty list. */
void np_listing_print(const char *title, const cJSON *items, size_t most);

/* Prints a row for each object. `columns` are members' names, with spaces between. */
void np_listing_table(const cJSON *items, const char *columns);

/* Stored text may come from a file, and must not steer the terminal. */
void np_print_plain(const char *format, ...) G_GNUC_PRINTF(1, 2);
