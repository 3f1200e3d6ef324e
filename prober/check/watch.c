/* Turns the readings of a watch into traffic on a snapshot's ports. */
#include "prober/check/watch.h"
#include "base/units.h"
#include "matrix/readings.h"
#include <math.h>
#include <string.h>

#define BUSY_BYTES (1 << 20)
#define LEAST_TCP_SHARE 0.1

/* A port by its address, and by "HOST DEVICE" for each of its devices. */
static GHashTable *index_ports(const np_snapshot *snapshot)
{
    GHashTable *ports = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    uint32_t rails = snapshot->fabric->rail_count;
    for (uint32_t port = 0; port < np_fabric_uplink(snapshot->fabric, 0); port++) {
        const np_host *host = np_snapshot_host(snapshot, port / rails);
        if (port % rails >= host->nic_count)
            continue;
        const np_nic *nic = &host->nics[port % rails];
        if (nic->address != NULL)
            g_hash_table_insert(ports, g_strdup(nic->address), GUINT_TO_POINTER(port + 1));
        g_auto(GStrv) devices = g_strsplit(nic->device ?: "", "+", -1);
        for (char **device = devices; *device != NULL; device++)
            g_hash_table_insert(ports, g_strdup_printf("%u %s", port / rails, *device),
                                GUINT_TO_POINTER(port + 1));
    }
    return ports;
}

static uint32_t port_named(GHashTable *ports, const char *name)
{
    return GPOINTER_TO_UINT(g_hash_table_lookup(ports, name)) - 1;
}

/* A counter is read before the watch and after it. `seen` has the first readings. */
static double growth(GHashTable *seen, const char *port, const np_reading *reading)
{
    char *key = g_strjoin(" ", port, reading->name, NULL);
    const np_reading *first = g_hash_table_lookup(seen, key);
    g_hash_table_insert(seen, key, (void *)reading);
    return first != NULL ? reading->value - first->value : NAN;
}

static void read_port(np_job_window *window, GHashTable *ports, GHashTable *seen, uint32_t host,
                      const np_reading *reading)
{
    static const char *const signs[] = {NP_READING_RETRANSMITS, NP_READING_PAUSES,
                                        NP_READING_ECN_MARKS, NP_READING_QUEUE};
    static const char *const moved[] = {NP_READING_WATCHED_SENT, NP_READING_WATCHED_RECEIVED};
    static const char *const peaks[] = {NP_READING_PEAK_SENT, NP_READING_PEAK_RECEIVED};
    g_autofree char *key = g_strdup_printf("%u %s", host, reading->device);
    size_t port = port_named(ports, key);
    for (np_sign sign = 0; port != NP_NONE && sign < NP_SIGNS; sign++)
        if (g_str_equal(reading->name, signs[sign]))
            window->signs[sign][port] =
                fmax(window->signs[sign][port],
                     sign == NP_SIGN_QUEUE ? reading->value : growth(seen, key, reading));
    for (size_t way = NP_UP; port != NP_NONE && way <= NP_DOWN; way++) {
        double *sum = g_str_equal(reading->name, moved[way])   ? window->bytes
                      : g_str_equal(reading->name, peaks[way]) ? window->peak_gbit
                                                               : NULL;
        if (sum != NULL)
            sum[2 * port + way] = fmax(sum[2 * port + way], 0) + reading->value;
    }
}

/* A pair of addresses has its wait in the reading after its bytes. */
static void read_transfer(np_job_window *window, GHashTable *ports, const np_reading *bytes,
                          const np_reading *wait)
{
    g_auto(GStrv) ends = g_strsplit(bytes->device, " ", 2);
    if (g_strv_length(ends) != 2 || !g_str_equal(wait->name, NP_READING_WAITED))
        return;
    np_job_transfer transfer = {port_named(ports, ends[0]), port_named(ports, ends[1]),
                                bytes->value, wait->value};
    uint32_t rails = window->fabric->rail_count;
    if (transfer.from != NP_NONE && transfer.to != NP_NONE &&
        transfer.from / rails != transfer.to / rails)
        g_array_append_val(window->transfers, transfer);
}

/* Beside a job over RDMA there are its rendezvous and its storage, whose waits tell nothing. */
bool np_job_window_is_tcp(const np_job_window *window)
{
    double by_tcp = 0, sent = 0;
    for (guint i = 0; i < window->transfers->len; i++)
        by_tcp += g_array_index(window->transfers, np_job_transfer, i).bytes;
    for (size_t port = 0; port < np_fabric_uplink(window->fabric, 0); port++)
        sent += fmax(window->bytes[2 * port + NP_UP], 0);
    return window->transfers->len > 0 && (sent < BUSY_BYTES || by_tcp >= LEAST_TCP_SHARE * sent);
}

static double *unknowns(size_t count)
{
    double *values = g_new(double, count);
    for (size_t i = 0; i < count; i++)
        values[i] = NAN;
    return values;
}

np_job_window np_job_window_read(const np_snapshot *snapshot, const np_run *run)
{
    size_t ways = 2 * (size_t)np_fabric_uplink(snapshot->fabric, 0);
    np_job_window window = {snapshot->fabric,
                            0,
                            g_new0(bool, snapshot->hosts->len),
                            unknowns(ways),
                            unknowns(ways),
                            g_array_new(false, false, sizeof(np_job_transfer))};
    for (np_sign sign = 0; sign < NP_SIGNS; sign++)
        window.signs[sign] = unknowns(ways / 2);
    g_autoptr(GHashTable) ports = index_ports(snapshot);
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autofree uint32_t *hosts = np_snapshot_map_hosts(snapshot, run);
    for (guint i = 0; i < run->readings->len; i++) {
        const np_reading *reading = &g_array_index(run->readings, np_reading, i);
        if (hosts[reading->host] == NP_NONE)
            continue;
        if (g_str_equal(reading->name, NP_READING_WATCHED)) {
            window.answered[hosts[reading->host]] = true;
            window.seconds = fmax(window.seconds, reading->value);
        }
        if (reading->device == NULL)
            continue;
        if (g_str_equal(reading->name, NP_READING_DELIVERED) && i + 1 < run->readings->len)
            read_transfer(&window, ports, reading, reading + 1);
        else
            read_port(&window, ports, seen, hosts[reading->host], reading);
    }
    return window;
}

void np_job_window_clear(np_job_window *window)
{
    g_free(window->answered);
    g_free(window->bytes);
    g_free(window->peak_gbit);
    for (np_sign sign = 0; sign < NP_SIGNS; sign++)
        g_free(window->signs[sign]);
    g_clear_pointer(&window->transfers, g_array_unref);
}

bool np_job_window_mark_busy(const np_job_window *window, np_guard *guard)
{
    uint32_t rails = window->fabric->rail_count;
    bool moved = false;
    for (uint32_t way = 0; way < 2 * np_fabric_uplink(window->fabric, 0); way++)
        moved |= window->bytes[way] >= BUSY_BYTES;
    for (bool spread = true; spread;) {
        spread = false;
        for (guint i = 0; i < window->transfers->len; i++) {
            const np_job_transfer *one = &g_array_index(window->transfers, np_job_transfer, i);
            char **from = &guard->busy[one->from / rails], **to = &guard->busy[one->to / rails];
            if ((*from == NULL) == (*to == NULL))
                continue;
            *(*from == NULL ? from : to) = g_strdup("it has a job's connection to a busy host");
            spread = true;
        }
    }
    return moved;
}

np_job_verdict np_job_verdict_new(const np_fabric *fabric)
{
    size_t links = np_fabric_link_count(fabric);
    return (np_job_verdict){g_new0(bool, links),
                            g_new0(double, links),
                            unknowns(2 * links),
                            g_array_new(false, false, sizeof(np_job_transfer)),
                            1,
                            g_new0(unsigned, links)};
}

void np_job_verdict_clear(np_job_verdict *verdict)
{
    g_free(verdict->cleared);
    g_free(verdict->confidence);
    g_free(verdict->gbit);
    g_free(verdict->signs);
    g_clear_pointer(&verdict->slow_pairs, g_array_unref);
}

void np_job_window_judge(const np_job_window *window, const double *capacity, double tolerance,
                         np_job_verdict *verdict)
{
    np_judge_peaks(window, capacity, tolerance, verdict);
    if (np_job_window_is_tcp(window))
        np_judge_waits(window, capacity, tolerance, verdict);
    np_judge_signs(window, verdict);
}
