#include "base/table.h"

#include "base/dates.h"
#include "base/numerals.h"
#include "base/statistics.h"
#include <csv.h>
#include <math.h>
#include <string.h>

/* The layout is worked out from the top of the text. */
enum { SAMPLE_ROWS = 64, SAMPLE_FIELDS = 64 };

#define FORMULA_STARTS "=+-@\t\r"

typedef struct {
    const char *at;
    size_t line;
} position;

struct np_table {
    position start, next;
    char separator; /* a space stands for any run of blanks */
    np_decimal_mark mark;
    unsigned marks_shown; /* by numbers that can be read only one way */
    bool read_fraction;   /* a number was read with `mark` before any had shown it */
    np_date_order date_order;
    bool sought_date_order;
    GString *bytes; /* the row's fields, each ending in a NUL */
    size_t width;   /* of every row so far, with empty fields; 0 before any, 1 if they differ */
    np_row row;
};

static bool is_blank(char c)
{
    return c == ' ' || c == '\t';
}

static const char *skip_line_end(const char *at)
{
    at += *at == '\r';
    return at + (*at == '\n');
}

/* Comments, and the fences of a table that was copied from Markdown. */
static bool is_aside(const char *line)
{
    return (*line == '#' && !g_str_has_prefix(line, "#N/A")) || g_str_has_prefix(line, "```");
}

static bool has_separator(const char *line, size_t length, char separator)
{
    bool quoted = false;
    for (size_t i = 0; i < length; i++) {
        quoted ^= line[i] == '"';
        if (!quoted && line[i] == separator)
            return true;
    }
    return false;
}

/* The one that most lines have. Ties go against the comma, which may be a decimal mark. */
static char find_separator(const char *text)
{
    static const char candidates[] = "\t;,|";
    size_t lines_with[sizeof candidates - 1] = {0};
    size_t lines = 0;
    while (*text != '\0' && lines < SAMPLE_ROWS) {
        size_t length = strcspn(text, "\r\n");
        if (!is_aside(text) && strspn(text, " \t") < length) {
            lines++;
            for (size_t i = 0; i < G_N_ELEMENTS(lines_with); i++)
                lines_with[i] += has_separator(text, length, candidates[i]);
        }
        text = skip_line_end(text + length);
    }
    size_t best = 0;
    for (size_t i = 1; i < G_N_ELEMENTS(lines_with); i++)
        if (lines_with[i] > lines_with[best])
            best = i;
    return 3 * lines_with[best] > lines ? candidates[best] : ' ';
}

/* Counts fields past the limit too, so that the row can be refused. */
static void add_field(np_row *row, char *field)
{
    if (row->count < NP_MAX_COLUMNS)
        row->fields[row->count] = field;
    row->count++;
}

/* Most lines hold no quote, and are split in place at several times libcsv's speed. */
static void split_plain(np_table *table, const char *line, size_t length)
{
    char separator = table->separator;
    char *at = g_string_append_len(table->bytes, line, (gssize)length)->str;
    if (separator == ' ')
        g_strdelimit(at, "\t", ' ');
    for (bool more = true; more; at++) {
        while (*at == ' ' || (*at == '\t' && separator != '\t'))
            at++;
        char *field = at;
        while (*at != separator && *at != '\0')
            at++;
        more = *at != '\0';
        char *end = at;
        while (end > field && is_blank(end[-1]))
            end--;
        *end = '\0';
        add_field(&table->row, field);
    }
}

typedef struct {
    GString *bytes;
    bool drops_empty;
    bool ended;
} quoted_row;

static void on_field(void *field, size_t length, void *self)
{
    quoted_row *row = self;
    if (length > 0 || !row->drops_empty)
        g_string_append_c(g_string_append_len(row->bytes, field, (gssize)length), '\0');
}

static void on_row_end(int terminator G_GNUC_UNUSED, void *self)
{
    ((quoted_row *)self)->ended = true;
}

/* A quoted field may hold line ends, so this takes as many lines as the row needs. */
static np_status split_quoted(np_table *table, np_error *err)
{
    __attribute__((cleanup(csv_free))) struct csv_parser parser;
    csv_init(&parser, CSV_STRICT | CSV_STRICT_FINI | CSV_APPEND_NULL);
    csv_set_delim(&parser, (unsigned char)table->separator);
    csv_set_blk_size(&parser, 1 << 16);
    quoted_row row = {table->bytes, table->separator == ' ', false};
    bool sound = true;
    for (position *next = &table->next; sound && !row.ended && *next->at != '\0'; next->line++) {
        size_t length = (size_t)(skip_line_end(next->at + strcspn(next->at, "\r\n")) - next->at);
        sound = csv_parse(&parser, next->at, length, on_field, on_row_end, &row) == length;
        next->at += length;
    }
    if (!sound || csv_fini(&parser, on_field, on_row_end, &row) != 0)
        return np_error_set(err, NP_EINVAL, "line %zu: a quote is out of place or never closed",
                            table->row.line);
    for (char *field = row.bytes->str; field < row.bytes->str + row.bytes->len;) {
        size_t length = strlen(field);
        add_field(&table->row, g_strstrip(field));
        field += length + 1;
    }
    return NP_OK;
}

/* A last line with no end, which stops among numbers well short of all the others. */
static np_status check_width(np_table *table, np_error *err)
{
    const np_row *row = &table->row;
    if (row->count < 2)
        return NP_OK;
    if (row->count + 1 < table->width && strchr("\r\n", table->next.at[-1]) == NULL &&
        np_field_is_number(row->fields[row->count - 1]))
        return np_error_set(err, NP_EINVAL,
                            "line %zu stops after %zu of %zu fields, so the file seems cut short; "
                            "if it is whole, end that line",
                            row->line, row->count, table->width);
    table->width = table->width == 0 || table->width == row->count ? row->count : 1;
    return NP_OK;
}

static np_status read_row(np_table *table, np_error *err)
{
    np_row *row = &table->row;
    const char *line = table->next.at;
    size_t length = strcspn(line, "\r\n");
    row->line = table->next.line;
    g_string_truncate(table->bytes, 0);
    if (!is_aside(line) && memchr(line, '"', length) != NULL) {
        NP_TRY(split_quoted(table, err));
    } else {
        if (!is_aside(line))
            split_plain(table, line, length);
        table->next = (position){skip_line_end(line + length), row->line + 1};
    }
    if (row->count > NP_MAX_COLUMNS)
        return np_error_set(err, NP_ETOOBIG, "line %zu: more than %d columns", row->line,
                            NP_MAX_COLUMNS);
    NP_TRY(check_width(table, err));
    while (row->count > 0 && *row->fields[row->count - 1] == '\0')
        row->count--;
    return NP_OK;
}

np_status np_table_next(np_table *table, const np_row **row, np_error *err)
{
    table->row.count = 0;
    while (table->row.count == 0 && *table->next.at != '\0')
        NP_TRY(read_row(table, err));
    *row = table->row.count > 0 ? &table->row : NULL;
    return NP_OK;
}

void np_table_rewind(np_table *table)
{
    table->next = table->start;
    table->width = 0;
}

typedef struct {
    position before;
    size_t filled; /* not counting the first column, where a square table has its corner */
    bool all_numbers;
    unsigned marks_shown;
} row_outline;

static row_outline outline(const np_row *row, position before)
{
    row_outline found = {before, 0, row->count > 1, 0};
    for (size_t i = 0; i < row->count; i++) {
        if (*row->fields[i] == '\0')
            continue;
        found.filled += i > 0;
        if (i >= SAMPLE_FIELDS)
            continue;
        unsigned marks = np_numeral_marks(row->fields[i]);
        found.all_numbers &= marks != 0;
        if (marks != (NP_MARK_POINT | NP_MARK_COMMA))
            found.marks_shown |= marks;
    }
    return found;
}

/* Titles and notes fill fewer columns than the rows below them do. */
static size_t first_table_row(const row_outline *rows, size_t count)
{
    double filled[SAMPLE_ROWS];
    for (size_t i = count / 2; i < count; i++)
        filled[i - count / 2] = (double)rows[i].filled;
    double usual = floor(np_median(filled, count - count / 2));

    /* R, and anyone who aligns columns with spaces, leaves the corner out of the header. */
    usual -= usual >= 3;
    size_t first = 0;
    while (first + 1 < count && (double)rows[first].filled < usual && !rows[first].all_numbers)
        first++;
    return first;
}

static np_status find_start(np_table *table, np_error *err)
{
    row_outline rows[SAMPLE_ROWS];
    size_t count = 0;
    for (; count < SAMPLE_ROWS; count++) {
        position before = table->next;
        const np_row *row = NULL;
        NP_TRY(np_table_next(table, &row, err));
        if (row == NULL)
            break;
        rows[count] = outline(row, before);
    }
    if (count == 0)
        return np_error_set(err, NP_EINVAL, "the table has no rows");
    size_t first = first_table_row(rows, count);
    for (size_t i = first; i < count; i++)
        table->marks_shown |= rows[i].marks_shown;
    table->mark = table->marks_shown == NP_MARK_COMMA ? NP_MARK_COMMA : NP_MARK_POINT;
    table->start = rows[first].before;
    np_table_rewind(table);
    return NP_OK;
}

static np_table *new_table(void)
{
    np_table *table = g_new0(np_table, 1);
    table->bytes = g_string_new(NULL);
    table->row.fields = g_new(char *, NP_MAX_COLUMNS);
    return table;
}

np_status np_table_open(const char *text, np_table **out, np_error *err)
{
    g_autoptr(np_table) table = new_table();
    if (g_ascii_strncasecmp(text, "sep=", 4) == 0 && strcspn(text, "\r\n") == 5) {
        table->separator = text[4];
        table->next = (position){skip_line_end(text + 5), 2};
    } else {
        table->separator = find_separator(text);
        table->next = (position){text, 1};
    }
    NP_TRY(find_start(table, err));
    *out = g_steal_pointer(&table);
    return NP_OK;
}

void np_table_free(np_table *table)
{
    if (table == NULL)
        return;
    g_string_free(table->bytes, true);
    g_free(table->row.fields);
    g_free(table);
}

char **np_row_copy_fields(const np_row *row)
{
    char **fields = g_new0(char *, row->count + 1);
    for (size_t i = 0; i < row->count; i++)
        fields[i] = g_strdup(row->fields[i]);
    return fields;
}

static bool same_name(const char *a, const char *b)
{
    for (;; a++, b++) {
        a += strspn(a, " _-");
        b += strspn(b, " _-");
        if (*a == '\0' || g_ascii_tolower(*a) != g_ascii_tolower(*b))
            return *a == *b;
    }
}

static size_t find_from(const np_row *header, const char *name, size_t column)
{
    while (column < header->count && !same_name(header->fields[column], name))
        column++;
    return column < header->count ? column : NP_NO_COLUMN;
}

size_t np_row_find(const np_row *header, const char *name)
{
    return find_from(header, name, 0);
}

np_status np_row_require(const np_row *header, const char *name, size_t *column, np_error *err)
{
    size_t found = np_row_find(header, name);
    if (found != NP_NO_COLUMN && find_from(header, name, found + 1) == NP_NO_COLUMN) {
        *column = found;
        return NP_OK;
    }
    g_autoptr(GString) names = g_string_new(NULL);
    for (size_t i = 0; i < header->count && names->len < sizeof err->message; i++)
        g_string_append_printf(names, "%s%.40s", i > 0 ? ", " : "", header->fields[i]);
    return np_error_set(err, NP_EINVAL, "line %zu: %s column is called \"%.80s\" in the header: %s",
                        header->line, found == NP_NO_COLUMN ? "no" : "more than one", name,
                        names->str);
}

static bool means_unknown(const char *field)
{
    static const char *const words[] = {"",     "-",    "--",   "\u2013", "\u2014",
                                        "?",    "n/a",  "na",   "nan",    "-nan",
                                        "null", "none", "#n/a", "x",      "[n/a]"};
    for (size_t i = 0; i < G_N_ELEMENTS(words); i++)
        if (g_ascii_strcasecmp(field, words[i]) == 0)
            return true;
    return false;
}

/* "1,234" and "1.234" can each be read two ways, and only the table's other numbers tell which. */
static np_status read_marked(np_table *table, const char *field, double *out, np_error *err)
{
    unsigned marks = np_numeral_marks(field);
    if (marks == 0)
        return np_error_set(err, NP_EINVAL, "\"%.40s\" is not a number", field);
    bool either = marks == (NP_MARK_POINT | NP_MARK_COMMA);
    if (!either)
        table->marks_shown |= marks;
    if (!either && table->marks_shown == marks && !table->read_fraction)
        table->mark = (np_decimal_mark)marks;
    if (table->marks_shown == (NP_MARK_POINT | NP_MARK_COMMA) || !(marks & table->mark))
        return np_error_set(err, NP_EINVAL,
                            "cannot read \"%.40s\": the table has both decimal points and decimal "
                            "commas; use one of them",
                            field);
    if (either && table->marks_shown == 0 && strchr(field, ',') != NULL)
        return np_error_set(err, NP_EINVAL,
                            "the comma in \"%.40s\" may mark decimals or thousands; write the "
                            "number with a decimal point and no thousands mark",
                            field);
    table->read_fraction |= either;
    np_numeral_read(field, table->mark, out);
    return NP_OK;
}

np_status np_table_number(np_table *table, const np_row *row, size_t column, double *out,
                          np_error *err)
{
    const char *field = np_row_field(row, column);
    bool settled = table->marks_shown == table->mark || strpbrk(field, ".,") == NULL;
    if (settled && np_numeral_read(field, table->mark, out))
        return NP_OK;
    if (means_unknown(field)) {
        *out = NAN;
        return NP_OK;
    }
    if (read_marked(table, field, out, err) != NP_OK)
        return np_error_prefix(err, "line %zu, column %zu", row->line, column + 1);
    return NP_OK;
}

/* One 31/01/2027, anywhere in the table, says how all its dates are meant. */
static np_date_order find_date_order(const np_table *table)
{
    g_autoptr(np_table) scan = new_table();
    scan->separator = table->separator;
    scan->next = table->start;
    np_date_order order = NP_ORDER_UNKNOWN;
    np_error met_again_later = {0};
    for (const np_row *row = NULL; order == NP_ORDER_UNKNOWN &&
                                   np_table_next(scan, &row, &met_again_later) == NP_OK &&
                                   row != NULL;)
        for (size_t i = 0; order == NP_ORDER_UNKNOWN && i < row->count; i++)
            order = np_date_order_of(row->fields[i]);
    return order;
}

np_status np_table_time(np_table *table, const np_row *row, size_t column, double *out,
                        np_error *err)
{
    const char *field = np_row_field(row, column);
    if (*field == '\0' || np_field_is_number(field))
        return np_table_number(table, row, column, out, err);
    if (!table->sought_date_order && (np_date_is_ambiguous(field) || np_date_order_of(field))) {
        table->date_order = find_date_order(table);
        table->sought_date_order = true;
    }
    if (np_instant_parse(field, table->date_order, NULL, out, err) != NP_OK)
        return np_error_prefix(err, "line %zu", row->line);
    return NP_OK;
}

bool np_field_is_summary(const char *field)
{
    static const char *const names[] = {"total", "totals",  "grand total", "sum",
                                        "avg",   "average", "mean",        "median"};
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
        if (g_ascii_strcasecmp(field, names[i]) == 0)
            return true;
    return false;
}

bool np_field_is_number(const char *field)
{
    return np_numeral_marks(field) != 0;
}

void np_table_append_text(GString *csv, const char *text)
{
    bool formula = *text != '\0' && strchr(FORMULA_STARTS, *text) != NULL;
    g_autofree char *safe = g_strconcat(formula ? "'" : "", text, NULL);
    if (strpbrk(safe, ",;\"\t\r\n") == NULL) {
        g_string_append(csv, safe);
        return;
    }
    size_t start = csv->len;
    size_t length = csv_write(NULL, 0, safe, strlen(safe));
    csv_write(g_string_set_size(csv, start + length)->str + start, length, safe, strlen(safe));
}
