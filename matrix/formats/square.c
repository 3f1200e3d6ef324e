/* A table with a row a sender and a column a receiver, with or without names on either edge. */
#include "base/hostfile.h"
#include "base/hostlist.h"
#include "matrix/formats/cells.h"
#include <stdlib.h>
#include <string.h>

typedef struct {
    bool has_header, has_row_names;
    bool has_corner; /* the header has a field above the rows' names */
    size_t size;     /* how many hosts, where there is no header */
} layout;

static np_status not_square(np_error *err)
{
    return np_error_set(err, NP_ENOTFOUND, "not a square table");
}

static bool holds_values(np_table *table, const np_row *row, size_t from_column)
{
    double value = 0;
    np_error ignored;
    for (size_t i = from_column; i < row->count; i++)
        if (!np_field_is_number(row->fields[i]) && np_table_number(table, row, i, &value, &ignored))
            return false;
    return true;
}

/* "0, 1, 2, ..." or "1, 2, 3, ...", as pandas and spreadsheets number rows and columns. */
static bool counts_up(const np_row *row, size_t from_column)
{
    size_t first = strcmp(np_row_field(row, from_column), "1") == 0;
    for (size_t i = from_column; i < row->count; i++) {
        guint64 number = 0;
        if (!g_ascii_string_to_unsigned(row->fields[i], 10, 0, G_MAXUINT32, &number, NULL) ||
            number != first + i - from_column)
            return false;
    }
    return row->count - from_column + !first >= 3;
}

/* A table of bare numbers has to be counted. Its last row may end early, on the diagonal. */
static np_status measure(np_table *table, layout *found, bool numbered, np_error *err)
{
    size_t rows = 0;
    size_t width = 0;
    np_table_rewind(table);
    for (const np_row *row = NULL;; rows++) {
        NP_TRY(np_table_next(table, &row, err));
        if (row == NULL)
            break;
        width = MAX(width, row->count - found->has_row_names);
    }
    found->has_header = numbered && rows == width + 1;
    found->size = rows;
    bool square = rows == width || found->has_header || (found->has_row_names && rows == width + 1);
    return square && rows > 1 ? NP_OK : not_square(err);
}

static size_t find_name(char *const *names, size_t count, const char *name)
{
    size_t at = 0;
    while (at < count && (*name == '\0' || g_ascii_strcasecmp(names[at], name) != 0))
        at++;
    return at;
}

/* `row` is the header. A triangular table's first row is not among its columns; its second is. */
static np_status find_row_names(np_table *table, const np_row *row, layout *found, np_error *err)
{
    g_auto(GStrv) header = np_row_copy_fields(row);
    size_t width = row->count;
    bool values_only = true;
    for (size_t number = 0; number < 2; number++) {
        NP_TRY(np_table_next(table, &row, err));
        if (row == NULL)
            return not_square(err);

        /* Rows such as "a,b,1.5" repeat their names too. */
        if (np_field_is_number(header[width - 1]) && !holds_values(table, row, 1) &&
            !np_field_is_number(np_row_field(row, 1)))
            return not_square(err);
        size_t column = find_name(header, width, row->fields[0]);
        if (column < width) {
            *found = (layout){true, true, column > 0 && row->count <= width, 0};
            return NP_OK;
        }
        values_only &= holds_values(table, row, 0);
    }
    size_t rows = 1;
    for (; values_only && row != NULL; rows++)
        NP_TRY(np_table_next(table, &row, err));
    *found = (layout){.has_header = true};
    return values_only && rows == width ? NP_OK : not_square(err);
}

static np_status find_layout(np_table *table, layout *found, np_error *err)
{
    const np_row *row = NULL;
    NP_TRY(np_table_next(table, &row, err));
    bool named = !holds_values(table, &(np_row){row->fields, 1, row->line}, 0);
    bool numbered = !np_field_is_number(row->fields[0]) && counts_up(row, 1);
    if (!holds_values(table, row, 1) || named || numbered) {
        bool may_be_values = holds_values(table, row, 1);
        np_status status = find_row_names(table, row, found, err);
        if (status == NP_OK ? found->has_row_names || !may_be_values
                            : status != NP_ENOTFOUND || !may_be_values)
            return status;
        numbered = false;
    } else {
        numbered = counts_up(row, 0);
    }
    *found = (layout){.has_row_names = named};
    return measure(table, found, numbered, err);
}

typedef struct {
    np_import *import;
    np_table *table;
    layout shape;
    np_cells cells;
    GArray *receivers; /* for each column of values a host, or NP_NONE for a column of totals */
} square;

static np_status read_header(square *self, np_error *err)
{
    const np_row *row = NULL;
    NP_TRY(np_table_next(self->table, &row, err));
    const char *corner = self->shape.has_corner ? row->fields[0] : "";
    NP_TRY(np_cells_start(&self->cells, self->import, strchr(corner, ' ') ? corner : "", err));
    for (size_t column = self->shape.has_corner; column < row->count; column++) {
        uint32_t host = NP_NONE;
        if (!np_field_is_summary(row->fields[column]))
            NP_TRY(np_cells_host(self->import, row, column, &host, err));
        g_array_append_val(self->receivers, host);
    }
    return NP_OK;
}

static np_status take_row_names(square *self, np_error *err)
{
    for (size_t i = 0; i < self->shape.size; i++) {
        const np_row *row = NULL;
        uint32_t host = 0;
        NP_TRY(np_table_next(self->table, &row, err));
        NP_TRY(np_cells_host(self->import, row, 0, &host, err));
        g_array_append_val(self->receivers, host);
    }
    np_table_rewind(self->table);
    return NP_OK;
}

static np_status give_names(square *self, np_error *err)
{
    const GArray *given = NULL;
    NP_TRY(np_import_names(self->import, &given, err));
    if (given != NULL && given->len != self->shape.size)
        return np_error_set(err, NP_EINVAL, "--names lists %u hosts, and the table has %zu",
                            given->len, self->shape.size);
    np_run *run = np_import_run(self->import, "table", NULL);
    for (size_t i = 0; i < self->shape.size; i++) {
        g_autofree char *made_up = g_strdup_printf("host%zu", i);
        const char *name = given != NULL ? g_array_index(given, np_listed_host, i).name : made_up;
        uint32_t host = 0;
        NP_TRY(np_import_add_run_host(self->import, run, name, &host, err));
        g_array_append_val(self->receivers, host);
    }
    return NP_OK;
}

static np_status find_sender(square *self, const np_row *row, size_t number, uint32_t *from,
                             np_error *err)
{
    const uint32_t *receivers = (const uint32_t *)self->receivers->data;
    size_t count = self->receivers->len;
    if (!self->shape.has_row_names) {
        *from = number < count ? receivers[number] : NP_NONE;
        return NP_OK;
    }
    const GArray *hosts = np_import_run(self->import, "table", NULL)->hosts;
    const char *name = row->fields[0] + (*row->fields[0] == '\'');
    for (size_t i = 0; i < count; i++) {
        *from = receivers[(number + i) % count];
        if (*from != NP_NONE &&
            np_host_names_equal(g_array_index(hosts, np_run_host, *from).name, name))
            return NP_OK;
    }
    *from = NP_NONE;
    if (np_field_is_summary(name))
        return NP_OK;
    if (number == 0)
        return np_cells_host(self->import, row, 0, from, err);
    return np_error_set(err, NP_EINVAL, "line %zu: the header has no column for \"%.80s\"",
                        row->line, name);
}

static np_status read_rows(square *self, np_error *err)
{
    const uint32_t *receivers = (const uint32_t *)self->receivers->data;
    size_t first = self->shape.has_row_names;
    size_t number = 0;
    for (const np_row *row = NULL;; number++) {
        NP_TRY(np_table_next(self->table, &row, err));
        if (row == NULL)
            break;
        if (row->count > first + self->receivers->len)
            return np_error_set(err, NP_EINVAL,
                                "line %zu: %zu values for %u hosts; a decimal comma needs quotes "
                                "where commas also separate the fields",
                                row->line, row->count - first, self->receivers->len);
        uint32_t from = 0;
        NP_TRY(find_sender(self, row, number, &from, err));
        for (size_t column = first; from != NP_NONE && column < row->count; column++)
            if (receivers[column - first] != NP_NONE)
                NP_TRY(np_cells_add(&self->cells, self->table, row, column, from,
                                    receivers[column - first], err));
    }
    if (number < self->receivers->len)
        np_snapshot_note(self->import->snapshot,
                         "A table has %u columns but only %zu rows. It may be cut off.",
                         self->receivers->len, number);
    return NP_OK;
}

np_status np_square_read(np_import *import, np_table *table, np_error *err)
{
    g_autoptr(GArray) receivers = g_array_new(false, false, sizeof(uint32_t));
    square self = {import, table, .receivers = receivers};
    np_table_rewind(table);
    NP_TRY(find_layout(table, &self.shape, err));
    np_table_rewind(table);
    if (self.shape.has_header) {
        NP_TRY(read_header(&self, err));
    } else {
        NP_TRY(np_cells_start(&self.cells, import, "", err));
        NP_TRY(self.shape.has_row_names ? take_row_names(&self, err) : give_names(&self, err));
    }
    return read_rows(&self, err);
}
