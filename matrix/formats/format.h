/* A format is one file here, and one row in the table of matrix/formats/import.c  or
 * ops/snapshots/export.c.
 */
#pragma once

#include "matrix/formats/settings.h"
#include "matrix/formats/wiring.h"
#include "matrix/matrix.h"

#define NP_DOMAIN_LABEL "nvlink-domain"

typedef struct {
    const char *name;  /* for messages */
    const char *text;  /* as np_text_read gives it */
    const cJSON *json; /* NULL unless the text is JSON */
} np_source;

/* Where a reader puts what it finds. What several readers found is merged afterwards. */
typedef struct {
    const np_import_settings *settings;
    np_snapshot *snapshot;   /* starts empty; `created` is the date of the import */
    np_wiring *wiring;       /* becomes the snapshot's fabric, if anything is added to it */
    void *state;             /* the format's own; starts NULL */
    GArray *names;           /* for np_import_names */
    const GPtrArray *unread; /* the names of the sources that were empty or of no known format */
} np_import;

typedef struct {
    const char *name;
    bool (*recognises)(const np_source *source);

    /* Errors need not name the file. NP_ENOTFOUND says that the source is not of this format
     * after all, and that nothing was added. */
    np_status (*read)(np_import *import, const np_source *source, np_error *err);

    bool gathers;  /* all of its sources go into one np_import, and not each into its own */
    bool logs;     /* its sources are logs of runs, so one that is unreadable is a failed run */
    bool verbatim; /* its sources are whole snapshots, to which nothing is added */
    np_status (*finish)(np_import *import, np_error *err); /* may be NULL */
    GDestroyNotify free_state;
} np_import_format;

/* Finds or adds, once the name has passed np_host_name_check and the limit on hosts. */
NP_CHECKED np_status np_import_add_host(np_import *import, const char *name, uint32_t *host,
                                        np_error *err);

/* Finds or adds the run of a transport; NULL stands for --transport. */
np_run *np_import_run(np_import *import, const char *engine, const char *transport);

/* The same as np_import_add_host, but `host` is the number that it has in `run`. */
NP_CHECKED np_status np_import_add_run_host(np_import *import, np_run *run, const char *name,
                                            uint32_t *host, np_error *err);

/* The np_listed_host elements of --names, borrowed; NULL without it. */
NP_CHECKED np_status np_import_names(np_import *import, const GArray **out, np_error *err);

/* Whether a regular expression, in which "^" starts any line, matches near the source's start. */
bool np_source_has(const np_source *source, const char *pattern);

/* The match and then its groups, up to the last that took part. NULL for no match, and for a line
 * longer than any program prints. Free with g_strfreev. */
char **np_line_match(const GRegex *pattern, const char *line);

/* Where a file's name has a host's name, and not as part of a longer one; or NULL. */
const char *np_name_mention(const char *file, const char *host);

/* Members of JSON that people may have edited: the letter case of a key does not count, and a
 * number may stand in quotes. They give NULL or NaN like np_json_get and its kin. */
const cJSON *np_loose_get(const cJSON *object, const char *key);
const char *np_loose_text(const cJSON *object, const char *key);
double np_loose_number(const cJSON *object, const char *key);

/* Appends a snapshot to `out` in one format.  */
typedef np_status np_export_writer(const np_matrix *matrix, const np_export_settings *settings,
                                   GString *out, np_error *err);
