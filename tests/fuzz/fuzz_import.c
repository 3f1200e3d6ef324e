/* Every import format. What imports must also export, and its JSON must come back the same. */
#include "matrix/formats/import.h"
#include "ops/snapshots/export.h"
#include "ops/snapshots/show.h"
#include "tests/fuzz/fuzz.h"
#include <string.h>

enum { MOST_EXPORTED_HOSTS = 200 };

static np_snapshot *import(const char *text, const char *unit)
{
    np_error err;
    np_import_settings settings = {0};
    np_options_bind(NULL, &np_import_options, &settings);
    settings.unit = unit;
    g_autoptr(np_importer) importer = NULL;
    g_assert_true(np_importer_new(&settings, 1800000000, &importer, &err) == NP_OK);
    np_snapshot *snapshot = NULL;
    if (fuzz_took(np_importer_read(importer, "seed", text, false, &err), &err) &&
        fuzz_took(np_importer_finish(importer, &snapshot, &err), &err))
        np_importer_complete(importer, snapshot);
    return snapshot;
}

static char *export(np_snapshot *snapshot, const char *format)
{
    np_error err;
    g_autoptr(np_options) options = np_options_new(np_export_groups);
    g_assert_true(np_options_set(options, "format", format, &err) == NP_OK);
    GString *text = g_string_new(NULL);
    return g_string_free(text,
                         !fuzz_took(np_op_export(NULL, snapshot, options, text, NULL, &err), &err));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autofree char *text = fuzz_text(data, size);
    g_autoptr(np_snapshot) snapshot = import(text, NULL);
    if (snapshot == NULL)
        snapshot = import(text, "Gbit/s");
    if (snapshot == NULL || snapshot->hosts->len > MOST_EXPORTED_HOSTS)
        return 0;
    g_free(export(snapshot, "csv"));
    g_free(export(snapshot, "slurm"));
    g_free(export(snapshot, "topology"));
    g_autoptr(np_matrix) matrix = np_matrix_new(snapshot, NULL);
    cJSON_Delete(np_op_show(matrix, NULL));
    g_autofree char *json = export(snapshot, "json");
    g_autoptr(np_snapshot) copy = import(json, NULL);
    g_assert_nonnull(copy);
    g_autofree char *again = export(copy, "json");
    g_assert_cmpstr(json, ==, again);
    return 0;
}
