#include "server/prober.h"

#include "base/hostfile.h"
#include "base/hostlist.h"
#include "base/units.h"
#include "ops/probe/part.h"
#include "sql/probes.h"
#include <math.h>
#include <string.h>

#define TICK_US 50000
#define POLL_S 0.5

struct np_prober {
    np_service *service;
    const np_options *options;
    np_progress *log;
    GPtrArray *threads;
    atomic_bool stopping;
};

typedef struct {
    np_prober *prober;
    char *cluster; /* borrowed */
} watch;

/* One attempt at a probe. Its worker writes the outcome, and then `finished`. */
typedef struct {
    const watch *watch;
    const cJSON *claim;
    np_options *options;
    np_snapshot *known; /* the cluster's newest; NULL if it has none */
    np_snapshot *hosts; /* what is probed, which the worker fills in */
    np_snapshot *names; /* the same hosts, for other threads to read */
    bool whole_inventory;
    np_progress progress;
    GMutex mutex; /* for the stage and the fraction */
    char stage[200];
    double fraction;
    np_status status;
    np_error error;
    cJSON *result;
    atomic_bool finished;
} attempt;

static void attempt_clear(attempt *at)
{
    np_options_free(at->options);
    np_snapshot_unref(at->known);
    np_snapshot_unref(at->hosts);
    np_snapshot_unref(at->names);
    g_mutex_clear(&at->mutex);
    cJSON_Delete(at->result);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(attempt, attempt_clear)

np_status np_registered_hosts(const np_service *service, const char *cluster, char *const *names,
                              np_snapshot **out, np_error *err)
{
    const GArray *inventory = g_hash_table_lookup(service->inventory, cluster);
    if (inventory == NULL)
        return np_error_set(
            err, NP_EINVAL,
            "this server may not probe cluster %s; start it with --inventory %s=FILE", cluster,
            cluster);
    g_autoptr(GHashTable) wanted = g_hash_table_new(np_host_name_hash, np_host_names_equal);
    for (size_t i = 0; names != NULL && names[i] != NULL; i++)
        g_hash_table_add(wanted, names[i]);
    g_autoptr(np_snapshot) hosts = np_snapshot_new(np_date_now());
    for (guint i = 0; i < inventory->len; i++) {
        const np_listed_host *listed = &g_array_index(inventory, np_listed_host, i);
        if (names == NULL || g_hash_table_contains(wanted, listed->name))
            np_pairs_set_all(
                &np_snapshot_host(hosts, np_snapshot_add_host(hosts, listed->name))->labels,
                &listed->labels);
    }
    for (size_t i = 0; names != NULL && names[i] != NULL; i++)
        if (np_snapshot_find_host(hosts, names[i]) == NP_NONE)
            return np_error_set(err, NP_EINVAL, "%s is not in the inventory of cluster %s",
                                names[i], cluster);
    *out = g_steal_pointer(&hosts);
    return NP_OK;
}

/* The operator's options stand over the request's. */
static np_status read_options(const np_prober *prober, const cJSON *asked, np_options *options,
                              np_error *err)
{
    for (const np_option *option = np_launch_options.options; option->name != NULL; option++)
        if (np_options_given(prober->options, option->name))
            NP_TRY(np_options_set(options, option->name,
                                  np_options_text(prober->options, option->name), err));
    return np_options_fill(options, asked, NP_FROM_REQUEST, err);
}

/* The request is checked again, since another server may have queued it. */
static np_status plan(np_context *context, attempt *at, np_error *err)
{
    static const np_option_group *const groups[] = {NP_PROBE_GROUPS, NULL};
    const np_prober *prober = at->watch->prober;
    g_autoptr(cJSON) asked = cJSON_Duplicate(np_json_get(at->claim, "options"), true);
    g_auto(GStrv) names = NULL;
    g_autoptr(np_snapshot) wanted = NULL;
    at->options = np_options_new(groups);
    NP_TRY(np_request_take_hosts(asked, &names, err));
    NP_TRY(np_registered_hosts(prober->service, context->cluster, names, &wanted, err));
    NP_TRY(read_options(prober, asked, at->options, err));
    np_status status = np_context_load(context, &at->known, err);
    NP_TRY(status == NP_ENOTFOUND ? NP_OK : status);
    NP_TRY(np_probe_clear_hosts(context, at->known, wanted, &at->hosts, err));
    uint32_t count = at->hosts->hosts->len;
    if (count < MIN(wanted->hosts->len, 2))
        return np_error_set(err, NP_ECONFLICT,
                            "reservations hold these hosts, or may share their links; probe once "
                            "they are released, or run netplace check beside them");
    const GArray *inventory = g_hash_table_lookup(prober->service->inventory, context->cluster);
    at->whole_inventory = count == inventory->len;
    at->names = np_snapshot_extend(at->hosts, 0);
    return NP_OK;
}

static np_status probe(attempt *at, np_error *err)
{
    g_autoptr(np_context) context = NULL;
    NP_TRY(np_context_open(at->watch->prober->service->location, at->watch->cluster, 0,
                           &at->progress, &context, err));
    return np_op_probe(context, at->options, at->hosts,
                       at->whole_inventory ? NP_PROBED_INVENTORY : NP_PROBED_SOME, &at->result,
                       err);
}

static void *work(void *self)
{
    attempt *at = self;
    at->status = probe(at, &at->error);
    at->finished = true;
    return NULL;
}

static void note_step(void *self, const char *stage, double fraction)
{
    attempt *at = self;
    g_mutex_lock(&at->mutex);
    g_strlcpy(at->stage, stage, sizeof at->stage);
    at->fraction = fraction;
    g_mutex_unlock(&at->mutex);
}

/* Ends early once `unless` is set. */
static void rest(const atomic_bool *unless)
{
    for (double until = np_clock() + POLL_S; !*unless && np_clock() < until;)
        g_usleep(TICK_US);
}

/* Whether a job has been given some of the hosts, or their links, since the probe began. */
static bool is_in_the_way(np_context *context, const attempt *at)
{
    g_autoptr(np_snapshot) clear = NULL;
    np_error err;
    return np_probe_clear_hosts(context, at->known, at->names, &clear, &err) == NP_OK &&
           clear->hosts->len < at->names->hosts->len;
}

/* Reports progress until the work ends. A database that is away does not end it. */
static void follow(np_context *context, attempt *at)
{
    for (; !at->finished; rest(&at->finished)) {
        g_mutex_lock(&at->mutex);
        g_autofree char *stage = g_strdup(at->stage);
        np_probe_update update = {"running", stage, at->fraction};
        g_mutex_unlock(&at->mutex);
        np_error err;
        if (np_store_update_probe(context->store, at->claim, &update, np_date_now(), &err) ==
                NP_ECONFLICT ||
            at->watch->prober->stopping || is_in_the_way(context, at))
            at->progress.cancelled = true;
    }
}

static np_status carry_out(const watch *watching, np_store *store, const cJSON *claim,
                           np_error *err)
{
    np_context context = {.store = store, .cluster = watching->cluster};
    g_auto(attempt) at = {watching, claim, .progress = {.step = note_step, .self = &at},
                          .stage = "starting", .fraction = NAN};
    g_mutex_init(&at.mutex);
    at.status = plan(&context, &at, &at.error);
    if (at.status == NP_OK) {
        GThread *worker = g_thread_new("probe", work, &at);
        follow(&context, &at);
        g_thread_join(worker);
    }
    np_probe_update update = {"done", .fraction = 1, .result = at.result};
    if (at.status != NP_OK &&
        (at.progress.cancelled ||
         (at.status == NP_ESTORE && np_json_number(claim, "attempt", 0) < NP_PROBE_ATTEMPTS)))
        update = (np_probe_update){"queued", .fraction = NAN};
    else if (at.status != NP_OK)
        update = (np_probe_update){"failed", .fraction = NAN, .error = at.error.message};
    np_status status = np_store_update_probe(store, claim, &update, np_date_now(), err);
    return status == NP_ECONFLICT ? NP_OK : status;
}

static np_status poll_queue(const watch *watching, np_store **store, np_error *err)
{
    g_autoptr(cJSON) claim = NULL;
    if (*store == NULL)
        NP_TRY(np_store_reopen(watching->prober->service->location, store, err));
    NP_TRY(np_store_claim_probe(*store, watching->cluster, np_date_now(), &claim, err));
    return claim != NULL ? carry_out(watching, *store, claim, err) : NP_OK;
}

static void *watch_cluster(void *self)
{
    g_autofree watch *watching = self;
    np_prober *prober = watching->prober;
    g_autoptr(np_store) store = NULL;
    for (np_status last = NP_OK; !prober->stopping; rest(&prober->stopping)) {
        np_error err;
        np_status status = poll_queue(watching, &store, &err);
        if (status != NP_OK && last == NP_OK)
            np_progress_note(prober->log, "Probes of %s must wait: %s", watching->cluster,
                             err.message);
        last = status;
    }
    return NULL;
}

static np_status register_hosts(np_service *service, const np_options *options, const char *entry,
                                np_error *err)
{
    g_auto(GStrv) parts = g_strsplit(entry, "=", 2);
    if (g_strv_length(parts) != 2 || g_hash_table_contains(service->inventory, parts[0]))
        return np_error_set(err, NP_EINVAL, "give CLUSTER=FILE or CLUSTER=LIST, once a cluster");
    GArray *listed = NULL;
    NP_TRY(np_cluster_name_check(parts[0], err));
    NP_TRY(np_hostfile_read(parts[1], np_options_encoding(options), &listed, err));
    g_hash_table_insert(service->inventory, g_strdup(parts[0]), listed);
    return NP_OK;
}

np_status np_prober_start(np_service *service, const np_options *options, np_progress *log,
                          np_prober **out, np_error *err)
{
    for (const char *const *entry = np_options_list(options, "inventory"); *entry != NULL; entry++)
        if (register_hosts(service, options, *entry, err) != NP_OK)
            return np_error_prefix(err, "--inventory");
    np_prober *prober = *out = g_new(np_prober, 1);
    *prober = (np_prober){service, options, log, g_ptr_array_new()};
    g_autoptr(GList) clusters = g_hash_table_get_keys(service->inventory);
    for (const GList *cluster = clusters; cluster != NULL; cluster = cluster->next) {
        watch *watching = g_memdup2(&(watch){prober, cluster->data}, sizeof *watching);
        g_ptr_array_add(prober->threads, g_thread_new("probes", watch_cluster, watching));
    }
    return NP_OK;
}

void np_prober_stop(np_prober *prober)
{
    prober->stopping = true;
    for (guint i = 0; i < prober->threads->len; i++)
        g_thread_join(prober->threads->pdata[i]);
    g_ptr_array_unref(prober->threads);
    g_free(prober);
}
