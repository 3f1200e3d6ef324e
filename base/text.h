/* Reading users' files as text, and writing results. */
#pragma once

#include "base/error.h"
#include <stdbool.h>

#define NP_MAX_INPUT_BYTES ((size_t)1 << 30)

/* Reads a file, a pipe or "-" (standard input), and converts it from `encoding` (NULL: UTF-8).
 * The result is valid UTF-8 with no NUL and no byte-order mark; free it with g_free. */
NP_CHECKED np_status np_text_read(const char *path, const char *encoding, size_t max_bytes,
                                  char **out, np_error *err);

/* Replaces the file whole or not at all. NULL or "-" is standard output. */
NP_CHECKED np_status np_text_write(const char *path, const char *text, size_t length,
                                   np_error *err);

/* Digits, and nothing else. */
bool np_text_is_whole(const char *word);

/* Orders "gpu9" before "gpu10", in an array of strings. */
int np_text_order_natural(const void *a, const void *b);

/* The candidate that `typed` is most likely a typo of, or NULL. Borrowed from `candidates`. */
const char *np_text_closest(const char *typed, const char *const *candidates, size_t count);

/* A program's output without what a terminal or a web page adds: colours go, and no-break spaces
 * become spaces. NULL if it has neither. Free with g_free. */
char *np_text_unstyled(const char *text);

/* What stands between any of the separators, leaving out what is empty. Free with g_strfreev. */
char **np_text_words(const char *text, const char *separators);

/* Steps through a text whose lines end in LF, CRLF or CR. Start it as {text}. */
typedef struct {
    const char *rest;
    size_t number; /* of the line last given, from 1 */
} np_lines;

/* The next line without its end, or NULL after the last. Free with g_free. */
char *np_lines_next(np_lines *lines);
