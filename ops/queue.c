#include "ops/queue.h"

#include "base/hostfile.h"
#include "base/hostlist.h"
#include "base/units.h"
#include "ops/accept/accept.h"
#include "ops/check/check.h"
#include "ops/portable.h"
#include "ops/probe/part.h"
#include "ops/verify/verify.h"
#include "sql/probes.h"
#include <math.h>
#include <string.h>

#define TICK_US 50000
#define POLL_S 0.5

struct np_queue {
    const char *location;
    GHashTable *inventory; /* by cluster, the np_listed_host that it may reach */
    const np_options *launch;
    np_progress *log;
    GPtrArray *threads;
    atomic_bool stopping;
};

typedef struct {
    np_queue *queue;
    char *cluster; /* borrowed */
} watch;

/* One attempt at an entry. Its worker writes the outcome, and then `finished`. */
typedef struct {
    const watch *watch;
    const cJSON *claim;
    const struct kind *kind;
    np_options *options;
    GArray *wanted; /* of the inventory */

    /* Of a probe. */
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
    g_clear_pointer(&at->wanted, g_array_unref);
    np_snapshot_unref(at->known);
    np_snapshot_unref(at->hosts);
    np_snapshot_unref(at->names);
    g_mutex_clear(&at->mutex);
    cJSON_Delete(at->result);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(attempt, attempt_clear)

/* Those of the inventory that --hosts lists, or else all. The elements are borrowed. */
static np_status registered_hosts(const np_queue *queue, const char *cluster,
                                  const np_options *options, GArray **out, np_error *err)
{
    GArray *inventory = g_hash_table_lookup(queue->inventory, cluster);
    const GArray *listed = np_options_hosts(options, "hosts");
    if (inventory == NULL)
        return np_error_because(
            err, NP_EINVAL, NP_REASON_FORBIDDEN,
            "this server may not measure cluster %s; start it with --inventory %s=FILE", cluster,
            cluster);
    if (listed == NULL) {
        *out = g_array_ref(inventory);
        return NP_OK;
    }
    g_autoptr(np_snapshot) known = np_snapshot_of_listed(inventory);
    g_autofree bool *wanted = g_new0(bool, inventory->len);
    for (guint i = 0; i < listed->len; i++) {
        const char *name = g_array_index(listed, np_listed_host, i).name;
        uint32_t host = np_snapshot_find_host(known, name);
        if (host == NP_NONE)
            return np_error_because(err, NP_EINVAL, NP_REASON_FORBIDDEN,
                                    "%s is not in the inventory of cluster %s", name, cluster);
        wanted[host] = true;
    }
    *out = g_array_new(false, false, sizeof(np_listed_host));
    for (guint host = 0; host < inventory->len; host++)
        if (wanted[host])
            g_array_append_val(*out, g_array_index(inventory, np_listed_host, host));
    return NP_OK;
}

static np_status keep_off_jobs(np_context *context, attempt *at, np_error *err)
{
    g_autoptr(np_snapshot) wanted = np_snapshot_of_listed(at->wanted);
    np_status status = np_context_load(context, &at->known, err);
    NP_TRY(status == NP_ENOTFOUND ? NP_OK : status);
    NP_TRY(np_probe_clear_hosts(context, at->known, wanted, &at->hosts, err));
    uint32_t count = at->hosts->hosts->len;
    if (count < MIN(wanted->hosts->len, 2))
        return np_error_set(err, NP_ECONFLICT,
                            "reservations hold these hosts, or may share their links; probe once "
                            "they are released, or run netplace check beside them");
    const GArray *inventory = g_hash_table_lookup(at->watch->queue->inventory, context->cluster);
    at->whole_inventory = count == inventory->len;
    at->names = np_snapshot_extend(at->hosts, 0);
    return NP_OK;
}

static np_status probe(np_context *context, attempt *at, np_error *err)
{
    np_probe_request request = np_probe_request_read(at->options);
    request.despite_reservations = true; /* follow() watches them, and starts again */
    return np_op_probe(context, &request, at->hosts,
                       at->whole_inventory ? NP_PROBED_INVENTORY : NP_PROBED_SOME, &at->result,
                       err);
}

static np_status check(np_context *context, attempt *at, np_error *err)
{
    g_auto(np_check_request) request = {0};
    np_options_set_hosts(at->options, "hosts", at->wanted);
    NP_TRY(np_check_request_read(at->options, &request, err));

    /* A host outside this server's inventory has not left the cluster. */
    if (!np_options_given(at->options, "forget-after"))
        request.forget_after_s = INFINITY;
    return np_op_check(context, &request, &at->result, err);
}

static np_status verify(np_context *context, attempt *at, np_error *err)
{
    g_autoptr(np_snapshot) reachable =
        np_snapshot_of_listed(g_hash_table_lookup(at->watch->queue->inventory, context->cluster));
    return np_op_verify(context, at->options, reachable, &at->result, err);
}

static np_status accept_hosts(np_context *context, attempt *at, np_error *err)
{
    np_accept_request request;
    g_autoptr(np_snapshot) hosts = np_snapshot_of_listed(at->wanted);
    NP_TRY(np_accept_request_read(at->options, &request, err));
    return np_op_accept(context, &request, hosts, &at->result, err);
}

static const struct kind {
    const char *name;
    const np_option_group *const *groups;
    np_status (*run)(np_context *context, attempt *at, np_error *err);
} kinds[] = {
    [NP_QUEUED_PROBE] = {"probe", NP_GROUPS(NP_PROBE_GROUPS), probe},
    [NP_QUEUED_CHECK] = {"check", NP_GROUPS(NP_CHECK_GROUPS), check},
    [NP_QUEUED_VERIFY] = {"verify", NP_GROUPS(NP_VERIFY_GROUPS), verify},
    [NP_QUEUED_ACCEPT] = {"accept", NP_GROUPS(NP_ACCEPT_GROUPS), accept_hosts},
};

/* The request is checked again, since another server may have queued it. The operator's options
 * stand over its own. */
static np_status plan(np_context *context, attempt *at, np_error *err)
{
    const np_queue *queue = at->watch->queue;
    for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++)
        if (g_strcmp0(kinds[i].name, np_json_text(at->claim, "operation")) == 0)
            at->kind = &kinds[i];
    if (at->kind == NULL)
        return np_error_set(err, NP_EINVAL, "this server does not know that operation");
    g_autoptr(cJSON) asked = cJSON_Duplicate(np_json_get(at->claim, "options"), true);
    at->options = np_options_new(at->kind->groups);
    for (const np_option *option = np_launch_options.options; option->name != NULL; option++)
        if (np_options_given(queue->launch, option->name))
            NP_TRY(np_options_set(at->options, option->name,
                                  np_options_text(queue->launch, option->name), err));
    NP_TRY(np_options_from_request(at->options, asked, err));
    NP_TRY(registered_hosts(queue, context->cluster, at->options, &at->wanted, err));
    return at->kind->run == probe ? keep_off_jobs(context, at, err) : NP_OK;
}

static np_status run(attempt *at, np_error *err)
{
    g_autoptr(np_context) context = NULL;
    NP_TRY(np_context_open(at->watch->queue->location, at->watch->cluster, 0, &at->progress,
                           &context, err));
    context->allocation = NULL;
    return at->kind->run(context, at, err);
}

static void *work(void *self)
{
    attempt *at = self;
    at->status = run(at, &at->error);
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
    return at->names != NULL &&
           np_probe_clear_hosts(context, at->known, at->names, &clear, &err) == NP_OK &&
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
            at->watch->queue->stopping || is_in_the_way(context, at))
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
        update = (np_probe_update){"failed", .fraction = NAN, .error = &at.error};
    np_status status = np_store_update_probe(store, claim, &update, np_date_now(), err);
    return status == NP_ECONFLICT ? NP_OK : status;
}

static np_status poll_queue(const watch *watching, np_store **store, np_error *err)
{
    g_autoptr(cJSON) claim = NULL;
    if (*store == NULL)
        NP_TRY(np_store_reopen(watching->queue->location, store, err));
    NP_TRY(np_store_claim_probe(*store, watching->cluster, np_date_now(), &claim, err));
    return claim != NULL ? carry_out(watching, *store, claim, err) : NP_OK;
}

static void *watch_cluster(void *self)
{
    g_autofree watch *watching = self;
    np_queue *queue = watching->queue;
    g_autoptr(np_store) store = NULL;
    for (np_status last = NP_OK; !queue->stopping; rest(&queue->stopping)) {
        np_error err;
        np_status status = poll_queue(watching, &store, &err);
        if (status != NP_OK && last == NP_OK)
            np_progress_note(queue->log, "Measurements of %s must wait: %s", watching->cluster,
                             err.message);
        last = status;
    }
    return NULL;
}

static np_status register_hosts(np_queue *queue, const char *entry, np_error *err)
{
    g_auto(GStrv) parts = g_strsplit(entry, "=", 2);
    if (g_strv_length(parts) != 2 || g_hash_table_contains(queue->inventory, parts[0]))
        return np_error_set(err, NP_EINVAL, "give CLUSTER=FILE or CLUSTER=LIST, once a cluster");
    GArray *listed = NULL;
    NP_TRY(np_cluster_name_check(parts[0], err));
    NP_TRY(np_hostfile_read(parts[1], np_options_encoding(queue->launch), &listed, err));
    g_hash_table_insert(queue->inventory, g_strdup(parts[0]), listed);
    return NP_OK;
}

np_status np_queue_start(const char *location, const char *const *inventory,
                         const np_options *launch, np_progress *log, np_queue **out, np_error *err)
{
    g_autoptr(np_queue) queue = g_new(np_queue, 1);
    *queue = (np_queue){
        location,
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_array_unref),
        launch, log, g_ptr_array_new()};
    for (; *inventory != NULL; inventory++)
        if (register_hosts(queue, *inventory, err) != NP_OK)
            return np_error_prefix(err, "--inventory");
    g_autoptr(GList) clusters = g_hash_table_get_keys(queue->inventory);
    for (const GList *cluster = clusters; cluster != NULL; cluster = cluster->next) {
        watch *watching = g_memdup2(&(watch){queue, cluster->data}, sizeof *watching);
        g_ptr_array_add(queue->threads, g_thread_new("probes", watch_cluster, watching));
    }
    *out = g_steal_pointer(&queue);
    return NP_OK;
}

void np_queue_stop(np_queue *queue)
{
    queue->stopping = true;
    for (guint i = 0; i < queue->threads->len; i++)
        g_thread_join(queue->threads->pdata[i]);
    g_ptr_array_unref(queue->threads);
    g_hash_table_unref(queue->inventory);
    g_free(queue);
}

np_status np_op_enqueue(np_context *context, const np_queue *queue, np_queued_kind kind,
                        const np_options *options, cJSON **out, np_error *err)
{
    g_autoptr(GArray) wanted = NULL;
    g_autoptr(cJSON) asked = NULL;
    if (context->snapshot_id != 0)
        return np_error_set(err, NP_EINVAL,
                            "a server measures on the newest snapshot, so name none");
    NP_TRY(registered_hosts(queue, context->cluster, options, &wanted, err));
    NP_TRY(np_options_to_request(options, kinds[kind].groups, NULL, &asked, err));
    return np_store_queue_probe(context->store, context->cluster, kinds[kind].name, asked,
                                np_date_now(), out, err);
}

np_status np_op_queued(np_context *context, int64_t id, cJSON **out, np_error *err)
{
    return np_store_probe(context->store, context->cluster, id, out, err);
}

np_status np_op_cancel_queued(np_context *context, int64_t id, cJSON **out, np_error *err)
{
    NP_TRY(np_store_cancel_probe(context->store, context->cluster, id, err));
    return np_op_queued(context, id, out, err);
}

np_status np_op_list_queued(np_context *context, int64_t before, uint32_t limit, cJSON **out,
                            np_error *err)
{
    return np_store_probes(context->store, context->cluster, before, limit, out, err);
}
