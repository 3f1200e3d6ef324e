/* cJSON, with the checks that it leaves out. Build trees with cJSON's own calls. */
#pragma once

#include "base/error.h"
#include <cjson/cJSON.h>
#include <stdbool.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(cJSON, cJSON_Delete)

#define NP_JSON_MAX_DEPTH 64
#define NP_JSON_MAX_VALUES (64 << 20) /* each takes about 80 bytes of memory */

/* Refuses trailing junk, repeated keys, invalid UTF-8, NULs, infinities and deep nesting, and
 * names the line. Safe across threads. */
NP_CHECKED np_status np_json_parse(const char *text, size_t length, cJSON **out, np_error *err);

/* The same, with a lower limit on the values. */
NP_CHECKED np_status np_json_parse_within(const char *text, size_t length, size_t max_values,
                                          cJSON **out, np_error *err);

/* The same, but a key may stand twice, as in iperf3's output. A number may be infinite. */
NP_CHECKED np_status np_json_parse_repeating(const char *text, size_t length, cJSON **out,
                                             np_error *err);

/* Takes the quotation out of such an error, for a file that may hold a secret. */
void np_json_error_unquote(np_error *err);

/* Quicker, for text that np_json_print wrote. NULL if it is not JSON. */
cJSON *np_json_parse_own(const char *text);

/* Free with g_free. Numbers read back exactly. Indented text ends in a newline. */
char *np_json_print(const cJSON *json, bool indented);

/* Members by exact name. A missing one, one of another type or a NULL object gives NULL or the
 * fallback, so calls can be nested. */
const cJSON *np_json_get(const cJSON *object, const char *key);
const char *np_json_text(const cJSON *object, const char *key);
double np_json_number(const cJSON *object, const char *key, double fallback);
bool np_json_flag(const cJSON *object, const char *key);

/* Appends an empty object to an array, and returns it. */
cJSON *np_json_append_object(cJSON *array);
void np_json_append_text(cJSON *array, const char *text);

/* NULL adds nothing. */
void np_json_add_text(cJSON *object, const char *key, const char *text);

/* NaN and infinities add nothing. */
void np_json_add_known(cJSON *object, const char *key, double number);

/* Moves the elements of `from`, if it is an array, to the end of `into`. */
void np_json_move_items(cJSON *into, cJSON *from);

/* Adds an array of strings. */
void np_json_add_texts(cJSON *object, const char *key, const GPtrArray *texts);
