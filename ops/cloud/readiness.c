#include "ops/cloud/readiness.h"

#include "base/http.h"
#include "base/process.h"
#include "base/units.h"
#include "cloud/command.h"
#include "cloud/renewal.h"
#include "prober/launch/agents.h"
#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#define FIRST_POLL_S 0.05
#define MAX_POLL_S 5.0
#define TELL_EVERY_S 60.0
#define LEAST_PATIENCE_S 10.0
#define MOST_PATIENCE_S 900.0
/* A provider command does not say how many it made, so a list that stops growing is complete. */
#define UNCOUNTED_PATIENCE_S 30.0

/* sshd is up long before the drivers that these two units install. Each is a job of systemd's from
 * the start of the boot until its script has ended. */
#define USUAL_READY_COMMAND                                                                        \
    "! systemctl list-jobs | grep -q -e cloud-final -e google-startup-scripts"
#define READY_TIMEOUT_S 60.0
/* sshd turns logins away past ten at once, and a jump host would see them all. */
enum { LOGINS_AT_ONCE = 8 };

typedef struct {
    GHashTable *set_up;   /* IDs */
    GHashTable *answered; /* IDs */
    GHashTable *ailing;   /* IDs of those that answer, but lack a GPU or a port so far */
    GHashTable *hosts;    /* their names: two instances cannot be one host */
    np_error silence;     /* why the last one that did not answer did not */
    uint32_t ready, pending, listed;
    double started, grew_at, enough_at;
} roll;

np_status np_acquisition_list(np_acquisition *acquisition, bool hints, GPtrArray **out,
                              np_error *err)
{
    np_cloud_query query = {acquisition->lease->id, .hints = hints};
    NP_TRY(np_cloud_list(acquisition->cloud, &query, out, err));
    g_autoptr(GHashTable) dropped = np_lease_ids(acquisition->lease, true);
    for (guint i = (*out)->len; i-- > 0;) {
        const np_instance *instance = (*out)->pdata[i];
        if (!np_instance_live(instance) || g_hash_table_contains(dropped, instance->id))
            g_ptr_array_remove_index(*out, i);
    }
    return NP_OK;
}

static bool awaited(const roll *call, const np_instance *instance)
{
    return instance->state == NP_RUNNING && instance->host != NULL &&
           !g_hash_table_contains(call->answered, instance->id) &&
           !g_hash_table_contains(call->hosts, instance->host);
}

bool np_acquisition_logs_in(const np_acquisition *acquisition)
{
    np_launch_settings launch = np_launch_settings_read(acquisition->options);
    return launch.token_file == NULL && launch.launcher <= NP_BY_SSH;
}

typedef struct {
    const np_instance *instance;
    char **argv;
    np_error unready;
} setup_check;

typedef struct {
    setup_check *checks; /* those without an instance are not due */
    guint count;
    np_progress *progress;
    atomic_uint next;
} setup_queue;

static void run_setup_check(setup_check *check, np_progress *progress)
{
    g_auto(np_process_result) result = {0};
    if (np_progress_cancelled(progress))
        np_error_write(&check->unready, NP_EINTERRUPTED, "interrupted");
    if (check->unready.status != NP_OK ||
        np_process_run((const char *const *)check->argv, NULL, READY_TIMEOUT_S, &result,
                       &check->unready) != NP_OK ||
        strstr(result.output, "netplace-ready=0") != NULL)
        return;
    g_autofree char *errors = np_command_redact(check->argv, result.errors);
    if (strstr(result.output, "netplace-ready=") != NULL)
        np_error_write(&check->unready, NP_EFAILED, "it is not set up yet (see --ready-command)");
    else
        np_error_write(&check->unready, NP_EFAILED, "the login failed (status %d): %.300s",
                       result.exit_code, g_strstrip(errors));
}

static void *work_off(void *self)
{
    setup_queue *queue = self;
    for (guint i; (i = queue->next++) < queue->count;)
        if (queue->checks[i].instance != NULL)
            run_setup_check(&queue->checks[i], queue->progress);
    return NULL;
}

static void run_setup_checks(setup_queue *queue)
{
    pthread_t others[LOGINS_AT_ONCE - 1];
    guint started = 0;
    while (started < MIN(G_N_ELEMENTS(others), queue->count) &&
           pthread_create(&others[started], NULL, work_off, queue) == 0)
        started++;
    work_off(queue);
    while (started > 0)
        pthread_join(others[--started], NULL);
}

static np_status check_setup(const np_acquisition *acquisition, const GPtrArray *listed, roll *call,
                             np_error *err)
{
    np_launch_settings launch = np_launch_settings_read(acquisition->options);
    bool asks = np_acquisition_logs_in(acquisition) && launch.engine_command == NULL;
    g_auto(GStrv) rsh = NULL;
    NP_TRY(np_rsh_words(&launch, &rsh, err));
    const char *ready = acquisition->asked.ready_command ?: USUAL_READY_COMMAND;
    g_autofree char *remote = np_command_join((char *[]){
        "sh", "-c", "sh -c \"$0\" >/dev/null 2>&1; echo netplace-ready=$?", (char *)ready, NULL});
    g_autofree setup_check *checks = g_new0(setup_check, listed->len);
    for (guint i = 0; i < listed->len; i++) {
        const np_instance *instance = listed->pdata[i];
        if (!awaited(call, instance) || g_hash_table_contains(call->set_up, instance->id))
            continue;
        g_autoptr(GStrvBuilder) words = g_strv_builder_new();
        g_strv_builder_addv(words, (const char **)rsh);
        g_strv_builder_add_many(words, instance->host, remote, NULL);
        checks[i] = (setup_check){instance, g_strv_builder_end(words)};
    }
    if (asks)
        run_setup_checks(&(setup_queue){checks, listed->len, acquisition->context->progress});
    for (setup_check *check = checks; check < checks + listed->len; check++) {
        if (check->unready.status != NP_OK)
            np_error_write(&call->silence, NP_EFAILED, "%s: %s", check->instance->host,
                           check->unready.message);
        else if (check->instance != NULL)
            g_hash_table_add(call->set_up, g_strdup(check->instance->id));
        g_strfreev(check->argv);
    }
    return NP_OK;
}

static bool is_due(const roll *call, const np_instance *instance)
{
    return awaited(call, instance) && g_hash_table_contains(call->set_up, instance->id);
}

/* An instance answers once an agent starts on it, which is just what the probe will need. */
static np_status call_roll(const np_acquisition *acquisition, const GPtrArray *listed, roll *call,
                           np_error *err)
{
    g_autoptr(np_snapshot) hosts = np_snapshot_new(np_date_now());
    for (guint i = 0; i < listed->len; i++)
        if (is_due(call, listed->pdata[i]))
            np_snapshot_add_host(hosts, ((np_instance *)listed->pdata[i])->host);
    if (hosts->hosts->len == 0)
        return NP_OK;
    /* Agents choose their addresses by what they have in common, so none starts alone if it need
     * not. And what one lacks shows only beside as many sound ones. */
    guint wanted = MAX(hosts->hosts->len + g_hash_table_size(call->ailing), 2);
    for (guint i = 0; i < listed->len && hosts->hosts->len < wanted; i++) {
        const np_instance *instance = listed->pdata[i];
        if (instance->host != NULL && g_hash_table_contains(call->answered, instance->id))
            np_snapshot_add_host(hosts, instance->host);
    }
    g_autoptr(np_engine) engine = NULL;
    np_launch_settings launch = np_launch_settings_read(acquisition->options);
    np_status status = np_agents_start(hosts, &launch, NULL, &engine, &call->silence);
    if (status == NP_EINVAL)
        return np_error_set(err, status, "%s", call->silence.message);
    for (guint i = 0; status == NP_OK && i < listed->len; i++) {
        const np_instance *instance = listed->pdata[i];
        if (!is_due(call, instance))
            continue;
        const np_host *host = np_snapshot_host(hosts, np_snapshot_find_host(hosts, instance->host));
        if (host->health == NP_UNHEALTHY)
            g_hash_table_add(call->ailing, g_strdup(instance->id));
        else
            g_hash_table_remove(call->ailing, instance->id);
        if (host->health >= NP_UNHEALTHY) {
            np_error_write(&call->silence, NP_EFAILED, "%s: %s", host->name, host->health_reason);
        } else {
            g_hash_table_add(call->answered, g_strdup(instance->id));
            g_hash_table_add(call->hosts, g_strdup(instance->host));
        }
    }
    return NP_OK;
}

static void count(const np_acquisition *acquisition, GPtrArray *listed, roll *call)
{
    uint32_t expected = acquisition->lease->expected;
    call->grew_at = listed->len > call->listed ? np_clock() : call->grew_at;
    call->listed = listed->len;
    bool complete =
        !np_cloud_has_tags(acquisition->cloud) && np_clock() - call->grew_at > UNCOUNTED_PATIENCE_S;
    call->ready = 0;
    call->pending = complete ? 0 : expected - MIN(expected, listed->len);
    for (guint i = 0; i < listed->len; i++) {
        np_instance *instance = listed->pdata[i];
        if (instance->state == NP_RUNNING &&
            (instance->host == NULL || !g_hash_table_contains(call->answered, instance->id)))
            instance->state = NP_STARTING;
        call->ready += instance->state == NP_RUNNING;
        call->pending += instance->state == NP_STARTING;
    }
    /* One that ails may be broken for good, so it gets a straggler's time and no more. */
    if (call->ready + g_hash_table_size(call->ailing) >= acquisition->nodes && call->enough_at == 0)
        call->enough_at = np_clock();
}

static bool waited_enough(const np_acquisition *acquisition, const roll *call)
{
    double limit_s = acquisition->asked.boot_timeout;
    if (isnan(limit_s))
        limit_s = CLAMP(acquisition->asked.hold / 2, LEAST_PATIENCE_S, MOST_PATIENCE_S);
    /* Everything is paid for while it waits, so stragglers get half as long again. */
    double grace_s = fmax(LEAST_PATIENCE_S, (call->enough_at - call->started) / 2);
    return call->pending == 0 || np_clock() - call->started > limit_s ||
           (call->enough_at > 0 && np_clock() - call->enough_at > grace_s);
}

static void explain(const np_acquisition *acquisition, const roll *call, np_error *shortfall)
{
    const char *why = call->silence.status != NP_OK ? call->silence.message
                      : call->ready < call->listed  ? "the others do not run, or have no address"
                                                    : "the provider lists no more";
    if (call->listed < acquisition->lease->expected && np_cloud_has_tags(acquisition->cloud))
        np_progress_note(acquisition->context->progress,
                         "%u instances were launched but are not listed; run netplace cloud gc "
                         "after the deadline",
                         acquisition->lease->expected - call->listed);
    if (call->ready < acquisition->nodes)
        np_error_write(shortfall, NP_EFAILED,
                       "%u of the instances answer, and the job needs %u: %s", call->ready,
                       acquisition->nodes, why);
    else if (call->ready < call->listed)
        np_progress_note(acquisition->context->progress, "going on with %u of %u instances: %s",
                         call->ready, call->listed, why);
}

np_status np_acquisition_wait_until_ready(np_acquisition *acquisition, GPtrArray **out,
                                          np_error *shortfall, np_error *err)
{
    np_progress *progress = acquisition->context->progress;
    g_autoptr(GHashTable) answered = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GHashTable) hosts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GHashTable) set_up = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GHashTable) ailing = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    roll call = {set_up, answered, ailing, hosts, .started = np_clock(), .grew_at = np_clock()};
    double tell_at = np_clock() + TELL_EVERY_S;
    for (unsigned polls = 0;; polls++) {
        g_autoptr(GPtrArray) listed = NULL;
        NP_TRY(np_pause(polls > 0 ? fmin(FIRST_POLL_S * pow(1.5, polls), MAX_POLL_S) : 0, progress,
                        err));
        NP_TRY(np_acquisition_list(acquisition, false, &listed, err));
        np_renewal_cover(acquisition->renewal, listed);
        NP_TRY(check_setup(acquisition, listed, &call, err));
        NP_TRY(call_roll(acquisition, listed, &call, err));
        count(acquisition, listed, &call);
        np_progress_step(progress, "waiting for the instances to answer",
                         call.ready / (call.ready + call.pending + 1.0));
        if (waited_enough(acquisition, &call))
            break;
        /* A missing key looks like a slow boot, and should not take the whole wait to show. */
        if (call.ready == 0 && call.silence.status != NP_OK && np_clock() > tell_at) {
            np_progress_note(progress, "still waiting: %s", call.silence.message);
            tell_at = np_clock() + TELL_EVERY_S;
        }
    }
    NP_TRY(np_acquisition_list(acquisition, true, out, err));
    count(acquisition, *out, &call);
    explain(acquisition, &call, shortfall);
    return NP_OK;
}
