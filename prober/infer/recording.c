#include "prober/infer/recording.h"

#include "base/pair_map.h"
#include <math.h>
#include <string.h>

#define MAX_ROUNDS (1 << 22)

static void clear_round(void *data)
{
    np_recorded_round *round = data;
    g_free(round->flows);
    g_free(round->pings);
}

np_recording *np_recording_new(const char *engine, const char *transport, uint32_t host_count,
                               uint32_t rail_count)
{
    np_recording *recording = g_new(np_recording, 1);
    *recording = (np_recording){g_strdup(engine),
                                g_strdup(transport),
                                host_count,
                                rail_count,
                                .lost = g_new0(bool, host_count + 1),
                                .rounds = g_array_new(false, false, sizeof(np_recorded_round))};
    g_array_set_clear_func(recording->rounds, clear_round);
    return recording;
}

void np_recording_free(np_recording *recording)
{
    if (recording == NULL)
        return;
    g_free(recording->engine);
    g_free(recording->transport);
    g_free(recording->lost);
    g_array_unref(recording->rounds);
    g_free(recording);
}

/* Flows and pings both begin with their two ports. */
static int by_ports(const void *first, const void *second)
{
    const uint32_t *a = first;
    const uint32_t *b = second;
    uint32_t at = a[0] == b[0];
    return (a[at] > b[at]) - (a[at] < b[at]);
}

/* One order, whatever order a store gives them back in, so that sums round the same way. */
void np_recording_add(np_recording *recording, np_recorded_round round)
{
    round.flows = round.flows ?: g_new(np_recorded_flow, 1);
    round.pings = round.pings ?: g_new(np_recorded_ping, 1);
    qsort(round.flows, round.flow_count, sizeof *round.flows, by_ports);
    qsort(round.pings, round.ping_count, sizeof *round.pings, by_ports);
    g_array_append_val(recording->rounds, round);
}

typedef struct {
    np_run *run;
    const np_recording *recording;
    np_pair_map series; /* by rails, and by the rest of the method: the place in the run, from 1 */
} writer;

static void add_sample(writer *self, np_method method, np_sample sample)
{
    uint32_t rails = self->recording->rail_count;
    method.from_rail = sample.from % rails;
    method.to_rail = sample.to % rails;
    method.gpus = self->recording->gpus;
    sample.from /= rails;
    sample.to /= rails;
    float *place = np_pair_map_at(&self->series, method.from_rail * rails + method.to_rail,
                                  method.streams << 4 | method.metric << 1 | method.loaded);
    if (*place == 0) {
        np_run_series(self->run, &method);
        *place = (float)self->run->series->len;
    }
    np_series_add(self->run->series->pdata[(guint)*place - 1], sample);
}

static void add_flow(writer *self, const np_recorded_flow *flow, uint32_t number, bool alone)
{
    np_method method = {NP_BANDWIDTH, .loaded = !alone, .streams = flow->streams};
    add_sample(self, method,
               (np_sample){flow->from, flow->to, flow->gbit, flow->spread, number, flow->flags});
    method.metric = NP_RETRANSMITS;
    if (alone && flow->retransmits >= 0)
        add_sample(self, method, (np_sample){flow->from, flow->to, flow->retransmits, 0, number});
}

static void add_ping(writer *self, const np_recorded_ping *ping, uint32_t number, bool loaded)
{
    const np_metric metrics[] = {NP_LATENCY, NP_LATENCY_MIN, NP_LATENCY_P95, NP_LATENCY_P99};
    const float values[] = {ping->p50_us, ping->min_us, ping->p95_us, ping->p99_us};
    bool lost = isnan(ping->p50_us);
    for (size_t i = 0; i < (lost ? 1 : G_N_ELEMENTS(metrics)); i++)
        add_sample(self, (np_method){metrics[i], loaded},
                   (np_sample){ping->from, ping->to, values[i], 0, number,
                               lost ? NP_SAMPLE_UNREACHABLE : 0});
}

static void set_number(np_run *run, const char *fact, uint64_t number)
{
    g_autofree char *text = g_strdup_printf("%" G_GUINT64_FORMAT, number);
    np_pairs_set(&run->facts, fact, text);
}

static void add_facts(np_run *run, const np_recording *recording)
{
    g_autoptr(GString) kinds = g_string_new(NULL);
    g_autoptr(GString) depths = g_string_new(NULL);
    g_autoptr(GString) lost = g_string_new(NULL);
    for (uint32_t r = 0; r < recording->rounds->len; r++) {
        g_string_append_c(kinds, (char)np_recording_round(recording, r)->kind);
        g_string_append_printf(depths, "%x", np_recording_round(recording, r)->depth);
    }
    for (uint32_t host = 0; host < recording->host_count; host++)
        if (recording->lost[host])
            g_string_append_printf(lost, lost->len > 0 ? " %u" : "%u", host);
    np_pairs_set(&run->facts, NP_ROUNDS_FACT, kinds->str);
    np_pairs_set(&run->facts, "depths", depths->str);
    np_pairs_set(&run->facts, "lost", lost->str);
    np_pairs_set(&run->facts, "netplace", NP_VERSION);
    set_number(run, "rails", recording->rail_count);
    set_number(run, "streams", recording->streams);
    set_number(run, "seed", recording->seed);
    set_number(run, "cut-short", recording->cut_short);
}

np_run *np_recording_to_run(const np_recording *recording, const np_snapshot *hosts,
                            const bool *alone)
{
    np_run *run =
        np_run_new(NP_RUN_PROBE, recording->engine, recording->transport, recording->started);
    for (uint32_t host = 0; host < hosts->hosts->len; host++)
        np_run_add_host(run, np_snapshot_host(hosts, host)->name,
                        np_snapshot_host(hosts, host)->identity);
    writer self = {run, recording};
    for (uint32_t r = 0; r < recording->rounds->len; r++) {
        EACH_FLOW (flow, np_recording_round(recording, r))
            add_flow(&self, flow, r + 1, alone != NULL && *alone++);
        EACH_PING (ping, np_recording_round(recording, r))
            add_ping(&self, ping, r + 1, np_recording_round(recording, r)->kind != NP_ROUND_IDLE);
    }
    np_pair_map_clear(&self.series);
    add_facts(run, recording);
    return run;
}

static uint64_t number_of(const np_run *run, const char *fact)
{
    return g_ascii_strtoull(np_pairs_get(&run->facts, fact) ?: "0", NULL, 10);
}

typedef struct {
    uint32_t from, to, round;
    const np_method *method;
    const np_sample *sample;
} entry;

static int by_round_and_ports(const void *first, const void *second)
{
    const entry *a = first;
    const entry *b = second;
    return a->round != b->round ? (int)a->round - (int)b->round : by_ports(a, b);
}

/* The samples that belong to a round, between ports that are still there. */
static GArray *list_samples(const np_run *run, const uint32_t *host, uint32_t rails, size_t rounds)
{
    GArray *entries = g_array_new(false, false, sizeof(entry));
    for (guint s = 0; s < run->series->len; s++) {
        const np_series *series = run->series->pdata[s];
        const np_method *method = &series->method;
        for (guint i = 0; i < series->samples->len; i++) {
            const np_sample *sample = &g_array_index(series->samples, np_sample, i);
            entry one = {host[sample->from] * rails + method->from_rail,
                         host[sample->to] * rails + method->to_rail, sample->round - 1, method,
                         sample};
            if (host[sample->from] != NP_NONE && host[sample->to] != NP_NONE &&
                sample->from != sample->to && one.round < rounds &&
                MAX(method->from_rail, method->to_rail) < rails)
                g_array_append_val(entries, one);
        }
    }
    g_array_sort(entries, by_round_and_ports);
    return entries;
}

/* Joins the samples of one pair in one round, and returns the first entry after them. */
static const entry *read_pair(const entry *first, const entry *end, GArray *flows, GArray *pings)
{
    float values[NP_RETRANSMITS + 1] = {NAN, NAN, NAN, NAN, NAN, NAN};
    const entry *rate = NULL;
    bool pinged = false;
    const entry *at = first;
    for (; at < end && by_round_and_ports(at, first) == 0; at++) {
        values[at->method->metric] = at->sample->value;
        rate = at->method->metric == NP_BANDWIDTH ? at : rate;
        pinged |= at->method->metric == NP_LATENCY;
    }
    if (rate != NULL) {
        np_recorded_flow flow = {first->from,           first->to,
                                 rate->method->streams, values[NP_BANDWIDTH],
                                 rate->sample->spread,  values[NP_RETRANSMITS],
                                 rate->sample->flags};
        g_array_append_val(flows, flow);
    }
    np_recorded_ping ping = {first->from,
                             first->to,
                             values[NP_LATENCY_MIN],
                             values[NP_LATENCY],
                             values[NP_LATENCY_P95],
                             values[NP_LATENCY_P99]};
    g_array_append_vals(pings, &ping, pinged);
    return at;
}

static void read_rounds(np_recording *recording, const np_run *run, const uint32_t *host)
{
    const char *kinds = np_pairs_get(&run->facts, NP_ROUNDS_FACT);
    const char *depths = np_pairs_get(&run->facts, "depths") ?: "";
    size_t count = strlen(kinds);
    size_t depth_count = strlen(depths);
    g_autoptr(GArray) entries = list_samples(run, host, recording->rail_count, count);
    guint next = 0;
    for (uint32_t r = 0; r < count; r++) {
        GArray *flows = g_array_new(false, false, sizeof(np_recorded_flow));
        GArray *pings = g_array_new(false, false, sizeof(np_recorded_ping));
        const entry *all = (const entry *)entries->data;
        while (next < entries->len && all[next].round == r)
            next = (guint)(read_pair(all + next, all + entries->len, flows, pings) - all);
        np_recorded_round round = {(np_round_kind)kinds[r],
                                   r < depth_count ? MAX(g_ascii_xdigit_value(depths[r]), 0) : 0,
                                   flows->len, pings->len};
        round.flows = (np_recorded_flow *)g_array_free(flows, false);
        round.pings = (np_recorded_ping *)g_array_free(pings, false);
        np_recording_add(recording, round);
    }
}

np_status np_recording_from_run(const np_run *run, const np_snapshot *hosts, np_recording **out,
                                np_error *err)
{
    const char *kinds = np_pairs_get(&run->facts, NP_ROUNDS_FACT);
    uint64_t rails = number_of(run, "rails");
    if (run->kind != NP_RUN_PROBE || kinds == NULL || rails == 0)
        return np_error_set(err, NP_EINVAL,
                            "the run is no recording: it was imported, or made by a netplace that "
                            "did not keep its rounds");
    if (rails > NP_MAX_RAILS || strlen(kinds) > MAX_ROUNDS)
        return np_error_set(err, NP_ETOOBIG, "a recording has at most %d rails and %d rounds",
                            NP_MAX_RAILS, MAX_ROUNDS);
    np_recording *recording =
        np_recording_new(run->engine, run->transport, hosts->hosts->len, (uint32_t)rails);
    recording->streams = (uint32_t)number_of(run, "streams");
    recording->seed = number_of(run, "seed");
    recording->cut_short = number_of(run, "cut-short") != 0;
    recording->started = run->started;
    g_autofree uint32_t *host = np_snapshot_map_hosts(hosts, run);
    g_auto(GStrv) lost = g_strsplit(np_pairs_get(&run->facts, "lost") ?: "", " ", -1);
    for (char **word = lost; *word != NULL; word++) {
        uint64_t index = g_ascii_strtoull(*word, NULL, 10);
        if (index < run->hosts->len && host[index] != NP_NONE)
            recording->lost[host[index]] = true;
    }
    read_rounds(recording, run, host);
    *out = recording;
    return NP_OK;
}
