/* A statement's parameter, or a cell of its result. */
#pragma once

#include <stddef.h>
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
