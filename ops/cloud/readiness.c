/* Polls the instances until enough are ready: listed as running, done with their startup scripts,
 * and able to start an agent. */
#include "ops/cloud/readiness.h"

#include "base/http.h"
#include "base/process.h"
#include "base/ssh.h"
#include "base/units.h"
#include "cloud/command.h"
#include "cloud/renewal.h"
#include "prober/launch/agents.h"
#include <math.h>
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

typedef struct {
    GHashTable *set_up;   /* IDs */
    GHashTable *answered; /* IDs */
    GHashTable *ailing;   /* IDs of those that answer, but lack a GPU or a port so far */
    GHashTable *hosts;    /* their names: two instances cannot be one host */
    np_error silence;     /* why the last one that did not answer did not */
    uint32_t ready, pending, listed;
    double started, grew_at, enough_at;
} readiness;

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

static bool awaited(const readiness *found, const np_instance *instance)
{
    return instance->state == NP_RUNNING && instance->host != NULL &&
           !g_hash_table_contains(found->answered, instance->id) &&
           !g_hash_table_contains(found->hosts, instance->host);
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

static void run_setup_check(void *item, void *progress)
{
    setup_check *check = item;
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

static void run_setup_checks(setup_check *checks, guint count, char **rsh, np_progress *progress)
{
    uint32_t at_once = np_ssh_logins_at_once(rsh, checks[0].instance->host,
                                             checks[count - 1].instance->host, count);
    GThreadPool *pool = g_thread_pool_new(run_setup_check, progress, (int)at_once, false, NULL);
    for (guint i = 0; i < count; i++)
        g_thread_pool_push(pool, &checks[i], NULL);
    g_thread_pool_free(pool, false, true);
}

static np_status check_setup(const np_acquisition *acquisition, const GPtrArray *listed,
                             readiness *found, np_error *err)
{
    np_launch_settings launch = np_launch_settings_read(acquisition->options);
    bool asks = np_acquisition_logs_in(acquisition) && launch.engine_command == NULL;
    g_auto(GStrv) rsh = NULL;
    NP_TRY(np_rsh_words(&launch, &rsh, err));
    const char *ready = acquisition->asked.ready_command ?: USUAL_READY_COMMAND;
    g_autofree char *remote = np_command_join((char *[]){
        "sh", "-c", "sh -c \"$0\" >/dev/null 2>&1; echo netplace-ready=$?", (char *)ready, NULL});
    g_autofree setup_check *checks = g_new0(setup_check, listed->len);
    guint count = 0;
    for (guint i = 0; i < listed->len; i++) {
        const np_instance *instance = listed->pdata[i];
        if (awaited(found, instance) && !g_hash_table_contains(found->set_up, instance->id))
            checks[count++] = (setup_check){instance, np_ssh_words(rsh, instance->host, remote)};
    }
    if (asks && count > 0)
        run_setup_checks(checks, count, rsh, acquisition->context->progress);
    for (setup_check *check = checks; check < checks + count; check++) {
        if (check->unready.status != NP_OK)
            np_error_write(&found->silence, NP_EFAILED, "%s: %s", check->instance->host,
                           check->unready.message);
        else
            g_hash_table_add(found->set_up, g_strdup(check->instance->id));
        g_strfreev(check->argv);
    }
    return NP_OK;
}

static bool is_due(const readiness *found, const np_instance *instance)
{
    return awaited(found, instance) && g_hash_table_contains(found->set_up, instance->id);
}

/* An instance answers once an agent starts on it, which is just what the probe will need. */
static np_status try_agents(const np_acquisition *acquisition, const GPtrArray *listed,
                            readiness *found, np_error *err)
{
    g_autoptr(np_snapshot) hosts = np_snapshot_new(np_date_now());
    for (guint i = 0; i < listed->len; i++)
        if (is_due(found, listed->pdata[i]))
            np_snapshot_add_host(hosts, ((np_instance *)listed->pdata[i])->host);
    if (hosts->hosts->len == 0)
        return NP_OK;
    /* Agents choose their addresses by what they have in common, so none starts alone if it need
     * not. And what one lacks shows only beside as many sound ones. */
    guint wanted = MAX(hosts->hosts->len + g_hash_table_size(found->ailing), 2);
    for (guint i = 0; i < listed->len && hosts->hosts->len < wanted; i++) {
        const np_instance *instance = listed->pdata[i];
        if (instance->host != NULL && g_hash_table_contains(found->answered, instance->id))
            np_snapshot_add_host(hosts, instance->host);
    }
    g_autoptr(np_engine) engine = NULL;
    np_launch_settings launch = np_launch_settings_read(acquisition->options);
    np_status status = np_agents_start(hosts, &launch, NULL, &engine, &found->silence);
    if (status == NP_EINVAL)
        return np_error_set(err, status, "%s", found->silence.message);
    for (guint i = 0; status == NP_OK && i < listed->len; i++) {
        const np_instance *instance = listed->pdata[i];
        if (!is_due(found, instance))
            continue;
        const np_host *host = np_snapshot_host(hosts, np_snapshot_find_host(hosts, instance->host));
        if (host->health == NP_UNHEALTHY)
            g_hash_table_add(found->ailing, g_strdup(instance->id));
        else
            g_hash_table_remove(found->ailing, instance->id);
        if (host->health >= NP_UNHEALTHY) {
            np_error_write(&found->silence, NP_EFAILED, "%s: %s", host->name, host->health_reason);
        } else {
            g_hash_table_add(found->answered, g_strdup(instance->id));
            g_hash_table_add(found->hosts, g_strdup(instance->host));
        }
    }
    return NP_OK;
}

static void count(const np_acquisition *acquisition, GPtrArray *listed, readiness *found)
{
    uint32_t expected = acquisition->lease->expected;
    found->grew_at = listed->len > found->listed ? np_clock() : found->grew_at;
    found->listed = listed->len;
    bool complete = !np_cloud_has_tags(acquisition->cloud) &&
                    np_clock() - found->grew_at > UNCOUNTED_PATIENCE_S;
    found->ready = 0;
    found->pending = complete ? 0 : expected - MIN(expected, listed->len);
    for (guint i = 0; i < listed->len; i++) {
        np_instance *instance = listed->pdata[i];
        if (instance->state == NP_RUNNING &&
            (instance->host == NULL || !g_hash_table_contains(found->answered, instance->id)))
            instance->state = NP_STARTING;
        found->ready += instance->state == NP_RUNNING;
        found->pending += instance->state == NP_STARTING;
    }
    /* One that ails may be broken for good, so it gets a straggler's time and no more. */
    if (found->ready + g_hash_table_size(found->ailing) >= acquisition->nodes &&
        found->enough_at == 0)
        found->enough_at = np_clock();
}

static bool waited_enough(const np_acquisition *acquisition, const readiness *found)
{
    double limit_s = acquisition->asked.boot_timeout;
    if (isnan(limit_s))
        limit_s = CLAMP(acquisition->asked.hold / 2, LEAST_PATIENCE_S, MOST_PATIENCE_S);
    /* Everything is paid for while it waits, so stragglers get half as long again. */
    double grace_s = fmax(LEAST_PATIENCE_S, (found->enough_at - found->started) / 2);
    return found->pending == 0 || np_clock() - found->started > limit_s ||
           (found->enough_at > 0 && np_clock() - found->enough_at > grace_s);
}

static void explain(const np_acquisition *acquisition, const readiness *found, np_error *shortfall)
{
    const char *why = found->silence.status != NP_OK ? found->silence.message
                      : found->ready < found->listed ? "the others do not run, or have no address"
                                                     : "the provider lists no more";
    if (found->listed < acquisition->lease->expected && np_cloud_has_tags(acquisition->cloud))
        np_progress_note(acquisition->context->progress,
                         "%u instances were launched but are not listed; run netplace cloud gc "
                         "after the deadline",
                         acquisition->lease->expected - found->listed);
    if (found->ready < acquisition->nodes)
        np_error_write(shortfall, NP_EFAILED,
                       "%u of the instances answer, and the job needs %u: %s", found->ready,
                       acquisition->nodes, why);
    else if (found->ready < found->listed)
        np_progress_note(acquisition->context->progress, "going on with %u of %u instances: %s",
                         found->ready, found->listed, why);
}

np_status np_acquisition_wait_until_ready(np_acquisition *acquisition, GPtrArray **out,
                                          np_error *shortfall, np_error *err)
{
    np_progress *progress = acquisition->context->progress;
    g_autoptr(GHashTable) answered = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GHashTable) hosts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GHashTable) set_up = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GHashTable) ailing = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    readiness found = {
        set_up, answered, ailing, hosts, .started = np_clock(), .grew_at = np_clock()};
    double tell_at = np_clock() + TELL_EVERY_S;
    for (unsigned polls = 0;; polls++) {
        g_autoptr(GPtrArray) listed = NULL;
        NP_TRY(np_pause(polls > 0 ? fmin(FIRST_POLL_S * pow(1.5, polls), MAX_POLL_S) : 0, progress,
                        err));
        NP_TRY(np_acquisition_list(acquisition, false, &listed, err));
        np_renewal_cover(acquisition->renewal, listed);
        NP_TRY(check_setup(acquisition, listed, &found, err));
        NP_TRY(try_agents(acquisition, listed, &found, err));
        count(acquisition, listed, &found);
        np_progress_step(progress, "waiting for the instances to answer",
                         found.ready / (found.ready + found.pending + 1.0));
        if (waited_enough(acquisition, &found))
            break;
        /* A missing key looks like a slow boot, and should not take the whole wait to show. */
        if (found.ready == 0 && found.silence.status != NP_OK && np_clock() > tell_at) {
            np_progress_note(progress, "still waiting: %s", found.silence.message);
            tell_at = np_clock() + TELL_EVERY_S;
        }
    }
    NP_TRY(np_acquisition_list(acquisition, true, out, err));
    count(acquisition, *out, &found);
    explain(acquisition, &found, shortfall);
    return NP_OK;
}
