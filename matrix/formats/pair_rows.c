/* A table with a row a pair: a sender, a receiver, and one or two values among other columns. */
#include "matrix/formats/cells.h"
#include <string.h>

typedef struct {
    size_t column;
    const char *value;
} filter;

typedef struct {
    np_import *import;
    np_table *table;
    np_row header; /* a copy; empty if the table has none */
    size_t from, to;
    size_t values[2], value_count;
    np_cells cells[2];
    GArray *filters;
} pair_rows;

static void pair_rows_clear(pair_rows *self)
{
    g_strfreev(self->header.fields);
    g_array_unref(self->filters);
}

static bool has_number(const np_row *row)
{
    for (size_t i = 0; i < row->count; i++)
        if (np_field_is_number(row->fields[i]))
            return true;
    return false;
}

static size_t find_end(const np_row *header, const char *const *stems)
{
    static const char *const endings[] = {"", "host", "node", "name", "region", "ip", "rank"};
    for (size_t i = 0; i < G_N_ELEMENTS(endings); i++)
        for (const char *const *stem = stems; *stem != NULL; stem++) {
            g_autofree char *name = g_strconcat(*stem, endings[i], NULL);
            if (np_row_find(header, name) != NP_NO_COLUMN)
                return np_row_find(header, name);
        }
    return NP_NO_COLUMN;
}

static size_t find_sender(const np_row *header)
{
    return find_end(header,
                    (const char *const[]){"from", "src", "source", "sender", "client", NULL});
}

static size_t find_receiver(const np_row *header)
{
    return find_end(header, (const char *const[]){"to", "dst", "dest", "destination", "target",
                                                  "receiver", "server", NULL});
}

/* The output of several processes can have its header anywhere. */
static np_status find_header(pair_rows *self, np_error *err)
{
    np_table_rewind(self->table);
    const np_row *row = NULL;
    NP_TRY(np_table_next(self->table, &row, err));
    bool on_top = !has_number(row);
    while (!on_top && row != NULL && (has_number(row) || find_sender(row) == NP_NO_COLUMN))
        NP_TRY(np_table_next(self->table, &row, err));
    if (row != NULL)
        self->header = (np_row){np_row_copy_fields(row), row->count, row->line};
    np_table_rewind(self->table);
    return NP_OK;
}

static np_status name_column(const pair_rows *self, char *name, size_t *column, np_error *err)
{
    guint64 number = 0;
    if (g_ascii_string_to_unsigned(g_strstrip(name), 10, 1, NP_MAX_COLUMNS, &number, NULL)) {
        *column = number - 1;
        return NP_OK;
    }
    if (self->header.count == 0)
        return np_error_set(err, NP_EINVAL,
                            "the table has no header, so give \"%.40s\" as a column number from 1",
                            name);
    return np_row_require(&self->header, name, column, err);
}

static np_status take_columns(pair_rows *self, const char *option, np_error *err)
{
    g_auto(GStrv) names = g_strsplit(option, ",", 4);
    if (g_strv_length(names) != 3)
        return np_error_set(err, NP_EINVAL, "--columns takes three columns: FROM,TO,VALUE");
    NP_TRY(name_column(self, names[0], &self->from, err));
    NP_TRY(name_column(self, names[1], &self->to, err));
    NP_TRY(name_column(self, names[2], &self->values[0], err));
    self->value_count = 1;
    if (self->from == self->to || self->values[0] == self->from || self->values[0] == self->to)
        return np_error_set(err, NP_EINVAL, "--columns names one column twice");
    return NP_OK;
}

static bool is_heading_of(const char *heading, np_metric metric)
{
    static const char *const words[][7] = {
        [NP_BANDWIDTH] = {"bandwidth", "bw", "throughput", "rate", "speed", "goodput"},
        [NP_LATENCY] = {"latency", "lat", "rtt", "ping", "delay"},
    };
    np_metric stated = metric;
    double scale = 0;
    if (np_heading_unit(heading, &stated, &scale) && stated == NP_BANDWIDTH)
        return metric == NP_BANDWIDTH;
    g_auto(GStrv) parts = g_str_tokenize_and_fold(heading, NULL, NULL);
    for (char **part = parts; *part != NULL; part++)
        if (g_strv_contains(words[metric], *part))
            return true;
    return false;
}

/* One column for each metric that is wanted, and only where no other could be meant. */
static void find_values(pair_rows *self)
{
    int wanted = self->import->settings->metric;
    for (np_metric metric = NP_BANDWIDTH; metric <= NP_LATENCY; metric++) {
        size_t matches = 0;
        for (size_t i = 0; (wanted < 0 || wanted == (int)metric) && i < self->header.count; i++)
            if (i != self->from && i != self->to && is_heading_of(self->header.fields[i], metric)) {
                self->values[self->value_count] = i;
                matches++;
            }
        if (matches > 1) {
            self->value_count = 0;
            return;
        }
        self->value_count += matches;
    }
    if (self->value_count == 2 && self->import->settings->unit != NULL)
        self->value_count = 0;
    if (self->value_count == 0 && self->header.count == 3)
        self->values[self->value_count++] = 3 - self->from - self->to;
}

/* Three columns can only be a sender, a receiver and a value, if the first two are no fractions. */
static np_status take_triples(pair_rows *self, np_error *err)
{
    const np_row *row = NULL;
    NP_TRY(np_table_next(self->table, &row, err));
    if (row->line == self->header.line)
        NP_TRY(np_table_next(self->table, &row, err));
    bool triple = row != NULL && row->count == 3 && np_field_is_number(row->fields[2]);
    for (size_t i = 0; triple && i < 2; i++)
        triple = !np_field_is_number(row->fields[i]) || strpbrk(row->fields[i], ".,") == NULL;
    np_table_rewind(self->table);
    self->from = 0;
    self->to = 1;
    self->values[0] = 2;
    self->value_count = 1;
    return triple ? NP_OK : np_error_set(err, NP_ENOTFOUND, "not a table of pairs");
}

static np_status find_columns(pair_rows *self, np_error *err)
{
    const char *option = self->import->settings->columns;
    if (option != NULL)
        return take_columns(self, option, err);
    self->from = find_sender(&self->header);
    self->to = find_receiver(&self->header);
    if (self->from == NP_NO_COLUMN || self->to == NP_NO_COLUMN)
        return take_triples(self, err);
    find_values(self);
    if (self->value_count > 0)
        return NP_OK;
    g_autofree char *names = g_strjoinv(", ", self->header.fields);
    return np_error_set(err, NP_EINVAL,
                        "line %zu: name the column to read with --columns %.40s,%.40s,VALUE; the "
                        "header has: %s",
                        self->header.line, np_row_field(&self->header, self->from),
                        np_row_field(&self->header, self->to), names);
}

static np_status find_filters(pair_rows *self, np_error *err)
{
    for (const char *const *at = self->import->settings->where; *at; at++) {
        const char *equals = strchr(*at, '=');
        if (equals == NULL)
            return np_error_set(err, NP_EINVAL, "--where takes COLUMN=VALUE, not \"%.40s\"", *at);
        g_autofree char *name = g_strndup(*at, (size_t)(equals - *at));
        filter wanted = {.value = equals + 1};
        NP_TRY(name_column(self, name, &wanted.column, err));
        g_array_append_val(self->filters, wanted);
    }
    return NP_OK;
}

static bool is_skipped(const pair_rows *self, const np_row *row)
{
    for (guint i = 0; i < self->filters->len; i++) {
        const filter *wanted = &g_array_index(self->filters, filter, i);
        if (g_ascii_strcasecmp(np_row_field(row, wanted->column), wanted->value) != 0)
            return true;
    }

    /* Files that were joined end to end repeat their header. */
    const char *from = np_row_field(row, self->from);
    const char *to = np_row_field(row, self->to);
    if (self->header.count > 0 && strcmp(from, np_row_field(&self->header, self->from)) == 0 &&
        strcmp(to, np_row_field(&self->header, self->to)) == 0)
        return true;
    return (*from == '\0' || *to == '\0') && np_field_is_summary(row->fields[0]);
}

static np_status read_row(pair_rows *self, const np_row *row, np_error *err)
{
    if (self->header.count > 0 && row->count > self->header.count)
        return np_error_set(err, NP_EINVAL,
                            "line %zu: %zu fields under a header of %zu; a comma in a number needs "
                            "quotes where commas also separate the fields",
                            row->line, row->count, self->header.count);
    uint32_t from = 0;
    uint32_t to = 0;
    NP_TRY(np_cells_host(self->import, row, self->from, &from, err));
    NP_TRY(np_cells_host(self->import, row, self->to, &to, err));
    for (size_t i = 0; i < self->value_count; i++)
        NP_TRY(np_cells_add(&self->cells[i], self->table, row, self->values[i], from, to, err));
    return NP_OK;
}

np_status np_pair_rows_read(np_import *import, np_table *table, np_error *err)
{
    __attribute__((cleanup(pair_rows_clear)))
    pair_rows self = {import, table, .filters = g_array_new(false, false, sizeof(filter))};
    NP_TRY(find_header(&self, err));
    NP_TRY(find_columns(&self, err));
    NP_TRY(find_filters(&self, err));
    for (size_t i = 0; i < self.value_count; i++)
        NP_TRY(np_cells_start(&self.cells[i], import, np_row_field(&self.header, self.values[i]),
                              err));
    for (const np_row *row = NULL;;) {
        NP_TRY(np_table_next(table, &row, err));
        if (row == NULL)
            return NP_OK;
        if (!is_skipped(&self, row))
            NP_TRY(read_row(&self, row, err));
    }
}
