#include "ops/cloud/readiness.h"

#include "base/http.h"
#include "base/units.h"
#include "cloud/renewal.h"
#include "prober/launch/agents.h"
#include <math.h>

#define FIRST_POLL_S 0.05
#define MAX_POLL_S 5.0
#define TELL_EVERY_S 60.0
#define LEAST_PATIENCE_S 10.0
#define MOST_PATIENCE_S 900.0
/* A provider command does not say how many it made, so a list that stops growing is complete. */
#define UNCOUNTED_PATIENCE_S 30.0

typedef struct {
    GHashTable *answered; /* IDs */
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

/* An instance answers once an agent starts on it, which is just what the probe will need. */
static np_status call_roll(const np_acquisition *acquisition, const GPtrArray *listed, roll *call,
                           np_error *err)
{
    g_autoptr(np_snapshot) hosts = np_snapshot_new(np_date_now());
    for (guint i = 0; i < listed->len; i++)
        if (awaited(call, listed->pdata[i]))
            np_snapshot_add_host(hosts, ((np_instance *)listed->pdata[i])->host);
    if (hosts->hosts->len == 0)
        return NP_OK;
    /* Agents choose their addresses by what they have in common, so none starts alone if it need
     * not. */
    for (guint i = 0; i < listed->len && hosts->hosts->len == 1; i++) {
        const np_instance *instance = listed->pdata[i];
        if (instance->host != NULL && g_hash_table_contains(call->answered, instance->id))
            np_snapshot_add_host(hosts, instance->host);
    }
    g_autoptr(np_engine) engine = NULL;
    np_status status = np_agents_start(hosts, acquisition->options, NULL, &engine, &call->silence);
    if (status == NP_EINVAL)
        return np_error_set(err, status, "%s", call->silence.message);
    for (guint i = 0; status == NP_OK && i < listed->len; i++) {
        const np_instance *instance = listed->pdata[i];
        if (!awaited(call, instance))
            continue;
        const np_host *host = np_snapshot_host(hosts, np_snapshot_find_host(hosts, instance->host));
        if (host->health == NP_UNREACHABLE) {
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
    if (call->ready >= acquisition->nodes && call->enough_at == 0)
        call->enough_at = np_clock();
}

static bool waited_enough(const np_acquisition *acquisition, const roll *call)
{
    double limit_s = np_options_number(acquisition->options, "boot-timeout");
    if (isnan(limit_s))
        limit_s = CLAMP(np_options_number(acquisition->options, "hold") / 2, LEAST_PATIENCE_S,
                        MOST_PATIENCE_S);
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
    roll call = {answered, hosts, .started = np_clock(), .grew_at = np_clock()};
    double tell_at = np_clock() + TELL_EVERY_S;
    for (unsigned polls = 0;; polls++) {
        g_autoptr(GPtrArray) listed = NULL;
        NP_TRY(np_pause(polls > 0 ? fmin(FIRST_POLL_S * pow(1.5, polls), MAX_POLL_S) : 0, progress,
                        err));
        NP_TRY(np_acquisition_list(acquisition, false, &listed, err));
        np_renewal_cover(acquisition->renewal, listed);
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
