/* Delimited tables as people save them, a row at a time. The separator (tab, ";", ",", "|" or
 * spaces) and the decimal mark are worked out. Titles above the table, "#" comments and empty rows
 * are skipped. Errors name the line; callers add the file. */
#pragma once

#include "base/error.h"
#include <stdint.h>

#define NP_MAX_COLUMNS 65536
#define NP_NO_COLUMN SIZE_MAX

typedef struct {
    char **fields; /* unquoted and trimmed */
    size_t count;  /* up to the last field that is not empty */
    size_t line;   /* where the row starts, counted from 1 */
} np_row;

typedef struct np_table np_table;

/* `text` is what np_text_read gives, and outlives the table. A table with no rows is an error. */
NP_CHECKED np_status np_table_open(const char *text, np_table **out, np_error *err);
void np_table_free(np_table *table);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(np_table, np_table_free)

/* Gives NULL after the last row. The first is the header, if there is one. A row is borrowed
 * until the next call. */
NP_CHECKED np_status np_table_next(np_table *table, const np_row **row, np_error *err);
void np_table_rewind(np_table *table);

/* Empty past the end of the row, and for NP_NO_COLUMN. */
static inline const char *np_row_field(const np_row *row, size_t column)
{
    return column < row->count ? row->fields[column] : "";
}

/* Its fields, ending with NULL. Free with g_strfreev. */
char **np_row_copy_fields(const np_row *row);

/* The column called `name`, or NP_NO_COLUMN. Letter case, spaces, "_" and "-" do not count. */
size_t np_row_find(const np_row *header, const char *name);

/* The same, but a missing or repeated name is an error that lists the columns. */
NP_CHECKED np_status np_row_require(const np_row *header, const char *name, size_t *column,
                                    np_error *err);

/* A finite number, with the table's own decimal mark and digit groups. An empty field, and one
 * such as "n/a" or "-", gives NaN. */
NP_CHECKED np_status np_table_number(np_table *table, const np_row *row, size_t column, double *out,
                                     np_error *err);

/* Seconds, or a date as seconds since 1970. An empty field gives NaN. */
NP_CHECKED np_status np_table_time(np_table *table, const np_row *row, size_t column, double *out,
                                   np_error *err);

/* "Total", "Average" and the like, which spreadsheets put beside and below a table. */
bool np_field_is_summary(const char *field);

/* Whether a field is spelled like a number. */
bool np_field_is_number(const char *field);

/* Appends one text field of a comma-separated row, so that no spreadsheet runs it as a formula. */
void np_table_append_text(GString *csv, const char *text);
