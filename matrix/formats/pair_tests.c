#include "matrix/formats/pair_tests.h"

#include "base/hostfile.h"
#include <math.h>

/* Smaller messages measure the NIC's message rate. It takes about a packet to fill a link. */
enum { LEAST_BANDWIDTH_BYTES = 4096 };

void np_pair_test_add_row(np_pair_test *test, double bytes, double value)
{
    if (!(bytes >= 0 && bytes < 0x1p53 && value > 1e-9 && value < 1e12))
        return;
    if (isnan(test->value) || (test->metric == NP_BANDWIDTH) == (value > test->value)) {
        test->value = value;
        test->bytes = (uint64_t)bytes;
    }
}

static void pick_pair(const GArray *names, const char *source, const char *pair[2])
{
    g_autofree char *file = g_path_get_basename(source);
    const char *found[2] = {NULL};
    const char *places[2] = {NULL};
    size_t count = 0;
    for (guint i = 0; i < names->len; i++) {
        const char *name = g_array_index(names, np_listed_host, i).name;
        const char *place = np_name_mention(file, name);
        if (place != NULL && count++ < 2) {
            found[count - 1] = name;
            places[count - 1] = place;
        }
    }
    for (size_t i = 0; i < 2; i++) {
        if (count == 2)
            pair[i] = found[i ^ (places[0] > places[1])];
        else if (names->len == 2)
            pair[i] = g_array_index(names, np_listed_host, i).name;
    }
}

np_status np_pair_test_store(np_import *import, np_run *run, const char *program,
                             const char *source, const np_pair_test *test, np_error *err)
{
    const GArray *names = NULL;
    NP_TRY(np_import_names(import, &names, err));
    const char *pair[2] = {test->ends[0], test->ends[1]};
    if (names != NULL)
        pick_pair(names, source, pair);
    if (pair[0] == NULL || pair[1] == NULL)
        return np_error_set(
            err, NP_EINVAL,
            "the output of %s names no hosts. Give --names CLIENT,SERVER, or list all "
            "hosts with --names and put each file's pair in its name",
            program);
    uint32_t hosts[2];
    for (size_t i = 0; i < 2; i++)
        NP_TRY(np_import_add_run_host(import, run, pair[i], &hosts[i ^ test->backward], err));
    if (hosts[0] == hosts[1])
        return np_error_set(err, NP_EINVAL, "both ends of the test are %s", pair[0]);
    np_method method = {test->metric, .from_rail = test->rail, .to_rail = test->rail};
    np_series_add(np_run_series(run, &method),
                  (np_sample){hosts[0], hosts[1], (float)test->value,
                              .flags = isnan(test->value) ? NP_SAMPLE_FAILED : 0});
    if (isnan(test->value))
        np_snapshot_note(import->snapshot, "%s: a test of %s failed, or was cut off.", source,
                         program);
    else if (test->metric == NP_BANDWIDTH && test->bytes < LEAST_BANDWIDTH_BYTES)
        np_snapshot_note(import->snapshot,
                         "%s: its messages are small, so its pair may only look slow.", source);
    return NP_OK;
}
