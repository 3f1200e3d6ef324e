#include "ops/probe/doctor.h"

#include "base/statistics.h"
#include "base/units.h"
#include "matrix/readings.h"
#include <math.h>
#include <stdarg.h>

enum { TRIAL_BYTES = 64 << 10, TRIAL_SECONDS = 5, MOST_LINES = 8 };

/* RDMA pins its buffers, and vendors ask for no limit at all. */
#define ENOUGH_LOCKED_BYTES 0x1p30

const np_option_group np_doctor_options = {
    "What to check",
    (const np_option[]){
        {"hosts", NP_OPTION_TEXT, "FILE|LIST", NULL,
         "the hosts to try; by default the Slurm allocation", .local = true},
        {0},
    },
};

static void add_check(cJSON *checks, const char *name, const char *verdict, const char *detail,
                      const char *mend)
{
    cJSON *check = np_json_append_object(checks);
    np_json_add_text(check, "check", name);
    np_json_add_text(check, "verdict", verdict);
    np_json_add_text(check, "detail", detail);
    np_json_add_text(check, "mend", mend);
}

/* What one check has against the hosts, a line each. */
typedef struct {
    GString *lines;
    unsigned count;
} complaints;

G_GNUC_PRINTF(2, 3) static void complain(complaints *found, const char *format, ...)
{
    if (found->count++ >= MOST_LINES)
        return;
    found->lines =
        found->lines != NULL ? g_string_append_c(found->lines, '\n') : g_string_new(NULL);
    va_list arguments;
    va_start(arguments, format);
    g_string_append_vprintf(found->lines, format, arguments);
    va_end(arguments);
}

/* Takes the complaints over. */
static void conclude(cJSON *checks, const char *name, complaints found, const char *verdict,
                     const char *if_sound, const char *mend)
{
    g_autoptr(GString) lines = found.lines;
    if (found.count > MOST_LINES)
        g_string_append_printf(lines, "\nand %u more", found.count - MOST_LINES);
    if (lines == NULL)
        add_check(checks, name, "ok", if_sound, NULL);
    else
        add_check(checks, name, verdict, lines->str, mend);
}

/* A store that can only be read would fail a probe at its very end. */
static void check_database(cJSON *checks, const char *db)
{
    np_error err;
    g_autoptr(np_context) context = NULL;
    if (np_context_open(db, NULL, 0, NULL, &context, &err) == NP_OK &&
        np_store_try_write(context->store, &err) == NP_OK)
        add_check(checks, "database", "ok", np_store_name(context->store), NULL);
    else
        add_check(checks, "database", "fault", err.message,
                  "Point --db or NETPLACE_DB at a file and folder that you may write, on a "
                  "disk with room, or at a running PostgreSQL.");
}

static void check_server(cJSON *checks, const np_error *answer)
{
    if (answer->status == NP_OK)
        add_check(checks, "server", "ok", "it answers, and lets you read", NULL);
    else
        add_check(checks, "server", "fault", answer->message,
                  "Point --server or NETPLACE_SERVER at a running netplace serve, with a token "
                  "from netplace token create in NETPLACE_API_TOKEN.");
}

static void check_cloud(cJSON *checks, const np_options *options)
{
    np_error err;
    g_autofree char *source = NULL;
    if (!np_options_given(options, "provider"))
        add_check(checks, "cloud credentials", "skipped", "give --provider to check them", NULL);
    else if (np_cloud_find_credentials(options, &source, &err) == NP_OK)
        add_check(checks, "cloud credentials", "ok", source, NULL);
    else
        add_check(checks, "cloud credentials", "fault", err.message,
                  "Sign in as the cloud's own command line tool would.");
}

#define MEND_SSH                                                                                   \
    "Make `ssh HOST true` work without a prompt (a key, a known host key, ssh_config), or give "   \
    "--rsh."

/* One that is lost after its agent has answered is cut off from the others, not from ssh. */
static bool answered(const np_snapshot *hosts, uint32_t host)
{
    return np_snapshot_host(hosts, host)->identity != NULL;
}

static void check_reach(cJSON *checks, const np_snapshot *hosts, const np_engine *engine,
                        GArray *living)
{
    complaints found = {0};
    for (uint32_t host = 0; host < hosts->hosts->len; host++) {
        if (engine->ops->lost(engine, host) == NULL)
            g_array_append_val(living, host);
        else if (!answered(hosts, host))
            complain(&found, "%s: %s", np_snapshot_host(hosts, host)->name,
                     engine->ops->lost(engine, host));
    }
    g_autofree char *sound = g_strdup_printf("agents run on all %u hosts, with the %s engine",
                                             hosts->hosts->len, engine->name);
    conclude(checks, "ssh", found, "fault", sound, MEND_SSH);
}

static const np_host *living_host(const np_snapshot *hosts, const GArray *living, guint index)
{
    return np_snapshot_host(hosts, g_array_index(living, uint32_t, index));
}

static void check_interfaces(cJSON *checks, const np_snapshot *hosts, const GArray *living)
{
    const np_host *first = living_host(hosts, living, 0);
    g_autoptr(GString) sound = g_string_new(first->name);
    for (uint32_t rail = 0; rail < first->nic_count; rail++)
        g_string_append_printf(sound, "%s %s at %s", rail == 0 ? " uses" : ",",
                               first->nics[rail].device ?: "a NIC",
                               first->nics[rail].address ?: "no address");
    double fastest = 0;
    for (guint i = 0; i < living->len; i++) {
        const np_host *host = living_host(hosts, living, i);
        for (uint32_t rail = 0; rail < host->nic_count; rail++)
            fastest = fmax(fastest, host->nics[rail].line_gbit);
    }
    complaints found = {0};
    for (guint i = 0; i < living->len; i++) {
        const np_host *host = living_host(hosts, living, i);
        for (const np_nic *nic = host->nics; nic < host->nics + host->nic_count; nic++)
            if (nic->line_gbit < fastest)
                complain(&found, "%s: %s runs at %s, and others at %s", host->name,
                         nic->device ?: "a NIC", np_quantity(nic->line_gbit, NP_RATE).text,
                         np_quantity(fastest, NP_RATE).text);
    }
    conclude(
        checks, "interfaces", found, "warning", sound->str,
        "Choose the training network with --interface or --subnet, or have the link looked at.");
}

static double mtu_of(const np_host *host)
{
    const char *mtu = np_pairs_get(&host->facts, NP_FACT_MTU);
    return mtu != NULL ? g_ascii_strtod(mtu, NULL) : NAN;
}

/* The odd ones out are to blame, whether theirs is smaller or larger. */
static void check_mtu(cJSON *checks, const np_snapshot *hosts, const GArray *living)
{
    g_autofree double *known = g_new(double, living->len);
    size_t count = 0;
    for (guint i = 0; i < living->len; i++) {
        known[count] = mtu_of(living_host(hosts, living, i));
        count += !isnan(known[count]);
    }
    if (count == 0) {
        add_check(checks, "MTU", "skipped", "the hosts do not report it", NULL);
        return;
    }
    np_median(known, count); /* sorts them */
    double usual = known[count / 2];
    complaints found = {0};
    for (guint i = 0; i < living->len; i++) {
        const np_host *host = living_host(hosts, living, i);
        if (islessgreater(mtu_of(host), usual))
            complain(&found, "%s has %.0f, and others %.0f", host->name, mtu_of(host), usual);
    }
    g_autofree char *same = g_strdup_printf("%.0f on every host", usual);
    conclude(checks, "MTU", found, "fault", same,
             "Give every host the same: ip link set DEVICE mtu N.");
}

/* A ring shows that each host can both connect and be connected to. */
static void check_ports(cJSON *checks, const np_snapshot *hosts, np_engine *engine,
                        const GArray *living, uint32_t port)
{
    np_error err;
    complaints found = {0};
    for (uint32_t host = 0; host < hosts->hosts->len; host++)
        if (engine->ops->lost(engine, host) != NULL && answered(hosts, host))
            complain(&found, "%s: %s", np_snapshot_host(hosts, host)->name,
                     engine->ops->lost(engine, host));
    if (living->len < 2 && found.count == 0) {
        add_check(checks, "ports", "skipped", "that takes two hosts", NULL);
        return;
    }
    size_t count = living->len < 2 ? 0 : (size_t)living->len * engine->rail_count;
    g_autofree np_probe_flow *flows = g_new0(np_probe_flow, count);
    for (size_t i = 0; i < count; i++) {
        uint32_t rail = (uint32_t)(i / living->len);
        flows[i] =
            (np_probe_flow){{g_array_index(living, uint32_t, i % living->len),
                             g_array_index(living, uint32_t, (i + 1) % living->len), rail, rail},
                            .streams = 1,
                            .bytes = TRIAL_BYTES};
    }
    if (count > 0 &&
        engine->ops->run(engine, &(np_round){flows, count, .max_seconds = TRIAL_SECONDS}, &err) !=
            NP_OK)
        complain(&found, "%s", err.message);
    for (const np_probe_flow *flow = flows; flow < flows + count; flow++) {
        const char *cause = engine->ops->lost(engine, flow->route.to)
                                ?: engine->ops->lost(engine, flow->route.from);
        if (flow->flags & (NP_SAMPLE_UNREACHABLE | NP_SAMPLE_FAILED))
            complain(&found, "%s to %s: %s", np_snapshot_host(hosts, flow->route.from)->name,
                     np_snapshot_host(hosts, flow->route.to)->name,
                     cause
                         ?: flow->flags & NP_SAMPLE_UNREACHABLE ? "no connection"
                                                                : "it connects, and data stalls");
    }
    g_autofree char *mend = g_strdup_printf("Open TCP and UDP port %u between the hosts, or choose "
                                            "another with --port. Where data stalls, "
                                            "a switch has a smaller MTU than the hosts.",
                                            port);
    conclude(checks, "ports", found, "fault", "each host sent full-size packets to the next", mend);
}

static void check_gpus(cJSON *checks, const np_snapshot *hosts, const GArray *living)
{
    complaints found = {0};
    uint32_t gpus = 0;
    for (guint i = 0; i < living->len; i++) {
        const np_host *host = living_host(hosts, living, i);
        gpus += host->gpu_count;
        if (host->health == NP_UNHEALTHY)
            complain(&found, "%s: %s", host->name, host->health_reason);
    }
    g_autofree char *sound = g_strdup_printf("%u in all", gpus);
    if (gpus == 0 && found.count == 0)
        add_check(checks, "GPUs", "skipped", "nvidia-smi shows none", NULL);
    else
        conclude(checks, "GPUs", found, "fault", sound,
                 "Restart the host; if nvidia-smi still disagrees, have it replaced.");
}

static np_status check_locked_memory(cJSON *checks, np_engine *engine, np_error *err)
{
    g_autoptr(np_run) run = np_run_new(NP_RUN_CHECK, engine->name, engine->transport, 0);
    NP_TRY(np_agents_inspect(engine, false, run, err));
    complaints found = {0};
    for (guint i = 0; i < run->readings->len; i++) {
        const np_reading *reading = &g_array_index(run->readings, np_reading, i);
        if (g_str_equal(reading->name, NP_READING_LOCKED_MEMORY) &&
            reading->value < ENOUGH_LOCKED_BYTES)
            complain(&found, "%s may lock %s",
                     g_array_index(run->hosts, np_run_host, reading->host).name,
                     np_quantity(reading->value, NP_BYTES).text);
    }
    conclude(checks, "locked memory", found,
             g_str_equal(engine->transport, "rdma") ? "fault" : "warning", "enough for RDMA",
             "RDMA needs more, though TCP does not: put `* - memlock unlimited` in "
             "/etc/security/limits.conf.");
    return NP_OK;
}

static np_status skip_hosts(cJSON *checks, const char *why)
{
    g_autofree char *detail =
        g_strconcat(why, " ports, interfaces, MTU, locked memory and GPUs", NULL);
    add_check(checks, "hosts", "skipped", detail, NULL);
    return NP_OK;
}

static np_status check_hosts(cJSON *checks, const np_options *options, np_progress *progress,
                             np_error *err)
{
    g_autoptr(np_snapshot) hosts = NULL;
    NP_TRY(np_probe_listed_hosts(options, &hosts, err));
    if (hosts->hosts->len == 0)
        return skip_hosts(checks, "give --hosts to check ssh,");
    np_launch_settings launch = np_launch_settings_read(options);
    if (launch.by_exec)
        return skip_hosts(checks, "--engine exec starts no agent to check");
    g_autoptr(np_engine) engine = NULL;
    np_status status = np_agents_start(hosts, &launch, progress, &engine, err);
    if (status == NP_EINVAL || status == NP_EINTERRUPTED)
        return status;
    if (status != NP_OK) {
        add_check(checks, "ssh", "fault", err->message, MEND_SSH);
        return skip_hosts(checks, "reach one to check");
    }
    g_autoptr(GArray) living = g_array_new(false, false, sizeof(uint32_t));
    check_reach(checks, hosts, engine, living);
    if (living->len == 0)
        return skip_hosts(checks, "reach one to check");
    check_interfaces(checks, hosts, living);
    check_mtu(checks, hosts, living);
    check_gpus(checks, hosts, living);
    NP_TRY(check_locked_memory(checks, engine, err));
    check_ports(checks, hosts, engine, living, np_options_count(options, "port"));
    return NP_OK;
}

np_status np_op_doctor(const char *db, const np_error *server, const np_options *options,
                       np_progress *progress, cJSON **out, np_error *err)
{
    g_autoptr(cJSON) json = cJSON_CreateObject();
    cJSON *checks = cJSON_AddArrayToObject(json, "checks");
    if (server != NULL)
        check_server(checks, server);
    else
        check_database(checks, db);
    NP_TRY(check_hosts(checks, options, progress, err));
    check_cloud(checks, options);
    if (np_progress_cancelled(progress))
        return np_error_set(err, NP_EINTERRUPTED, "interrupted");
    int faults = 0;
    for (const cJSON *check = checks->child; check != NULL; check = check->next)
        faults += g_str_equal(np_json_text(check, "verdict"), "fault");
    cJSON_AddNumberToObject(json, "faults", faults);
    *out = g_steal_pointer(&json);
    return NP_OK;
}
