/* A round trip raises an alarm once it has stayed high for several checks. Each check hands the
 * pairs that are high on to the next, as facts of its run. */
#include "prober/check/check.h"
#include <math.h>

#define HIGH 2 /* times the usual median, for the least of a check's pings */
#define CHECKS_TO_ALARM 3
#define FACT "high-latency"

typedef struct {
    int64_t checks, since;
    double us;
} streak;

static streak streak_of(const char *fact)
{
    char *rest = NULL;
    streak found = {g_ascii_strtoll(fact ?: "", &rest, 10)};
    found.since = g_ascii_strtoll(rest, &rest, 10);
    found.us = g_ascii_strtod(rest, NULL);
    return found;
}

static double usual_trip(const np_matrix *matrix, const char *from, const char *to)
{
    if (matrix == NULL)
        return NAN;
    uint32_t ends[] = {np_snapshot_find_host(np_matrix_snapshot(matrix), from),
                       np_snapshot_find_host(np_matrix_snapshot(matrix), to)};
    return ends[0] != NP_NONE && ends[1] != NP_NONE
               ? np_matrix_cell(matrix, NP_LATENCY, ends[0], ends[1]).value
               : NAN;
}

static const np_run *last_check(const np_snapshot *snapshot)
{
    const np_run *run =
        snapshot->runs->len > 0 ? snapshot->runs->pdata[snapshot->runs->len - 1] : NULL;
    return run != NULL && run->kind == NP_RUN_CHECK ? run : NULL;
}

/* `us` is NaN for a pair that was not pinged this time. */
static void judge(np_check *check, const char *from, const char *to, double us)
{
    g_autofree char *key = g_strjoin(" ", FACT, from, to, NULL);
    const np_run *last = last_check(check->snapshot);
    streak high = streak_of(last != NULL ? np_pairs_get(&last->facts, key) : NULL);
    double usual = usual_trip(check->oldest, from, to);
    usual = isnan(usual) ? usual_trip(check->reference, from, to) : usual;
    if (!isnan(us) && !(us > HIGH * usual)) {
        if (high.checks >= CHECKS_TO_ALARM && us < high.us)
            np_changes_add_pair(check->changes, from, to, NP_LATENCY, high.us, us);
        return;
    }
    if (!isnan(us))
        high = (streak){high.checks + 1, high.checks > 0 ? high.since : check->run->started, us};
    char digits[G_ASCII_DTOSTR_BUF_SIZE];
    g_autofree char *fact =
        g_strdup_printf("%" G_GINT64_FORMAT " %" G_GINT64_FORMAT " %s", high.checks, high.since,
                        g_ascii_formatd(digits, sizeof digits, "%.4g", high.us));
    np_pairs_set(&check->run->facts, key, fact);
    if (high.checks >= CHECKS_TO_ALARM) {
        np_changes_add_pair(check->changes, from, to, NP_LATENCY, usual, high.us);
        np_changes_last(check->changes)->since = high.since;
    }
}

/* A job that lands on a pair must not end its alarm. */
static void carry_on(np_check *check, GHashTable *pinged)
{
    const np_run *last = last_check(check->snapshot);
    for (size_t i = 0; last != NULL && i < last->facts.count; i++) {
        const char *key = last->facts.items[i].key;
        g_auto(GStrv) words = g_strsplit(key, " ", 3);
        if (g_strv_length(words) != 3 || !g_str_equal(words[0], FACT) ||
            g_hash_table_contains(pinged, key))
            continue;
        uint32_t from = np_snapshot_find_host(check->snapshot, words[1]);
        uint32_t to = np_snapshot_find_host(check->snapshot, words[2]);
        if (from != NP_NONE && to != NP_NONE &&
            !np_guard_allows(check->guard, (np_route){from, to}))
            judge(check, words[1], words[2], NAN);
    }
}

void np_check_latency(np_check *check)
{
    g_autoptr(GHashTable) pinged = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (guint i = 0; i < check->run->series->len; i++) {
        const np_series *series = check->run->series->pdata[i];
        for (guint j = 0; series->method.metric == NP_LATENCY_MIN && j < series->samples->len;
             j++) {
            const np_sample *sample = &g_array_index(series->samples, np_sample, j);
            const char *from = np_snapshot_host(check->snapshot, sample->from)->name;
            const char *to = np_snapshot_host(check->snapshot, sample->to)->name;
            if (g_hash_table_add(pinged, g_strjoin(" ", FACT, from, to, NULL)))
                judge(check, from, to, sample->value);
        }
    }
    carry_on(check, pinged);
}
