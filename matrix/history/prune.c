#include "matrix/history/prune.h"

#include "matrix/history/diff.h"
#include <math.h>
#include <string.h>

enum { WHOLE_CHECKS = 2, MOST_CHECKS = 16 };

#define EXPLAINED 0.25

typedef struct {
    const np_snapshot *snapshot;
    const bool *changed;
    GHashTable *newer; /* the pairs of ports that later runs measured alone */
} pruner;

typedef struct {
    uint32_t from, to;
} port_pair;

static guint port_pair_hash(const void *key)
{
    return ((const port_pair *)key)->from * 2654435761U + ((const port_pair *)key)->to;
}

static gboolean port_pair_equal(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(port_pair)) == 0;
}

static bool ports_of(const np_fabric *fabric, const np_method *method, const uint32_t *hosts,
                     const np_sample *sample, port_pair *out)
{
    if (hosts[sample->from] == NP_NONE || hosts[sample->to] == NP_NONE ||
        MAX(method->from_rail, method->to_rail) >= fabric->rail_count)
        return false;
    *out = (port_pair){np_fabric_port(fabric, hosts[sample->from], method->from_rail),
                       np_fabric_port(fabric, hosts[sample->to], method->to_rail)};
    return true;
}

static bool is_cell(const np_method *method)
{
    return method->metric == NP_BANDWIDTH && !method->loaded;
}

static bool is_kept(const pruner *self, const np_method *method, const uint32_t *hosts,
                    const np_sample *sample, bool whole)
{
    const np_fabric *fabric = self->snapshot->fabric;
    port_pair pair;
    if (method->metric != NP_BANDWIDTH || !ports_of(fabric, method, hosts, sample, &pair))
        return whole;
    uint32_t directed_links[NP_MAX_PATH];
    uint32_t count = np_fabric_path(fabric, pair.from, pair.to, directed_links);
    double wired = NAN;
    bool crosses_change = false;
    for (uint32_t i = 0; i < count; i++) {
        crosses_change |= self->changed[directed_links[i] / 2];
        wired = fmin(wired, np_fabric_directed_link_gbit(fabric, directed_links[i]));
    }
    if (crosses_change)
        return false;
    bool explained = sample->value > 0 && !np_has_moved(wired, sample->value, EXPLAINED);
    if (explained || !is_cell(method))
        return whole;
    return !g_hash_table_contains(self->newer, &pair);
}

static np_run *copy_without_samples(const np_run *run, bool whole)
{
    np_run *copy = np_run_new(run->kind, run->engine, run->transport, run->started);
    np_pairs_set_all(&copy->facts, &run->facts);
    for (guint i = 0; i < run->hosts->len; i++) {
        const np_run_host *host = &g_array_index(run->hosts, np_run_host, i);
        np_run_add_host(copy, host->name, host->identity);
    }
    for (guint i = 0; whole && i < run->groups->len; i++) {
        const np_group_sample *group = &g_array_index(run->groups, np_group_sample, i);
        np_run_add_group(copy, group->collective, (const uint32_t *)group->hosts->data,
                         group->hosts->len, group->gpus, group->message_bytes, group->bus_gbit,
                         group->failure);
    }
    for (guint i = 0; whole && i < run->readings->len; i++) {
        const np_reading *reading = &g_array_index(run->readings, np_reading, i);
        np_run_add_reading(copy, reading->host, reading->device, reading->name, reading->value,
                           reading->at);
    }
    return copy;
}

/* The run itself if it loses nothing, a copy if it loses something, or NULL if nothing is left. */
static np_run *prune_run(const pruner *self, np_run *run, bool whole)
{
    g_autofree uint32_t *hosts = np_snapshot_map_hosts(self->snapshot, run);
    g_autoptr(np_run) copy = copy_without_samples(run, whole);
    bool lost = copy->readings->len != run->readings->len;
    for (guint i = 0; i < run->series->len; i++) {
        const np_series *series = run->series->pdata[i];
        for (guint j = 0; j < series->samples->len; j++) {
            const np_sample *sample = &g_array_index(series->samples, np_sample, j);
            if (is_kept(self, &series->method, hosts, sample, whole))
                np_series_add(np_run_series(copy, &series->method), *sample);
            else
                lost = true;
        }
    }
    if (!whole && copy->series->len == 0)
        return NULL;
    return np_run_ref(lost ? copy : run);
}

static void remember_pairs(pruner *self, const np_run *run)
{
    g_autofree uint32_t *hosts = np_snapshot_map_hosts(self->snapshot, run);
    for (guint i = 0; i < run->series->len; i++) {
        const np_series *series = run->series->pdata[i];
        for (guint j = 0; is_cell(&series->method) && j < series->samples->len; j++) {
            port_pair pair;
            if (ports_of(self->snapshot->fabric, &series->method, hosts,
                         &g_array_index(series->samples, np_sample, j), &pair))
                g_hash_table_add(self->newer, g_memdup2(&pair, sizeof pair));
        }
    }
}

void np_snapshot_prune(np_snapshot *snapshot, const bool *changed)
{
    g_autoptr(GHashTable) newer =
        g_hash_table_new_full(port_pair_hash, port_pair_equal, g_free, NULL);
    pruner self = {snapshot, changed, newer};
    GPtrArray *runs = snapshot->runs;
    const np_run *last = runs->pdata[runs->len - 1];
    remember_pairs(&self, last);
    uint32_t checks = 1;
    for (guint i = runs->len - 1; i-- > 0;) {
        np_run *run = runs->pdata[i];

        /* The fabric's rates say nothing of samples that another transport took. */
        if (strcmp(run->transport, last->transport) != 0)
            continue;
        bool is_check = run->kind == NP_RUN_CHECK;
        np_run *kept = is_check && checks == MOST_CHECKS
                           ? NULL
                           : prune_run(&self, run, !is_check || checks < WHOLE_CHECKS);
        if (is_check)
            remember_pairs(&self, run);
        g_ptr_array_remove_index(runs, i);
        if (kept != NULL)
            g_ptr_array_insert(runs, (gint)i, kept);
        checks += is_check && kept != NULL;
    }
}
