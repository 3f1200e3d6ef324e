/* The agents' readings, indexed by host, device and name. */
#include "base/statistics.h"
#include "ops/accept/steps.h"
#include <math.h>

struct np_inspection {
    np_run *run;
    GHashTable *values; /* into the run's readings */
};

static char *key_of(uint32_t host, const char *device, const char *name)
{
    return g_strdup_printf("%u %s %s", host, device ?: "", name);
}

np_inspection *np_inspection_new(np_run *run, const np_snapshot *hosts)
{
    np_inspection *self = g_new(np_inspection, 1);
    *self = (np_inspection){np_run_ref(run),
                            g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL)};
    g_autofree uint32_t *same = np_snapshot_map_hosts(hosts, self->run);
    for (guint i = 0; i < self->run->readings->len; i++) {
        np_reading *reading = &g_array_index(self->run->readings, np_reading, i);
        g_hash_table_insert(self->values,
                            key_of(same[reading->host], reading->device, reading->name),
                            &reading->value);
    }
    return self;
}

np_status np_inspect(np_engine *engine, const np_snapshot *hosts, np_inspection **out,
                     np_error *err)
{
    g_autoptr(np_run) run = np_run_new(NP_RUN_CHECK, "", "", 0);
    NP_TRY(np_agents_inspect(engine, np_has_gpus(hosts), run, err));
    *out = np_inspection_new(run, hosts);
    return NP_OK;
}

void np_inspection_free(np_inspection *inspection)
{
    if (inspection == NULL)
        return;
    g_hash_table_unref(inspection->values);
    np_run_unref(inspection->run);
    g_free(inspection);
}

double np_inspected(const np_inspection *inspection, uint32_t host, const char *device,
                    const char *name)
{
    g_auto(GStrv) parts = g_strsplit(device ?: "", "+", -1);
    double sum = 0;
    for (guint i = 0; i < MAX(g_strv_length(parts), 1); i++) {
        g_autofree char *key = key_of(host, parts[i], name);
        const double *value =
            inspection != NULL ? g_hash_table_lookup(inspection->values, key) : NULL;
        sum += value != NULL ? *value : NAN;
    }
    return sum;
}

double np_gpu_reading(const np_inspection *inspection, uint32_t host, uint32_t gpu,
                      const char *name)
{
    g_autofree char *device = g_strdup_printf("gpu%u", gpu);
    return np_inspected(inspection, host, device, name);
}

const char *np_port_device(const np_acceptance *self, uint32_t port)
{
    uint32_t rails = self->snapshot->fabric->rail_count;
    const np_host *host = np_snapshot_host(self->snapshot, port / rails);
    return port % rails < host->nic_count ? host->nics[port % rails].device : NULL;
}

double np_rail_reading(const np_acceptance *self, const np_inspection *inspection, uint32_t port,
                       const char *name)
{
    const char *device = np_port_device(self, port);
    uint32_t host = port / self->snapshot->fabric->rail_count;
    return device != NULL ? np_inspected(inspection, host, device, name) : NAN;
}

double np_rail_growth(const np_acceptance *self, const np_inspection *from, const np_inspection *to,
                      uint32_t port, const char *name)
{
    return np_rail_reading(self, to, port, name) - np_rail_reading(self, from, port, name);
}

double np_usual_value(double *values, size_t count)
{
    size_t known = 0;
    for (size_t i = 0; i < count; i++)
        if (!isnan(values[i]))
            values[known++] = values[i];
    return known > 0 ? np_select(values, known, known / 2) : NAN;
}
