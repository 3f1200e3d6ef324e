/* Turns files of any known format into a snapshot. */
#pragma once

#include "matrix/formats/settings.h"
#include "matrix/snapshot.h"

extern const np_option_group np_import_options;

typedef struct np_importer np_importer;

/* NULL settings are the defaults. Their text outlives the result. */
NP_CHECKED np_status np_importer_new(const np_import_settings *settings, int64_t now,
                                     np_importer **out, np_error *err);
void np_importer_free(np_importer *importer);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(np_importer, np_importer_free)

/* Reads one source, which is not needed afterwards. One that is `incidental`, as a file in a
 * folder is, is skipped with a note if its format is unknown; so is any source beside logs. */
NP_CHECKED np_status np_importer_read(np_importer *importer, const char *name, const char *text,
                                      bool incidental, np_error *err);

/* Notes a source that could not even be turned into text. */
void np_importer_skip(np_importer *importer, const np_error *why);

/* What all the sources say together. Call it once. */
NP_CHECKED np_status np_importer_finish(np_importer *importer, np_snapshot **out, np_error *err);

/* The last step, after any merge: fills in rates that no source states, and marks slow hosts. */
void np_importer_complete(const np_importer *importer, np_snapshot *snapshot);

/* How many sources each format had, such as {"table": 2}. */
cJSON *np_importer_formats(const np_importer *importer);
