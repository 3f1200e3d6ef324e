#include "matrix/snapshot.h"

#include "base/hostlist.h"
#include <stdarg.h>
#include <string.h>

np_snapshot *np_snapshot_new(int64_t created)
{
    np_snapshot *snapshot = g_atomic_rc_box_new0(np_snapshot);
    snapshot->created = created;
    snapshot->hosts = g_ptr_array_new_with_free_func((GDestroyNotify)np_host_free);
    snapshot->runs = g_ptr_array_new_with_free_func((GDestroyNotify)np_run_unref);
    snapshot->notes = g_ptr_array_new_with_free_func(g_free);
    snapshot->host_index = g_hash_table_new(np_host_name_hash, np_host_names_equal);
    snapshot->twin_index = g_hash_table_new(g_str_hash, g_str_equal);
    return snapshot;
}

static uint32_t take_host(np_snapshot *snapshot, np_host *host)
{
    bool is_twin = g_hash_table_contains(snapshot->host_index, host->name);
    g_hash_table_insert(is_twin ? snapshot->twin_index : snapshot->host_index, host->name,
                        GUINT_TO_POINTER(snapshot->hosts->len));
    g_ptr_array_add(snapshot->hosts, host);
    return snapshot->hosts->len - 1;
}

np_snapshot *np_snapshot_extend(const np_snapshot *parent, int64_t created)
{
    np_snapshot *snapshot = np_snapshot_new(created);
    snapshot->parent = parent->id;
    snapshot->evidence = parent->evidence;
    for (uint32_t host = 0; host < parent->hosts->len; host++)
        take_host(snapshot, np_host_copy(np_snapshot_host(parent, host)));
    for (guint i = 0; i < parent->runs->len; i++)
        np_snapshot_add_run(snapshot, parent->runs->pdata[i]);
    if (parent->fabric != NULL)
        snapshot->fabric = np_fabric_copy(parent->fabric);
    return snapshot;
}

np_snapshot *np_snapshot_ref(np_snapshot *snapshot)
{
    return g_atomic_rc_box_acquire(snapshot);
}

static void snapshot_clear(void *self)
{
    np_snapshot *snapshot = self;
    g_ptr_array_unref(snapshot->hosts);
    g_ptr_array_unref(snapshot->runs);
    g_ptr_array_unref(snapshot->notes);
    g_hash_table_unref(snapshot->host_index);
    g_hash_table_unref(snapshot->twin_index);
    np_fabric_free(snapshot->fabric);
}

void np_snapshot_unref(np_snapshot *snapshot)
{
    if (snapshot != NULL)
        g_atomic_rc_box_release_full(snapshot, snapshot_clear);
}

uint32_t np_snapshot_add_host(np_snapshot *snapshot, const char *name)
{
    uint32_t host = np_snapshot_find_host(snapshot, name);
    bool is_there = host != NP_NONE && strcmp(np_snapshot_host(snapshot, host)->name, name) == 0;
    return is_there ? host : take_host(snapshot, np_host_new(name));
}

uint32_t np_snapshot_find_host(const np_snapshot *snapshot, const char *name)
{
    void *found = NULL;
    if (g_hash_table_size(snapshot->twin_index) > 0 &&
        g_hash_table_lookup_extended(snapshot->twin_index, name, NULL, &found))
        return GPOINTER_TO_UINT(found);
    if (!g_hash_table_lookup_extended(snapshot->host_index, name, NULL, &found))
        return NP_NONE;
    return GPOINTER_TO_UINT(found);
}

void np_snapshot_add_run(np_snapshot *snapshot, np_run *run)
{
    g_ptr_array_add(snapshot->runs, np_run_ref(run));
}

void np_snapshot_set_fabric(np_snapshot *snapshot, np_fabric *fabric)
{
    np_fabric_free(snapshot->fabric);
    snapshot->fabric = fabric;
}

void np_snapshot_note(np_snapshot *snapshot, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_ptr_array_add(snapshot->notes, g_strdup_vprintf(format, arguments));
    va_end(arguments);
}

uint32_t *np_snapshot_map_hosts(const np_snapshot *snapshot, const np_run *run)
{
    uint32_t *hosts = g_new(uint32_t, run->hosts->len);
    for (guint i = 0; i < run->hosts->len; i++) {
        const np_run_host *then = &g_array_index(run->hosts, np_run_host, i);
        hosts[i] = np_snapshot_find_host(snapshot, then->name);
        const char *now =
            hosts[i] != NP_NONE ? np_snapshot_host(snapshot, hosts[i])->identity : NULL;
        if (now != NULL && then->identity != NULL && strcmp(now, then->identity) != 0)
            hosts[i] = NP_NONE;
    }
    return hosts;
}
