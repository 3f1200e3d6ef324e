#include "base/hostlist.h"
#include "base/table.h"
#include "placer/simulator/workload.h"
#include "placer/torus/layout.h"
#include <math.h>
#include <string.h>

#define LATEST_SECOND 1e11 /* past this, a time is in some smaller unit */

typedef enum { ARRIVAL, DURATION, GPUS, NODES, SHAPE, COLUMN_COUNT } column_kind;

static const char *const known_names[COLUMN_COUNT][8] = {
    [ARRIVAL] = {"timestamp", "arrival", "arrival_time", "submit_time", "submission_time",
                 "submitted_time", "submit", "time"},
    [DURATION] = {"duration", "runtime", "elapsedraw"},
    [GPUS] = {"num_gpus", "gpus", "num_gpu", "gpu_num", "gpu_count"},
    [NODES] = {"nodes", "num_nodes", "node_num", "nnodes", "hosts"},
    [SHAPE] = {"shape"},
};

typedef struct {
    np_table *table;
    size_t columns[COLUMN_COUNT];
    uint32_t gpus_per_node;
} reader;

static np_status find_columns(reader *r, const np_row *header, const char *named, np_error *err)
{
    for (int kind = 0; kind < COLUMN_COUNT; kind++) {
        r->columns[kind] = NP_NO_COLUMN;
        for (size_t i = 0; named == NULL && i < 8 && r->columns[kind] == NP_NO_COLUMN; i++)
            if (known_names[kind][i] != NULL &&
                np_row_find(header, known_names[kind][i]) != NP_NO_COLUMN)
                NP_TRY(np_row_require(header, known_names[kind][i], &r->columns[kind], err));
    }
    g_auto(GStrv) names = g_strsplit(named != NULL ? named : "timestamp,duration,num_gpus", ",", 0);
    if (g_strv_length(names) != 3)
        return np_error_set(err, NP_EINVAL, "--columns takes three names: ARRIVAL,DURATION,GPUS");
    bool sized = r->columns[NODES] != NP_NO_COLUMN || r->columns[SHAPE] != NP_NO_COLUMN;
    for (int kind = ARRIVAL; kind <= (sized ? DURATION : GPUS); kind++)
        if (r->columns[kind] == NP_NO_COLUMN &&
            np_row_require(header, names[kind], &r->columns[kind], err) != NP_OK)
            return np_error_prefix(err,
                                   "--columns ARRIVAL,DURATION,GPUS names the trace's columns");
    return NP_OK;
}

/* Leaves `nodes` at 0 where the row gives no size. */
static np_status read_size(reader *r, const np_row *row, np_workload_job *job, np_error *err)
{
    const char *shape = np_row_field(row, r->columns[SHAPE]);
    if (*shape != '\0') {
        if (np_torus_shape_parse(shape, job->shape, err) != NP_OK)
            return np_error_prefix(err, "line %zu", row->line);
        job->nodes = np_torus_volume(job->shape);
        return NP_OK;
    }
    bool in_nodes = *np_row_field(row, r->columns[NODES]) != '\0';
    double count = NAN;
    NP_TRY(np_table_number(r->table, row, r->columns[in_nodes ? NODES : GPUS], &count, err));
    double nodes = ceil(count / (in_nodes ? 1 : r->gpus_per_node));
    if (count < 0 || nodes > NP_MAX_HOSTS)
        return np_error_set(err, NP_EINVAL, "line %zu: a job has 0 to %d nodes, not %g", row->line,
                            NP_MAX_HOSTS, count < 0 ? count : nodes);
    job->nodes = isnan(nodes) ? 0 : (uint32_t)nodes;
    return NP_OK;
}

static np_status read_job(reader *r, const np_row *row, np_workload_job *job, np_error *err)
{
    NP_TRY(np_table_time(r->table, row, r->columns[ARRIVAL], &job->arrival, err));
    NP_TRY(np_table_number(r->table, row, r->columns[DURATION], &job->duration, err));
    if (job->duration < 0)
        return np_error_set(err, NP_EINVAL, "line %zu: the duration %g is negative", row->line,
                            job->duration);
    if (fabs(job->arrival) > LATEST_SECOND || job->duration > LATEST_SECOND)
        return np_error_set(err, NP_EINVAL, "line %zu: %g is too large to be in seconds", row->line,
                            MAX(fabs(job->arrival), job->duration));
    return read_size(r, row, job, err);
}

static int compare_arrivals(const void *a, const void *b)
{
    double first = ((const np_workload_job *)a)->arrival;
    double second = ((const np_workload_job *)b)->arrival;
    return (first > second) - (first < second);
}

/* A spreadsheet that has lost a column's format saves its dates as days since 1900. */
static np_status refuse_day_numbers(const GArray *jobs, np_error *err)
{
    double first = g_array_index(jobs, np_workload_job, 0).arrival;
    double last = g_array_index(jobs, np_workload_job, jobs->len - 1).arrival;
    bool fractions = first != floor(first) || last != floor(last);
    if (fractions && first > 36500 && last < 55000 && last - first < 2000)
        return np_error_set(err, NP_EINVAL,
                            "arrivals from %g to %g look like a spreadsheet's day numbers; save "
                            "them as ISO 8601 dates, or as seconds from 0",
                            first, last);
    return NP_OK;
}

np_status np_trace_parse(const char *text, const char *columns, uint32_t gpus_per_node,
                         GArray *jobs, uint32_t *skipped, np_error *err)
{
    g_autoptr(np_table) table = NULL;
    NP_TRY(np_table_open(text, &table, err));
    reader r = {table, .gpus_per_node = gpus_per_node};
    const np_row *row = NULL;
    NP_TRY(np_table_next(table, &row, err));
    NP_TRY(find_columns(&r, row, columns, err));
    for (;;) {
        NP_TRY(np_table_next(table, &row, err));
        if (row == NULL)
            break;
        if (np_field_is_summary(np_row_field(row, r.columns[ARRIVAL])))
            continue;
        np_workload_job job = {0};
        NP_TRY(read_job(&r, row, &job, err));
        if (isnan(job.arrival) || isnan(job.duration) || job.nodes == 0)
            ++*skipped;
        else if (g_array_append_val(jobs, job)->len > NP_MAX_WORKLOAD_JOBS)
            return np_error_set(err, NP_ETOOBIG, "a trace holds at most %d jobs",
                                NP_MAX_WORKLOAD_JOBS);
    }
    if (jobs->len == 0)
        return np_error_set(err, NP_EINVAL, "no row has an arrival, a duration and a size");
    g_array_sort(jobs, compare_arrivals);
    NP_TRY(refuse_day_numbers(jobs, err));
    for (guint i = jobs->len; i-- > 0;)
        g_array_index(jobs, np_workload_job, i).arrival -=
            g_array_index(jobs, np_workload_job, 0).arrival;
    return NP_OK;
}
