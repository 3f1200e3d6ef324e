#include "sql/rows.h"

#include <math.h>

bool np_statements_equal(const np_statement *a, const np_statement *b)
{
    if (a->sql != b->sql)
        return false;
    static const np_value none = {NP_DB_END};
    const np_value *x = a->values ?: &none, *y = b->values ?: &none;
    for (; x->type == y->type && x->type != NP_DB_END; x++, y++)
        if (x->type == NP_DB_TEXT ? g_strcmp0(x->bytes, y->bytes) != 0
                                  : x->type != NP_DB_INT || x->integer != y->integer)
            return false;
    return x->type == y->type;
}

np_rows *np_rows_new(void)
{
    np_rows *rows = g_atomic_rc_box_new0(np_rows);
    rows->cells = g_array_new(false, false, sizeof(np_value));
    return rows;
}

static void rows_clear(void *self)
{
    np_rows *rows = self;
    if (rows->memory != NULL)
        rows->free_memory(rows->memory);
    g_array_unref(rows->cells);
}

void np_rows_free(np_rows *rows)
{
    if (rows != NULL)
        g_atomic_rc_box_release_full(rows, rows_clear);
}

size_t np_rows_count(const np_rows *rows)
{
    return rows->count;
}

static const np_value *cell_at(const np_rows *rows, size_t row, int column)
{
    return &g_array_index(rows->cells, np_value, row * rows->columns + column);
}

int64_t np_rows_int(const np_rows *rows, size_t row, int column)
{
    const np_value *cell = cell_at(rows, row, column);
    return cell->type == NP_DB_INT ? cell->integer : 0;
}

double np_rows_real(const np_rows *rows, size_t row, int column)
{
    const np_value *cell = cell_at(rows, row, column);
    if (cell->type == NP_DB_INT)
        return (double)cell->integer;
    return cell->type == NP_DB_REAL ? cell->real : NAN;
}

const char *np_rows_text(const np_rows *rows, size_t row, int column)
{
    const np_value *cell = cell_at(rows, row, column);
    return cell->type == NP_DB_TEXT ? cell->bytes : NULL;
}

const void *np_rows_blob(const np_rows *rows, size_t row, int column, size_t *length)
{
    const np_value *cell = cell_at(rows, row, column);
    *length = cell->type == NP_DB_BLOB ? cell->length : 0;
    return cell->type == NP_DB_BLOB ? cell->bytes : NULL;
}
