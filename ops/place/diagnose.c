#include "ops/place/diagnose.h"

#include "base/text.h"
#include "ops/snapshots/faults.h"
#include "report/page.h"
#include "report/phases.h"

/* History is read, newest first, until this many hosts and samples have been. */
enum { HISTORY_BUDGET = 2000000, COST_OF_A_HOST = 10 };

const np_option_group np_diagnose_options = {
    "What you know of the job",
    (const np_option[]){
        {"phases", NP_OPTION_TEXT, "FILE", NULL,
         "a table of phase (data, transfer, compute, checkpoint, queue or preempted), start, and "
         "end or seconds",
         .local = true, NP_INTO(np_diagnose_settings, phases)},
        {"inspector", NP_OPTION_TEXT, "PATH", NULL,
         "the JSON logs of NCCL's Inspector plugin, as a folder or as one file", .local = true,
         NP_INTO(np_diagnose_settings, inspector)},
        {"queued", NP_OPTION_DURATION, "TIME", NULL, "how long the job waited to start",
         NP_INTO(np_diagnose_settings, queued_s)},
        {"preempted", NP_OPTION_DURATION, "TIME", NULL, "how long the job lost to preemption",
         NP_INTO(np_diagnose_settings, preempted_s)},
        {"history", NP_OPTION_COUNT, "N", "168", "how many earlier snapshots to read, at most",
         NP_INTO(np_diagnose_settings, history)},
        {0},
    },
};

void np_diagnosis_free(np_diagnosis *diagnosis)
{
    if (diagnosis == NULL)
        return;
    np_findings_free(diagnosis->findings);
    np_placed_job_free(diagnosis->best);
    np_current_clear(&diagnosis->current);
    g_clear_pointer(&diagnosis->runs, g_ptr_array_unref);
    g_clear_pointer(&diagnosis->phases, g_array_unref);
    np_inspector_free(diagnosis->inspector);
    g_free(diagnosis);
}

/* Returns what they cost to read. */
static size_t add_new_runs(const np_snapshot *snapshot, GHashTable *seen, GPtrArray *runs)
{
    size_t cost = (size_t)snapshot->hosts->len * COST_OF_A_HOST;
    for (guint i = 0; i < snapshot->runs->len; i++) {
        np_run *run = snapshot->runs->pdata[i];
        if (g_hash_table_contains(seen, &run->id))
            continue;
        g_hash_table_add(seen, &run->id);
        g_ptr_array_add(runs, np_run_ref(run));
        cost += run->readings->len;
        for (guint j = 0; j < run->series->len; j++)
            cost += ((const np_series *)run->series->pdata[j])->samples->len;
    }
    return cost;
}

static np_status load_history(np_context *context, np_diagnosis *diagnosis, np_error *err)
{
    g_autoptr(np_snapshot) later = np_snapshot_ref(np_network_snapshot(diagnosis->current.network));
    g_autoptr(GHashTable) seen = g_hash_table_new(g_int64_hash, g_int64_equal);
    diagnosis->runs = g_ptr_array_new_with_free_func((GDestroyNotify)np_run_unref);
    size_t cost = add_new_runs(later, seen, diagnosis->runs);
    uint32_t limit = diagnosis->settings.history;
    if (limit == 0)
        return NP_OK;
    g_autoptr(GArray) entries = NULL;
    NP_TRY(np_store_snapshots(context->store, context->cluster, later->id, limit, &entries, err));
    for (guint i = 0; i < entries->len && cost < HISTORY_BUDGET; i++) {
        np_snapshot *earlier = NULL;
        np_status status = np_store_load_beside(context->store, context->cluster,
                                                g_array_index(entries, np_snapshot_entry, i).id,
                                                later, &earlier, err);
        if (status == NP_ENOTFOUND)
            continue; /* thinned out meanwhile */
        NP_TRY(status);
        np_snapshot_unref(later);
        later = earlier;
        cost += add_new_runs(later, seen, diagnosis->runs);
    }
    return NP_OK;
}

static np_status read_phases(np_diagnosis *diagnosis, np_error *err)
{
    const char *path = diagnosis->settings.phases;
    if (path == NULL)
        return NP_OK;
    g_autofree char *text = NULL;
    NP_TRY(np_text_read(path, np_options_encoding(diagnosis->current.options), NP_MAX_INPUT_BYTES,
                        &text, err));
    if (np_phases_parse(text, &diagnosis->phases, err) != NP_OK)
        return np_error_prefix(err, "%s", path);
    return NP_OK;
}

static np_status read_inspector_file(np_inspector_log *log, const char *path, np_error *err)
{
    g_autofree char *text = NULL;
    NP_TRY(np_text_read(path, NULL, NP_MAX_INPUT_BYTES, &text, err));
    return np_inspector_add(log, text, err) != NP_OK ? np_error_prefix(err, "%s", path) : NP_OK;
}

static np_status read_inspector(np_diagnosis *diagnosis, np_error *err)
{
    const char *path = diagnosis->settings.inspector;
    if (path == NULL)
        return NP_OK;
    np_inspector_log *log = diagnosis->inspector = np_inspector_new();
    g_autoptr(GDir) folder = g_dir_open(path, 0, NULL);
    if (folder == NULL)
        NP_TRY(read_inspector_file(log, path, err));
    for (const char *name; folder != NULL && (name = g_dir_read_name(folder)) != NULL;) {
        g_autofree char *file = g_build_filename(path, name, NULL);
        if (*name != '.' && g_file_test(file, G_FILE_TEST_IS_REGULAR))
            NP_TRY(read_inspector_file(log, file, err));
    }
    return np_inspector_finish(log, err) != NP_OK ? np_error_prefix(err, "%s", path) : NP_OK;
}

static np_status place_job(np_context *context, np_diagnosis *diagnosis, np_error *err)
{
    const np_job_request *request = diagnosis->current.request;
    if (request->job.spec.hosts == 0 && request->job.spec.ranks == 0 &&
        request->search.torus.shape[0] == 0)
        return NP_OK;
    np_status status = np_op_place(context, diagnosis->current.request, &diagnosis->best, err);
    return status == NP_ENOFIT && diagnosis->current.priced != NULL ? NP_OK : status;
}

np_status np_op_diagnose(np_context *context, const np_options *options, np_diagnosis **out,
                         np_error *err)
{
    g_autoptr(np_diagnosis) diagnosis = g_new0(np_diagnosis, 1);
    NP_TRY(np_current_load(context, options, &diagnosis->current, err));
    np_options_bind(diagnosis->current.options, &np_diagnose_options, &diagnosis->settings);
    NP_TRY(read_phases(diagnosis, err));
    NP_TRY(read_inspector(diagnosis, err));
    const char *near = diagnosis->current.request->search.constraints.near;
    uint32_t data_host =
        near ? np_snapshot_find_host(np_network_snapshot(diagnosis->current.network), near)
             : NP_NONE;
    if (near != NULL && data_host == NP_NONE)
        return np_error_set(err, NP_EINVAL, "--near: this snapshot has no host %s", near);
    NP_TRY(place_job(context, diagnosis, err));
    NP_TRY(load_history(context, diagnosis, err));
    const np_placed_job *landed = diagnosis->current.priced;
    diagnosis->facts = (np_case){
        .matrix = np_network_matrix(diagnosis->current.network),
        .runs = diagnosis->runs,
        .landed = landed != NULL ? landed->placement : NULL,
        .best = diagnosis->best != NULL ? diagnosis->best->placement : NULL,
        .sizes_known = landed != NULL && !landed->job->sizes_assumed,
        .data_host = data_host,
        .phases = diagnosis->phases,
        .inspector = diagnosis->inspector,
        .queued_s = diagnosis->settings.queued_s,
        .preempted_s = diagnosis->settings.preempted_s,
    };
    diagnosis->findings = np_diagnose(&diagnosis->facts);
    *out = g_steal_pointer(&diagnosis);
    return NP_OK;
}

np_status np_op_report(np_context *context, const np_options *options, GString *out, np_error *err)
{
    g_autoptr(np_diagnosis) diagnosis = NULL;
    NP_TRY(np_op_diagnose(context, options, &diagnosis, err));
    g_autoptr(np_fault_log) faults = NULL;
    NP_TRY(np_op_faults(context, diagnosis->facts.matrix, diagnosis->settings.history, NULL,
                        &faults, err));
    np_page_draw(out, context->cluster, &diagnosis->facts, diagnosis->findings, faults);
    return NP_OK;
}
