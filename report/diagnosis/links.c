/* The host, pair or uplink to blame. */
#include "base/statistics.h"
#include "base/units.h"
#include "matrix/outliers.h"
#include "matrix/readings.h"
#include "report/diagnosis/layers.h"
#include "report/faults.h"
#include "report/record.h"
#include <math.h>

#define OVERSUBSCRIBED 2.0
#define LAGGING_SHARE 0.9 /* of the median NIC: as far as netplace accept lets one fall short */

static const np_finding_kind bad_host = {
    NP_LAYER_NETWORK, NP_PROBLEM, "host",
    "Leave it out: netplace repair replaces it in a running order."};
static const np_finding_kind lagging_host = {
    NP_LAYER_NETWORK, NP_NOTICE, "lagging-host",
    "A ring runs at its pace. Have netplace accept test it again, or leave it out with --exclude."};
static const np_finding_kind bad_pair = {
    NP_LAYER_NETWORK, NP_PROBLEM, "pair",
    "Keep the two from being neighbours: netplace place does."};
static const np_finding_kind bad_uplink = {
    NP_LAYER_NETWORK, NP_PROBLEM, "uplink",
    "Keep traffic inside that group or away from it, and report the link to your provider."};
static const np_finding_kind thin_uplink = {
    NP_LAYER_NETWORK, NP_NOTICE, "too-little-capacity",
    "Order ranks so that little traffic leaves a group: give netplace place the job's sizes."};
static const np_finding_kind link_errors = {NP_LAYER_NETWORK, NP_PROBLEM, "link-errors",
                                            "Have the cable or the transceiver checked."};

static void blame_hosts(const np_inquiry *inquiry, bool *blamed)
{
    g_autoptr(GArray) slow = np_slow_hosts(inquiry->facts->matrix, NP_BANDWIDTH);
    for (uint32_t i = 0; i < inquiry->snapshot->hosts->len; i++) {
        const np_host *host = np_snapshot_host(inquiry->snapshot, i);
        if (inquiry->involved[i] && host->health != NP_HEALTHY)
            np_findings_add(inquiry->findings, &bad_host, NP_HOSTS(host->name), "%s is %s: %s.",
                            host->name, np_health_names[host->health],
                            host->health_reason ?: "no cause is known");
    }
    for (guint i = 0; i < slow->len; i++) {
        const np_outlier *outlier = &g_array_index(slow, np_outlier, i);
        const np_host *host = np_snapshot_host(inquiry->snapshot, outlier->from);
        g_autofree char *part = np_slow_part_name(inquiry->snapshot, outlier);
        blamed[outlier->from] = true;
        if (inquiry->involved[outlier->from] && host->health == NP_HEALTHY)
            np_findings_add(inquiry->findings, &bad_host, NP_HOSTS(host->name),
                            "%s gets %s at best, where %s is usual.", part,
                            np_quantity(outlier->value, NP_RATE).text,
                            np_quantity(outlier->usual, NP_RATE).text);
    }
}

/* Those that are not slow enough to be left out of placements. */
static void note_lagging_hosts(const np_inquiry *inquiry, const bool *blamed)
{
    uint32_t count = inquiry->snapshot->hosts->len;
    g_autofree double *rates = g_new(double, count + 1);
    size_t known = 0;
    for (uint32_t i = 0; i < count; i++) {
        rates[known] = np_host_known_gbit(inquiry->facts->matrix, i);
        known += !isnan(rates[known]);
    }
    double usual = np_median(rates, known);
    for (uint32_t i = 0; i < count; i++) {
        const np_host *host = np_snapshot_host(inquiry->snapshot, i);
        double gbit = np_host_known_gbit(inquiry->facts->matrix, i);
        if (inquiry->involved[i] && host->health == NP_HEALTHY && !blamed[i] &&
            gbit < LAGGING_SHARE * usual && gbit >= NP_SLOW_SHARE * usual)
            np_findings_add(inquiry->findings, &lagging_host, NP_HOSTS(host->name),
                            "%s gets %s, %.0f%% of what is usual.", host->name,
                            np_quantity(gbit, NP_RATE).text, 100 * gbit / usual);
    }
}

static void blame_pairs(const np_inquiry *inquiry)
{
    g_autoptr(GArray) slow = np_slow_pairs(inquiry->facts->matrix, NP_BANDWIDTH);
    for (guint i = 0; i < slow->len; i++) {
        const np_outlier *pair = &g_array_index(slow, np_outlier, i);
        const char *from = np_inquiry_name(inquiry, pair->from);
        const char *to = np_inquiry_name(inquiry, pair->to);
        if (inquiry->involved[pair->from] && inquiry->involved[pair->to])
            np_findings_add(inquiry->findings, &bad_pair, NP_HOSTS(from, to),
                            "%s to %s gets %s, where %s is usual for them.", from, to,
                            np_quantity(pair->value, NP_RATE).text,
                            np_quantity(pair->usual, NP_RATE).text);
    }
}

static double capacity_of(const np_link *link)
{
    return link->parent != NP_NONE ? fmin(link->gbit[NP_UP], link->gbit[NP_DOWN]) : NAN;
}

/* The job's hosts below a switch. */
typedef struct {
    double demand;    /* what they could send through it */
    GPtrArray *names; /* ends with NULL */
} load;

static void load_clear(void *element)
{
    g_ptr_array_unref(((load *)element)->names);
}

/* By switch. */
static GArray *find_loads(const np_inquiry *inquiry)
{
    const np_fabric *fabric = inquiry->snapshot->fabric;
    GArray *loads = g_array_new(false, true, sizeof(load));
    g_array_set_clear_func(loads, load_clear);
    load *all = (load *)g_array_set_size(loads, fabric->switch_count)->data;
    for (uint32_t i = 0; i < loads->len; i++)
        all[i].names = g_ptr_array_new();
    for (uint32_t port = 0; port < np_fabric_uplink(fabric, 0); port++) {
        uint32_t host = port / fabric->rail_count;
        for (uint32_t at = fabric->ports[port].parent; inquiry->involved[host] && at != NP_NONE;
             at = fabric->switches[at].uplink.parent) {
            all[at].demand += fabric->ports[port].gbit[NP_UP];
            g_ptr_array_add(all[at].names, (void *)np_inquiry_name(inquiry, host));
        }
    }
    for (uint32_t i = 0; i < loads->len; i++)
        g_ptr_array_add(all[i].names, NULL);
    return loads;
}

static void blame_uplinks(const np_inquiry *inquiry, const GArray *loads)
{
    g_autoptr(GArray) weak = np_weak_uplinks(inquiry->snapshot->fabric);
    for (guint i = 0; i < weak->len; i++) {
        const np_outlier *found = &g_array_index(weak, np_outlier, i);
        const GPtrArray *names = g_array_index(loads, load, found->from).names;
        const np_switch *group = &inquiry->snapshot->fabric->switches[found->from];
        if (names->len > 1)
            np_findings_add(inquiry->findings, &bad_uplink, (const char *const *)names->pdata,
                            "The uplink of %s %s %s, where %s is usual at its level.", group->name,
                            np_link_is_sure(&group->uplink) ? "carries" : "seems to carry",
                            np_quantity(found->value, NP_RATE).text,
                            np_quantity(found->usual, NP_RATE).text);
    }
}

static void blame_level(const np_inquiry *inquiry, const GArray *loads, const uint32_t *levels,
                        uint32_t level)
{
    const np_fabric *fabric = inquiry->snapshot->fabric;
    double worst_ratio = 0;
    uint32_t worst = NP_NONE;
    for (uint32_t i = 0; i < fabric->switch_count; i++) {
        const np_switch *group = &fabric->switches[i];
        if (levels[i] != level || group->uplink.origin == NP_LINK_AT_LEAST ||
            group->uplink.origin == NP_LINK_ASSUMED)
            continue;
        double ratio = g_array_index(loads, load, i).demand / capacity_of(&group->uplink);
        if (ratio > worst_ratio) {
            worst_ratio = ratio;
            worst = i;
        }
    }
    if (worst_ratio >= OVERSUBSCRIBED)
        np_findings_add(
            inquiry->findings, &thin_uplink, NULL,
            "At level %u, hosts can send up to %.1f times what their uplink carries (%s, %s).",
            level, worst_ratio, fabric->switches[worst].name,
            np_quantity(capacity_of(&fabric->switches[worst].uplink), NP_RATE).text);
}

static void blame_errors(const np_inquiry *inquiry)
{
    g_autoptr(GArray) counts =
        np_record_readings(inquiry->snapshot, inquiry->facts->runs, NP_READING_LINK_ERRORS);
    for (guint first = 0, end = 0; first < counts->len; first = end) {
        end = np_record_device_end(counts, first);
        const np_recorded_reading *last = &g_array_index(counts, np_recorded_reading, end - 1);
        const char *host = np_inquiry_name(inquiry, last->host);
        if (inquiry->involved[last->host] && end - first > 1 && last->value > last[-1].value)
            np_findings_add(inquiry->findings, &link_errors, NP_HOSTS(host),
                            "%s %s counted %.0f errors in %s.", host, last->device,
                            last->value - last[-1].value,
                            np_quantity(last->at - last[-1].at, NP_DURATION).text);
    }
}

void np_diagnose_links(const np_inquiry *inquiry)
{
    g_autofree bool *blamed = g_new0(bool, inquiry->snapshot->hosts->len + 1);
    blame_hosts(inquiry, blamed);
    note_lagging_hosts(inquiry, blamed);
    blame_pairs(inquiry);
    blame_errors(inquiry);
    const np_fabric *fabric = inquiry->snapshot->fabric;
    if (fabric == NULL)
        return;
    g_autofree uint32_t *levels = np_fabric_levels(fabric);
    g_autoptr(GArray) loads = find_loads(inquiry);
    blame_uplinks(inquiry, loads);
    for (uint32_t level = 1; level < NP_MAX_DEPTH; level++)
        blame_level(inquiry, loads, levels, level);
}
