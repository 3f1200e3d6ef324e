#include "matrix/formats/nccl_log.h"

#include "base/table.h"
#include "base/text.h"
#include "matrix/formats/format.h"
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_WORDS = 64, LONGEST_LINE = 4096, MOST_GBYTE = 1000000 };

#define WITHOUT_MPI                                                                                \
    "its ranks are out of order or alone, as when each process runs by itself without MPI"

void np_nccl_test_free(np_nccl_test *test)
{
    g_free(test->source);
    g_ptr_array_unref(test->ranks);
    g_free(test->gpu_model);
    g_free(test->failure);
    g_free(test);
}

const char *np_nccl_collective_in(const char *name)
{
    /* A longer name stands before any that it contains. */
    static const char *const names[][2] = {
        {"sendrecv", "send-receive"}, {"sendreceive", "send-receive"},
        {"allreduce", "all-reduce"},  {"allgather", "all-gather"},
        {"alltoall", "all-to-all"},   {"reducescatter", "reduce-scatter"},
        {"broadcast", "broadcast"},   {"hypercube", "hypercube"},
        {"reduce", "reduce"},         {"scatter", "scatter"},
        {"gather", "gather"},
    };
    g_autoptr(GString) letters = g_string_new(NULL);
    for (const char *at = strrchr(name, '/') != NULL ? strrchr(name, '/') : name; *at != '\0'; at++)
        if (g_ascii_isalpha(*at))
            g_string_append_c(letters, g_ascii_tolower(*at));
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
        if (strstr(letters->str, names[i][0]) != NULL)
            return names[i][1];
    return NULL;
}

static np_nccl_test *add_test(GPtrArray *tests, const char *source, const char *collective)
{
    if (collective == NULL)
        collective = np_nccl_collective_in(source);
    np_nccl_test *test = g_new(np_nccl_test, 1);
    *test = (np_nccl_test){g_strdup(source), collective != NULL ? collective : "unknown",
                           .ranks = g_ptr_array_new_with_free_func(g_free)};
    g_ptr_array_add(tests, test);
    return test;
}

static void fail(np_nccl_test *test, const char *reason)
{
    if (test->failure == NULL) {
        g_autofree char *cut = g_strndup(reason, 120);
        test->failure = g_strstrip(g_utf8_make_valid(cut, -1));
    }
}

static void add_result(np_nccl_test *test, double bytes, double bus_gbyte)
{
    if (!(bytes >= 0 && bytes < 0x1p53 && bus_gbyte >= 0 && bus_gbyte < MOST_GBYTE))
        return;
    test->largest_bytes = MAX(test->largest_bytes, (uint64_t)bytes);
    test->peak_bus_gbit = fmax(test->peak_bus_gbit, 8 * bus_gbyte);
}

static void conclude(np_nccl_test *test, bool ended)
{
    if (!ended)
        fail(test, "it was cut off before its end");
    if (test->ranks->len == 0)
        fail(test, "it lists no devices");
    if (test->peak_bus_gbit < 1e-6 && test->ranks->len == 1)
        fail(test, WITHOUT_MPI);
    if (test->peak_bus_gbit < 1e-6)
        fail(test, "it reports no bandwidth");
}

static bool reports_failure(const char *text)
{
    return strstr(text, "Test NCCL failure") != NULL || strstr(text, "Test CUDA failure") != NULL ||
           strstr(text, "Test failure") != NULL || strstr(text, "Test timeout") != NULL;
}

bool np_nccl_is_log(const char *text)
{
    static const char *const signs[] = {"# nThread ",
                                        " nGpus ",
                                        "nccl-tests version ",
                                        "# Using devices",
                                        "Collective test starting",
                                        " NCCL WARN ",
                                        "Out of bounds values :",
                                        "busbw #wrong"};

    /* Markdown takes a pasted line's "#" for a heading's. Logs are small, and a large table should
     * not be searched through many times. */
    g_autofree char *start = g_strndup(text, strnlen(text, 1 << 22));
    for (size_t i = 0; i < G_N_ELEMENTS(signs); i++)
        if (strstr(start, signs[i]) != NULL)
            return true;
    return reports_failure(start);
}

typedef struct {
    const char *source;
    GPtrArray *tests;
    np_nccl_test *test;  /* the one being read, or NULL between two */
    const char *command; /* the collective of a command line that was echoed */
    const char *transport;
    bool has_settings; /* its "nThread" line has been seen */
    double row_bytes;
    int results_due; /* of the last row; debug lines can push them onto later lines */
} log_reader;

static void end_test(log_reader *self, bool ended)
{
    if (self->test == NULL)
        return;
    self->test->transport = self->transport;
    conclude(self->test, ended);
    *self = (log_reader){self->source, self->tests, .command = self->command};
}

static void start_test(log_reader *self)
{
    end_test(self, false);
    self->test = add_test(self->tests, self->source, self->command);
    self->command = NULL;
}

/* mpirun --tag-output puts "[1,0]<stdout>:" before each write, so also inside a row. */
static void blank_tags(char *line)
{
    for (char *mark = strstr(line, "]<std"); mark != NULL; mark = strstr(mark + 1, "]<std")) {
        char *open = memrchr(line, '[', (size_t)(mark - line));
        char *close = strchr(mark, ':');
        if (open != NULL && close != NULL)
            memset(open, ' ', (size_t)(close - open) + 1);
    }
}

static size_t split_words(char *line, char **words)
{
    size_t count = 0;
    char *rest = NULL;
    for (char *word = strtok_r(line, " \t", &rest); word != NULL && count < MAX_WORDS;
         word = strtok_r(NULL, " \t", &rest))
        words[count++] = word;
    words[count] = NULL;
    return count;
}

/* "Rank 0 [Group 0] [Pid 25] on HOST device 0 [0x10] MODEL" */
static void read_rank(log_reader *self, char **words, size_t count)
{
    size_t on = 2;
    while (on + 2 < count && strcmp(words[on], "on") != 0)
        on++;
    if (on + 2 >= count || !np_text_is_whole(words[1]) || strcmp(words[on + 2], "device") != 0)
        return;
    unsigned long rank = strtoul(words[1], NULL, 10);
    if (self->test == NULL || (rank == 0 && self->test->largest_bytes > 0))
        start_test(self);
    np_nccl_test *test = self->test;
    if (rank != test->ranks->len) {
        fail(test, WITHOUT_MPI);

        /* Each of those processes printed its settings, which passed for the start of a test. */
        for (GPtrArray *all = self->tests; all->len > 1;) {
            const np_nccl_test *before = all->pdata[all->len - 2];
            if (before->ranks->len > 0 || strcmp(before->source, test->source) != 0)
                break;
            g_ptr_array_remove_index(all, all->len - 2);
        }
        return;
    }
    g_ptr_array_add(test->ranks, g_strdup(words[on + 1]));
    test->split |= strcmp(words[2], "Group") == 0 && strcmp(words[3], "0") != 0;
    if (test->gpu_model == NULL && on + 5 < count)
        test->gpu_model = g_strjoinv(" ", words + on + 5);
}

static bool is_type(const char *word)
{
    static const char *const types[] = {"float", "double", "half", "bfloat", "int",
                                        "uint",  "char",   "f8e",  "fp8"};
    for (size_t i = 0; i < G_N_ELEMENTS(types); i++)
        if (g_str_has_prefix(word, types[i]))
            return true;
    return false;
}

/* The columns differ between versions and collectives, and some may be blank. In all of them a
 * result ends in the fractions algbw and busbw, before a count of errors that has no point. */
static void read_results(log_reader *self, char **words, size_t count)
{
    size_t first = 0;
    while (first + 2 < count && !(np_text_is_whole(words[first]) &&
                                  np_text_is_whole(words[first + 1]) && is_type(words[first + 2])))
        first++;
    if (first + 2 < count) {
        self->row_bytes = g_ascii_strtod(words[first], NULL);
        self->results_due = 2;
    } else {
        first = count > 0 && g_str_has_suffix(words[0], ":");
        if (first >= count || !np_field_is_number(words[first]))
            return;
    }
    size_t fractions = 0;
    for (size_t i = first; i <= count && self->results_due > 0; i++) {
        if (i < count && strchr(words[i], '.') != NULL && np_field_is_number(words[i])) {
            fractions++;
            continue;
        }
        if (fractions >= 2) {
            add_result(self->test, self->row_bytes, g_ascii_strtod(words[i - 1], NULL));
            self->results_due--;
        }
        fractions = 0;
    }
}

static void read_debug(log_reader *self, const char *message)
{
    const char *network = strstr(message, "Using network ");
    if (network == NULL)
        return;
    network += strlen("Using network ");
    self->transport = g_str_has_prefix(network, "Socket")    ? "tcp"
                      : g_str_has_prefix(network, "IB")      ? "rdma"
                      : strstr(network, "Libfabric") != NULL ? "libfabric"
                                                             : NULL;
}

/* Returns whether the line was one of those that start or end a test. */
static bool read_frame(log_reader *self, const char *line)
{
    const char *found = strstr(line, "Collective test starting:");
    if (found != NULL) {
        self->command = np_nccl_collective_in(found);
        start_test(self);
    } else if (strstr(line, "nThread ") != NULL && strstr(line, " nGpus ") != NULL) {
        if (self->test == NULL || self->has_settings)
            start_test(self);
        self->has_settings = true;
    } else if (self->test != NULL && reports_failure(line)) {
        fail(self->test, strstr(line, "Test "));
    } else if (self->test != NULL && (strstr(line, "Out of bounds values") != NULL ||
                                      strstr(line, "Avg bus bandwidth") != NULL)) {
        if (strstr(line, "FAILED") != NULL)
            fail(self->test, "it computed wrong values");
        end_test(self, true);
    } else {
        return strstr(line, "Collective test concluded") != NULL;
    }
    return true;
}

static void read_line(log_reader *self, char *line)
{
    blank_tags(line);
    char *debug = strstr(line, " NCCL INFO ");
    if (debug == NULL)
        debug = strstr(line, " NCCL WARN ");
    if (debug != NULL) {
        read_debug(self, debug);
        *debug = '\0';
    }
    if (read_frame(self, line))
        return;
    char *words[MAX_WORDS + 1];
    size_t count = split_words(line, words);
    for (size_t i = 0; i < count; i++) {
        if (strcmp(words[i], "Rank") == 0) {
            read_rank(self, words + i, count - i);
            return;
        }
        if (strstr(words[i], "_perf") != NULL && np_nccl_collective_in(words[i]) != NULL)
            self->command = np_nccl_collective_in(words[i]);
    }
    if (self->test != NULL)
        read_results(self, words, count);
}

void np_nccl_log_read(const char *source, const char *text, GPtrArray *tests)
{
    log_reader self = {source, tests};
    guint first = tests->len;
    for (np_lines lines = {text};;) {
        g_autofree char *line = np_lines_next(&lines);
        if (line == NULL)
            break;
        if (strlen(line) <= LONGEST_LINE)
            read_line(&self, line);
    }
    end_test(&self, false);
    if (tests->len == first)
        fail(add_test(tests, source, self.command),
             "it has no \"Rank\" lines, which name the hosts");
}

bool np_nccl_is_json(const cJSON *json)
{
    return np_loose_get(json, "nccl_version") != NULL && np_loose_get(json, "config") != NULL;
}

void np_nccl_json_read(const char *source, const cJSON *json, GPtrArray *tests)
{
    const char *program = cJSON_GetStringValue(cJSON_GetArrayItem(np_loose_get(json, "args"), 0));
    np_nccl_test *test = add_test(tests, source, program ? np_nccl_collective_in(program) : NULL);
    const cJSON *item = NULL;
    cJSON_ArrayForEach (item, np_loose_get(np_loose_get(json, "config"), "devices")) {
        if (np_loose_text(item, "hostname") != NULL)
            g_ptr_array_add(test->ranks, g_strdup(np_loose_text(item, "hostname")));
        test->split |= np_loose_number(item, "group") > 0;
        if (test->gpu_model == NULL)
            test->gpu_model = g_strdup(np_loose_text(item, "device_info"));
    }
    cJSON_ArrayForEach (item, np_loose_get(json, "results")) {
        double bytes = np_loose_number(item, "size");
        add_result(test, bytes, np_loose_number(np_loose_get(item, "out_of_place"), "bus_bw"));
        add_result(test, bytes, np_loose_number(np_loose_get(item, "in_place"), "bus_bw"));
    }
    cJSON_ArrayForEach (item, np_loose_get(json, "errors"))
        if (cJSON_IsString(item) && *item->valuestring != '\0')
            fail(test, item->valuestring);
    const cJSON *bounds = np_loose_get(json, "out_of_bounds");
    if (np_loose_number(bounds, "count") > 0)
        fail(test, "it computed wrong values");
    conclude(test, bounds != NULL);
}
