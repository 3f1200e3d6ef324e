#include "placer/simulator/simulation.h"

#include "base/units.h"
#include "placer/job.h"
#include "placer/simulator/torus_cluster.h"
#include "placer/simulator/tree_cluster.h"
#include <math.h>
#include <omp.h>
#include <string.h>

/* A rank of a GPT-like model with two billion parameters on each GPU. */
#define USUAL_ALLREDUCE_BYTES 0x1p32
#define USUAL_PIPELINE_BYTES 0x1p29

typedef struct {
    const np_simulation_settings *settings;
    const GArray *trace;
    np_progress *progress;
    const np_fabric *fabric;
    bool *usable;
    np_tree_setting tree;
    GArray *policies; /* uint32_t */
    np_simulation *result;
} plan;

static void plan_clear(plan *p)
{
    g_free(p->usable);
    g_clear_pointer(&p->tree.network, np_network_unref);
    g_array_unref(p->policies);
    np_simulation_free(p->result);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(plan, plan_clear)

static np_status choose_policies(plan *p, np_error *err)
{
    const char *const *names = p->result->torus ? np_torus_policy_names : np_tree_policy_names;
    g_autoptr(GString) known = g_string_new(NULL);
    const char *asked = p->settings->policies;
    g_auto(GStrv) words = g_strsplit_set(asked != NULL ? asked : "", ", ", 0);
    for (uint32_t policy = 0; names[policy] != NULL; policy++) {
        if (p->result->torus && p->fabric->torus.cube == 0 && np_torus_policy_needs_cubes(policy))
            continue;
        g_string_append_printf(known, "%s%s", known->len > 0 ? ", " : "", names[policy]);
        bool chosen = *words == NULL;
        for (char **word = words; *word != NULL; word++) {
            if (strcmp(*word, names[policy]) == 0) {
                chosen = true;
                **word = '\0';
            }
        }
        if (chosen)
            g_array_append_val(p->policies, policy);
    }
    for (char **word = words; *word != NULL; word++)
        if (**word != '\0' || p->policies->len + (word[1] != NULL) == 0)
            return np_error_set(err, NP_EINVAL, "this cluster has no policy \"%.40s\"; it has %s",
                                *word, known->str);
    return NP_OK;
}

static bool can_reach(const np_fabric *fabric, uint32_t from, uint32_t to)
{
    for (uint32_t rail = 0; rail < fabric->rail_count; rail++) {
        uint32_t directed_links[NP_MAX_PATH];
        const np_link *port = &fabric->ports[np_fabric_port(fabric, to, rail)];
        if (port->parent == NP_NONE || isnan(port->gbit[NP_UP] + port->gbit[NP_DOWN]))
            return false;
        if (from != to && np_fabric_path(fabric, np_fabric_port(fabric, from, rail),
                                         np_fabric_port(fabric, to, rail), directed_links) == 0)
            return false;
    }
    return true;
}

/* A copy in which no host is busy, since a simulation starts from an idle cluster. */
static np_snapshot *idle_copy(plan *p, const np_snapshot *snapshot)
{
    np_snapshot *idle = np_snapshot_extend(snapshot, snapshot->created);
    p->usable = g_new(bool, idle->hosts->len);
    uint32_t first = NP_NONE;
    for (uint32_t i = 0; i < idle->hosts->len; i++) {
        np_host *host = np_snapshot_host(idle, i);
        host->busy = false;
        p->usable[i] =
            np_host_usable(host) && (p->result->torus || can_reach(idle->fabric, MIN(first, i), i));
        first = p->usable[i] ? MIN(first, i) : first;
        p->result->nodes += p->usable[i];
    }
    return idle;
}

static np_status prepare_tree(plan *p, np_snapshot *snapshot, np_job_spec job, np_error *err)
{
    job.tp = job.gpus_per_host;
    if (!job.stated[NP_AXIS_DATA].given)
        job.stated[NP_AXIS_DATA] = (np_stated_bytes){true, USUAL_ALLREDUCE_BYTES};
    if (!job.stated[NP_AXIS_PIPELINE].given)
        job.stated[NP_AXIS_PIPELINE] = (np_stated_bytes){true, USUAL_PIPELINE_BYTES};
    p->tree =
        (np_tree_setting){NULL, p->usable, job, p->result->compute_share, p->settings->wait_factor};
    p->result->cluster = g_strdup_printf(
        "%u hosts of %u GPUs, on %u %s and %u switches; each rank all-reduces %s and passes on %s",
        p->result->nodes, job.gpus_per_host, p->fabric->rail_count,
        p->fabric->rail_count == 1 ? "rail" : "rails", p->fabric->switch_count,
        np_quantity(job.stated[NP_AXIS_DATA].bytes, NP_BYTES).text,
        np_quantity(job.stated[NP_AXIS_PIPELINE].bytes, NP_BYTES).text);
    return np_network_new(snapshot, NULL, &p->tree.network, err);
}

static char *describe_torus(const np_torus *torus, uint32_t nodes)
{
    g_autofree char *wiring =
        torus->cube == 0 ? g_strdup("fixed") : g_strdup_printf("in cubes of %u", torus->cube);
    return g_strdup_printf("%u nodes of a %ux%ux%u torus, %s", nodes, torus->size[0],
                           torus->size[1], torus->size[2], wiring);
}

static np_status run_one(const plan *p, uint32_t row, uint32_t seed_index, np_progress *progress,
                         np_error *err)
{
    const np_simulation *result = p->result;
    uint64_t seed = (uint64_t)result->first_seed + seed_index;
    uint32_t policy = g_array_index(p->policies, uint32_t, row);
    g_autoptr(GArray) jobs = np_workload_new(&p->settings->workload, p->trace, result->nodes, seed);
    g_autoptr(GArray) decisions = g_array_new(false, false, sizeof(double));
    g_autofree np_outcome *outcomes = g_new(np_outcome, jobs->len);
    np_cluster cluster = result->torus ? np_torus_cluster(&p->fabric->torus, p->usable, policy,
                                                          result->compute_share)
                                       : np_tree_cluster(&p->tree, policy, seed);
    np_progress_step(progress, result->policies[row].name, NAN);
    np_status status = np_replay_run(&cluster, jobs, outcomes, decisions, err);
    cluster.free(cluster.self);
    if (status == NP_OK)
        np_summarise(jobs, outcomes, result->nodes, decisions,
                     &result->policies[row].of_seed[seed_index]);
    return status;
}

static np_status run_all(const plan *p, np_error *err)
{
    np_simulation *result = p->result;
    uint32_t runs = result->policy_count * result->seed_count;
    np_status status = NP_OK;
    /* The last policies are the slowest, so they start first. */
#pragma omp parallel for schedule(dynamic)
    for (uint32_t run = 0; run < runs; run++) {
        np_error failure;
        if (run_one(p, result->policy_count - 1 - run / result->seed_count,
                    run % result->seed_count, omp_get_thread_num() == 0 ? p->progress : NULL,
                    &failure) != NP_OK) {
#pragma omp critical
            status = np_error_set(err, failure.status, "%s", failure.message);
        }
    }
    np_progress_step(p->progress, "simulated", 1);
    for (uint32_t row = 0; row < result->policy_count; row++)
        np_summary_mean(result->policies[row].of_seed, result->seed_count,
                        &result->policies[row].mean);
    return status;
}

static void lay_out_result(const plan *p)
{
    np_simulation *result = p->result;
    const char *const *names = result->torus ? np_torus_policy_names : np_tree_policy_names;
    g_autoptr(GArray) jobs =
        np_workload_new(&p->settings->workload, p->trace, result->nodes, result->first_seed);
    result->load = np_workload_load(jobs, result->nodes);
    result->workload = np_workload_describe(&p->settings->workload, p->trace, result->nodes);
    result->policy_count = p->policies->len;
    result->policies = g_new0(np_policy_result, result->policy_count);
    for (uint32_t row = 0; row < result->policy_count; row++) {
        result->policies[row].name = names[g_array_index(p->policies, uint32_t, row)];
        result->policies[row].of_seed = g_new0(np_summary, result->seed_count);
    }
}

static np_status refuse_unmet_load(const plan *p, np_error *err)
{
    if (p->result->load < 0.999 * p->settings->workload.load)
        return np_error_set(err, NP_EINVAL,
                            "--load: however fast they arrive, these jobs offer only %.2g of the "
                            "cluster; take more or larger jobs, or a smaller cluster",
                            p->result->load);
    return NP_OK;
}

np_status np_simulate(np_snapshot *snapshot, const np_simulation_settings *settings,
                      const np_job_spec *job, const GArray *trace, np_progress *progress,
                      np_simulation **out, np_error *err)
{
    if (snapshot->fabric == NULL || snapshot->fabric->kind == NP_FABRIC_NONE)
        return np_error_set(err, NP_EINVAL,
                            "this cluster's wiring is not known; probe it, or import a topology");
    g_auto(plan) p = {settings,
                      trace,
                      progress,
                      snapshot->fabric,
                      .policies = g_array_new(false, false, sizeof(uint32_t)),
                      .result = g_new0(np_simulation, 1)};
    *p.result = (np_simulation){.torus = p.fabric->kind == NP_FABRIC_TORUS,
                                .compute_share = settings->compute_share,
                                .first_seed = settings->first_seed,
                                .seed_count = settings->seed_count};
    NP_TRY(choose_policies(&p, err));
    g_autoptr(np_snapshot) idle = idle_copy(&p, snapshot);
    if (p.result->nodes == 0)
        return np_error_set(err, NP_EINVAL, "no host is healthy and on a link of known rate");
    if (p.result->torus)
        p.result->cluster = describe_torus(&p.fabric->torus, p.result->nodes);
    else
        NP_TRY(prepare_tree(&p, idle, *job, err));
    lay_out_result(&p);
    NP_TRY(refuse_unmet_load(&p, err));
    NP_TRY(run_all(&p, err));
    *out = g_steal_pointer(&p.result);
    return NP_OK;
}

void np_simulation_free(np_simulation *simulation)
{
    if (simulation == NULL)
        return;
    for (uint32_t row = 0; row < simulation->policy_count; row++)
        g_free(simulation->policies[row].of_seed);
    g_free(simulation->policies);
    g_free(simulation->cluster);
    g_free(simulation->workload);
    g_free(simulation);
}
