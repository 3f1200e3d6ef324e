/* SuperBench's ib-traffic test, from its CSV or as it prints it. Hosts are lines of its host file.
 *
 *     command prefix: ib_write_bw --report_gbits
 *     config:
 *     0,1;2,3;                  the pairs of one round, each a server and a client
 *     results:
 *     390.1 388.0,389.9 -1,     for each pair a value for each rail; -1 is a failure */
#include "base/hostfile.h"
#include "base/text.h"
#include "matrix/formats/formats.h"
#include <math.h>
#include <string.h>

#define ENGINE "superbench"
#define SEPARATORS ",;\t" /* its own, and those of a spreadsheet that saved the file again */

typedef struct {
    np_import *import;
    np_run *run;
    const GArray *names;
    np_metric metric;
    double scale; /* 0 before the command */
    bool backward;
} sweep;

static bool recognises(const np_source *source)
{
    return source->json == NULL &&
           np_source_has(source, "\\bconfig:\\W*[\\r\\n]+\\W*\\d+\\W{1,3}\\d+;");
}

/* The values are perftest's, in its units. */
static np_status read_command(sweep *self, const char *command, np_error *err)
{
    bool is_read = strstr(command, "_read_") != NULL;
    if (g_regex_match_simple("\\s(-b|--bidirectional)\\b", command, G_REGEX_RAW, 0))
        return np_error_set(err, NP_EINVAL,
                            "SuperBench ran both ways at once, so its values are sums");
    self->metric = strstr(command, "_lat") != NULL ? NP_LATENCY : NP_BANDWIDTH;
    self->backward = is_read && self->metric == NP_BANDWIDTH;
    if (self->metric == NP_LATENCY)
        self->scale = is_read ? 1 : 2;
    else
        self->scale = strstr(command, "--report_gbits") != NULL ? 1 : 0x1p20 * 8 / 1e9;
    return NP_OK;
}

static np_status find_host(const sweep *self, const char *text, uint32_t *host, np_error *err)
{
    guint64 number = 0;
    if (!g_ascii_string_to_unsigned(text, 10, 0, G_MAXINT32, &number, NULL))
        return np_error_set(err, NP_EINVAL, "a pair of SuperBench's config is not SERVER,CLIENT");
    if (self->names != NULL && number >= self->names->len)
        return np_error_set(err, NP_EINVAL, "--names lists %u hosts, and SuperBench ran on more",
                            self->names->len);
    g_autofree char *made_up = g_strdup_printf("host%u", (unsigned)number);
    return np_import_add_run_host(
        self->import, self->run,
        self->names != NULL ? g_array_index(self->names, np_listed_host, number).name : made_up,
        host, err);
}

static np_status read_pair(const sweep *self, char **ends, const char *results, np_error *err)
{
    uint32_t from = 0;
    uint32_t to = 0;
    NP_TRY(find_host(self, ends[0], self->backward ? &from : &to, err));
    NP_TRY(find_host(self, ends[1], self->backward ? &to : &from, err));
    g_auto(GStrv) values = np_text_words(results, " ");
    for (uint32_t rail = 0; from != to && rail < NP_MAX_RAILS && values[rail] != NULL; rail++) {
        double value = 0;
        NP_TRY(np_number_parse(values[rail], &value, err));
        bool failed = !(value > 1e-6 && value < 1e12);
        np_method method = {self->metric, .from_rail = rail, .to_rail = rail};
        np_series_add(np_run_series(self->run, &method),
                      (np_sample){from, to, failed ? NAN : (float)(value * self->scale),
                                  .flags = failed ? NP_SAMPLE_FAILED : 0});
        if (failed)
            np_snapshot_note(self->import->snapshot,
                             "SuperBench's test from %s to %s failed on rail %u.",
                             g_array_index(self->run->hosts, np_run_host, from).name,
                             g_array_index(self->run->hosts, np_run_host, to).name, rail);
    }
    return NP_OK;
}

static np_status read_round(const sweep *self, const char *config, const char *line, np_error *err)
{
    g_auto(GStrv) ends = np_text_words(config, SEPARATORS " ");
    size_t length = strlen(line);
    while (length > 0 && strchr(SEPARATORS " ", line[length - 1]) != NULL)
        length--;
    g_autofree char *unpadded = g_strndup(line, length);
    g_auto(GStrv) results = np_text_words(unpadded, SEPARATORS);
    if (self->scale == 0)
        return np_error_set(err, NP_EINVAL,
                            "SuperBench's line with its command, which sets the unit, is missing");
    if (g_strv_length(ends) != 2 * g_strv_length(results))
        return np_error_set(err, NP_EINVAL, "%u results for a round of %u pairs",
                            g_strv_length(results), g_strv_length(ends) / 2);
    for (size_t i = 0; results[i] != NULL; i++)
        NP_TRY(read_pair(self, &ends[2 * i], results[i], err));
    return NP_OK;
}

static np_status read_log(np_import *import, const np_source *source, np_error *err)
{
    sweep self = {import, np_import_run(import, ENGINE, "rdma")};
    NP_TRY(np_import_names(import, &self.names, err));
    g_autoptr(GPtrArray) rounds = g_ptr_array_new_with_free_func(g_free);
    guint done = 0;
    bool in_results = false;
    for (np_lines lines = {source->text}; *lines.rest != '\0';) {
        g_autofree char *line = g_strstrip(g_strdelimit(np_lines_next(&lines), "\"", ' '));
        bool is_row = g_ascii_isdigit(line[*line == '-']);
        np_status status = NP_OK;
        if (g_str_has_prefix(line, "config:") || g_str_has_prefix(line, "results"))
            in_results = *line == 'r';
        else if (strstr(line, "prefix") != NULL)
            status = read_command(&self, line, err);
        else if (is_row && !in_results)
            g_ptr_array_add(rounds, g_steal_pointer(&line));
        else if (is_row && done < rounds->len)
            status = read_round(&self, rounds->pdata[done++], line, err);
        if (status != NP_OK)
            return np_error_prefix(err, "line %zu", lines.number);
    }
    if (done < rounds->len)
        np_snapshot_note(import->snapshot, "%s has the results of %u of SuperBench's %u rounds.",
                         source->name, done, rounds->len);
    return NP_OK;
}

const np_import_format np_format_superbench = {ENGINE, recognises, read_log, .gathers = true,
                                               .logs = true};
