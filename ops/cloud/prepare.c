/* All of `cloud acquire` that comes before anything is launched. */
#include "base/units.h"
#include "cloud/renewal.h"
#include "ops/cloud/acquire.h"
#include "ops/cloud/lease.h"
#include "ops/cloud/readiness.h"
#include "prober/launch/agents.h"
#include <string.h>

enum { MAX_ROUNDS = 100, MAX_HOLD_S = 7 * 86400 };
#define LOCK_WAIT_S 2.0

const np_option_group np_acquire_options = {
    "Renting",
    (const np_option[]){
        {"spare", NP_OPTION_COUNT, "S", "0", "how many to launch beyond --nodes",
         NP_INTO(np_acquire_settings, spare)},
        {"rounds", NP_OPTION_COUNT, "N", "1",
         "how often to probe, with fresh spares in place of the worst hosts each time",
         NP_INTO(np_acquire_settings, rounds)},
        {"hold", NP_OPTION_DURATION, "TIME", "30m",
         "how long candidates outlast a run that failed or was killed",
         NP_INTO(np_acquire_settings, hold)},
        {"boot-timeout", NP_OPTION_DURATION, "TIME", NULL,
         "how long to wait for instances to answer; by default half of --hold, 10 s to 15 min",
         NP_INTO(np_acquire_settings, boot_timeout)},
        {"ready-command", NP_OPTION_TEXT, "COMMAND", NULL,
         "a shell command that succeeds on an instance once it is set up; by default, that "
         "cloud-init and Google's startup script have ended",
         .local = true, NP_INTO(np_acquire_settings, ready_command)},
        {"no-watchdog", NP_OPTION_FLAG, NULL, NULL,
         "leave no process behind to release the candidates at their deadline",
         NP_INTO(np_acquire_settings, no_watchdog)},
        {"price", NP_OPTION_NUMBER, "AMOUNT", NULL, "what one instance costs an hour",
         NP_INTO(np_acquire_settings, price)},
        {"compute-share", NP_OPTION_NUMBER, "SHARE", "0.7",
         "the share of a step that is not communication, to tell when the spares pay back",
         NP_INTO(np_acquire_settings, compute_share)},
        {"prepaid", NP_OPTION_FLAG, NULL, NULL,
         "keep the spares, since they are paid for; Capacity Blocks count as prepaid",
         NP_INTO(np_acquire_settings, prepaid)},
        {"resume", NP_OPTION_FLAG, NULL, NULL, "go on with a lease that was not finished"},
        {"yes", NP_OPTION_FLAG, NULL, NULL, "launch without asking"},
        {"dry-run", NP_OPTION_FLAG, NULL, NULL, "show and check the plan, and launch nothing"},
        {0},
    },
};

void np_acquisition_free(np_acquisition *acquisition)
{
    if (acquisition == NULL)
        return;
    np_placed_job_free(acquisition->placed);
    np_cloud_close(acquisition->cloud);
    np_lock_release(acquisition->lock);
    np_lease_free(acquisition->lease);
    np_options_free(acquisition->options);
    g_free(acquisition);
}

/* A bad job must fail before it costs money, though the hosts' GPUs are not known yet. */
static np_status count_nodes(const np_options *options, uint32_t *out, np_error *err)
{
    static const uint32_t usual_gpus[] = {8, 4, 16, 2, 6, 0};
    for (size_t i = 0;; i++) {
        g_autoptr(np_job) job = NULL;
        np_status status = np_job_from_options(options, usual_gpus[i], &job, err);
        if (status == NP_OK)
            *out = job->host_count;
        if (status == NP_OK || usual_gpus[i] == 0)
            return status;
    }
}

static np_status check_options(np_acquisition *acquisition, np_error *err)
{
    const np_options *options = acquisition->options;
    np_options_bind(options, &np_acquire_options, &acquisition->asked);
    if (np_options_given(options, "hosts"))
        return np_error_set(err, NP_EINVAL,
                            "cloud acquire rents its hosts, so it takes no --hosts");
    if (np_options_given(options, "spares"))
        return np_error_set(err, NP_EINVAL, "cloud acquire takes --spare, not --spares");
    NP_TRY(count_nodes(options, &acquisition->nodes, err));
    uint32_t spare = acquisition->asked.spare;
    uint32_t rounds = acquisition->asked.rounds;
    double hold_s = acquisition->asked.hold;
    if ((uint64_t)acquisition->nodes + spare > NP_MAX_LEASE_INSTANCES)
        return np_error_set(err, NP_ETOOBIG, "a lease has at most %d instances",
                            NP_MAX_LEASE_INSTANCES);
    if (rounds < 1 || rounds > MAX_ROUNDS)
        return np_error_set(err, NP_EINVAL, "--rounds runs from 1 to %d", MAX_ROUNDS);
    if (acquisition->asked.compute_share >= 1)
        return np_error_set(err, NP_EINVAL, "--compute-share must be below 1, such as 0.7");
    if (hold_s < 1 || hold_s > MAX_HOLD_S)
        return np_error_set(err, NP_EINVAL, "--hold runs from a second to a week");
    return NP_OK;
}

/* The one that is unfinished; or else the newest, whose launch file may never have been seen. */
static np_status choose_lease(const np_acquisition *acquisition, char **out, np_error *err)
{
    const char *provider = np_options_text(acquisition->options, "provider");
    g_autoptr(GPtrArray) leases = NULL;
    NP_TRY(np_store_leases(acquisition->context->store, &leases, err));
    const np_lease *newest = NULL;
    const np_lease *unfinished = NULL;
    for (guint i = 0; i < leases->len; i++) {
        const np_lease *lease = leases->pdata[i];
        if (provider != NULL && strcmp(provider, lease->provider) != 0)
            continue;
        if (lease->state <= NP_LEASE_KEEPING && unfinished != NULL)
            return np_error_set(err, NP_EINVAL,
                                "several leases are unfinished; name one, as in --resume %s",
                                lease->id);
        unfinished = lease->state <= NP_LEASE_KEEPING ? lease : unfinished;
        newest = lease;
    }
    if (newest == NULL)
        return np_error_set(err, NP_ENOTFOUND, "%s has no lease to resume",
                            np_store_name(acquisition->context->store));
    *out = g_strdup((unfinished ?: newest)->id);
    return NP_OK;
}

static np_status prepare_resumed(np_acquisition *acquisition, const char *named, np_error *err)
{
    np_context *context = acquisition->context;
    g_autofree char *id = g_strdup(named);
    NP_TRY(id != NULL ? np_lease_id_check(id, err) : choose_lease(acquisition, &id, err));
    NP_TRY(np_store_lock_lease(context->store, id, LOCK_WAIT_S, &acquisition->lock, err));
    NP_TRY(np_store_load_lease(context->store, id, &acquisition->lease, err));
    if (acquisition->lease->state == NP_LEASE_RELEASED)
        return np_error_set(err, NP_EFAILED, "the lease %s has been released; start a new one", id);
    NP_TRY(np_lease_open_cloud(context, acquisition->lease, acquisition->options,
                               &acquisition->cloud, err));
    NP_TRY(np_lease_fill_options(context, acquisition->lease, acquisition->options, err));
    return check_options(acquisition, err);
}

static np_status prepare_new(np_acquisition *acquisition, np_error *err)
{
    NP_TRY(check_options(acquisition, err));
    NP_TRY(np_cloud_open(acquisition->options, acquisition->context->progress, &acquisition->cloud,
                         err));
    np_cloud *cloud = acquisition->cloud;
    NP_TRY(np_lease_begin(cloud, &acquisition->lease, err));
    /* Whoever cannot list what they launch could not release it either. */
    g_autoptr(GPtrArray) listed = NULL;
    if (np_cloud_has_tags(cloud))
        NP_TRY(np_cloud_list(cloud, &(np_cloud_query){acquisition->lease->id}, &listed, err));
    return NP_OK;
}

/* New instances have host keys that nobody knows yet, at addresses that others had before. So ssh
 * trusts each on first use, in a file of the lease's own. */
static np_status choose_rsh(np_acquisition *acquisition, np_error *err)
{
    np_options *options = acquisition->options;
    if (!np_acquisition_logs_in(acquisition))
        return NP_OK;
    g_auto(GStrv) words = NULL;
    np_launch_settings launch = np_launch_settings_read(options);
    NP_TRY(np_rsh_words(&launch, &words, err));
    g_autofree char *program = g_find_program_in_path(words[0]);
    if (program == NULL)
        return np_error_set(err, NP_EINVAL, "there is no program %s to reach the hosts with",
                            words[0]);
    if (launch.rsh != NULL)
        return NP_OK;
    g_autofree char *file = np_lease_host_keys(acquisition->lease->id);
    g_autofree char *folder = g_path_get_dirname(file);
    g_mkdir_with_parents(folder, 0700);
    g_autofree char *usual = g_strjoinv(" ", words);
    g_autofree char *keys = g_strdup_printf("UserKnownHostsFile=\"%s\"", file);
    g_autofree char *quoted = g_shell_quote(keys);
    g_autofree char *rsh = g_strconcat(
        usual, " -o StrictHostKeyChecking=accept-new -o ForwardAgent=no -o ", quoted, NULL);
    return np_options_set(options, "rsh", rsh, err);
}

np_status np_acquisition_prepare(np_context *context, const np_options *options, const char *lease,
                                 np_acquisition **out, np_error *err)
{
    g_autoptr(np_acquisition) acquisition = g_new0(np_acquisition, 1);
    acquisition->context = context;
    acquisition->options = np_options_copy(options);
    acquisition->resumed = np_options_flag(options, "resume");
    if (lease != NULL && !acquisition->resumed)
        return np_error_set(err, NP_EINVAL, "unexpected \"%.80s\"; only --resume takes a lease",
                            lease);
    NP_TRY(acquisition->resumed ? prepare_resumed(acquisition, lease, err)
                                : prepare_new(acquisition, err));
    NP_TRY(choose_rsh(acquisition, err));
    /* The probe has an option of that name too, and is to start afresh. */
    NP_TRY(np_options_set(acquisition->options, "resume", "false", err));
    *out = g_steal_pointer(&acquisition);
    return NP_OK;
}

np_status np_acquisition_rehearse(np_acquisition *acquisition, np_error *err)
{
    g_autofree char *token = g_uuid_string_random();
    np_launch_order order = {
        .lease = acquisition->lease->id,
        .token = token,
        .round = 1,
        .least = acquisition->nodes,
        .most = acquisition->nodes + acquisition->asked.spare,
        .deadline = np_deadline_after(acquisition->asked.hold),
        .dry_run = true,
    };
    np_launched launched;
    return np_cloud_launch(acquisition->cloud, &order, &launched, err);
}
