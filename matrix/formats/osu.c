/* osu_bw and osu_latency, of the OSU Micro-Benchmarks. Rank 0 sends. A megabyte is 10^6 bytes, and
 * a latency is half of a round trip. */
#include "base/text.h"
#include "matrix/formats/formats.h"
#include "matrix/formats/pair_tests.h"
#include <math.h>
#include <string.h>

#define ENGINE "osu"

static bool recognises(const np_source *source)
{
    return source->json == NULL && np_source_has(source, "\\bOSU MPI\\S* .*Test");
}

static np_status store(np_import *import, const np_source *source, const np_pair_test *test,
                       np_error *err)
{
    return np_pair_test_store(import, np_import_run(import, ENGINE, NULL), "the OSU benchmarks",
                              source->name, test, err);
}

static np_status read_log(np_import *import, const np_source *source, np_error *err)
{
    g_autoptr(GRegex) title = g_regex_new("\\bOSU MPI\\S* (.{1,80}) Test", G_REGEX_RAW, 0, NULL);
    g_autoptr(GRegex) row =
        g_regex_new("^(?:\\S+:)?\\s*(\\d+)\\s+(\\d+\\.\\d+)(\\s|$)", G_REGEX_RAW, 0, NULL);
    np_pair_test test = {0};
    bool reading = false;
    for (np_lines lines = {source->text}; *lines.rest != '\0';) {
        g_autofree char *line = np_lines_next(&lines);
        g_auto(GStrv) kind = np_line_match(title, line);
        g_auto(GStrv) numbers = reading ? np_line_match(row, line) : NULL;
        if (numbers != NULL)
            np_pair_test_add_row(&test, g_ascii_strtod(numbers[1], NULL),
                                 g_ascii_strtod(numbers[2], NULL) *
                                     (test.metric == NP_BANDWIDTH ? 8e-3 : 2));
        if (kind == NULL)
            continue;
        if (reading)
            NP_TRY(store(import, source, &test, err));
        bool is_latency = strcmp(kind[1], "Latency") == 0;
        test = (np_pair_test){is_latency ? NP_LATENCY : NP_BANDWIDTH, NAN};
        reading = is_latency || strcmp(kind[1], "Bandwidth") == 0;
        if (!reading)
            np_snapshot_note(
                import->snapshot,
                "%s: OSU's %s test gives no value for one direction of one pair, as osu_bw "
                "and osu_latency do.",
                source->name, kind[1]);
    }
    return reading ? store(import, source, &test, err) : NP_OK;
}

const np_import_format np_format_osu = {ENGINE, recognises, read_log, .gathers = true,
                                        .logs = true};
