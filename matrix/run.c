#include "matrix/run.h"

const char *const np_metric_names[] = {"bandwidth",   "latency",     "latency-min", "latency-p95",
                                       "latency-p99", "retransmits", NULL};
const char *const np_run_kind_names[] = {"probe", "import", "check", NULL};

np_phrase np_metric_phrase(np_metric metric, double value)
{
    return metric == NP_BANDWIDTH ? np_quantity(value, NP_RATE)
                                  : np_quantity(value / 1e6, NP_DURATION);
}

static void run_host_clear(void *element)
{
    np_run_host *host = element;
    g_free(host->name);
    g_free(host->identity);
}

static void series_free(void *element)
{
    np_series *series = element;
    g_array_unref(series->samples);
    g_free(series);
}

static void group_clear(void *element)
{
    np_group_sample *group = element;
    g_free(group->collective);
    g_array_unref(group->hosts);
    g_free(group->failure);
}

static void reading_clear(void *element)
{
    np_reading *reading = element;
    g_free(reading->device);
    g_free(reading->name);
}

static GArray *owning_array(guint element_size, GDestroyNotify clear)
{
    GArray *array = g_array_new(false, false, element_size);
    g_array_set_clear_func(array, clear);
    return array;
}

np_run *np_run_new(np_run_kind kind, const char *engine, const char *transport, int64_t started)
{
    np_run *run = g_atomic_rc_box_new0(np_run);
    run->kind = kind;
    run->engine = g_strdup(engine);
    run->transport = g_strdup(transport);
    run->started = started;
    run->hosts = owning_array(sizeof(np_run_host), run_host_clear);
    run->series = g_ptr_array_new_with_free_func(series_free);
    run->groups = owning_array(sizeof(np_group_sample), group_clear);
    run->readings = owning_array(sizeof(np_reading), reading_clear);
    run->host_index = g_hash_table_new(g_str_hash, g_str_equal);
    return run;
}

np_run *np_run_ref(np_run *run)
{
    return g_atomic_rc_box_acquire(run);
}

static void run_clear(void *self)
{
    np_run *run = self;
    g_free(run->engine);
    g_free(run->transport);
    np_pairs_clear(&run->facts);
    g_array_unref(run->hosts);
    g_ptr_array_unref(run->series);
    g_array_unref(run->groups);
    g_array_unref(run->readings);
    g_hash_table_unref(run->host_index);
}

void np_run_unref(np_run *run)
{
    if (run != NULL)
        g_atomic_rc_box_release_full(run, run_clear);
}

uint32_t np_run_add_host(np_run *run, const char *name, const char *identity)
{
    void *found = NULL;
    if (g_hash_table_lookup_extended(run->host_index, name, NULL, &found))
        return GPOINTER_TO_UINT(found);
    np_run_host host = {g_strdup(name), g_strdup(identity)};
    g_hash_table_insert(run->host_index, host.name, GUINT_TO_POINTER(run->hosts->len));
    g_array_append_val(run->hosts, host);
    return run->hosts->len - 1;
}

static bool same_method(const np_method *a, const np_method *b)
{
    return a->metric == b->metric && a->loaded == b->loaded && a->from_rail == b->from_rail &&
           a->to_rail == b->to_rail && a->message_bytes == b->message_bytes &&
           a->streams == b->streams && a->gpus == b->gpus;
}

np_series *np_run_series(np_run *run, const np_method *method)
{
    for (guint i = 0; i < run->series->len; i++) {
        np_series *series = run->series->pdata[i];
        if (same_method(&series->method, method))
            return series;
    }
    np_series *series = g_new(np_series, 1);
    *series = (np_series){*method, g_array_new(false, false, sizeof(np_sample))};
    g_ptr_array_add(run->series, series);
    return series;
}

void np_series_add(np_series *series, np_sample sample)
{
    g_array_append_val(series->samples, sample);
}

void np_run_add_group(np_run *run, const char *collective, const uint32_t *hosts, size_t count,
                      uint32_t gpus, uint64_t message_bytes, double bus_gbit, const char *failure)
{
    np_group_sample group = {
        .collective = g_strdup(collective),
        .hosts = g_array_append_vals(g_array_new(false, false, sizeof *hosts), hosts, (guint)count),
        .gpus = gpus,
        .message_bytes = message_bytes,
        .bus_gbit = bus_gbit,
        .failure = g_strdup(failure),
    };
    g_array_append_val(run->groups, group);
}

void np_run_add_reading(np_run *run, uint32_t host, const char *device, const char *name,
                        double value, double at)
{
    np_reading reading = {host, g_strdup(device), g_strdup(name), value, at};
    g_array_append_val(run->readings, reading);
}
