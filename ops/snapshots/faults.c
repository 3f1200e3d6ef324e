#include "ops/snapshots/faults.h"

#include "matrix/history/baseline.h"
#include "matrix/history/match.h"
#include "ops/snapshots/history.h"
#include <math.h>

/* About a second of reading, counted in samples. */
enum { BUDGET = 2000000, COST_OF_A_HOST = 10, FEWEST_READ = 4, MOST_READ = 200 };

/* As a check's baseline has: the first probe, and a few snapshots since. */
enum { BASELINE_SNAPSHOTS = 5 };

typedef struct {
    np_fault_log *log;
    GPtrArray *history; /* np_snapshot, for the baseline */
    np_matrix *last;
    int64_t pinned;
} walk;

static guint affordable(const np_snapshot *snapshot)
{
    size_t cost = 1 + (size_t)snapshot->hosts->len * COST_OF_A_HOST;
    cost += snapshot->fabric != NULL ? np_fabric_link_count(snapshot->fabric) : 0;
    for (guint i = 0; i < snapshot->runs->len; i++) {
        const np_run *run = snapshot->runs->pdata[i];
        for (guint j = 0; j < run->series->len; j++)
            cost += ((const np_series *)run->series->pdata[j])->samples->len;
    }
    return (guint)CLAMP(BUDGET / cost, FEWEST_READ, MOST_READ);
}

/* Of `count` snapshots, newest first: half of `most` in a row, and the rest at ages that grow by
 * one factor up to the oldest. Free with g_free. */
static bool *choose(guint count, guint most)
{
    bool *chosen = g_new0(bool, count + 1);
    guint row = count <= most ? count : most / 2;
    for (guint i = 0; i < row; i++)
        chosen[i] = true;
    for (guint i = 1; row < count && i <= most - row; i++)
        chosen[lround(row * pow((double)count / row, (double)i / (most - row))) - 1] = true;
    return chosen;
}

static void visit(walk *self, const np_matrix *matrix)
{
    np_snapshot *snapshot = np_matrix_snapshot(matrix);
    g_autofree char *unlike =
        self->last != NULL ? np_why_unlike(self->last, matrix, NP_BANDWIDTH) : NULL;
    bool promised = self->history->len > 0 &&
                    ((np_snapshot *)self->history->pdata[0])->id == self->pinned &&
                    !np_matrix_has(self->last, NP_BANDWIDTH);
    if ((unlike != NULL && !promised) || snapshot->id == self->pinned)
        g_ptr_array_set_size(self->history, 0);
    np_fault_log_add(self->log, matrix, self->history);
    if (self->history->len > 0 && ((np_snapshot *)self->history->pdata[0])->id == self->pinned)
        return;
    if (self->history->len > BASELINE_SNAPSHOTS)
        g_ptr_array_remove_index(self->history, 1);
    g_ptr_array_add(self->history, snapshot->id == self->pinned ? np_baseline_pinned(snapshot)
                                                                : np_snapshot_ref(snapshot));
}

static np_status visit_stored(np_context *context, walk *self, int64_t id, np_error *err)
{
    g_autoptr(np_snapshot) snapshot = NULL;
    np_status status =
        np_store_load_beside(context->store, context->cluster, id,
                             self->last ? np_matrix_snapshot(self->last) : NULL, &snapshot, err);
    if (status != NP_OK)
        return status == NP_ENOTFOUND ? NP_OK : status; /* thinned out meanwhile */
    np_matrix *matrix = np_matrix_new(snapshot, NULL);
    visit(self, matrix);
    np_matrix_free(self->last);
    self->last = matrix;
    return NP_OK;
}

static np_status visit_earlier(np_context *context, walk *self, const np_snapshot *newest,
                               uint32_t limit, np_error *err)
{
    np_cluster_entry cluster;
    g_autoptr(GArray) listed = NULL;
    NP_TRY(np_store_cluster(context->store, context->cluster, &cluster, err));
    NP_TRY(np_store_snapshots(context->store, context->cluster, newest->id + 1,
                              MIN(limit, UINT32_MAX - 1) + 1, &listed, err));
    self->pinned = cluster.baseline;
    g_autofree bool *chosen = choose(listed->len, affordable(newest));
    int64_t origin = np_snapshot_origin(newest);
    for (guint i = listed->len; i-- > 0;) {
        const np_snapshot_entry *entry = &g_array_index(listed, np_snapshot_entry, i);
        if (entry->id == newest->id)
            break;
        if (chosen[i] || entry->id == origin || entry->id == self->pinned)
            NP_TRY(visit_stored(context, self, entry->id, err));
        else
            self->log->skipped++;
    }
    return NP_OK;
}

np_status np_op_faults(np_context *context, const np_matrix *matrix, uint32_t limit,
                       const char *host, np_fault_log **out, np_error *err)
{
    g_autoptr(np_fault_log) log = np_fault_log_new(host);
    g_autoptr(GPtrArray) history =
        g_ptr_array_new_with_free_func((GDestroyNotify)np_snapshot_unref);
    walk self = {log, history};
    np_status status =
        limit > 0 ? visit_earlier(context, &self, np_matrix_snapshot(matrix), limit, err) : NP_OK;
    if (status == NP_OK) {
        visit(&self, matrix);
        *out = g_steal_pointer(&log);
    }
    np_matrix_free(self.last);
    return status;
}
