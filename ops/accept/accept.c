#include "ops/accept/accept.h"

#include "matrix/history/match.h"
#include "matrix/readings.h"
#include "ops/accept/steps.h"
#include "ops/probe/part.h"
#include "ops/snapshots/faults.h"
#include "sql/acceptances.h"
#include <math.h>

#define ERROR_RETEST_S 2.0
#define EARLIER_RECORDS 200

/* Bytes of a TCP segment with timestamps: inside the MTU, and around it on Ethernet with the gap.
 */
enum { TCP_HEADERS = 52, ETHERNET_FRAMING = 38, USUAL_MTU = 1500 };

/* RoCE and InfiniBand leave 98% at their largest MTU, and perftest reads about a point less. */
#define RDMA_PAYLOAD_SHARE 0.97

static void acceptance_clear(np_acceptance *self)
{
    np_snapshot_unref(self->snapshot);
    np_load_test_free(self->test);
    np_inspection_free(self->before);
    np_inspection_free(self->after);
    np_inspection_free(self->last);
    np_inspection_free(self->heated);
    g_free(self->returned);
    g_clear_pointer(&self->criteria, g_ptr_array_unref);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(np_acceptance, acceptance_clear)

static double payload_share(const np_snapshot *snapshot, const char *transport)
{
    if (!g_str_equal(transport, "tcp"))
        return RDMA_PAYLOAD_SHARE;
    g_autofree double *all = g_new(double, snapshot->hosts->len);
    for (uint32_t host = 0; host < snapshot->hosts->len; host++)
        all[host] = g_ascii_strtod(
            np_pairs_get(&np_snapshot_host(snapshot, host)->facts, NP_FACT_MTU) ?: "nan", NULL);
    double mtu = fmax(np_usual_value(all, snapshot->hosts->len), USUAL_MTU);
    return (mtu - TCP_HEADERS) / (mtu + ETHERNET_FRAMING);
}

/* With no line rate, NICs can only be held against what most of them were found to carry. */
static np_promise find_promise(np_acceptance *self)
{
    const np_fabric *fabric = self->snapshot->fabric;
    uint32_t ports = np_fabric_uplink(fabric, 0), rails = fabric->rail_count;
    g_autofree double *stated = g_new(double, ports), *found = g_new(double, ports);
    for (uint32_t port = 0; port < ports; port++) {
        const np_host *host = np_snapshot_host(self->snapshot, port / rails);
        stated[port] = port % rails < host->nic_count ? host->nics[port % rails].line_gbit : NAN;
        found[port] = fabric->ports[port].gbit[NP_UP];
    }
    const np_accept_request *asked = self->request;
    self->line_gbit = isnan(asked->nic_gbit) ? np_usual_value(stated, ports) : asked->nic_gbit;
    self->payload_share = payload_share(self->snapshot, self->transport);
    return (np_promise){isnan(self->line_gbit) ? np_usual_value(found, ports)
                                               : self->line_gbit * self->payload_share,
                        asked->oversubscription, asked->shortfall_percent / 100};
}

/* Links that counted errors must do so again under a second load, before they are blamed. */
static np_status count_again(np_acceptance *self, np_engine *engine, np_error *err)
{
    NP_TRY(np_inspect(engine, self->snapshot, &self->after, err));
    bool erred = false;
    for (uint32_t port = 0; port < self->test->tree->port_count; port++)
        erred |= np_rail_growth(self, self->before, self->after, port, NP_READING_LINK_ERRORS) > 0;
    if (!erred)
        return NP_OK;
    g_auto(np_rate_result) unused = {0};
    NP_TRY(np_load_test_soak(self->test, fmax(ERROR_RETEST_S, self->request->soak_s / 2), &unused,
                             err));
    return np_inspect(engine, self->snapshot, &self->last, err);
}

static np_status test_cluster(np_acceptance *self, np_engine *engine, np_error *err)
{
    g_auto(np_rate_result) soak = {0};
    g_auto(np_rate_result) bisection = {0};
    if (self->request->soak_s > 0)
        NP_TRY(np_load_test_soak(self->test, self->request->soak_s, &soak, err));
    NP_TRY(np_load_test_ports(self->test, err));
    NP_TRY(np_load_test_bisection(self->test, &bisection, err));
    NP_TRY(np_load_test_uplinks(self->test, err));
    NP_TRY(count_again(self, engine, err));
    np_judge_ports(self);
    np_judge_shared_links(self, &bisection);
    if (self->request->soak_s > 0)
        np_judge_soak(self, &soak);
    np_judge_hosts(self);
    return NP_OK;
}

/* The probe's agents must have gone before others start, so it is stored and closed in between. */
static np_status measure(np_context *context, np_acceptance *self, np_snapshot *hosts,
                         np_error *err)
{
    g_autoptr(np_probe) probe = NULL;
    NP_TRY(np_probe_open(context, &self->request->probe, hosts, &probe, err));
    np_engine *engine = np_probe_engine(probe);
    self->transport = g_intern_string(engine->transport);
    self->engine = g_intern_string(engine->name);
    self->returned = g_new0(bool, hosts->hosts->len);
    NP_TRY(np_inspect(engine, hosts, &self->before, err));
    np_status surveyed = np_probe_survey(probe, err);
    if (surveyed == NP_EINTERRUPTED)
        return np_error_set(err, surveyed, "interrupted; no verdict was stored");
    NP_TRY(surveyed);
    self->snapshot = np_snapshot_ref(np_probe_snapshot(probe));
    np_promise promise = find_promise(self);
    self->test = np_load_test_new(engine, self->snapshot->fabric, &promise,
                                  self->request->probe.seed, context->progress);
    self->test->shared_machine = np_hosts_share_a_machine(hosts);
    NP_TRY(test_cluster(self, engine, err));

    g_autoptr(GArray) sound = np_load_test_hosts(self->test, self->returned);
    g_auto(np_rate_result) ring = {0};
    NP_TRY(np_load_test_ring(self->test, sound, &ring, err));
    if (np_has_gpus(self->snapshot))
        NP_TRY(np_judge_compute(self, engine, err));
    np_judge_gpus(self);
    g_array_unref(sound);
    sound = np_load_test_hosts(self->test, self->returned);
    NP_TRY(np_probe_store(context, probe, NP_PROBED_SOME, err));
    if (!np_has_gpus(self->snapshot) || g_str_equal(self->transport, "tcp"))
        return np_judge_all_reduce(self, engine, sound, &ring, err);
    g_clear_pointer(&probe, np_probe_close);
    g_autoptr(np_lock) lock = NULL;
    NP_TRY(np_context_lock(context, "accept", 0, &lock, err));
    return np_judge_all_reduce(self, NULL, sound, &ring, err);
}

/* Clouds reuse names, and a machine may come back in another cluster, so its identity counts. */
static guint times_returned(const cJSON *earlier, const char *cluster, const np_host *host)
{
    guint count = 0;
    const cJSON *entry, *item;
    cJSON_ArrayForEach (entry, earlier)
        cJSON_ArrayForEach (item, np_json_get(entry, "returned"))
            count += host->identity != NULL
                         ? g_strcmp0(cJSON_GetStringValue(item), host->identity) == 0
                         : g_str_equal(item->string, host->name) &&
                               g_str_equal(np_json_text(entry, "cluster"), cluster);
    return count;
}

/* How many faults of each host, by name, began before this snapshot. */
static np_status count_faults(np_context *context, const np_snapshot *snapshot, guint *counts,
                              np_error *err)
{
    g_autoptr(GArray) listed = NULL;
    NP_TRY(np_store_snapshots(context->store, context->cluster, snapshot->id, 1, &listed, err));
    if (listed->len == 0)
        return NP_OK;
    g_autoptr(np_snapshot) last = NULL;
    NP_TRY(np_store_load(context->store, context->cluster,
                         g_array_index(listed, np_snapshot_entry, 0).id, &last, err));
    g_autoptr(np_matrix) matrix = np_matrix_new(last, NULL);
    g_autoptr(np_fault_log) log = NULL;
    NP_TRY(np_op_faults(context, matrix, EARLIER_RECORDS, NULL, &log, err));
    g_autofree uint32_t *same = np_same_hosts(last, snapshot);
    for (guint i = 0; i < log->faults->len; i++) {
        const np_fault *fault = log->faults->pdata[i];
        uint32_t then = fault->kind == NP_CHANGE_HOST
                            ? np_snapshot_find_host(last, fault->hosts->pdata[0])
                            : NP_NONE;
        if (then != NP_NONE && same[then] != NP_NONE)
            counts[same[then]]++;
    }
    return NP_OK;
}

static np_status name_offenders(np_context *context, const np_acceptance *self, cJSON *answer,
                                np_error *err)
{
    g_autoptr(cJSON) earlier = NULL;
    g_autofree guint *faults = g_new0(guint, self->snapshot->hosts->len);
    NP_TRY(np_store_acceptances(context->store, NULL, 0, EARLIER_RECORDS, &earlier, err));
    NP_TRY(count_faults(context, self->snapshot, faults, err));
    cJSON *offenders = cJSON_AddArrayToObject(answer, "repeat_offenders");
    for (uint32_t index = 0; index < self->snapshot->hosts->len; index++) {
        const np_host *host = np_snapshot_host(self->snapshot, index);
        guint returns = times_returned(earlier, context->cluster, host);
        if (MAX(returns, faults[index]) + self->returned[index] < 2)
            continue;
        cJSON *item = np_json_append_object(offenders);
        g_autofree char *text = g_strdup_printf(
            "%s has failed %u earlier test%s, and has had %u fault%s in this cluster's history.",
            host->name, returns, returns == 1 ? "" : "s", faults[index],
            faults[index] == 1 ? "" : "s");
        np_json_add_text(item, "host", host->name);
        cJSON_AddNumberToObject(item, "failed_tests", returns);
        cJSON_AddNumberToObject(item, "faults", faults[index]);
        np_json_add_text(item, "text", text);
    }
    return NP_OK;
}

static np_status keep(np_context *context, const np_acceptance *self, cJSON *answer, np_error *err)
{
    NP_TRY(name_offenders(context, self, answer, err));
    g_autoptr(cJSON) returned = cJSON_CreateObject();
    for (uint32_t index = 0; index < self->snapshot->hosts->len; index++) {
        const np_host *host = np_snapshot_host(self->snapshot, index);
        np_json_add_text(returned, host->name, self->returned[index] ? host->identity ?: "" : NULL);
    }
    return np_store_save_acceptance(context->store, self->snapshot, returned, answer, err);
}

np_status np_op_accept(np_context *context, const np_accept_request *request, np_snapshot *hosts,
                       cJSON **out, np_error *err)
{
    double started = np_clock();
    g_auto(np_acceptance) self = {
        request, .criteria = g_ptr_array_new_with_free_func((GDestroyNotify)np_criterion_free)};
    if (!request->despite_reservations)
        NP_TRY(np_probe_refuse_reserved(context, hosts, err));
    NP_TRY(measure(context, &self, hosts, err));
    cJSON *answer = *out = np_acceptance_to_json(&self);
    np_json_add_text(answer, "cluster", context->cluster);
    cJSON_AddNumberToObject(answer, "seconds", round(1000 * (np_clock() - started)) / 1000);

    /* The verdict may have taken hours, and matters more than its record. */
    np_error failure;
    if (keep(context, &self, answer, &failure) != NP_OK)
        np_progress_note(context->progress, "The verdict was not stored: %s", failure.message);
    return NP_OK;
}

np_status np_op_acceptance(np_context *context, int64_t id, cJSON **out, np_error *err)
{
    NP_TRY(np_context_settle(context, err));
    return np_store_acceptance(context->store, context->cluster, id, out, err);
}

np_status np_op_acceptances(np_context *context, int64_t before, uint32_t limit, cJSON **out,
                            np_error *err)
{
    NP_TRY(np_context_settle(context, err));
    return np_store_acceptances(context->store, context->cluster, before, limit, out, err);
}
