/* Files that describe jobs: traffic tables, models, traces and timed phases. */
#include "placer/job/listed.h"
#include "placer/job/model.h"
#include "placer/job/traced.h"
#include "placer/simulator/workload.h"
#include "placer/trace/summary.h"
#include "report/phases.h"
#include "tests/fuzz/fuzz.h"

static void read_pytorch_trace(const uint8_t *data, size_t size)
{
    np_error err;
    np_rank_trace *trace = NULL;
    g_autoptr(cJSON) summary = NULL;
    if (!fuzz_took(np_rank_trace_parse((const char *)data, size, "rank_0", &trace, &err), &err))
        return;
    g_autoptr(GPtrArray) traces =
        g_ptr_array_new_with_free_func((GDestroyNotify)np_rank_trace_free);
    g_ptr_array_add(traces, trace);
    if (!fuzz_took(np_traces_summarise(traces, 0, &summary, &err), &err))
        return;
    g_autofree char *text = np_json_print(summary, false);
    fuzz_took(np_traced_job_parse(text, &(np_traced_job){0}, &err), &err);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autofree char *text = fuzz_text(data, size);
    np_error err;
    uint32_t count = 0;
    g_autoptr(GArray) flows = g_array_new(false, false, sizeof(np_job_flow));
    fuzz_took(np_traffic_table_parse(text, flows, &count, &err), &err);
    np_model model;
    fuzz_took(np_model_parse(text, &model, &err), &err);
    g_autoptr(GArray) jobs = g_array_new(false, false, sizeof(np_workload_job));
    fuzz_took(np_trace_parse(text, NULL, 8, jobs, &count, &err), &err);
    g_autoptr(GArray) phases = NULL;
    fuzz_took(np_phases_parse(text, &phases, &err), &err);
    fuzz_took(np_traced_job_parse(text, &(np_traced_job){0}, &err), &err);
    read_pytorch_trace(data, size);
    return 0;
}
