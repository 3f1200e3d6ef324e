/* Files that describe jobs: traffic tables, models, traces and timed phases. */
#include "placer/job/listed.h"
#include "placer/job/model.h"
#include "placer/simulator/workload.h"
#include "report/phases.h"
#include "tests/fuzz/fuzz.h"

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
    return 0;
}
