/* What a check is held against, and since when its findings have lasted. */
#include "ops/snapshots/history.h"
#include "matrix/history/baseline.h"
#include "matrix/history/match.h"
#include "ops/check/steps.h"
#include "ops/snapshots/faults.h"

/* A baseline takes a few snapshots spread over the stored ones, so its cost does not grow. */
enum { RECENT_SNAPSHOTS = 24, BASELINE_SNAPSHOTS = 4, EARLIER_PROBES = 3 };

typedef struct {
    np_context *context;
    np_snapshot *last;
    GPtrArray *history;
} loader;

static np_status add(const loader *self, int64_t id, np_error *err)
{
    np_snapshot *snapshot = NULL;
    np_status status = np_store_load_beside(self->context->store, self->context->cluster, id,
                                            self->last, &snapshot, err);
    if (status == NP_OK)
        g_ptr_array_add(self->history, snapshot);
    return status == NP_ENOTFOUND ? NP_OK : status;
}

/* A probe that finds a fault must not make it usual. So the first probe and a few since count too,
 * as far back as they measured as the last did. */
static np_status add_earlier_probes(const loader *self, int64_t origin, np_error *err)
{
    g_autoptr(GArray) entries = NULL;
    NP_TRY(
        np_store_snapshots(self->context->store, self->context->cluster, origin, 0, &entries, err));
    g_autoptr(GArray) probes = g_array_new(false, false, sizeof(int64_t));
    for (guint i = entries->len; i-- > 0;) {
        const np_snapshot_entry *entry = &g_array_index(entries, np_snapshot_entry, i);
        g_array_append_vals(probes, &entry->id, entry->kind == NP_RUN_PROBE);
    }
    g_autoptr(np_matrix) last = probes->len > 0 ? np_matrix_new(self->last, NULL) : NULL;
    for (guint taken = MIN(probes->len, EARLIER_PROBES), i = 0; i < taken; i++) {
        guint at = self->history->len;
        NP_TRY(add(self, g_array_index(probes, int64_t, i * (probes->len - 1) / MAX(taken - 1, 1)),
                   err));
        if (self->history->len == at)
            continue;
        np_snapshot *then = self->history->pdata[at];
        g_autoptr(np_matrix) matrix = np_matrix_new(then, NULL);
        g_autofree char *unlike = np_why_unlike(matrix, last, NP_BANDWIDTH);
        if (unlike != NULL || then->fabric == NULL || then->evidence.cut_short ||
            then->fabric->rail_count != self->last->fabric->rail_count)
            g_ptr_array_set_size(self->history, (gint)at);
    }
    return NP_OK;
}

np_status np_check_history(np_context *context, np_snapshot *last, int64_t pinned,
                           GPtrArray *history, guint *origin_at, np_error *err)
{
    loader self = {context, last, history};
    if (pinned != 0)
        NP_TRY(add(&self, pinned, err));
    if (history->len > 0) {
        g_autoptr(np_snapshot) stored = history->pdata[0];
        history->pdata[0] = np_baseline_pinned(stored);
        return NP_OK;
    }
    int64_t origin = np_snapshot_origin(last);
    NP_TRY(add_earlier_probes(&self, origin, err));
    *origin_at = history->len;
    if (origin != last->id)
        NP_TRY(add(&self, origin, err));
    g_autoptr(GArray) entries = NULL;
    NP_TRY(np_store_snapshots(context->store, context->cluster, last->id, RECENT_SNAPSHOTS,
                              &entries, err));
    guint count = 0;
    while (count < entries->len && g_array_index(entries, np_snapshot_entry, count).id > origin)
        count++;
    for (guint taken = MIN(count, BASELINE_SNAPSHOTS), i = taken; i > 0; i--)
        NP_TRY(
            add(&self, g_array_index(entries, np_snapshot_entry, i * count / taken - 1).id, err));
    g_ptr_array_add(history, np_snapshot_ref(last));
    return NP_OK;
}

static bool is_of(const np_fault *fault, const np_change *change)
{
    bool same = fault->kind == change->kind && fault->ended.snapshot == 0 &&
                fault->hosts->len == change->hosts->len;
    for (guint i = 0; same && i < change->hosts->len; i++)
        same = g_ptr_array_find_with_equal_func(fault->hosts, change->hosts->pdata[i], g_str_equal,
                                                NULL);
    return same;
}

void np_check_date_changes(np_context *context, np_check *check)
{
    g_autoptr(np_fault_log) log = NULL;
    for (guint i = 0; i < check->changes->len; i++) {
        np_change *change = &g_array_index(check->changes, np_change, i);
        if (!change->worse || change->since != 0)
            continue;
        g_autoptr(np_matrix) matrix = log == NULL ? np_matrix_new(check->snapshot, NULL) : NULL;
        np_error failure;
        if (log == NULL &&
            np_op_faults(context, matrix, UINT32_MAX, NULL, &log, &failure) != NP_OK) {
            np_progress_note(context->progress, "Findings were not dated: %s", failure.message);
            return;
        }
        change->since = check->snapshot->created;
        for (guint k = 0; k < log->faults->len; k++)
            if (is_of(log->faults->pdata[k], change))
                change->since = ((np_fault *)log->faults->pdata[k])->began.created;
    }
}
