/* iperf3's tests, from a client or a server, become cells. */
#include "matrix/formats/formats.h"
#include "matrix/formats/iperf3_log.h"
#include <math.h>
#include <string.h>

/* A shorter test measures the socket's buffers. */
#define LEAST_SECONDS 0.5

typedef struct {
    GHashTable *names;     /* by address: the name that a client was given for it */
    GHashTable *hostnames; /* by address: what the machine calls itself */
    GPtrArray *results;    /* cJSON: each test that can be used, without its intervals */
} tests;

static void tests_free(void *state)
{
    tests *self = state;
    g_hash_table_unref(self->names);
    g_hash_table_unref(self->hostnames);
    g_ptr_array_unref(self->results);
    g_free(self);
}

/* A server that listens on IPv6 reports IPv4 peers as ::ffff:10.0.0.1. */
static const char *address(const cJSON *result, const char *key)
{
    const cJSON *first =
        cJSON_GetArrayItem(np_loose_get(np_loose_get(result, "start"), "connected"), 0);
    const char *text = np_loose_text(first, key);
    return text != NULL && g_str_has_prefix(text, "::ffff:") ? text + strlen("::ffff:") : text;
}

/* The receiver's count of one direction. A server that sends never learns it, and gives only its
 * own, which is higher by what was still in the socket's buffer. */
static const cJSON *sum_of(const cJSON *end, const char *direction, bool server_sends)
{
    g_autofree char *received = g_strconcat("sum_received", direction, NULL);
    g_autofree char *sent = g_strconcat("sum_sent", direction, NULL);
    bool is_counted = np_loose_number(np_loose_get(end, received), "bits_per_second") > 0;
    return np_loose_get(end, is_counted || !server_sends ? received : sent);
}

static bool is_from_server(const cJSON *result)
{
    return np_loose_get(np_loose_get(result, "start"), "accepted_connection") != NULL;
}

static bool is_reversed(const cJSON *result)
{
    return np_loose_number(np_loose_get(np_loose_get(result, "start"), "test_start"), "reverse") >
           0;
}

static const cJSON *first_sum(const cJSON *result)
{
    return sum_of(np_loose_get(result, "end"), "", is_from_server(result) && is_reversed(result));
}

static const char *why_unusable(const cJSON *result)
{
    const cJSON *start = np_loose_get(result, "start");
    const cJSON *settings = np_loose_get(start, "test_start");
    if (np_loose_text(result, "error") != NULL)
        return np_loose_text(result, "error");
    if (address(result, "local_host") == NULL || address(result, "remote_host") == NULL)
        return "it never connected";
    if (g_strcmp0(np_loose_text(settings, "protocol"), "UDP") == 0 ||
        np_loose_number(start, "target_bitrate") > 0 ||
        np_loose_number(settings, "target_bitrate") > 0)
        return "it sent at a rate that was set, not at the link's";
    const cJSON *sum = first_sum(result);
    if (sum == NULL)
        return "it was cut off before its end";
    if (!(np_loose_number(sum, "seconds") >= LEAST_SECONDS))
        return "it was too short to fill a link";
    double rate = np_loose_number(sum, "bits_per_second");
    if (!(rate >= 1 && rate < 1e18))
        return "it has no count of what was received";
    if (strcmp(address(result, "local_host"), address(result, "remote_host")) == 0)
        return "it stayed on one host";
    return NULL;
}

static void learn_names(tests *self, const cJSON *result)
{
    const cJSON *start = np_loose_get(result, "start");
    const char *typed = np_loose_text(np_loose_get(start, "connecting_to"), "host");
    if (typed != NULL && !g_hostname_is_ip_address(typed))
        g_hash_table_insert(self->names, g_strdup(address(result, "remote_host")), g_strdup(typed));
    const char *uname = np_loose_text(start, "system_info");
    g_auto(GStrv) words = g_strsplit(uname != NULL ? uname : "", " ", 3);
    if (g_strv_length(words) == 3)
        g_hash_table_insert(self->hostnames, g_strdup(address(result, "local_host")),
                            g_strdup(words[1]));
}

static void take_result(np_import *import, const char *source, cJSON *result)
{
    tests *self = import->state;
    const char *problem = why_unusable(result);
    if (problem != NULL) {
        np_snapshot_note(import->snapshot, "%s: a test gives no value: %.200s.", source, problem);
        cJSON_Delete(result);
        return;
    }
    learn_names(self, result);
    g_ptr_array_add(self->results, result);
}

static np_status read_results(np_import *import, const np_source *source,
                              np_error *err G_GNUC_UNUSED)
{
    if (import->state == NULL) {
        tests self = {g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
                      g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
                      g_ptr_array_new_with_free_func((GDestroyNotify)cJSON_Delete)};
        import->state = g_memdup2(&self, sizeof self);
    }
    g_autoptr(cJSON) results = np_iperf3_log_read(source);
    while (results->child != NULL)
        take_result(import, source->name, cJSON_DetachItemFromArray(results, 0));
    return NP_OK;
}

static np_status add_host(np_import *import, np_run *run, const char *ip, uint32_t *in_run,
                          np_error *err)
{
    const tests *self = import->state;
    const char *name = g_hash_table_lookup(self->names, ip);
    name = name != NULL ? name : ip;
    NP_TRY(np_import_add_run_host(import, run, name, in_run, err));
    np_host *host =
        np_snapshot_host(import->snapshot, np_snapshot_find_host(import->snapshot, name));
    if (name != ip)
        np_pairs_set(&host->aliases, "address", ip);
    if (g_hash_table_contains(self->hostnames, ip))
        np_pairs_set(&host->aliases, "hostname", g_hash_table_lookup(self->hostnames, ip));
    return NP_OK;
}

static void add_sample(np_run *run, np_method method, uint32_t from, uint32_t to, double value)
{
    if (value >= 0 && value < 1e15 && (value > 0 || method.metric == NP_RETRANSMITS))
        np_series_add(np_run_series(run, &method), (np_sample){from, to, (float)value});
}

static np_status add_result(np_import *import, np_run *run, const cJSON *result, np_error *err)
{
    const cJSON *start = np_loose_get(result, "start");
    const cJSON *settings = np_loose_get(start, "test_start");
    const cJSON *end = np_loose_get(result, "end");
    bool local_sends = is_from_server(result) == is_reversed(result);
    uint32_t from = 0;
    uint32_t to = 0;
    NP_TRY(add_host(import, run, address(result, "local_host"), local_sends ? &from : &to, err));
    NP_TRY(add_host(import, run, address(result, "remote_host"), local_sends ? &to : &from, err));
    double date = np_loose_number(np_loose_get(start, "timestamp"), "timesecs");
    if (date > 0 && date < (double)run->started)
        run->started = (int64_t)date;

    np_method method = {
        NP_BANDWIDTH,
        .streams = (uint32_t)fmin(fmax(np_loose_number(settings, "num_streams"), 0), 1 << 16)};
    add_sample(run, method, from, to, np_loose_number(first_sum(result), "bits_per_second") / 1e9);
    add_sample(
        run, method, to, from,
        np_loose_number(sum_of(end, "_bidir_reverse", is_from_server(result)), "bits_per_second") /
            1e9);
    const cJSON *sent = np_loose_get(end, "sum_sent");
    method.metric = NP_RETRANSMITS;
    add_sample(run, method, from, to,
               np_loose_number(sent, "retransmits") * np_loose_number(start, "tcp_mss_default") /
                   np_loose_number(sent, "bytes"));

    /* The kernel's round trip includes the test's own queue. */
    const cJSON *sender =
        np_loose_get(cJSON_GetArrayItem(np_loose_get(end, "streams"), 0), "sender");
    add_sample(run, (np_method){NP_LATENCY, .loaded = true}, from, to,
               np_loose_number(sender, "mean_rtt"));
    return NP_OK;
}

static np_status finish(np_import *import, np_error *err)
{
    const tests *self = import->state;
    for (guint i = 0; i < self->results->len; i++)
        NP_TRY(add_result(import, np_import_run(import, "iperf3", "tcp"), self->results->pdata[i],
                          err));
    return NP_OK;
}

const np_import_format np_format_iperf3 = {
    "iperf3",         np_iperf3_is_log,         read_results, .gathers = true, .logs = true,
    .finish = finish, .free_state = tests_free,
};
