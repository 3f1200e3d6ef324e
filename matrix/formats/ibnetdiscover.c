/* The output of ibnetdiscover. Only the switches' records are read, since they have every cable:
 *
 *     Switch 41 "S-0c42a1030055aa10"      # "MF0;leaf1:MQM8700/U1" enhanced port 0 lid 5 lmc 0
 *     [1] "H-0c42a10300aa0001"[1](c42a10300aa0001)   # "gpu01 mlx5_0" lid 7 4xHDR
 *     [21] "S-0c42a1030055bb20"[3]                   # "MF0;spine1:MQM8700/U1" lid 2 4xHDR
 *
 * An adapter's description is its host and its device. Rails are the devices that most GPU hosts
 * have. Each subnet needs a file of its own, and they are read together. */
#include "base/hostlist.h"
#include "base/statistics.h"
#include "base/text.h"
#include "matrix/formats/clos.h"
#include "matrix/formats/formats.h"
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define SWITCH_LINE "^\\s*Switch\\s+\\d+\\s+\"(S-\\w{1,32})\"(?:\\s*#\\s*\"(.*)\")?"
#define PORT_LINE                                                                                  \
    "^\\s*\\[(\\d+)\\][^\"]*\"([SHR]-\\w{1,32})\"\\[(\\d+)\\][^#]*(?:#\\s*\"(.*)\"(?: lid "        \
    "\\d+)?(?: (\\d+)x(\\w+))?)?"
#define OTHER_LISTING                                                                              \
    "^(?:CA|SW) +\\d+ +\\d+ 0x\\w{16} |^Switch:? 0x\\w{16} " /* -p; iblinkinfo                     \
                                                              */

enum { MAX_CABLES = 1 << 22, MOST_NOTED = 10 };

typedef struct {
    uint32_t host, at; /* `at` is the switch */
    unsigned port;     /* the switch's */
    char *device;      /* with its own port after it, unless that is 1 */
    double gbit;
    uint32_t rail; /* NP_NONE if it is none */
} adapter;

typedef struct {
    GHashTable *numbers; /* of the switches, by GUID */
    GHashTable *seen;    /* the cables' ends, as GUID[PORT] */
    GHashTable *names;   /* of the switches */
    GArray *switches, *cables, *adapters;
    uint32_t unnamed;
} subnets;

static void clear_switch(void *element)
{
    g_free(((np_clos_switch *)element)->name);
}

static void clear_adapter(void *element)
{
    g_free(((adapter *)element)->device);
}

static subnets *subnets_new(void)
{
    subnets *self = g_new(subnets, 1);
    *self = (subnets){g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
                      g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
                      g_hash_table_new(g_str_hash, g_str_equal),
                      g_array_new(false, false, sizeof(np_clos_switch)),
                      g_array_new(false, false, sizeof(np_clos_cable)),
                      g_array_new(false, false, sizeof(adapter))};
    g_array_set_clear_func(self->switches, clear_switch);
    g_array_set_clear_func(self->adapters, clear_adapter);
    return self;
}

static void subnets_free(void *state)
{
    subnets *self = state;
    g_hash_table_unref(self->numbers);
    g_hash_table_unref(self->seen);
    g_hash_table_unref(self->names);
    g_array_unref(self->switches);
    g_array_unref(self->cables);
    g_array_unref(self->adapters);
    g_free(self);
}

static bool recognises(const np_source *source)
{
    return source->json == NULL && np_source_has(source, SWITCH_LINE "|" OTHER_LISTING);
}

/* What a lane carries after its line code, in Gbit/s. */
static double link_gbit(const char *lanes, const char *speed)
{
    static const struct {
        const char *name;
        double gbit;
    } speeds[] = {{"SDR", 2},  {"DDR", 4},  {"QDR", 8},   {"FDR10", 10}, {"FDR", 13.64},
                  {"EDR", 25}, {"HDR", 50}, {"NDR", 100}, {"XDR", 200}};
    double width = g_ascii_strtod(lanes, NULL);
    for (size_t i = 0; width >= 1 && width <= 12 && i < G_N_ELEMENTS(speeds); i++)
        if (strcmp(speed, speeds[i].name) == 0)
            return width * speeds[i].gbit;
    return NAN;
}

/* Devices that nobody has named describe themselves by their maker. */
static bool is_factory_name(const char *description)
{
    return *description == '\0' || *description == ' ' ||
           g_str_has_prefix(description, "localhost") ||
           g_regex_match_simple("Mellanox|Technologies|QLogic|NVIDIA ", description, G_REGEX_RAW,
                                0);
}

/* "MF0;leaf1:MQM8700/U1" is leaf1, and a director's "MF0;core:MCS8500/L01/U1" is core-L01. */
static char *switch_name(const char *description)
{
    g_autoptr(GRegex) managed =
        g_regex_new("^MF0;([^:]+):[^/]*(?:(/[LS]\\d+))?", G_REGEX_RAW, 0, NULL);
    g_auto(GStrv) parts = np_line_match(managed, description);
    char *name = parts != NULL ? g_strconcat(parts[1], parts[2], NULL) : g_strdup(description);
    name[MIN(strlen(name), 64)] = '\0';
    return g_strcanon(name, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "-_.", '-');
}

static uint32_t find_switch(subnets *self, const char *guid, const char *description)
{
    void *known = NULL;
    if (g_hash_table_lookup_extended(self->numbers, guid, NULL, &known))
        return GPOINTER_TO_UINT(known);
    np_clos_switch added = {switch_name(description)};
    if (is_factory_name(description) || g_str_has_prefix(added.name, "S-") ||
        g_hash_table_contains(self->names, added.name)) {
        g_free(added.name);
        added.name = g_strdup(guid);
    }
    g_hash_table_add(self->names, added.name);
    g_hash_table_insert(self->numbers, g_strdup(guid), GUINT_TO_POINTER(self->switches->len));
    g_array_append_val(self->switches, added);
    return self->switches->len - 1;
}

static np_status add_adapter(np_import *import, adapter added, const char *description,
                             const char *own_port, np_error *err)
{
    subnets *self = import->state;
    if (strstr(description, "Aggregation Node") != NULL)
        return NP_OK; /* the switch's own engine for SHARP */
    g_array_index(self->switches, np_clos_switch, added.at).adapters++;
    g_auto(GStrv) words = g_strsplit(description, " ", 2);
    if (is_factory_name(description) || np_host_name_check(words[0], err) != NP_OK) {
        self->unnamed++;
        return NP_OK;
    }
    NP_TRY(np_import_add_host(import, words[0], &added.host, err));
    bool is_first = strcmp(own_port, "1") == 0;
    added.device = g_strconcat(words[1] ?: "", is_first ? NULL : ":", own_port, NULL);
    g_array_append_val(self->adapters, added);
    return NP_OK;
}

/* `line` holds the groups of PORT_LINE. */
static np_status read_port(np_import *import, const char *guid, char **line, np_error *err)
{
    enum { PORT = 1, PEER, PEER_PORT, DESCRIPTION, LANES, SPEED };
    subnets *self = import->state;
    if (!g_hash_table_add(self->seen, g_strdup_printf("%s[%s]", guid, line[PORT])))
        return NP_OK;
    if (g_hash_table_size(self->seen) > MAX_CABLES)
        return np_error_set(err, NP_ETOOBIG, "more than %d ports", MAX_CABLES);
    guint groups = g_strv_length(line);
    const char *description = groups > DESCRIPTION ? line[DESCRIPTION] : "";
    double gbit = groups > SPEED ? link_gbit(line[LANES], line[SPEED]) : NAN;
    uint32_t at = find_switch(self, guid, "");
    if (*line[PEER] == 'H')
        return add_adapter(import,
                           (adapter){.at = at, .port = strtoul(line[PORT], NULL, 10), .gbit = gbit},
                           description, line[PEER_PORT], err);
    if (*line[PEER] == 'S') {
        g_hash_table_add(self->seen, g_strdup_printf("%s[%s]", line[PEER], line[PEER_PORT]));
        np_clos_cable cable = {{at, find_switch(self, line[PEER], description)}, gbit};
        g_array_append_val(self->cables, cable);
    }
    return NP_OK;
}

static np_status read_subnet(np_import *import, const np_source *source, np_error *err)
{
    if (!np_source_has(source, SWITCH_LINE))
        return np_error_set(err, NP_ENOTFOUND,
                            "a list of InfiniBand ports, as from iblinkinfo or ibnetdiscover -p; "
                            "give what ibnetdiscover prints with no options");
    if (import->state == NULL)
        import->state = subnets_new();
    g_autoptr(GRegex) switch_line = g_regex_new(SWITCH_LINE, G_REGEX_RAW, 0, NULL);
    g_autoptr(GRegex) port_line = g_regex_new(PORT_LINE, G_REGEX_RAW, 0, NULL);
    g_auto(GStrv) record = NULL; /* the groups of the switch whose ports follow */
    for (np_lines lines = {source->text}; *lines.rest != '\0';) {
        g_autofree char *line = g_strchug(np_lines_next(&lines));
        if (*line == '[' && record != NULL) {
            g_auto(GStrv) port = np_line_match(port_line, line);
            if (port == NULL)
                return np_error_set(err, NP_EINVAL,
                                    "line %zu: not a port as ibnetdiscover prints it",
                                    lines.number);
            if (read_port(import, record[1], port, err) != NP_OK)
                return np_error_prefix(err, "line %zu", lines.number);
        } else if (g_ascii_isalpha(*line)) {
            g_strfreev(record);
            record = np_line_match(switch_line, line);
            if (record != NULL)
                find_switch(import->state, record[1], record[2] ?: "");
        }
    }
    return NP_OK;
}

static int by_host_and_device(const void *a, const void *b)
{
    const adapter *left = a;
    const adapter *right = b;
    if (left->host != right->host)
        return left->host < right->host ? -1 : 1;
    return np_text_order_natural(&left->device, &right->device);
}

/* One host's adapters. */
typedef struct {
    adapter *first;
    uint32_t count;
} host_adapters;

/* The set of devices that accounts for the most ports, so that GPU hosts outvote storage. */
static host_adapters find_usual(const host_adapters *hosts, uint32_t count)
{
    g_autoptr(GHashTable) votes = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    host_adapters usual = hosts[0];
    guint most = 0;
    for (uint32_t host = 0; host < count; host++) {
        GString *devices = g_string_new(NULL);
        for (uint32_t i = 0; i < hosts[host].count; i++)
            g_string_append_printf(devices, "%s\n", hosts[host].first[i].device);
        guint ports =
            GPOINTER_TO_UINT(g_hash_table_lookup(votes, devices->str)) + hosts[host].count;
        g_hash_table_insert(votes, g_string_free(devices, false), GUINT_TO_POINTER(ports));
        if (ports > most) {
            most = ports;
            usual = hosts[host];
        }
    }
    return usual;
}

/* By their names if all of the rails that it can fill have the usual ones, so that a dead port
 * shifts no other; or else in order. Returns how many rails it has. */
static uint32_t number_rails(host_adapters own, host_adapters usual)
{
    uint32_t named = 0;
    uint32_t rail = 0;
    for (adapter *at = own.first; at < own.first + own.count; at++) {
        while (rail < usual.count &&
               np_text_order_natural(&usual.first[rail].device, &at->device) < 0)
            rail++;
        bool matches = rail < usual.count && strcmp(usual.first[rail].device, at->device) == 0;
        at->rail = matches ? rail++ : NP_NONE;
        named += matches;
    }
    uint32_t rails = MIN(own.count, usual.count);
    for (uint32_t i = 0; named < rails && i < own.count; i++)
        own.first[i].rail = i < rails ? i : NP_NONE;
    return rails;
}

/* Marks hosts that have fewer rails than is usual, or a link that came up slower. */
static void judge_host(np_host *host, host_adapters own, uint32_t rails, uint32_t usual_rails,
                       const double *usual_gbit)
{
    g_autofree char *reason = NULL;
    if (rails < usual_rails)
        reason =
            g_strdup_printf("ibnetdiscover finds %u of the usual %u ports", rails, usual_rails);
    for (const adapter *at = own.first; reason == NULL && at < own.first + own.count; at++)
        if (at->rail != NP_NONE && at->gbit < usual_gbit[at->rail])
            reason = g_strdup_printf("ibnetdiscover finds rail %u at %s, where %s is usual",
                                     at->rail, np_quantity(at->gbit, NP_RATE).text,
                                     np_quantity(usual_gbit[at->rail], NP_RATE).text);
    if (reason != NULL)
        np_host_set_health(host, NP_SLOW, reason);
}

static np_status find_rails(np_snapshot *snapshot, GArray *adapters, np_error *err)
{
    g_array_sort(adapters, by_host_and_device);
    adapter *all = (adapter *)adapters->data;
    uint32_t count = snapshot->hosts->len;
    g_autofree host_adapters *hosts = g_new0(host_adapters, count);
    for (guint i = adapters->len; i-- > 0;)
        hosts[all[i].host] = (host_adapters){&all[i], hosts[all[i].host].count + 1};
    host_adapters usual = find_usual(hosts, count);
    if (usual.count > NP_MAX_RAILS)
        return np_error_set(err, NP_ETOOBIG, "more than %d rails", NP_MAX_RAILS);
    g_autofree uint32_t *rails = g_new(uint32_t, count);
    for (uint32_t host = 0; host < count; host++)
        rails[host] = number_rails(hosts[host], usual);
    double usual_gbit[NP_MAX_RAILS];
    g_autofree double *rates = g_new(double, adapters->len);
    for (uint32_t rail = 0; rail < usual.count; rail++) {
        size_t known = 0;
        for (guint i = 0; i < adapters->len; i++)
            if (all[i].rail == rail && !isnan(all[i].gbit))
                rates[known++] = all[i].gbit;
        usual_gbit[rail] = np_median(rates, known);
    }
    for (uint32_t host = 0; host < count; host++)
        judge_host(np_snapshot_host(snapshot, host), hosts[host], rails[host], usual.count,
                   usual_gbit);
    return NP_OK;
}

/* In a rail-optimised fabric each leaf serves one rail, so the odd port out is miscabled. */
static void note_miscabled(np_snapshot *snapshot, const subnets *self)
{
    g_autofree uint32_t *ports = g_new0(uint32_t, (size_t)self->switches->len * NP_MAX_RAILS);
    const adapter *all = (const adapter *)self->adapters->data;
    for (guint i = 0; i < self->adapters->len; i++)
        if (all[i].rail != NP_NONE && np_snapshot_host(snapshot, all[i].host)->health == NP_HEALTHY)
            ports[all[i].at * NP_MAX_RAILS + all[i].rail]++;
    for (guint i = 0, noted = 0; i < self->adapters->len && noted < MOST_NOTED; i++) {
        const uint32_t *on_leaf = &ports[(size_t)all[i].at * NP_MAX_RAILS];
        uint32_t usual = 0;
        uint32_t total = 0;
        for (uint32_t rail = 0; rail < NP_MAX_RAILS; rail++) {
            total += on_leaf[rail];
            usual = on_leaf[rail] > on_leaf[usual] ? rail : usual;
        }
        const np_host *host = np_snapshot_host(snapshot, all[i].host);
        if (all[i].rail == NP_NONE || all[i].rail == usual || host->health != NP_HEALTHY ||
            4 * on_leaf[usual] < 3 * total)
            continue;
        np_snapshot_note(snapshot,
                         "%s %s is rail %u, but is cabled to port %u of %s, which serves rail %u.",
                         host->name, all[i].device, all[i].rail, all[i].port,
                         g_array_index(self->switches, np_clos_switch, all[i].at).name, usual);
        noted++;
    }
}

static np_status finish(np_import *import, np_error *err)
{
    subnets *self = import->state;
    if (self->unnamed > 0)
        np_snapshot_note(
            import->snapshot,
            "ibnetdiscover gives no host for %u adapters, which are left out. Run rdma-ndd "
            "on the hosts, or give ibnetdiscover a --node-name-map.",
            self->unnamed);
    if (self->adapters->len == 0)
        return NP_OK;
    NP_TRY(find_rails(import->snapshot, self->adapters, err));
    note_miscabled(import->snapshot, self);
    g_autoptr(GPtrArray) parents = NULL;
    NP_TRY(np_clos_fold(self->switches, self->cables, import->wiring, &parents, err));
    for (guint i = 0; i < self->adapters->len; i++) {
        const adapter *at = &g_array_index(self->adapters, adapter, i);
        np_link link =
            isnan(at->gbit) ? np_link_unstated() : np_link_to(NP_NONE, at->gbit, NP_LINK_DECLARED);
        link.members = 1;
        if (at->rail != NP_NONE)
            NP_TRY(np_wiring_add_port(import->wiring, at->host, at->rail, parents->pdata[at->at],
                                      link, err));
    }
    return NP_OK;
}

const np_import_format np_format_ibnetdiscover = {
    "ibnetdiscover", recognises,       read_subnet,
    .gathers = true, .finish = finish, .free_state = subnets_free,
};
