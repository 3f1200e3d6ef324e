#include "matrix/formats/format.h"

#include "base/hostfile.h"
#include "base/hostlist.h"
#include "base/units.h"
#include <math.h>
#include <string.h>

enum { START_BYTES = 1 << 16, LONGEST_LINE = 4096 };

np_status np_import_add_host(np_import *import, const char *name, uint32_t *host, np_error *err)
{
    *host = np_snapshot_find_host(import->snapshot, name);
    if (*host != NP_NONE)
        return NP_OK;
    NP_TRY(np_host_name_check(name, err));
    if (import->snapshot->hosts->len == NP_MAX_HOSTS)
        return np_error_set(err, NP_ETOOBIG, "more than %d hosts", NP_MAX_HOSTS);
    *host = np_snapshot_add_host(import->snapshot, name);
    return NP_OK;
}

np_run *np_import_run(np_import *import, const char *engine, const char *transport)
{
    if (transport == NULL)
        transport = import->settings->transport;
    if (transport == NULL)
        transport = "unknown";
    GPtrArray *runs = import->snapshot->runs;
    for (guint i = 0; i < runs->len; i++)
        if (strcmp(((np_run *)runs->pdata[i])->transport, transport) == 0)
            return runs->pdata[i];
    g_ptr_array_add(runs, np_run_new(NP_RUN_IMPORT, engine, transport, import->snapshot->created));
    return runs->pdata[runs->len - 1];
}

np_status np_import_add_run_host(np_import *import, np_run *run, const char *name, uint32_t *host,
                                 np_error *err)
{
    void *known = NULL;
    if (g_hash_table_lookup_extended(run->host_index, name, NULL, &known)) {
        *host = GPOINTER_TO_UINT(known);
        return NP_OK;
    }
    NP_TRY(np_import_add_host(import, name, host, err));
    *host = np_run_add_host(run, np_snapshot_host(import->snapshot, *host)->name, NULL);
    return NP_OK;
}

np_status np_import_names(np_import *import, const GArray **out, np_error *err)
{
    const char *list = import->settings->names;
    if (list != NULL && import->names == NULL)
        NP_TRY(np_hostfile_read(list, NULL, &import->names, err));
    *out = import->names;
    return NP_OK;
}

bool np_source_has(const np_source *source, const char *pattern)
{
    g_autofree char *start = g_strndup(source->text, strnlen(source->text, START_BYTES));
    return g_regex_match_simple(pattern, start, G_REGEX_MULTILINE | G_REGEX_RAW, 0);
}

char **np_line_match(const GRegex *pattern, const char *line)
{
    g_autoptr(GMatchInfo) found = NULL;
    bool matches = strlen(line) <= LONGEST_LINE && g_regex_match(pattern, line, 0, &found);
    return matches ? g_match_info_fetch_all(found) : NULL;
}

const char *np_name_mention(const char *file, const char *host)
{
    for (const char *at = strstr(file, host); at != NULL; at = strstr(at + 1, host))
        if ((at == file || !g_ascii_isalnum(at[-1])) && !g_ascii_isalnum(at[strlen(host)]))
            return at;
    return NULL;
}

const cJSON *np_loose_get(const cJSON *object, const char *key)
{
    return cJSON_IsObject(object) ? cJSON_GetObjectItem(object, key) : NULL;
}

const char *np_loose_text(const cJSON *object, const char *key)
{
    return cJSON_GetStringValue(np_loose_get(object, key));
}

double np_loose_number(const cJSON *object, const char *key)
{
    const cJSON *member = np_loose_get(object, key);
    double value = cJSON_GetNumberValue(member);
    np_error ignored;
    if (cJSON_IsString(member) && np_number_parse(member->valuestring, &value, &ignored) != NP_OK)
        return NAN;
    return value;
}
