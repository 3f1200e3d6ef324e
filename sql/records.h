/* Rows as JSON objects, for the parts of the store whose rows users read as they are. */
#pragma once

#include "sql/db.h"

/* `fields` names the columns, with spaces between. A name that starts with "@" is a date, and one
 * that starts with "{" holds JSON. Before either, "?" lets a column be NULL, and so left out. Gives
 * an array. */
NP_CHECKED np_status np_db_records(np_store *store, const char *sql, const np_value *values,
                                   const char *fields, cJSON **out, np_error *err);

/* The first of them, or NULL. */
NP_CHECKED np_status np_db_record(np_store *store, const char *sql, const np_value *values,
                                  const char *fields, cJSON **out, np_error *err);

/* A JSON array, with null for a NULL text. Free with g_free. */
char *np_texts_to_stored(const GPtrArray *texts);

/* Appends copies. NULL `stored` appends nothing. */
NP_CHECKED np_status np_texts_from_stored(np_store *store, const char *stored, GPtrArray *texts,
                                          np_error *err);
