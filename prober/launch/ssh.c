/* Ships the agent over ssh, or whatever --rsh names. */
#include "base/ssh.h"
#include "base/process.h"
#include "base/units.h"
#include "prober/launch/cluster.h"
#include "prober/wire/system.h"
#include <math.h>
#include <string.h>

#define LOGIN_SECONDS 3 /* a slower one is most likely a dead host, which holds up no server */
#define MAX_TRIES 6

typedef struct {
    uint32_t host, tries;
    double started;
} attempt;

typedef struct {
    np_fleet *fleet;
    char **rsh;
    double timeout;
    uint32_t width;
    GArray *queue, *running; /* attempt */
    guint next;
} launch;

np_status np_rsh_words(const np_launch_settings *settings, char ***out, np_error *err)
{
    if (settings->rsh != NULL)
        return np_command_split(settings->rsh, out, err);
    /* At a quieter level, newer ssh does not say that a server turned it away. */
    g_autofree char *usual = g_strdup_printf(NP_SSH " -o LogLevel=INFO -o ConnectTimeout=%.0f",
                                             ceil(settings->connect_timeout) + 1);
    return np_command_split(usual, out, err);
}

static uint32_t width_for(const np_fleet *fleet, char **rsh)
{
    return fleet->count == 0
               ? 1
               : np_ssh_logins_at_once(rsh, fleet->agents[0].name,
                                       fleet->agents[fleet->count - 1].name, fleet->count);
}

static np_status start(launch *self, attempt next, np_error *err)
{
    g_auto(GStrv) argv =
        np_ssh_words(self->rsh, self->fleet->agents[next.host].name, "sh -c '" NP_BOOT_SCRIPT "'");
    np_child line;
    NP_TRY(np_child_spawn((const char *const *)argv, NULL, &line, err));
    next.started = np_clock();
    next.tries++;
    np_fleet_attach(self->fleet, next.host, line, true, next.started + self->timeout);
    g_array_append_val(self->running, next);
    return NP_OK;
}

/* How ssh reports a server, or a jump host, that had too many logins under way. */
static bool was_turned_away(const char *cause)
{
    bool dropped = strstr(cause, "kex_exchange_identification") || strstr(cause, "MaxStartups") ||
                   strstr(cause, "Connection reset by") || strstr(cause, "Connection closed by");
    return dropped && !strstr(cause, "open failed") && !strstr(cause, "Permission denied") &&
           !strstr(cause, "verification failed") && !strstr(cause, "ssh: ");
}

/* Retires the attempts that have ended, and returns how many may still be logging in. */
static uint32_t review(launch *self)
{
    uint32_t logging_in = 0;
    for (guint i = self->running->len; i-- > 0;) {
        attempt one = g_array_index(self->running, attempt, i);
        const np_agent *agent = &self->fleet->agents[one.host];
        if (agent->awaited) {
            logging_in += agent->booting && np_clock() < one.started + LOGIN_SECONDS;
            continue;
        }
        g_array_remove_index_fast(self->running, i);
        if (agent->lost != NULL && one.tries < MAX_TRIES && was_turned_away(agent->lost)) {
            self->width = MAX(self->width * 2 / 3, 1);
            one.started = np_clock() + 0.05 * (1 << one.tries);
            g_array_append_val(self->queue, one);
        }
    }
    return logging_in;
}

static np_status start_all(launch *self, np_error *err)
{
    while (self->next < self->queue->len || self->running->len > 0) {
        if (np_progress_cancelled(self->fleet->progress))
            return np_error_set(err, NP_EINTERRUPTED, "interrupted");
        for (uint32_t busy = review(self);
             busy < self->width && self->next < self->queue->len &&
             g_array_index(self->queue, attempt, self->next).started <= np_clock();
             busy++)
            NP_TRY(start(self, g_array_index(self->queue, attempt, self->next++), err));
        np_progress_step(self->fleet->progress, "Starting agents",
                         (self->next - self->running->len) / (self->queue->len + 1.0));
        if (self->next < self->queue->len || self->running->len > 0)
            np_fleet_pump(self->fleet, 0.02);
    }
    return NP_OK;
}

static void add_advice(np_agent *agent)
{
    const char *advice = NULL;
    if (strstr(agent->lost, "Host key verification failed"))
        advice = "log in once, or set StrictHostKeyChecking accept-new in ssh_config";
    else if (strstr(agent->lost, "Permission denied ("))
        advice = "ssh must log in without a prompt; load a key with ssh-add";
    if (advice != NULL) {
        g_autofree char *cause = agent->lost;
        agent->lost = g_strdup_printf("%s (%s)", cause, advice);
    }
}

np_status np_launch_by_ssh(np_cluster *cluster, np_error *err)
{
    g_auto(GStrv) rsh = NULL;
    NP_TRY(np_rsh_words(&cluster->settings, &rsh, err));
    if (cluster->settings.agent != NULL) {
        g_autoptr(GError) failure = NULL;
        g_autoptr(GMappedFile) file = g_mapped_file_new(cluster->settings.agent, false, &failure);
        if (file == NULL)
            return np_error_set(err, NP_EINVAL, "--agent: %s", failure->message);
        size_t length = g_mapped_file_get_length(file);
        const char *start = g_mapped_file_get_contents(file);
        if (length < 4 || length > (1 << 28) ||
            (memcmp(start, "\177ELF", 4) != 0 && memcmp(start, "#!", 2) != 0))
            return np_error_set(err, NP_EINVAL, "--agent: %s is not a program",
                                cluster->settings.agent);
        cluster->fleet->program = g_mapped_file_get_bytes(file);
    }
    g_autoptr(GArray) queue = g_array_new(false, false, sizeof(attempt));
    g_autoptr(GArray) running = g_array_new(false, false, sizeof(attempt));
    for (uint32_t host = 0; host < cluster->fleet->count; host++)
        g_array_append_val(queue, (attempt){host});
    launch self = {cluster->fleet,
                   rsh,
                   cluster->settings.connect_timeout,
                   cluster->settings.logins ?: width_for(cluster->fleet, rsh),
                   queue,
                   running};
    NP_TRY(start_all(&self, err));
    for (uint32_t host = 0; host < cluster->fleet->count; host++)
        if (!np_cluster_has(cluster, host))
            add_advice(&cluster->fleet->agents[host]);
    return NP_OK;
}
