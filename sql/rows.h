/* Statements, their parameters and their results. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

typedef enum { NP_DB_END, NP_DB_NULL, NP_DB_INT, NP_DB_REAL, NP_DB_TEXT, NP_DB_BLOB } np_db_type;

typedef struct {
    np_db_type type;
    union {
        int64_t integer;
        double real;
        const void *bytes; /* borrowed */
    };
    size_t length; /* of a blob */
} np_value;

/* NULL text, NaN and an id of 0 are stored as NULL. */
#define NP_INT(number) ((np_value){NP_DB_INT, .integer = (int64_t)(number)})
#define NP_ID(id) ((np_value){(id) != 0 ? NP_DB_INT : NP_DB_NULL, .integer = (id)})
#define NP_REAL(number) ((np_value){NP_DB_REAL, .real = (number)})
#define NP_TEXT(text) ((np_value){NP_DB_TEXT, .bytes = (text)})
#define NP_BLOB(data, size) ((np_value){NP_DB_BLOB, .bytes = (data), .length = (size)})

/* The parameters of a statement; pass NULL for none. */
#define NP_VALUES(...) ((const np_value[]){__VA_ARGS__, {NP_DB_END}})

typedef struct {
    const char *sql;
    const np_value *values;
} np_statement;

/* By the address of their constant text. Only integers and text count as equal values. */
bool np_statements_equal(const np_statement *a, const np_statement *b);

/* A whole result, which does not depend on the connection. */
typedef struct {
    size_t count;
    int columns;
    GArray *cells; /* np_value, row after row */
    void *memory;  /* what their text and blobs point into */
    GDestroyNotify free_memory;
} np_rows;

/* It is counted, as a GLib box, and concurrent readers are safe. */
np_rows *np_rows_new(void);
void np_rows_free(np_rows *rows);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(np_rows, np_rows_free)

size_t np_rows_count(const np_rows *rows);

/* NULL reads as 0, NaN and NULL. Text and blobs are borrowed, and blobs may be unaligned. */
int64_t np_rows_int(const np_rows *rows, size_t row, int column);
double np_rows_real(const np_rows *rows, size_t row, int column);
const char *np_rows_text(const np_rows *rows, size_t row, int column);
const void *np_rows_blob(const np_rows *rows, size_t row, int column, size_t *length);
