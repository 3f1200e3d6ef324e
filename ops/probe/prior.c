#include "ops/probe/prior.h"

#include "matrix/merge.h"
#include "prober/infer/declared.h"

#define SNAPSHOTS_SEARCHED 256
#define MAX_LABEL_LEVELS 8

/* What `netplace cloud` puts on hosts, and what people write in host files; the widest first. */
static const char *const known_keys[] = {
    "region", "zone",  "topology-1", "topology-2", "topology-3", "topology-4", "spine",
    "pod",    "block", "subblock",   "leaf",       "rack",       NULL,
};

static np_status load_last_import(np_context *context, np_snapshot **out, np_error *err)
{
    g_autoptr(GArray) entries = NULL;
    np_status status =
        np_store_snapshots(context->store, context->cluster, 0, SNAPSHOTS_SEARCHED, &entries, err);
    if (status == NP_ENOTFOUND)
        return NP_OK;
    NP_TRY(status);
    for (guint i = 0; i < entries->len; i++) {
        const np_snapshot_entry *entry = &g_array_index(entries, np_snapshot_entry, i);
        if (entry->kind == NP_RUN_IMPORT)
            return np_store_load(context->store, context->cluster, entry->id, out, err);
    }
    return NP_OK;
}

/* Returns the import's tree over `hosts`, if it has one. */
static np_fabric *take_over(np_snapshot *hosts, const np_snapshot *imported)
{
    g_autofree uint32_t *same = np_snapshot_match_hosts(imported, hosts);
    for (uint32_t i = 0; i < hosts->hosts->len; i++) {
        if (same[i] == NP_NONE)
            continue;
        np_pairs *own = &np_snapshot_host(hosts, i)->labels;
        const np_pairs *labels = &np_snapshot_host(imported, same[i])->labels;
        for (size_t k = 0; k < labels->count; k++)
            if (np_pairs_get(own, labels->items[k].key) == NULL)
                np_pairs_set(own, labels->items[k].key, labels->items[k].value);
    }
    if (imported->fabric == NULL || imported->fabric->kind != NP_FABRIC_TREE)
        return NULL;
    return np_fabric_remap(imported->fabric, same, hosts->hosts->len);
}

np_status np_probe_prior(np_context *context, const char *label_keys, np_snapshot *hosts,
                         np_fabric **out, np_error *err)
{
    g_autoptr(np_snapshot) imported = NULL;
    NP_TRY(load_last_import(context, &imported, err));
    g_autoptr(np_fabric) earlier = imported != NULL ? take_over(hosts, imported) : NULL;
    if (label_keys != NULL) {
        g_auto(GStrv) keys = g_strsplit(label_keys, ",", -1);
        if (g_strv_length(keys) > MAX_LABEL_LEVELS)
            return np_error_set(err, NP_EINVAL, "--topology-labels takes at most %d keys",
                                MAX_LABEL_LEVELS);
        *out = np_declared_from_labels(hosts, (const char *const *)keys);
        if (*out == NULL)
            return np_error_set(err, NP_EINVAL, "no host has any of the labels %s", label_keys);
    } else if (hosts->fabric != NULL && hosts->fabric->kind == NP_FABRIC_TREE) {
        *out = np_fabric_copy(hosts->fabric);
    } else {
        *out = earlier != NULL ? g_steal_pointer(&earlier)
                               : np_declared_from_labels(hosts, known_keys);
    }
    return NP_OK;
}
