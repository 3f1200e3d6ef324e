/* Stores what users already have: files, folders or uploaded text, of any known format. */
#pragma once

#include "matrix/formats/import.h"
#include "ops/context.h"

#define NP_MAX_IMPORT_FILES 1000000

extern const np_option_group np_merge_options;

/* Every group that np_import_request_read reads, for a command's list of groups. */
#define NP_IMPORT_GROUPS &np_import_options, &np_merge_options

/* It borrows from the options. */
np_import_settings np_import_request_read(const np_options *options);

typedef struct {
    np_snapshot *snapshot; /* as it was stored */
    char *cluster;
    cJSON *formats;  /* how many files each format had */
    guint first_run; /* the snapshot's runs from this one on are new */
} np_import_result;

void np_import_result_free(np_import_result *result);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(np_import_result, np_import_result_free)

/* `paths` ends with NULL, and names files, folders or "-". A NULL `encoding` is UTF-8. */
NP_CHECKED np_status np_op_import(np_context *context, const np_import_settings *settings,
                                  const char *const *paths, const char *encoding,
                                  np_import_result **out, np_error *err);

/* One source that is in memory already, as UTF-8. `name` is for messages. Opens no file, unless an
 * option that is marked local names one. */
NP_CHECKED np_status np_op_import_text(np_context *context, const np_import_settings *settings,
                                       const char *name, const char *text, size_t length,
                                       np_import_result **out, np_error *err);

cJSON *np_import_to_json(const np_import_result *result);
