/* The orders go through a pipe, since they may hold a password. The pipe also closes when `acquire`
 * dies, however it dies, and that starts the watch. Each pass opens the store and the cloud afresh,
 * so that neither a dropped connection nor an expired token ends it. */
#include "ops/cloud/watchdog.h"

#include "base/dates.h"
#include "base/process.h"
#include "base/units.h"
#include "ops/cloud/lease.h"
#include "ops/cloud/leases.h"
#include <errno.h>
#include <fcntl.h>
#include <glib/gstdio.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* One listing can miss an instance, so it takes two that find nothing. */
enum { QUIET_PASSES = 2, MOST_PAUSE_S = 60, GIVE_UP_AFTER_S = 7 * 86400 };

const np_option_group np_watchdog_options = {
    "Watching",
    (const np_option[]){
        {"watch", NP_OPTION_TEXT, "LEASE", NULL,
         "be that lease's watchdog; only cloud acquire gives this"},
        {0},
    },
};

struct np_watchdog {
    GPid pid;
    int orders;
    char *log;
};

static const np_option_group *const order_groups[] = {&np_gc_options, &np_cloud_options, NULL};

static char *write_orders(const np_acquisition *acquisition)
{
    g_autoptr(np_options) place = np_options_new(order_groups);
    np_options_inherit(place, acquisition->cloud->options);
    g_autoptr(cJSON) orders = cJSON_CreateObject();
    cJSON_AddItemToObject(orders, "options", np_options_to_json(place));
    np_json_add_text(orders, "db", np_options_text(acquisition->options, "db"));
    cJSON_AddNumberToObject(orders, "hold", acquisition->asked.hold);
    return np_json_print(orders, false);
}

np_status np_watchdog_start(const np_acquisition *acquisition, np_watchdog **out, np_error *err)
{
    const char *id = acquisition->lease->id;
    const char *argv[] = {"netplace", "cloud", "gc", "--watch", id, NULL};
    g_autofree char *folder =
        g_build_filename(g_get_user_state_dir(), "netplace", "watchdogs", NULL);
    g_autofree char *log = g_strconcat(folder, "/", id, ".log", NULL);
    g_mkdir_with_parents(folder, 0700);
    int orders_pipe[2];
    if (pipe2(orders_pipe, O_CLOEXEC) != 0)
        return np_error_set(err, NP_EFAILED, "cannot start the watchdog: %s", g_strerror(errno));
    int output = open(log, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600); /* or NP_NO_STREAM */
    np_spawning how = {
        argv, {orders_pipe[0], output, output}, NP_IN_OWN_SESSION, .program = "/proc/self/exe"};
    np_watchdog started = {.orders = orders_pipe[1]};
    np_status status = np_spawn(&how, &started.pid, err);
    close(orders_pipe[0]);
    if (output >= 0)
        close(output);
    if (status != NP_OK) {
        close(started.orders);
        return np_error_prefix(err, "cannot start the watchdog");
    }
    started.log = g_steal_pointer(&log);
    np_watchdog *watchdog = g_memdup2(&started, sizeof started);
    g_autofree char *orders = write_orders(acquisition);
    if (write(watchdog->orders, orders, strlen(orders)) != (ssize_t)strlen(orders)) {
        np_watchdog_let_go(watchdog, false);
        return np_error_set(err, NP_EFAILED, "the watchdog did not take its orders");
    }
    *out = watchdog;
    return NP_OK;
}

void np_watchdog_let_go(np_watchdog *watchdog, bool needed)
{
    if (watchdog == NULL)
        return;
    if (!needed) {
        kill(watchdog->pid, SIGKILL);
        waitpid(watchdog->pid, NULL, 0);
        g_unlink(watchdog->log);
    }
    close(watchdog->orders);
    g_free(watchdog->log);
    g_free(watchdog);
}

typedef struct {
    const char *lease, *db;
    np_options *options;
    np_progress *progress;
    int64_t deadline;
    bool launching; /* nobody saw its launch end, so instances may yet come */
    unsigned quiet; /* passes in a row that found nothing to do */
} watch;

/* By the calendar, which goes on while a laptop sleeps. */
static void sleep_until(int64_t date)
{
    while (np_date_now() < date)
        g_usleep(G_USEC_PER_SEC);
}

static np_status collect_once(watch *self, np_error *err)
{
    g_autoptr(np_context) context = NULL;
    g_autoptr(np_lease) lease = NULL;
    g_autoptr(cJSON) report = NULL;
    unsigned quiet = self->quiet;
    self->quiet = 0;
    NP_TRY(np_context_open(self->db, NULL, 0, self->progress, &context, err));
    if (np_store_load_lease(context->store, self->lease, &lease, err) == NP_OK)
        self->launching = !lease->confirmed;
    np_status status = np_op_cloud_collect(context, self->options, self->lease, &report, err);
    const cJSON *released = np_json_get(report, "released"), *entry = NULL;
    cJSON_ArrayForEach (entry, released)
        np_progress_note(self->progress, "released %s %s", np_json_text(entry, "kind"),
                         np_json_text(entry, "id"));
    NP_TRY(status);
    const cJSON *waiting = np_json_get(report, "waiting")->child;
    if (np_json_text(waiting, "deadline") != NULL)
        return np_date_parse(np_json_text(waiting, "deadline"), &self->deadline, err);
    self->quiet = waiting == NULL && released->child == NULL ? quiet + 1 : 0;
    return NP_OK;
}

static np_status read_orders(cJSON **out, np_error *err)
{
    g_autoptr(GString) text = g_string_new(NULL);
    char block[4096];
    for (size_t length; (length = fread(block, 1, sizeof block, stdin)) > 0;)
        g_string_append_len(text, block, (gssize)length);
    if (np_json_parse(text->str, text->len, out, err) != NP_OK ||
        !cJSON_IsObject(np_json_get(*out, "options")))
        return np_error_set(err, NP_EINVAL, "only cloud acquire can start a watchdog");
    return NP_OK;
}

np_status np_watchdog_run(const char *lease, np_progress *progress, np_error *err)
{
    g_autoptr(cJSON) orders = NULL;
    g_autoptr(np_options) options = np_options_new(order_groups);
    NP_TRY(np_lease_id_check(lease, err));
    NP_TRY(read_orders(&orders, err));
    NP_TRY(np_options_fill(options, np_json_get(orders, "options"), NP_FROM_USER, err));
    /* A live run keeps its deadline half of --hold ahead, though the store may not say so. */
    watch self = {lease, np_json_text(orders, "db"), options, progress,
                  np_date_now() + (int64_t)(np_json_number(orders, "hold", 0) / 2)};
    for (;;) {
        sleep_until(self.deadline);
        np_status status = collect_once(&self, err);
        int64_t overdue_s = np_date_now() - self.deadline;
        if (self.quiet >= QUIET_PASSES && (!self.launching || overdue_s > NP_LEASE_SETTLING_S))
            return NP_OK;
        if (status != NP_OK && overdue_s > GIVE_UP_AFTER_S)
            return status;
        if (status != NP_OK)
            np_progress_note(progress, "%s", err->message);
        sleep_until(np_date_now() + CLAMP(overdue_s / 2, 1, MOST_PAUSE_S));
    }
}
