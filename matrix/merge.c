#include "matrix/merge.h"

#include "matrix/merge_wiring.h"
#include <string.h>

static void add_key(GPtrArray *keys, const char *name)
{
    if (name != NULL)
        g_ptr_array_add(keys, g_ascii_strdown(name, -1));
}

static GPtrArray *host_keys(const np_host *host)
{
    GPtrArray *keys = g_ptr_array_new_with_free_func(g_free);
    add_key(keys, host->name);
    if (strchr(host->name, '@') != NULL)
        add_key(keys, strrchr(host->name, '@') + 1);
    for (size_t i = 0; i < host->aliases.count; i++)
        add_key(keys, host->aliases.items[i].value);
    for (uint32_t i = 0; i < host->nic_count; i++)
        add_key(keys, host->nics[i].address);
    return keys;
}

/* Values are host numbers plus one, or NP_NONE for a key that two hosts have. */
static void claim(GHashTable *index, char *key, uint32_t host)
{
    uint32_t holder = GPOINTER_TO_UINT(g_hash_table_lookup(index, key));
    bool shared = holder != 0 && holder != host + 1;
    g_hash_table_insert(index, key, GUINT_TO_POINTER(shared ? NP_NONE : host + 1));
}

static char *short_name(const char *key)
{
    bool has_domain = strchr(key, '.') != NULL && !g_hostname_is_ip_address(key);
    return has_domain ? g_strndup(key, strcspn(key, ".")) : NULL;
}

static uint32_t look_up(GHashTable *index, const char *key)
{
    uint32_t holder = key != NULL ? GPOINTER_TO_UINT(g_hash_table_lookup(index, key)) : 0;
    return holder == 0 || holder == NP_NONE ? NP_NONE : holder - 1;
}

/* "gpu1" is "gpu1.example", but "gpu1.east" is not "gpu1.west". */
static uint32_t match_by_keys(const np_host *host, GHashTable *whole, GHashTable *shortened)
{
    g_autoptr(GPtrArray) keys = host_keys(host);
    uint32_t found = NP_NONE;
    for (guint i = 0; found == NP_NONE && i < keys->len; i++)
        found = look_up(whole, keys->pdata[i]);
    for (guint i = 0; found == NP_NONE && i < keys->len; i++) {
        g_autofree char *name = short_name(keys->pdata[i]);
        found = name != NULL ? look_up(whole, name) : look_up(shortened, keys->pdata[i]);
    }
    return found;
}

uint32_t *np_snapshot_match_hosts(const np_snapshot *snapshot, const np_snapshot *other)
{
    g_autoptr(GHashTable) whole = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GHashTable) shortened = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autofree bool *taken = g_new(bool, snapshot->hosts->len);
    for (uint32_t host = 0; host < snapshot->hosts->len; host++) {
        taken[host] =
            np_snapshot_find_host(other, np_snapshot_host(snapshot, host)->name) != NP_NONE;
        g_autoptr(GPtrArray) keys = host_keys(np_snapshot_host(snapshot, host));
        for (guint i = 0; i < keys->len; i++) {
            claim(whole, g_strdup(keys->pdata[i]), host);
            char *name = short_name(keys->pdata[i]);
            if (name != NULL)
                claim(shortened, name, host);
        }
    }
    uint32_t *matches = g_new0(uint32_t, other->hosts->len);
    for (uint32_t i = 0; i < other->hosts->len; i++) {
        matches[i] = np_snapshot_find_host(snapshot, np_snapshot_host(other, i)->name);
        if (matches[i] != NP_NONE)
            continue;
        uint32_t found = match_by_keys(np_snapshot_host(other, i), whole, shortened);
        if (found != NP_NONE && !taken[found]) {
            matches[i] = found;
            taken[found] = true;
        }
    }
    return matches;
}

#define SWAP(type, a, b)                                                                           \
    do {                                                                                           \
        type held = (a);                                                                           \
        (a) = (b);                                                                                 \
        (b) = held;                                                                                \
    } while (0)

static void merge_host(np_host *host, np_host *other)
{
    if (host->identity == NULL)
        host->identity = g_steal_pointer(&other->identity);
    np_pairs_set_all(&host->aliases, &other->aliases);
    np_pairs_set_all(&host->labels, &other->labels);
    np_pairs_set_all(&host->facts, &other->facts);
    if (host->nic_count == 0) {
        SWAP(np_nic *, host->nics, other->nics);
        SWAP(uint32_t, host->nic_count, other->nic_count);
    }
    if (other->gpu_count > host->gpu_count ||
        (other->gpu_count == host->gpu_count && host->gpu_count > 0 && other->gpus[0].uuid)) {
        SWAP(np_gpu *, host->gpus, other->gpus);
        SWAP(uint32_t, host->gpu_count, other->gpu_count);
    }
    bool is_news = np_pairs_get(&other->aliases, NP_KUBERNETES_ALIAS) != NULL &&
                   g_str_has_prefix(host->health_reason ?: "", NP_KUBERNETES_SAYS);
    if (other->health > host->health || is_news)
        np_host_set_health(host, other->health, other->health_reason);
    host->busy |= other->busy;
}

static void rename_hosts(np_run *run, const np_snapshot *other, const np_snapshot *snapshot,
                         const uint32_t *matches)
{
    g_hash_table_remove_all(run->host_index);
    for (guint i = 0; i < run->hosts->len; i++) {
        np_run_host *host = &g_array_index(run->hosts, np_run_host, i);
        uint32_t known = np_snapshot_find_host(other, host->name);
        if (known != NP_NONE) {
            g_free(host->name);
            host->name = g_strdup(np_snapshot_host(snapshot, matches[known])->name);
        }
        g_hash_table_insert(run->host_index, host->name, GUINT_TO_POINTER(i));
    }
}

/* A copy of `fabric` over the snapshot's hosts, of which its own are `matches`, or else the first.
 */
static np_fabric *spread_over(const np_snapshot *snapshot, const np_fabric *fabric,
                              const uint32_t *matches)
{
    if (fabric == NULL)
        return NULL;
    uint32_t count = snapshot->hosts->len;
    g_autofree uint32_t *old_host = g_new(uint32_t, count);
    for (uint32_t host = 0; host < count; host++)
        old_host[host] = NP_NONE;
    for (uint32_t i = 0; i < fabric->host_count; i++)
        old_host[matches != NULL ? matches[i] : i] = i;
    return np_fabric_remap(fabric, old_host, count);
}

/* What was shown of the old wiring says nothing of the new. Doubts about the samples stay with
 * them. */
static np_evidence evidence_after_rewiring(const np_evidence *old, np_evidence imported)
{
    imported.cpu_bound |= old->cpu_bound;
    imported.one_machine |= old->one_machine;
    imported.burst_credits |= old->burst_credits;
    return imported;
}

static void merge_fabric(np_snapshot *snapshot, const np_snapshot *other, const uint32_t *matches)
{
    g_autoptr(np_fabric) old = spread_over(snapshot, snapshot->fabric, NULL);
    g_autoptr(np_fabric) imported = spread_over(snapshot, other->fabric, matches);
    if (old == NULL && imported == NULL)
        return;
    bool rewired = imported != NULL && (old == NULL || !np_wiring_is_coarser(imported, old));
    if (rewired)
        snapshot->evidence = evidence_after_rewiring(&snapshot->evidence, other->evidence);
    /* No probe has seen the hosts that the wiring leaves out. */
    uint32_t seen = (rewired ? other->fabric : snapshot->fabric)->host_count;
    snapshot->evidence.cut_short |= snapshot->evidence.loaded && seen < snapshot->hosts->len;
    if (old == NULL || imported == NULL) {
        np_snapshot_set_fabric(snapshot,
                               rewired ? g_steal_pointer(&imported) : g_steal_pointer(&old));
        return;
    }
    np_snapshot_note(snapshot,
                     rewired ? "The imported wiring replaces what was known of it before."
                             : "Wiring that says less than what is known does not replace it.");
    np_snapshot_set_fabric(snapshot, rewired ? np_wiring_combine(imported, old)
                                             : np_wiring_combine(old, imported));
}

uint32_t np_snapshot_merge(np_snapshot *snapshot, np_snapshot *other)
{
    g_autofree uint32_t *matches = np_snapshot_match_hosts(snapshot, other);
    uint32_t matched = 0;
    for (uint32_t i = 0; i < other->hosts->len; i++) {
        np_host *host = np_snapshot_host(other, i);
        matched += matches[i] != NP_NONE;
        if (matches[i] == NP_NONE)
            matches[i] = np_snapshot_add_host(snapshot, host->name);
        merge_host(np_snapshot_host(snapshot, matches[i]), host);
    }
    for (guint i = 0; i < other->runs->len; i++) {
        rename_hosts(other->runs->pdata[i], other, snapshot, matches);
        np_snapshot_add_run(snapshot, other->runs->pdata[i]);
    }
    for (guint i = 0; i < other->notes->len; i++)
        np_snapshot_note(snapshot, "%s", (const char *)other->notes->pdata[i]);
    merge_fabric(snapshot, other, matches);
    return matched;
}
