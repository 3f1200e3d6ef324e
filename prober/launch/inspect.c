/* Turns what agents read off their hosts into GPUs, facts and readings. */
#include "matrix/formats/gpu_csv.h"
#include "matrix/readings.h"
#include "prober/launch/agents.h"
#include "prober/launch/cluster.h"
#include "prober/launch/exec.h"
#include <math.h>
#include <string.h>

/* The number that `text` starts with, in decimal or hexadecimal; NaN for "[N/A]" and the like. */
static double leading_number(const char *text)
{
    char *end = NULL;
    double value = g_ascii_strtod(text, &end);
    return end != text && isfinite(value) && value >= 0 ? value : NAN;
}

/* Reads nvidia-smi's table. Returns its first complaint, such as of a lost GPU, or NULL. */
static char *read_gpu_table(const np_message *answer, np_run *run, np_host *host, double at)
{
    g_autofree char *output = np_printable(np_message_fact(answer, "", "gpu-table") ?: "", true);
    const char *fault = np_message_fact(answer, "", "gpu-fault");
    char *complaint = fault != NULL ? np_printable(fault, false) : NULL;
    g_auto(GStrv) lines = g_strsplit(output, "\n", -1);
    g_autoptr(GString) table = g_string_new(NULL);
    for (char **line = lines; *line != NULL; line++) {
        if (g_str_has_prefix(*line, "index, ") || strstr(*line, ", GPU-") != NULL)
            g_string_append_printf(table, "%s\n", *line);
        else if (complaint == NULL && **line != '\0')
            complaint = g_strdup(*line);
    }
    np_error err;
    if (strstr(table->str, ", GPU-") != NULL &&
        np_gpu_csv_read(table->str, run, host, at, &err) != NP_OK && complaint == NULL)
        complaint = g_strdup(err.message);
    return complaint;
}

static void take_gpus(np_host *host, const np_message *answer)
{
    g_autoptr(np_run) unused = np_run_new(NP_RUN_PROBE, "", "", 0);
    if (answer->fact_count > 0)
        np_host_forget_gpus(host);
    g_autofree char *complaint = read_gpu_table(answer, unused, host, 0);
    np_pairs_set(&host->facts, "gpu-fault", complaint);
    g_autofree char *wiring = np_printable(np_message_fact(answer, "", "gpu-topology") ?: "", true);
    if (wiring[0] != '\0' && host->gpu_count > 0)
        np_pairs_set(&host->facts, NP_FACT_GPU_TOPOLOGY, wiring);
}

/* A host is held against others of its own model only, since a cluster may mix kinds. A host that
 * shows no GPU counts as broken only if its nvidia-smi complains while most others' work. */
static void judge_gpus(np_cluster *cluster, const GArray *living)
{
    g_autoptr(GHashTable) hosts_with = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    guint equipped = 0;
    for (guint i = 0; i < living->len; i++) {
        const np_host *host = np_snapshot_host(cluster->snapshot, g_array_index(living, guint, i));
        if (host->gpu_count == 0)
            continue;
        char *kind = g_strdup_printf("%u %s", host->gpu_count, host->gpus[0].model ?: "");
        g_hash_table_replace(hosts_with, kind, (char *)g_hash_table_lookup(hosts_with, kind) + 1);
        equipped++;
    }
    for (guint i = 0; i < living->len; i++) {
        np_host *host = np_snapshot_host(cluster->snapshot, g_array_index(living, guint, i));
        const char *fault = np_pairs_get(&host->facts, "gpu-fault");
        g_autofree char *reason = NULL;
        if (fault != NULL && 2 * equipped >= living->len)
            reason = g_strdup_printf("its GPUs have a fault: %s", fault);
        for (uint32_t more = 1; reason == NULL && host->gpu_count > 0 && more <= 2; more++) {
            g_autofree char *kind =
                g_strdup_printf("%u %s", host->gpu_count + more, host->gpus[0].model ?: "");
            if (2 * GPOINTER_TO_UINT(g_hash_table_lookup(hosts_with, kind)) >= equipped)
                reason = g_strdup_printf("it shows %u GPUs where its peers show %u",
                                         host->gpu_count, host->gpu_count + more);
        }
        if (reason != NULL)
            np_host_set_health(host, NP_UNHEALTHY, reason);
    }
}

np_status np_cluster_find_gpus(np_cluster *cluster, np_error *err)
{
    NP_TRY(np_fleet_ask_all(cluster->fleet, NP_MSG_INSPECT_GPUS, err));
    g_autoptr(GArray) living = np_fleet_living(cluster->fleet);
    for (guint i = 0; i < living->len; i++) {
        uint32_t host = g_array_index(living, uint32_t, i);
        take_gpus(np_snapshot_host(cluster->snapshot, host), &cluster->fleet->agents[host].answer);
    }
    judge_gpus(cluster, living);
    return NP_OK;
}

static void describe_nics(np_host *host, const np_message *hello, const char *fact)
{
    g_autoptr(GPtrArray) values = g_ptr_array_new();
    for (uint32_t rail = 0; rail < host->nic_count; rail++) {
        g_auto(GStrv) devices = g_strsplit(host->nics[rail].device ?: "", "+", -1);
        for (char **device = devices; *device != NULL; device++) {
            const char *value = np_message_fact(hello, *device, fact);
            if (value != NULL &&
                !g_ptr_array_find_with_equal_func(values, value, g_str_equal, NULL))
                g_ptr_array_add(values, (char *)value);
        }
    }
    g_ptr_array_add(values, NULL);
    g_autofree char *joined = g_strjoinv(", ", (char **)values->pdata);
    g_autofree char *clean = np_printable(joined, false);
    np_pairs_set(&host->facts, fact, values->len > 1 ? clean : NULL);
}

void np_cluster_describe_nics(np_cluster *cluster)
{
    for (uint32_t index = 0; index < cluster->fleet->count; index++) {
        np_host *host = np_snapshot_host(cluster->snapshot, index);
        describe_nics(host, &cluster->fleet->agents[index].hello, NP_FACT_NIC_DRIVER);
        describe_nics(host, &cluster->fleet->agents[index].hello, NP_FACT_NIC_FIRMWARE);
    }
}

typedef struct {
    np_run *run;
    uint32_t host;
    double at;
} reader;

static void add(const reader *self, const char *device, const char *name, double value)
{
    g_autofree char *clean_device = np_printable(device, false);
    if (!isnan(value))
        np_run_add_reading(self->run, self->host, device[0] != '\0' ? clean_device : NULL, name,
                           value, self->at);
}

/* Each reading is the sum of those of its parts that a device has. */
static const struct {
    const char *name;
    double scale;
    const char *parts[3];
} counters[] = {
    {NP_READING_SENT_BYTES, 1, {"tx-bytes"}},
    {NP_READING_RECEIVED_BYTES, 1, {"rx-bytes"}},
    {NP_READING_SENT_BYTES, 4, {"tx-words"}},
    {NP_READING_RECEIVED_BYTES, 4, {"rx-words"}},
    {NP_READING_LINK_ERRORS, 1, {"rx-errors", "tx-errors", "symbol-errors"}},
    {NP_READING_LINK_DROPS, 1, {"tx-dropped", "rx-dropped"}},
    {NP_READING_LINK_FLAPS, 1, {"flaps"}},
    {NP_READING_PAUSES, 1, {"pauses"}},
    {NP_READING_ECN_MARKS, 1, {"ecn-marks"}},
    {NP_READING_RETRANSMITS, 1, {"retransmits", "timeouts"}},
    {NP_READING_OVER_ALLOWANCE, 1, {"over-allowance"}},
    {NP_READING_PCIE_LANES, 1, {"pcie-lanes"}},
    {NP_READING_PCIE_SPEED, 1, {"pcie-speed"}},
    {NP_READING_LINK_UP, 1, {"carrier"}},
    {NP_READING_LINK_GBIT, 1e-3, {"mbit"}},
    {NP_READING_LINK_GBIT, 1, {"rdma-rate"}},
    {NP_READING_MTU, 1, {"mtu"}},
    {NP_READING_LOCKED_MEMORY, 1, {"locked-memory-bytes"}},
    {NP_READING_WATCHED_SENT, 1, {"tx-moved"}},
    {NP_READING_WATCHED_RECEIVED, 1, {"rx-moved"}},
    {NP_READING_PEAK_SENT, 1 / NP_BYTES_PER_GBIT, {"tx-peak"}},
    {NP_READING_PEAK_RECEIVED, 1 / NP_BYTES_PER_GBIT, {"rx-peak"}},
    {NP_READING_DELIVERED, 1, {"delivered-bytes"}},
    {NP_READING_WAITED, 1, {"waited-seconds"}},
    {NP_READING_WATCHED, 1, {"watched-seconds"}},
};

static void read_counters(const reader *self, const np_message *answer)
{
    for (uint32_t i = 0; i < answer->fact_count; i++) {
        const np_fact *fact = &answer->facts[i];
        if (strcmp(fact->name, "rdma-state") == 0)
            add(self, fact->device, NP_READING_LINK_UP, strstr(fact->value, "ACTIVE") != NULL);
        for (size_t row = 0; row < G_N_ELEMENTS(counters); row++) {
            if (strcmp(fact->name, counters[row].parts[0]) != 0)
                continue;
            double sum = leading_number(fact->value);
            for (size_t part = 1; part < 3 && counters[row].parts[part] != NULL; part++)
                sum += leading_number(
                    np_message_fact(answer, fact->device, counters[row].parts[part]) ?: "0");
            add(self, fact->device, counters[row].name, sum * counters[row].scale);
        }
    }
}

/* `nvidia-smi nvlink -e` gives a line that names each GPU, then "Link 0: CRC Errors: 3" lines. */
static double nvlink_errors(const char *report, const char *uuid)
{
    const char *own = report != NULL ? strstr(report, uuid) : NULL;
    g_auto(GStrv) lines = g_strsplit(own ?: "", "\n", -1);
    double total = NAN;
    for (guint i = 1; own != NULL && lines[i] != NULL && !g_str_has_prefix(lines[i], "GPU "); i++) {
        g_autofree char *line = g_ascii_strdown(lines[i], -1);
        const char *count = strstr(line, "errors: ");
        if (count != NULL && !isnan(leading_number(count + strlen("errors: "))))
            total = fmax(total, 0) + leading_number(count + strlen("errors: "));
    }
    return total;
}

/* Those of NVIDIA's catalogue that no application causes: uncorrectable ECC errors, rows that could
 * not be remapped, NVLink errors, a GPU off the bus, and its system processor's faults. */
static double hardware_xids(const np_message *answer)
{
    static const int codes[] = {48, 64, 74, 79, 95, 119, 120, 140};
    double total = np_message_fact(answer, "", "xids") != NULL ? 0 : NAN;
    for (const np_fact *fact = answer->facts; fact < answer->facts + answer->fact_count; fact++)
        for (size_t i = 0; strcmp(fact->name, "xid") == 0 && i < G_N_ELEMENTS(codes); i++)
            if (leading_number(fact->value) == codes[i])
                total += leading_number(fact->value + strcspn(fact->value, " "));
    return total;
}

static void read_gpus(const reader *self, const np_message *answer)
{
    const np_run_host *named = &g_array_index(self->run->hosts, np_run_host, self->host);
    g_autoptr(np_host) host = np_host_new(named->name);
    host->identity = g_strdup(named->identity);
    g_free(read_gpu_table(answer, self->run, host, self->at));
    add(self, "", NP_READING_XIDS, hardware_xids(answer));
    for (uint32_t i = 0; i < host->gpu_count; i++) {
        const char *uuid = host->gpus[i].uuid;
        if (uuid == NULL || uuid[0] == '\0')
            continue;
        unsigned processes = 0;
        for (const char *at = np_message_fact(answer, "", "gpu-processes") ?: "";
             (at = strstr(at, uuid)) != NULL; at++)
            processes++;
        g_autofree char *device = g_strdup_printf("gpu%u", i);
        add(self, device, NP_READING_GPU_PROCESSES, processes);
        add(self, device, NP_READING_NVLINK_ERRORS,
            nvlink_errors(np_message_fact(answer, "", "gpu-nvlink-errors"), uuid));
    }
}

static np_status read_all(np_cluster *cluster, np_message_type question,
                          void (*read_answer)(const reader *, const np_message *), np_run *run,
                          np_error *err)
{
    double at = (double)g_get_real_time() * 1e-6;
    NP_TRY(np_fleet_ask_all(cluster->fleet, question, err));
    for (uint32_t index = 0; index < cluster->fleet->count; index++) {
        const np_host *host = np_snapshot_host(cluster->snapshot, index);
        if (np_cluster_has(cluster, index))
            read_answer(&(reader){run, np_run_add_host(run, host->name, host->identity), at},
                        &cluster->fleet->agents[index].answer);
    }
    return NP_OK;
}

np_status np_agents_inspect(np_engine *engine, bool gpus, np_run *run, np_error *err)
{
    if (np_engine_is_exec(engine))
        return NP_OK;
    NP_TRY(read_all((np_cluster *)engine, NP_MSG_INSPECT, read_counters, run, err));
    return gpus ? read_all((np_cluster *)engine, NP_MSG_INSPECT_GPUS, read_gpus, run, err) : NP_OK;
}

np_status np_agents_watch(np_engine *engine, np_run *run, np_error *err)
{
    if (np_engine_is_exec(engine))
        return NP_OK;
    np_cluster *cluster = (np_cluster *)engine;
    for (uint32_t host = 0; host < cluster->fleet->count; host++)
        if (np_cluster_has(cluster, host) &&
            np_message_fact(&cluster->fleet->agents[host].hello, "", "watches") == NULL) {
            np_progress_note(cluster->fleet->progress, "The agent on %s is too old to watch jobs.",
                             cluster->fleet->agents[host].name);
            return NP_OK;
        }
    NP_TRY(read_all(cluster, NP_MSG_INSPECT, read_counters, run, err));
    NP_TRY(read_all(cluster, NP_MSG_WATCH, read_counters, run, err));
    return read_all(cluster, NP_MSG_INSPECT, read_counters, run, err);
}
