#include "ops/context.h"

#include "base/hostlist.h"
#include "base/process.h"
#include "base/text.h"
#include "base/units.h"
#include "matrix/formats/formats.h"
#include "matrix/listed.h"
#include "sql/access.h"
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#define SAVE_PATIENCE_S 30

char *np_state_folder(void)
{
    return g_build_filename(g_get_user_state_dir(), "netplace", NULL);
}

np_status np_context_location(const char *db, char **out, np_error *err)
{
    db = db ?: np_environment("NETPLACE_DB");
    if (db != NULL) {
        *out = g_strdup(db);
        return NP_OK;
    }
    g_autofree char *folder = np_state_folder();
    if (g_mkdir_with_parents(folder, 0700) != 0)
        return np_error_set(err, NP_ESTORE, "cannot make %s: %s; name a database with --db", folder,
                            g_strerror(errno));
    *out = g_build_filename(folder, "netplace.db", NULL);
    return NP_OK;
}

np_status np_context_open(const char *db, const char *cluster, int64_t snapshot_id,
                          np_progress *progress, np_context **out, np_error *err)
{
    g_autoptr(np_context) context = g_new0(np_context, 1);
    context->cluster = g_strdup(cluster ?: np_environment("NETPLACE_CLUSTER"));
    context->snapshot_id = snapshot_id;
    context->progress = progress;
    context->allocation = np_environment("SLURM_JOB_NODELIST");
    if (context->cluster != NULL && np_cluster_name_check(context->cluster, err) != NP_OK)
        return np_error_prefix(err, "--cluster");
    g_autofree char *location = NULL;
    NP_TRY(np_context_location(db, &location, err));
    NP_TRY(np_store_open(location, &context->store, err));
    *out = g_steal_pointer(&context);
    return NP_OK;
}

void np_context_free(np_context *context)
{
    if (context == NULL)
        return;
    np_store_close(context->store);
    np_snapshot_unref(context->cached);
    g_free(context->cluster);
    g_free(context);
}

np_status np_context_await_turn(np_context *context, np_error *err)
{
    return context->server != NULL ? context->server->await_turn(context->server->self, err)
                                   : NP_OK;
}

static const char *cluster_name(const GArray *clusters, guint index)
{
    return g_array_index(clusters, np_cluster_entry, index).name;
}

np_status np_context_clusters(const np_context *context, GArray **out, np_error *err)
{
    g_autoptr(GArray) clusters = NULL;
    NP_TRY(np_store_clusters(context->store, &clusters, err));
    if (clusters->len == 0)
        return np_error_set(err, NP_ENOTFOUND,
                            "%s holds no snapshot yet; run netplace probe or netplace import first",
                            context->server != NULL ? "the store" : np_store_name(context->store));
    *out = g_steal_pointer(&clusters);
    return NP_OK;
}

np_status np_context_settle(np_context *context, np_error *err)
{
    if (context->cluster != NULL)
        return NP_OK;
    if (context->snapshot_id != 0)
        return np_store_cluster_of(context->store, context->snapshot_id, &context->cluster, err);
    g_autoptr(GArray) clusters = NULL;
    NP_TRY(np_context_clusters(context, &clusters, err));
    context->cluster = g_strdup(cluster_name(clusters, 0));
    if (clusters->len > 1)
        np_progress_note(context->progress,
                         "Using cluster %s, the latest of %u; --cluster picks another.",
                         context->cluster, clusters->len);
    return NP_OK;
}

static np_status refuse_unknown_cluster(const np_context *context, np_error *err)
{
    g_autoptr(GArray) clusters = NULL;
    NP_TRY(np_store_clusters(context->store, &clusters, err));
    g_autofree const char **names = g_new(const char *, clusters->len);
    for (guint i = 0; i < clusters->len; i++)
        names[i] = cluster_name(clusters, i);
    const char *closest = np_text_closest(context->cluster, names, clusters->len);
    if (closest != NULL)
        return np_error_set(err, NP_ENOTFOUND, "cluster %s has no snapshot; did you mean %s?",
                            context->cluster, closest);
    return np_error_set(err, NP_ENOTFOUND,
                        "cluster %s has no snapshot; run netplace probe or netplace import first",
                        context->cluster);
}

np_status np_context_cluster(np_context *context, np_cluster_entry *out, np_error *err)
{
    NP_TRY(np_context_settle(context, err));
    np_status status = np_store_cluster(context->store, context->cluster, out, err);
    return status == NP_ENOTFOUND ? refuse_unknown_cluster(context, err) : status;
}

np_status np_context_load_without_facts(np_context *context, np_snapshot **out, np_error *err)
{
    NP_TRY(np_context_cluster(context, &(np_cluster_entry){0}, err));
    return np_store_load_without_facts(context->store, context->cluster, context->snapshot_id, out,
                                       err);
}

np_status np_context_load_beside(np_context *context, int64_t id, const np_snapshot *known,
                                 np_snapshot **out, np_error *err)
{
    return np_store_load_beside(context->store, context->cluster, id, known, out, err);
}

np_status np_context_load(np_context *context, np_snapshot **out, np_error *err)
{
    np_cluster_entry entry = {0};
    NP_TRY(np_context_cluster(context, &entry, err));
    bool newest = context->snapshot_id == 0 || context->snapshot_id == entry.newest;
    if (newest && context->cached != NULL && context->cached->id == entry.newest) {
        *out = np_snapshot_ref(context->cached);
        return NP_OK;
    }
    return np_context_load_beside(context, context->snapshot_id, context->cached, out, err);
}

/* `wanted` maps names to identities or NULL. A name that another machine now has does not count. */
static size_t count_shared(GHashTable *wanted, const GArray *stored)
{
    size_t shared = 0;
    for (guint i = 0; i < stored->len; i++) {
        const np_run_host *host = &g_array_index(stored, np_run_host, i);
        void *identity = NULL;
        shared += g_hash_table_lookup_extended(wanted, host->name, NULL, &identity) &&
                  (!identity || !host->identity || strcmp(identity, host->identity) == 0);
    }
    return shared;
}

static bool is_listed(const GArray *clusters, const char *name)
{
    for (guint i = 0; i < clusters->len; i++)
        if (strcmp(cluster_name(clusters, i), name) == 0)
            return true;
    return false;
}

/* Made from the hosts alone, so that two commands that start at once agree on it exactly when
 * their hosts are the same: "gpu-3f9a1c" for gpu01, gpu02, ... */
static char *name_new_cluster(GHashTable *wanted, const GArray *clusters)
{
    g_autoptr(GList) names = g_list_sort(g_hash_table_get_keys(wanted), (GCompareFunc)strcmp);
    g_autoptr(GChecksum) digest = g_checksum_new(G_CHECKSUM_SHA256);
    for (const GList *name = names; name != NULL; name = name->next)
        g_checksum_update(digest, name->data, (gssize)strlen(name->data) + 1);
    const char *first = names != NULL ? names->data : "";
    int letters = (int)MIN(strspn(first, G_CSET_a_2_z G_CSET_A_2_Z), 20);
    g_autofree char *stem =
        g_strdup_printf("%.*s-%.6s", letters > 0 ? letters : 20, letters > 0 ? first : "hosts",
                        g_checksum_get_string(digest));
    char *name = g_strdup(stem);
    for (unsigned number = 2; is_listed(clusters, name); number++) {
        g_free(name);
        name = g_strdup_printf("%s-%u", stem, number);
    }
    return name;
}

/* By its shape. No regular expression, since this runs for each hold in each placement. */
bool np_cluster_is_unnamed(const char *name)
{
    const char *digest = name + strspn(name, G_CSET_a_2_z G_CSET_A_2_Z);
    return *digest == '-' && strspn(digest + 1, "0123456789abcdef") == 6 &&
           (digest[7] == '\0' || digest[7] == '-');
}

static np_status choose(np_context *context, GHashTable *wanted, bool records, np_error *err)
{
    if (context->snapshot_id != 0)
        return np_context_settle(context, err);
    g_autoptr(GArray) clusters = NULL;
    NP_TRY(np_store_clusters(context->store, &clusters, err));
    size_t count = g_hash_table_size(wanted);
    size_t most = 0;
    const char *best = NULL;
    for (guint i = 0; i < clusters->len && most < count; i++) {
        const np_cluster_entry *entry = &g_array_index(clusters, np_cluster_entry, i);
        g_autoptr(GArray) stored = NULL;
        NP_TRY(np_store_host_names(context->store, entry->newest, &stored, err));
        size_t shared = count_shared(wanted, stored);
        bool fits = !records || 2 * shared >= MAX(count, stored->len);
        if (fits && shared > most) {
            most = shared;
            best = entry->name;
        }
    }
    context->cluster =
        best == NULL && records ? name_new_cluster(wanted, clusters) : g_strdup(best);
    return NP_OK;
}

static np_status choose_by_name(np_context *context, const char *const *hosts, size_t count,
                                np_error *err)
{
    if (context->cluster != NULL)
        return NP_OK;
    g_autoptr(GHashTable) wanted = g_hash_table_new(np_host_name_hash, np_host_names_equal);
    for (size_t i = 0; i < count; i++)
        g_hash_table_insert(wanted, (char *)hosts[i], NULL);
    return choose(context, wanted, false, err);
}

/* Addresses and other aliases take a whole snapshot to read, so they are the second try. */
np_status np_context_choose(np_context *context, const char *const *hosts, size_t count,
                            np_error *err)
{
    NP_TRY(choose_by_name(context, hosts, count, err));
    if (context->cluster != NULL)
        return NP_OK;
    g_autoptr(GArray) clusters = NULL;
    NP_TRY(np_store_clusters(context->store, &clusters, err));
    const char *best = NULL;
    size_t most = 0;
    for (guint i = 0; i < clusters->len && most < count; i++) {
        g_autoptr(np_snapshot) snapshot = NULL;
        NP_TRY(np_store_load_without_facts(context->store, cluster_name(clusters, i), 0, &snapshot,
                                           err));
        g_autofree uint32_t *matches = np_listed_match(snapshot, (char *const *)hosts, count);
        size_t shared = 0;
        for (size_t j = 0; j < count; j++)
            shared += matches[j] != NP_NONE;
        if (shared > most) {
            most = shared;
            best = cluster_name(clusters, i);
        }
    }
    context->cluster = g_strdup(best);
    return NP_OK;
}

np_status np_context_choose_like(np_context *context, const np_snapshot *snapshot, np_error *err)
{
    g_autofree const char **names = g_new(const char *, snapshot->hosts->len);
    for (uint32_t host = 0; host < snapshot->hosts->len; host++)
        names[host] = np_snapshot_host(snapshot, host)->name;
    return choose_by_name(context, names, snapshot->hosts->len, err);
}

np_status np_context_choose_for(np_context *context, const np_snapshot *snapshot, np_error *err)
{
    if (context->cluster != NULL)
        return NP_OK;
    g_autoptr(GHashTable) wanted = g_hash_table_new(np_host_name_hash, np_host_names_equal);
    for (uint32_t i = 0; i < snapshot->hosts->len; i++) {
        const np_host *host = np_snapshot_host(snapshot, i);
        g_hash_table_insert(wanted, host->name, host->identity);
    }
    return choose(context, wanted, true, err);
}

static bool has_pools(const np_snapshot *snapshot)
{
    for (uint32_t host = 0; host < snapshot->hosts->len; host++)
        if (np_pairs_get(&np_snapshot_host(snapshot, host)->labels, "pool") != NULL)
            return true;
    return false;
}

/* Else a file that says nothing of pools would give a tenant's hosts to everyone. */
static np_status inherit_pools(const np_context *context, np_snapshot *snapshot, np_error *err)
{
    g_autoptr(GPtrArray) tenants = NULL;
    bool given = false;
    NP_TRY(np_store_tenants(context->store, &tenants, err));
    for (guint i = 0; i < tenants->len; i++)
        given |= ((const np_tenant *)tenants->pdata[i])->pools->len > 0;
    if (!given || has_pools(snapshot))
        return NP_OK;
    g_autoptr(np_snapshot) last = NULL;
    np_status status = np_store_load_without_facts(context->store, context->cluster, 0, &last, err);
    if (status != NP_OK)
        return status == NP_ENOTFOUND ? NP_OK : status;
    for (uint32_t i = 0; i < snapshot->hosts->len; i++) {
        np_host *host = np_snapshot_host(snapshot, i);
        uint32_t same = np_snapshot_find_host(last, host->name);
        if (same != NP_NONE)
            np_pairs_set(&host->labels, "pool",
                         np_pairs_get(&np_snapshot_host(last, same)->labels, "pool"));
    }
    return NP_OK;
}

void np_apply_drains(np_snapshot *snapshot)
{
    static const char prefix[] = NP_LABEL_DRAINED ": ";
    for (uint32_t i = 0; i < snapshot->hosts->len; i++) {
        np_host *host = np_snapshot_host(snapshot, i);
        const char *why = np_pairs_get(&host->labels, NP_LABEL_DRAINED);
        if (g_str_has_prefix(host->health_reason ?: "", prefix))
            np_host_set_health(host, NP_HEALTHY, NULL);
        if (why == NULL || !np_host_usable(host))
            continue;
        g_autofree char *reason = g_strconcat(prefix, why, NULL);
        np_host_set_health(host, NP_UNHEALTHY, reason);
    }
}

np_status np_context_apply_labels(const np_context *context, np_snapshot *snapshot, np_error *err)
{
    if (snapshot->parent == 0)
        NP_TRY(inherit_pools(context, snapshot, err));
    return np_store_apply_labels(context->store, context->cluster, snapshot, err);
}

static np_status save(np_context *context, np_snapshot *snapshot, np_error *err)
{
    NP_TRY(np_context_choose_for(context, snapshot, err));
    NP_TRY(np_context_apply_labels(context, snapshot, err));
    np_apply_drains(snapshot);
    return np_store_save(context->store, context->cluster, snapshot, context->snapshot_id != 0,
                         err);
}

static bool holds_new_measurements(const np_snapshot *snapshot)
{
    for (guint i = 0; i < snapshot->runs->len; i++) {
        const np_run *run = snapshot->runs->pdata[i];
        if (run->id == 0 && run->kind != NP_RUN_IMPORT)
            return true;
    }
    return false;
}

/* Adds to `err` where the snapshot went. The state folder may be on the disk that is full. */
static void rescue(const np_context *context, np_snapshot *snapshot, np_error *err)
{
    g_autoptr(np_matrix) matrix = np_matrix_new(snapshot, NULL);
    g_autoptr(GString) text = g_string_new(NULL);
    g_autofree char *state = np_state_folder();
    const char *folders[] = {state, g_get_tmp_dir(), "/dev/shm"};
    np_error failure;
    bool exported = np_snapshot_write(matrix, NULL, text, &failure) == NP_OK;
    for (size_t i = 0; exported && i < G_N_ELEMENTS(folders); i++) {
        g_autofree char *path = g_strdup_printf("%s/unsaved-%s-%" PRId64 ".json", folders[i],
                                                context->cluster ?: "hosts", snapshot->created);
        if (g_mkdir_with_parents(folders[i], 0700) == 0 &&
            g_file_set_contents_full(path, text->str, (gssize)text->len,
                                     G_FILE_SET_CONTENTS_CONSISTENT, 0600, NULL)) {
            np_error_write(err, NP_ESTORE, "%s; the measurements are in %s, for netplace import",
                           err->message, path);
            return;
        }
    }
    np_error_write(err, NP_ESTORE, "%s; no file could take the measurements either", err->message);
}

/* An import can be run again, but measurements cost time on rented machines. */
np_status np_context_save(np_context *context, np_snapshot *snapshot, np_error *err)
{
    np_status status = save(context, snapshot, err);
    if (status != NP_ESTORE || !holds_new_measurements(snapshot))
        return status;
    np_progress_note(context->progress, "%s; trying again for %d s.", err->message,
                     SAVE_PATIENCE_S);
    double deadline = np_clock() + SAVE_PATIENCE_S;
    while (status == NP_ESTORE && np_clock() < deadline &&
           !np_progress_cancelled(context->progress)) {
        g_usleep(G_USEC_PER_SEC);
        status = save(context, snapshot, err);
    }
    if (status == NP_ESTORE)
        rescue(context, snapshot, err);
    return status;
}

np_status np_context_lock(np_context *context, const char *purpose, double wait_s, np_lock **out,
                          np_error *err)
{
    NP_TRY(np_context_settle(context, err));
    return np_store_lock(context->store, context->cluster, purpose, wait_s, context->progress, out,
                         err);
}
