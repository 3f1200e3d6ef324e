#include "report/inspector.h"

#include "base/json.h"
#include "base/text.h"
#include <math.h>
#include <string.h>

#define LATE_SHARE 0.1 /* of the others' time in a collective */

/* Below this, latency and no link's rate may set the time. */
#define LARGE_BYTES (32.0 * 0x1p20)

typedef struct {
    np_inspected_rank *rank;
    double seconds, bus_gbit;
} part;

typedef struct {
    char *group; /* NULL unless it is large and between hosts */
    uint32_t ranks, nodes;
    GArray *parts;
} collective;

static void rank_free(void *rank)
{
    g_free(((np_inspected_rank *)rank)->host);
    g_free(rank);
}

static void group_free(void *element)
{
    np_inspected_group *group = element;
    g_free(group->name);
    g_ptr_array_unref(group->hosts);
    g_array_unref(group->bus_gbit);
    g_free(group);
}

static void collective_free(void *element)
{
    g_free(((collective *)element)->group);
    g_array_unref(((collective *)element)->parts);
    g_free(element);
}

np_inspector_log *np_inspector_new(void)
{
    np_inspector_log log = {
        g_ptr_array_new_with_free_func(rank_free), g_ptr_array_new_with_free_func(group_free),
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, collective_free)};
    return g_memdup2(&log, sizeof log);
}

void np_inspector_free(np_inspector_log *log)
{
    if (log == NULL)
        return;
    g_ptr_array_unref(log->ranks);
    g_ptr_array_unref(log->groups);
    g_hash_table_unref(log->by_name);
    g_hash_table_unref(log->collectives);
    g_free(log);
}

/* It is printed, and came from a file. */
static char *plain_name(const char *name)
{
    return g_strcanon(g_strndup(name, 253), G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS " ._-", '?');
}

static np_inspected_rank *find_rank(np_inspector_log *log, const char *host, double pid)
{
    g_autofree char *key = g_strdup_printf("rank %.0f %s", pid, host);
    np_inspected_rank *rank = g_hash_table_lookup(log->by_name, key);
    if (rank == NULL) {
        rank = g_memdup2(&(np_inspected_rank){plain_name(host), pid}, sizeof *rank);
        g_ptr_array_add(log->ranks, rank);
        g_hash_table_insert(log->by_name, g_steal_pointer(&key), rank);
    }
    return rank;
}

static uint32_t count_of(const cJSON *header, const char *key)
{
    return (uint32_t)fmin(fmax(np_json_number(header, key, 1), 1), UINT32_MAX);
}

/* Other records, such as those of sends and receives, say nothing of who came last. */
static np_status add_record(np_inspector_log *log, const cJSON *record, np_error *err)
{
    const cJSON *header = np_json_get(record, "header"), *timed = np_json_get(record, "coll_perf");
    const cJSON *metadata = np_json_get(record, "metadata");
    const char *id = np_json_text(header, "id"), *host = np_json_text(metadata, "hostname");
    const char *kind = np_json_text(timed, "coll");
    double us = np_json_number(timed, "coll_exec_time_us", NAN);
    if (id == NULL || host == NULL)
        return np_error_set(err, NP_EINVAL, "it lacks Inspector's header.id or metadata.hostname");
    if (kind == NULL || !(us > 0))
        return NP_OK;
    g_autofree char *key =
        g_strdup_printf("%s %s %.0f", id, kind, np_json_number(timed, "coll_sn", 0));
    collective *one = g_hash_table_lookup(log->collectives, key);
    if (one == NULL) {
        one = g_new(collective, 1);
        *one = (collective){NULL, count_of(header, "n_ranks"), count_of(header, "nnodes"),
                            g_array_new(false, false, sizeof(part))};
        if (one->nodes > 1 && np_json_number(timed, "coll_msg_size_bytes", 0) >= LARGE_BYTES)
            one->group = g_strdup_printf("%s of communicator %s", kind, id);
        g_hash_table_insert(log->collectives, g_steal_pointer(&key), one);
    }
    part own = {find_rank(log, host, np_json_number(metadata, "pid", 0)), us * 1e-6,
                8 * np_json_number(timed, "coll_busbw_gbs", NAN)};
    g_array_append_val(one->parts, own);
    return NP_OK;
}

np_status np_inspector_add(np_inspector_log *log, const char *text, np_error *err)
{
    np_lines lines = {text};
    bool torn = !g_str_has_suffix(text, "\n");
    for (char *next; (next = np_lines_next(&lines)) != NULL;) {
        g_autofree char *line = g_strstrip(next);
        g_autoptr(cJSON) record = NULL;
        if (*line == '\0')
            continue;
        np_status status = np_json_parse(line, strlen(line), &record, err);
        if (status != NP_OK && torn && (lines.rest == NULL || *lines.rest == '\0'))
            break;
        if (status != NP_OK || add_record(log, record, err) != NP_OK)
            return np_error_prefix(err, "record %zu", lines.number);
    }
    return NP_OK;
}

static int shortest_first(const void *a, const void *b)
{
    double first = ((const part *)a)->seconds, second = ((const part *)b)->seconds;
    return (first > second) - (first < second);
}

static void count_lateness(const GArray *parts)
{
    const part *all = (const part *)parts->data;
    double usual = all[parts->len / 2].seconds;
    for (const part *one = all; parts->len > 1 && one < all + parts->len; one++) {
        bool late = one->seconds < (1 - LATE_SHARE) * usual;
        one->rank->collectives++;
        one->rank->seconds += usual;
        one->rank->late += late;
        one->rank->waited_s += late ? usual - one->seconds : 0;
    }
}

/* Only with every rank's time is the last one's among them. */
static void count_transfer(np_inspector_log *log, const collective *one)
{
    const part *all = (const part *)one->parts->data;
    if (one->group == NULL || one->parts->len < one->ranks || !(all->bus_gbit > 0))
        return;
    np_inspected_group *group = g_hash_table_lookup(log->by_name, one->group);
    if (group == NULL) {
        group = g_new(np_inspected_group, 1);
        *group = (np_inspected_group){plain_name(one->group), one->ranks, one->nodes,
                                      g_ptr_array_new(), g_array_new(false, false, sizeof(double))};
        g_ptr_array_add(log->groups, group);
        g_hash_table_insert(log->by_name, g_strdup(one->group), group);
        for (const part *own = all; own < all + one->parts->len; own++)
            if (!g_ptr_array_find_with_equal_func(group->hosts, own->rank->host, g_str_equal, NULL))
                g_ptr_array_add(group->hosts, own->rank->host);
    }
    g_array_append_val(group->bus_gbit, all->bus_gbit);
}

np_status np_inspector_finish(np_inspector_log *log, np_error *err)
{
    if (g_hash_table_size(log->collectives) == 0)
        return np_error_set(err, NP_EINVAL, "it has no collective that NCCL's Inspector timed");
    GList *keys = g_list_sort(g_hash_table_get_keys(log->collectives), (GCompareFunc)strcmp);
    for (const GList *key = keys; key != NULL; key = key->next) {
        const collective *one = g_hash_table_lookup(log->collectives, key->data);
        g_array_sort(one->parts, shortest_first);
        count_lateness(one->parts);
        count_transfer(log, one);
    }
    g_list_free(keys);
    g_hash_table_remove_all(log->collectives);
    return NP_OK;
}
