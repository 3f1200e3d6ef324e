#include "ops/probe/probe.h"

#include "base/hostfile.h"
#include "base/units.h"
#include "ops/probe/prior.h"
#include <math.h>
#include <string.h>

#define LOCK_WAIT_S 120
#define KEEP_EVERY_S 30 /* what a killed coordinator loses at most */

const np_option_group np_probe_options = {
    "The probe",
    (const np_option[]){
        {"hosts", NP_OPTION_TEXT, "FILE|LIST", NULL,
         "the hosts to probe; by default the Slurm allocation", .local = true},
        {"exhaustive", NP_OPTION_FLAG, NULL, NULL,
         "measure every pair, running together only those that share no link",
         NP_INTO(np_probe_request, exhaustive)},
        {"max-time", NP_OPTION_DURATION, "TIME", NULL,
         "stop measuring after this long, with the best answer so far",
         NP_INTO(np_probe_request, max_time_s)},
        {"resume", NP_OPTION_FLAG, NULL, NULL,
         "go on from a probe that was interrupted or ran out of time",
         NP_INTO(np_probe_request, resume)},
        {"sustain", NP_OPTION_DURATION, "TIME", NULL,
         "also load each NIC this long each way, to outlast burst credits",
         NP_INTO(np_probe_request, sustain_s)},
        {"topology-labels", NP_OPTION_TEXT, "KEY,...", NULL,
         "the host labels that declare a topology to check, the widest first",
         NP_INTO(np_probe_request, topology_labels)},
        {"replace", NP_OPTION_FLAG, NULL, NULL,
         "drop the cluster's other hosts, which otherwise stay as they were",
         NP_INTO(np_probe_request, replace)},
        {"despite-reservations", NP_OPTION_FLAG, NULL, NULL,
         "also load reserved hosts and their links, which slows their jobs", .local = true,
         NP_INTO(np_probe_request, despite_reservations)},
        {0},
    },
};

const np_option_group np_probe_seed_options = {
    "Repeating a probe",
    (const np_option[]){
        {"seed", NP_OPTION_COUNT, "N", NULL,
         "what the rounds are drawn from; by default a new one"},
        {0},
    },
};

struct np_probe {
    np_context *context;
    bool sustained;
    np_snapshot *hosts;
    np_snapshot *snapshot; /* the last report */
    np_engine *engine;
    np_survey *survey;
    np_lock *lock;
    double kept_at;
};

np_status np_read_listed_hosts(const np_options *options, const char *allocation, GArray **out,
                               np_error *err)
{
    const char *hosts = np_options_text(options, "hosts");
    const char *encoding = np_options_encoding(options);
    if (np_options_hosts(options, "hosts") != NULL) {
        *out = g_array_ref(np_options_hosts(options, "hosts"));
        return NP_OK;
    }
    if (hosts != NULL)
        return np_hostfile_read(hosts, encoding, out, err);
    return allocation != NULL && *allocation != '\0' ? np_hostfile_parse(allocation, out, err)
                                                     : NP_OK;
}

np_snapshot *np_snapshot_of_listed(const GArray *listed)
{
    np_snapshot *hosts = np_snapshot_new(np_date_now());
    for (guint i = 0; listed != NULL && i < listed->len; i++) {
        const np_listed_host *entry = &g_array_index(listed, np_listed_host, i);
        np_host *host = np_snapshot_host(hosts, np_snapshot_add_host(hosts, entry->name));
        np_pairs_set_all(&host->labels, &entry->labels);
    }
    return hosts;
}

np_status np_probe_listed_hosts(const np_options *options, np_snapshot **out, np_error *err)
{
    g_autoptr(GArray) listed = NULL;
    NP_TRY(np_read_listed_hosts(options, g_getenv("SLURM_JOB_NODELIST"), &listed, err));
    *out = np_snapshot_of_listed(listed);
    return NP_OK;
}

static np_status keep_unfinished(np_probe *probe, np_error *err)
{
    g_autoptr(np_run) run = np_survey_unfinished(probe->survey, probe->hosts);
    NP_TRY(np_store_keep_unfinished(probe->context->store, probe->context->cluster, run, err));
    probe->kept_at = np_clock();
    return NP_OK;
}

/* A store that is away is no reason to give up what has been measured. */
static np_status after_round(void *self, np_error *err)
{
    np_probe *probe = self;
    if (np_clock() - probe->kept_at >= KEEP_EVERY_S && keep_unfinished(probe, err) != NP_OK) {
        np_progress_note(probe->context->progress, "%s; the probe goes on.", err->message);
        probe->kept_at = np_clock();
    }
    return NP_OK;
}

static np_status resume(np_probe *probe, np_error *err)
{
    g_autoptr(np_run) run = NULL;
    NP_TRY(np_store_load_unfinished(probe->context->store, probe->context->cluster, &run, err));
    if (run == NULL) {
        np_progress_note(probe->context->progress,
                         "These hosts have no unfinished probe, so this one starts afresh.");
        return NP_OK;
    }
    if (strcmp(run->engine, probe->engine->name) != 0 ||
        strcmp(run->transport, probe->engine->transport) != 0)
        return np_error_set(
            err, NP_EINVAL, "the unfinished probe used %s over %s, and this one %s over %s",
            run->engine, run->transport, probe->engine->name, probe->engine->transport);
    np_survey_resume(probe->survey, run, probe->hosts);
    return NP_OK;
}

bool np_hosts_share_a_machine(const np_snapshot *hosts)
{
    g_autoptr(GHashTable) kernels = g_hash_table_new(g_str_hash, g_str_equal);
    for (uint32_t i = 0; i < hosts->hosts->len; i++) {
        const char *boot = np_pairs_get(&np_snapshot_host(hosts, i)->facts, "boot-id");
        if (boot != NULL && !g_hash_table_add(kernels, (char *)boot))
            return true;
    }
    return false;
}

np_probe_request np_probe_request_read(const np_options *options)
{
    bool seeded = np_options_given(options, "seed");
    np_probe_request request = {.seed = seeded ? np_options_count(options, "seed") : g_random_int(),
                                .launch = np_launch_settings_read(options)};
    np_options_bind(options, &np_probe_options, &request);
    return request;
}

np_status np_probe_open(np_context *context, const np_probe_request *request, np_snapshot *hosts,
                        np_probe **out, np_error *err)
{
    if (context->snapshot_id != 0)
        return np_error_set(err, NP_EINVAL,
                            "a probe makes a new snapshot, so leave out --snapshot");
    double opened = np_clock();
    g_autoptr(np_probe) probe = g_new0(np_probe, 1);
    *probe =
        (np_probe){context, !isnan(request->sustain_s), np_snapshot_ref(hosts), .kept_at = opened};
    NP_TRY(np_agents_start(hosts, &request->launch, context->progress, &probe->engine, err));
    NP_TRY(np_context_choose_for(context, hosts, err));
    NP_TRY(np_context_lock(context, "probe", LOCK_WAIT_S, &probe->lock, err));
    NP_TRY(np_context_apply_labels(context, hosts, err));
    np_survey_settings settings = {
        .exhaustive = request->exhaustive,
        .deadline = isnan(request->max_time_s) ? 0 : opened + request->max_time_s,
        .sustain_seconds = probe->sustained ? request->sustain_s : 0,
        .shared_machine = np_hosts_share_a_machine(hosts),
        .seed = request->seed,
        .after_round = after_round,
        .self = probe,
    };
    probe->survey = np_survey_new(probe->engine, &settings, context->progress);
    g_autoptr(np_fabric) declared = NULL;
    NP_TRY(np_probe_prior(context, request->topology_labels, hosts, &declared, err));
    if (declared != NULL)
        np_survey_declare(probe->survey, declared);
    if (request->resume)
        NP_TRY(resume(probe, err));
    *out = g_steal_pointer(&probe);
    return NP_OK;
}

/* EC2's sizes up to 4xlarge are rated "up to" a bandwidth, and start with full credits. */
static void warn_of_burst_credits(np_snapshot *snapshot)
{
    g_autoptr(GRegex) bursts = g_regex_new(
        "^[a-z][a-z0-9-]*\\.(nano|micro|small|medium|[234]xlarge|x?large)$", 0, 0, NULL);
    for (uint32_t i = 0; i < snapshot->hosts->len; i++) {
        const np_pairs *labels = &np_snapshot_host(snapshot, i)->labels;
        const char *type = np_pairs_get(labels, "instance-type");
        if (type == NULL)
            type = np_pairs_get(labels, "node.kubernetes.io/instance-type");
        if (type == NULL || !g_regex_match(bursts, type, 0, NULL))
            continue;
        snapshot->evidence.burst_credits = true;
        np_snapshot_note(snapshot,
                         "Instances such as %s run on network burst credits, which flatter a short "
                         "probe. --sustain 60m measures what a long job gets.",
                         type);
        return;
    }
}

np_snapshot *np_surveyed_snapshot(const np_survey *survey, const np_snapshot *hosts, bool sustained)
{
    np_snapshot *snapshot = np_snapshot_extend(hosts, np_date_now());
    np_survey_report(survey, snapshot);
    for (guint i = 0; i < hosts->notes->len; i++)
        g_ptr_array_insert(snapshot->notes, (int)i, g_strdup(hosts->notes->pdata[i]));
    if (!sustained)
        warn_of_burst_credits(snapshot);
    return snapshot;
}

/* Into a new snapshot each time, since a placement may hold the last one. */
static np_status report(np_probe *probe, np_status measured, np_error *err)
{
    if (np_progress_cancelled(probe->context->progress)) {
        NP_TRY(keep_unfinished(probe, err));
        return np_error_set(err, NP_EINTERRUPTED,
                            "interrupted; the samples are kept, and --resume goes on from them");
    }
    NP_TRY(measured);
    np_snapshot_unref(probe->snapshot);
    probe->snapshot = np_surveyed_snapshot(probe->survey, probe->hosts, probe->sustained);
    np_apply_drains(probe->snapshot);
    for (uint32_t host = 0; host < probe->snapshot->hosts->len; host++)
        if (np_snapshot_host(probe->snapshot, host)->health != NP_UNREACHABLE)
            return NP_OK;
    const np_host *first = np_snapshot_host(probe->snapshot, 0);
    return np_error_set(err, NP_EFAILED, "no host is reachable; %s: %s", first->name,
                        first->health_reason);
}

np_status np_probe_survey(np_probe *probe, np_error *err)
{
    NP_TRY(report(probe, np_survey_run(probe->survey, err), err));
    if (!np_agents_have_untried_gpus(probe->engine) || np_survey_cut_short(probe->survey))
        return NP_OK;
    np_status status = np_agents_confirm_gpus(probe->engine, probe->snapshot, err);
    return status == NP_EINTERRUPTED ? report(probe, status, err) : status;
}

np_status np_probe_confirm(np_probe *probe, const np_route *routes, size_t count, bool *changed,
                           np_error *err)
{
    return report(probe, np_survey_confirm(probe->survey, routes, count, changed, err), err);
}

np_snapshot *np_probe_snapshot(const np_probe *probe)
{
    return probe->snapshot;
}

np_engine *np_probe_engine(const np_probe *probe)
{
    return probe->engine;
}

np_status np_probe_store_as(np_probe *probe, np_snapshot *snapshot, np_error *err)
{
    NP_TRY(np_context_save(probe->context, snapshot, err));
    if (np_survey_cut_short(probe->survey))
        return keep_unfinished(probe, err);
    return np_store_keep_unfinished(probe->context->store, probe->context->cluster, NULL, err);
}

void np_probe_close(np_probe *probe)
{
    if (probe == NULL)
        return;
    np_survey_free(probe->survey);
    np_engine_close(probe->engine);
    np_lock_release(probe->lock);
    np_snapshot_unref(probe->snapshot);
    np_snapshot_unref(probe->hosts);
    g_free(probe);
}

static void add_links(cJSON *links, const np_fabric *fabric)
{
    g_autofree uint32_t *ports = g_new0(uint32_t, fabric->switch_count + 1);
    for (uint32_t port = 0; port < np_fabric_uplink(fabric, 0); port++)
        for (uint32_t at = fabric->ports[port].parent; at != NP_NONE;
             at = fabric->switches[at].uplink.parent)
            ports[at]++;
    for (uint32_t i = 0; i < fabric->switch_count; i++) {
        const np_link *uplink = &fabric->switches[i].uplink;
        if (uplink->parent == NP_NONE)
            continue;
        cJSON *link = np_json_append_object(links);
        np_json_add_text(link, "name", fabric->switches[i].name);
        np_json_add_text(link, "parent", fabric->switches[uplink->parent].name);
        cJSON_AddNumberToObject(link, "ports", ports[i]);
        cJSON_AddNumberToObject(link, "up_gbit", uplink->gbit[NP_UP]);
        cJSON_AddNumberToObject(link, "down_gbit", uplink->gbit[NP_DOWN]);
        np_json_add_text(link, "origin", np_link_origin_names[uplink->origin]);
        cJSON_AddNumberToObject(link, "confidence", uplink->confidence);
        if (uplink->members > 0)
            cJSON_AddNumberToObject(link, "members", uplink->members);
    }
}

static uint32_t last_round(const np_run *run)
{
    uint32_t last = 0;
    for (guint i = 0; i < run->series->len; i++) {
        const GArray *samples = ((const np_series *)run->series->pdata[i])->samples;
        for (guint j = 0; j < samples->len; j++)
            last = MAX(last, g_array_index(samples, np_sample, j).round);
    }
    return last;
}

cJSON *np_probe_to_json(const np_snapshot *snapshot)
{
    const np_run *run = snapshot->runs->pdata[snapshot->runs->len - 1];
    cJSON *json = cJSON_CreateObject();
    cJSON_AddNumberToObject(json, "snapshot", (double)snapshot->id);
    cJSON_AddNumberToObject(json, "hosts", snapshot->hosts->len);
    cJSON_AddNumberToObject(json, "rails", snapshot->fabric->rail_count);
    np_json_add_text(json, "engine", run->engine);
    np_json_add_text(json, "transport", run->transport);
    cJSON_AddNumberToObject(json, "rounds", last_round(run));
    np_json_add_text(json, "seed", np_pairs_get(&run->facts, "seed"));
    cJSON_AddItemToObject(json, "evidence", np_evidence_to_json(&snapshot->evidence));
    cJSON_AddNumberToObject(json, "residual", snapshot->fabric->residual);
    add_links(cJSON_AddArrayToObject(json, "links"), snapshot->fabric);
    cJSON *faults = cJSON_AddArrayToObject(json, "faults");
    for (uint32_t i = 0; i < snapshot->hosts->len; i++) {
        const np_host *host = np_snapshot_host(snapshot, i);
        if (host->health == NP_HEALTHY)
            continue;
        cJSON *fault = np_json_append_object(faults);
        np_json_add_text(fault, "host", host->name);
        np_json_add_text(fault, "health", np_health_names[host->health]);
        np_json_add_text(fault, "reason", host->health_reason);
    }
    cJSON *notes = cJSON_AddArrayToObject(json, "notes");
    for (guint i = 0; i < snapshot->notes->len; i++)
        np_json_append_text(notes, snapshot->notes->pdata[i]);
    return json;
}
