/* A fault is what a diagnosis blames, which stands out from its peers, or what a check alarms on,
 * which has fallen below its own baseline. Only the second shows links that all fall together. */
#include "report/faults.h"

#include "base/statistics.h"
#include "matrix/history/baseline.h"
#include "matrix/history/match.h"
#include "matrix/outliers.h"
#include <math.h>
#include <string.h>

/* A matrix of noise has millions of slow pairs. The worst are taken up, and then followed for as
 * long as they are among those that np_slow_pairs ranks. */
enum { NEW_PAIRS = 100, RANKED_PAIRS = 10000 };

typedef struct {
    np_fault_log *log;
    const np_matrix *matrix;
    const np_snapshot *snapshot;
    np_moment now, before;
    GPtrArray *below; /* np_hosts_below; NULL without a fabric, like the levels */
    uint32_t *levels;
} review;

static void fault_clear(np_fault *fault)
{
    g_free(fault->text);
    g_free(fault->group);
    g_clear_pointer(&fault->hosts, g_ptr_array_unref);
}

static void fault_free(void *fault)
{
    fault_clear(fault);
    g_free(fault);
}

static void line_free(void *element)
{
    np_trend_line *line = element;
    g_free(line->chart);
    g_free(line->name);
    g_array_unref(line->values);
    g_free(line);
}

np_fault_log *np_fault_log_new(const char *host)
{
    np_fault_log *log = g_new(np_fault_log, 1);
    *log = (np_fault_log){
        g_array_new(false, false, sizeof(np_moment)), g_ptr_array_new_with_free_func(fault_free),
        g_ptr_array_new_with_free_func(line_free),
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL), .host = g_strdup(host)};
    return log;
}

void np_fault_log_free(np_fault_log *log)
{
    if (log == NULL)
        return;
    g_array_unref(log->moments);
    g_ptr_array_unref(log->faults);
    g_ptr_array_unref(log->lines);
    g_hash_table_unref(log->open);
    g_free(log->host);
    g_free(log);
}

double np_link_known_gbit(const np_link *link)
{
    return link->parent != NP_NONE && link->origin != NP_LINK_ASSUMED
               ? fmin(link->gbit[NP_UP], link->gbit[NP_DOWN])
               : NAN;
}

double np_host_known_gbit(const np_matrix *matrix, uint32_t host)
{
    const np_fabric *fabric = np_matrix_snapshot(matrix)->fabric;
    double gbit = fabric != NULL ? 0 : NAN;
    for (uint32_t rail = 0; fabric != NULL && rail < fabric->rail_count; rail++)
        gbit += np_link_known_gbit(&fabric->ports[np_fabric_port(fabric, host, rail)]);
    const uint32_t *to = NULL;
    for (size_t i = isnan(gbit) ? np_matrix_sampled(matrix, NP_BANDWIDTH, host, &to) : 0; i-- > 0;)
        gbit = fmax(gbit, np_matrix_cell(matrix, NP_BANDWIDTH, host, to[i]).value);
    return gbit;
}

typedef struct {
    double median, least;
} spread;

/* Of the known values, which it moves to the front. */
static spread spread_of(double *values, size_t count)
{
    size_t known = 0;
    for (size_t i = 0; i < count; i++)
        if (!isnan(values[i]))
            values[known++] = values[i];
    double median = np_median(values, known);
    return (spread){median, known > 0 ? values[0] : NAN};
}

static spread spread_of_level(const np_fabric *fabric, const uint32_t *levels, uint32_t level)
{
    g_autofree double *rates = g_new(double, fabric->switch_count + 1);
    for (uint32_t i = 0; i < fabric->switch_count; i++)
        rates[i] = levels[i] == level ? np_link_known_gbit(&fabric->switches[i].uplink) : NAN;
    return spread_of(rates, fabric->switch_count);
}

GArray *np_weak_uplinks(const np_fabric *fabric)
{
    GArray *weak = g_array_new(false, false, sizeof(np_outlier));
    g_autofree uint32_t *levels = np_fabric_levels(fabric);
    for (uint32_t level = 1; level < NP_MAX_DEPTH; level++) {
        double usual = spread_of_level(fabric, levels, level).median;
        for (uint32_t i = 0; i < fabric->switch_count; i++) {
            const np_link *uplink = &fabric->switches[i].uplink;
            np_outlier found = {i, NP_NONE, np_link_known_gbit(uplink), usual};
            if (levels[i] == level && uplink->origin != NP_LINK_AT_LEAST &&
                found.value < NP_SLOW_SHARE * usual)
                g_array_append_val(weak, found);
        }
    }
    return weak;
}

/* Takes `key` and the fault's text over. What is said of a thing first in a snapshot stands. */
static void note(review *self, char *key, np_fault found, const char *const *hosts, size_t count)
{
    np_fault_log *log = self->log;
    np_fault *fault = g_hash_table_lookup(log->open, key);
    bool wanted = log->host == NULL;
    for (size_t i = 0; i < count && !wanted; i++)
        wanted = g_ascii_strcasecmp(hosts[i], log->host) == 0;
    if (!wanted || (fault != NULL && fault->seen.snapshot == self->now.snapshot)) {
        fault_clear(&found);
        g_free(key);
        return;
    }
    found.hosts = g_ptr_array_new_with_free_func(g_free);
    for (size_t i = 0; i < count; i++)
        g_ptr_array_add(found.hosts, g_strdup(hosts[i]));
    found.absent = fault != NULL ? fault->absent : self->before;
    found.began = fault != NULL ? fault->began : self->now;
    found.seen = self->now;
    if (fault == NULL) {
        fault = g_new0(np_fault, 1);
        g_ptr_array_add(log->faults, fault);
    }
    fault_clear(fault);
    *fault = found;
    g_hash_table_insert(log->open, key, fault);
}

static void note_host(review *self, uint32_t index, char *text, double gbit, double usual)
{
    const np_host *host = np_snapshot_host(self->snapshot, index);
    note(self, g_strconcat("host\n", host->name, NULL),
         (np_fault){NP_CHANGE_HOST, text, .health = MAX(host->health, NP_SLOW), gbit, usual},
         (const char *const[]){host->name}, 1);
}

/* Each probe names its groups afresh, so one is known by its level and its first port. */
static void note_uplink(review *self, uint32_t group, char *text, double gbit, double usual)
{
    const np_fabric *fabric = self->snapshot->fabric;
    const GPtrArray *names = self->below->pdata[group];
    const char *first = names->len > 0 ? names->pdata[0] : "";
    uint32_t host = np_snapshot_find_host(self->snapshot, first), rail = 0;
    while (host != NP_NONE && rail + 1 < fabric->rail_count &&
           !np_fabric_below(fabric, np_fabric_port(fabric, host, rail), group))
        rail++;
    note(self, g_strdup_printf("uplink\n%u\n%u\n%s", self->levels[group], rail, first),
         (np_fault){NP_CHANGE_UPLINK, text, g_strdup(fabric->switches[group].name),
                    .health = NP_SLOW, gbit, usual},
         (const char *const *)names->pdata, names->len);
}

static void note_marked_hosts(review *self, np_health least)
{
    for (uint32_t i = 0; i < self->snapshot->hosts->len; i++) {
        const np_host *host = np_snapshot_host(self->snapshot, i);
        if (host->health >= least)
            note_host(self, i,
                      g_strdup_printf("%s is %s%s%s", host->name, np_health_names[host->health],
                                      host->health_reason != NULL ? ": " : "",
                                      host->health_reason ?: ""),
                      NAN, NAN);
    }
}

static void note_fallen_links(review *self, const GPtrArray *history)
{
    const np_fabric *fabric = self->snapshot->fabric;
    g_autofree double *baseline = np_baseline_rates(self->snapshot, history, 1 - NP_SLOW_SHARE);
    g_autoptr(GArray) changes = np_changes_new();
    uint32_t ports = np_fabric_uplink(fabric, 0);
    for (uint32_t link = 0; link < np_fabric_link_count(fabric); link++) {
        const np_link *now = np_fabric_link(fabric, link);
        const double *usual = &baseline[2 * (size_t)link];
        if (now->origin != NP_LINK_MEASURED ||
            !(fmin(now->gbit[NP_UP] / usual[NP_UP], now->gbit[NP_DOWN] / usual[NP_DOWN]) <
              NP_SLOW_SHARE))
            continue;
        np_changes_add_link(changes, self->snapshot, self->below, link, usual, now->gbit);
        const np_change *fall = &g_array_index(changes, np_change, changes->len - 1);
        char *text = g_strdup(fall->text);
        if (link >= ports || fabric->rail_count > 1)
            *text = g_ascii_toupper(*text); /* it starts with no host's name */
        if (link < ports)
            note_host(self, link / fabric->rail_count, text, fall->after, fall->before);
        else
            note_uplink(self, link - ports, text, fall->after, fall->before);
    }
}

static char *against_peers(const char *subject, const char *verb, const np_outlier *found)
{
    return g_strdup_printf("%s %s %s, where %s is usual", subject, verb,
                           np_quantity(found->value, NP_RATE).text,
                           np_quantity(found->usual, NP_RATE).text);
}

static void note_weak_uplinks(review *self)
{
    g_autoptr(GArray) weak = np_weak_uplinks(self->snapshot->fabric);
    for (guint i = 0; i < weak->len; i++) {
        const np_outlier *found = &g_array_index(weak, np_outlier, i);
        g_autofree char *subject =
            g_strconcat("The uplink of ", self->snapshot->fabric->switches[found->from].name, NULL);
        note_uplink(self, found->from, against_peers(subject, "carries", found), found->value,
                    found->usual);
    }
}

char *np_slow_part_name(const np_snapshot *snapshot, const np_outlier *found)
{
    const np_fabric *fabric = snapshot->fabric;
    const char *name = np_snapshot_host(snapshot, found->from)->name;
    uint32_t rails = fabric != NULL ? fabric->rail_count : 1, slow = 0, last = 0;
    for (uint32_t rail = 0; rails > 1 && rail < rails; rail++) {
        const np_link *port = &fabric->ports[np_fabric_port(fabric, found->from, rail)];
        if (np_link_known_gbit(port) < NP_SLOW_SHARE * found->usual) {
            slow++;
            last = rail;
        }
    }
    return slow == 1 ? g_strdup_printf("Rail %u of %s", last, name) : g_strdup(name);
}

static void note_slow_hosts(review *self)
{
    g_autoptr(GArray) slow = np_slow_hosts(self->matrix, NP_BANDWIDTH);
    for (guint i = 0; i < slow->len; i++) {
        const np_outlier *found = &g_array_index(slow, np_outlier, i);
        g_autofree char *subject = np_slow_part_name(self->snapshot, found);
        note_host(self, found->from, against_peers(subject, "gets", found), found->value,
                  found->usual);
    }
}

/* A pair whose value is NaN passes nothing. */
static void note_pair(review *self, const np_outlier *found, size_t rank)
{
    const char *ends[] = {np_snapshot_host(self->snapshot, found->from)->name,
                          np_snapshot_host(self->snapshot, found->to)->name};
    bool turned = strcmp(ends[0], ends[1]) > 0, dead = isnan(found->value);
    g_autofree char *key = g_strjoin("\n", "pair", ends[turned], ends[!turned], NULL);
    if (rank >= NEW_PAIRS && self->log->host == NULL &&
        !g_hash_table_contains(self->log->open, key))
        return;
    self->log->more_pairs--;
    g_autofree char *subject = g_strconcat(ends[0], " to ", ends[1], NULL);
    char *text = dead ? g_strconcat(subject, " gets nothing through", NULL)
                      : against_peers(subject, "gets", found);
    note(self, g_steal_pointer(&key),
         (np_fault){NP_CHANGE_PAIR, text, .health = dead ? NP_UNREACHABLE : NP_SLOW, found->value,
                    found->usual},
         ends, 2);
}

static int compare_hosts(const void *first, const void *second)
{
    uint32_t a = *(const uint32_t *)first, b = *(const uint32_t *)second;
    return (a > b) - (a < b);
}

/* Whether it was sampled, and passed nothing though both hosts answer. */
static bool is_dead(const review *self, uint32_t from, uint32_t to)
{
    if (np_matrix_cell(self->matrix, NP_BANDWIDTH, from, to).origin != NP_CELL_UNREACHABLE ||
        np_snapshot_host(self->snapshot, from)->health == NP_UNREACHABLE ||
        np_snapshot_host(self->snapshot, to)->health == NP_UNREACHABLE)
        return false;
    const uint32_t *receivers = NULL;
    size_t count = np_matrix_sampled(self->matrix, NP_BANDWIDTH, from, &receivers);
    return count > 0 && bsearch(&to, receivers, count, sizeof to, compare_hosts) != NULL;
}

static GArray *dead_pairs(const review *self)
{
    GArray *dead = g_array_new(false, false, sizeof(np_outlier));
    for (uint32_t from = 0; from < self->snapshot->hosts->len; from++) {
        const uint32_t *to = NULL;
        for (size_t i = np_matrix_sampled(self->matrix, NP_BANDWIDTH, from, &to); i-- > 0;) {
            np_outlier pair = {from, to[i], NAN, NAN};
            if (is_dead(self, from, to[i]) && (from < to[i] || !is_dead(self, to[i], from)))
                g_array_append_val(dead, pair);
        }
    }
    return dead;
}

static void note_pairs(review *self)
{
    g_autoptr(GArray) pairs = dead_pairs(self);
    g_autoptr(GArray) slow = np_slow_pairs(self->matrix, NP_BANDWIDTH);
    self->log->more_pairs = (size_t)pairs->len + slow->len;
    g_array_append_vals(pairs, slow->data, MIN(slow->len, RANKED_PAIRS));
    for (guint i = 0; i < MIN(pairs->len, RANKED_PAIRS); i++)
        note_pair(self, &g_array_index(pairs, np_outlier, i), i);
}

static gboolean end_if_unseen(void *key G_GNUC_UNUSED, void *value, void *moment)
{
    np_fault *fault = value;
    const np_moment *now = moment;
    if (fault->seen.snapshot != now->snapshot)
        fault->ended = *now;
    return fault->ended.snapshot != 0;
}

static void pad(const np_fault_log *log, np_trend_line *line)
{
    double unknown = NAN;
    while (line->values->len < log->moments->len)
        g_array_append_val(line->values, unknown);
}

static void plot(np_fault_log *log, np_trend_line like, double value)
{
    if (isnan(value))
        return;
    np_trend_line *line = NULL;
    int after = -1;
    for (guint i = 0; i < log->lines->len; i++) {
        np_trend_line *other = log->lines->pdata[i];
        if (!g_str_equal(other->chart, like.chart))
            continue;
        after = (int)i + 1;
        if (g_str_equal(other->name, like.name))
            line = other;
    }
    if (line == NULL) {
        line = g_new(np_trend_line, 1);
        *line = (np_trend_line){g_strdup(like.chart), g_strdup(like.name), like.metric,
                                like.of_pairs, g_array_new(false, false, sizeof(double))};
        g_ptr_array_insert(log->lines, after, line);
    }
    pad(log, line);
    g_array_index(line->values, double, log->moments->len - 1) = value;
}

static void plot_host(review *self, double median)
{
    const np_fabric *fabric = self->snapshot->fabric;
    uint32_t host = np_snapshot_find_host(self->snapshot, self->log->host);
    if (host != NP_NONE)
        plot(self->log, (np_trend_line){"Its rate", "this host"},
             np_host_known_gbit(self->matrix, host));
    plot(self->log, (np_trend_line){"Its rate", "the median host"}, median);
    uint32_t rails = host != NP_NONE && fabric != NULL ? fabric->rail_count : 0;
    for (uint32_t rail = 0; rails > 1 && rail < rails; rail++) {
        g_autofree char *name = g_strdup_printf("rail %u", rail);
        plot(self->log, (np_trend_line){"Its rails", name},
             np_link_known_gbit(&fabric->ports[np_fabric_port(fabric, host, rail)]));
    }
}

static void plot_pairs(review *self, np_metric metric)
{
    double worst = NAN;
    for (uint32_t from = 0; from < self->snapshot->hosts->len; from++) {
        const uint32_t *to = NULL;
        for (size_t i = np_matrix_sampled(self->matrix, metric, from, &to); i-- > 0;)
            worst = (metric == NP_BANDWIDTH ? fmin : fmax)(
                worst, np_matrix_cell(self->matrix, metric, from, to[i]).value);
    }
    char *chart = metric == NP_BANDWIDTH ? "Lone pairs" : "Round trips";
    plot(self->log, (np_trend_line){chart, "the median pair", metric, true},
         np_usual_cell(self->matrix, metric));
    plot(self->log, (np_trend_line){chart, "the worst pair", metric, true}, worst);
}

static void plot_rates(review *self)
{
    uint32_t count = self->snapshot->hosts->len;
    g_autofree double *rates = g_new(double, count + 1);
    for (uint32_t host = 0; host < count; host++)
        rates[host] = np_host_known_gbit(self->matrix, host);
    spread hosts = spread_of(rates, count);
    if (self->log->host != NULL) {
        plot_host(self, hosts.median);
        return;
    }
    plot(self->log, (np_trend_line){"Hosts", "the median host"}, hosts.median);
    plot(self->log, (np_trend_line){"Hosts", "the slowest host"}, hosts.least);
    for (uint32_t level = 1; self->levels != NULL && level < NP_MAX_DEPTH; level++) {
        spread uplinks = spread_of_level(self->snapshot->fabric, self->levels, level);
        g_autofree char *chart = g_strdup_printf("Uplinks of level %u", level);
        plot(self->log, (np_trend_line){chart, "the median uplink"}, uplinks.median);
        plot(self->log, (np_trend_line){chart, "the slowest uplink"}, uplinks.least);
    }
    plot_pairs(self, NP_BANDWIDTH);
    plot_pairs(self, NP_LATENCY);
}

void np_fault_log_add(np_fault_log *log, const np_matrix *matrix, const GPtrArray *history)
{
    const np_snapshot *snapshot = np_matrix_snapshot(matrix);
    bool wired = np_snapshot_is_wired(snapshot);
    g_autoptr(GPtrArray) below = wired ? np_hosts_below(snapshot) : NULL;
    g_autofree uint32_t *levels = wired ? np_fabric_levels(snapshot->fabric) : NULL;
    review self = {log, matrix, snapshot, {snapshot->id, snapshot->created}, {0}, below, levels};
    if (log->moments->len > 0)
        self.before = g_array_index(log->moments, np_moment, log->moments->len - 1);
    g_array_append_val(log->moments, self.now);

    /* A slow host's mark comes last, since the others have figures. */
    note_marked_hosts(&self, NP_UNHEALTHY);
    if (wired && history->len > 0)
        note_fallen_links(&self, history);
    if (wired)
        note_weak_uplinks(&self);
    note_slow_hosts(&self);
    note_marked_hosts(&self, NP_SLOW);
    note_pairs(&self);
    g_hash_table_foreach_remove(log->open, end_if_unseen, &self.now);

    plot_rates(&self);
    for (guint i = 0; i < log->lines->len; i++)
        pad(log, log->lines->pdata[i]);
}

static int lasting_then_latest(const void *first, const void *second)
{
    const np_fault *a = *(np_fault *const *)first, *b = *(np_fault *const *)second;
    int lasting = (a->ended.snapshot != 0) - (b->ended.snapshot != 0);
    return lasting
               ?: (a->began.snapshot < b->began.snapshot) - (a->began.snapshot > b->began.snapshot);
}

GPtrArray *np_fault_log_sorted(const np_fault_log *log)
{
    GPtrArray *sorted = g_ptr_array_new();
    g_ptr_array_extend(sorted, log->faults, NULL, NULL);
    g_ptr_array_sort(sorted, lasting_then_latest);
    return sorted;
}

char *np_fault_log_summary(const np_fault_log *log)
{
    size_t counts[NP_CHANGE_UPLINK + 1] = {[NP_CHANGE_PAIR] = log->more_pairs};
    for (guint i = 0; i < log->faults->len; i++) {
        const np_fault *fault = log->faults->pdata[i];
        counts[fault->kind] += fault->ended.snapshot == 0;
    }
    GString *text = g_string_new(NULL);
    for (size_t kind = 0; kind < G_N_ELEMENTS(counts); kind++)
        if (counts[kind] > 0)
            g_string_append_printf(text, "%s%zu %s%s", text->len > 0 ? ", " : "", counts[kind],
                                   np_change_kind_names[kind], counts[kind] == 1 ? "" : "s");
    g_string_append(text, text->len > 0 ? " at fault" : "no host or link at fault");
    return g_string_free(text, false);
}

static void describe_moment(cJSON *json, np_moment moment)
{
    cJSON_AddNumberToObject(json, "snapshot", (double)moment.snapshot);
    np_json_add_text(json, "created", np_date(moment.created).text);
}

static void add_moment(cJSON *json, const char *key, np_moment moment)
{
    if (moment.snapshot != 0)
        describe_moment(cJSON_AddObjectToObject(json, key), moment);
}

static void describe_fault(cJSON *json, const np_fault *fault)
{
    np_json_add_text(json, "kind", np_change_kind_names[fault->kind]);
    np_json_add_text(json, "state", np_health_names[fault->health]);
    np_json_add_text(json, "text", fault->text);
    np_json_add_text(json, "group", fault->group);
    np_json_add_texts(json, "hosts", fault->hosts);
    np_json_add_known(json, "share", fault->gbit / fault->usual_gbit);
    add_moment(json, "absent", fault->absent);
    add_moment(json, "began", fault->began);
    add_moment(json, "ended", fault->ended);
}

cJSON *np_fault_log_to_json(const np_fault_log *log)
{
    cJSON *json = cJSON_CreateObject();
    g_autofree char *summary = np_fault_log_summary(log);
    np_json_add_text(json, "summary", summary);
    g_autoptr(GPtrArray) sorted = np_fault_log_sorted(log);
    cJSON *list = cJSON_AddArrayToObject(json, "faults");
    for (guint i = 0; i < sorted->len; i++)
        describe_fault(np_json_append_object(list), sorted->pdata[i]);
    cJSON_AddNumberToObject(json, "more_pairs", (double)log->more_pairs);
    cJSON_AddNumberToObject(json, "skipped", (double)log->skipped);
    list = cJSON_AddArrayToObject(json, "moments");
    for (guint i = 0; i < log->moments->len; i++)
        describe_moment(np_json_append_object(list), g_array_index(log->moments, np_moment, i));
    list = cJSON_AddArrayToObject(json, "lines");
    for (guint i = 0; i < log->lines->len; i++) {
        const np_trend_line *line = log->lines->pdata[i];
        cJSON *item = np_json_append_object(list);
        np_json_add_text(item, "chart", line->chart);
        np_json_add_text(item, "name", line->name);
        np_json_add_text(item, "metric", np_metric_names[line->metric]);
        cJSON_AddItemToObject(
            item, "values",
            cJSON_CreateDoubleArray((const double *)line->values->data, (int)line->values->len));
    }
    return json;
}
