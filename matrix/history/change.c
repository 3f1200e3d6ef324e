#include "matrix/history/change.h"

#include "base/hostlist.h"
#include "base/units.h"
#include "matrix/history/match.h"
#include <math.h>

/* Two directions that moved this nearly alike are spoken of as one. */
#define ALIKE 0.15

#define EVEN_ODDS 0.5

const char *const np_change_kind_names[] = {"host", "pair", "uplink", NULL};

static void change_clear(void *element)
{
    np_change *change = element;
    g_ptr_array_unref(change->hosts);
    g_free(change->text);
}

GArray *np_changes_new(void)
{
    GArray *changes = g_array_new(false, false, sizeof(np_change));
    g_array_set_clear_func(changes, change_clear);
    return changes;
}

static void add(GArray *changes, np_change change, const char *const *hosts, size_t count)
{
    change.hosts = g_ptr_array_new_with_free_func(g_free);
    for (size_t i = 0; i < count; i++)
        g_ptr_array_add(change.hosts, g_strdup(hosts[i]));
    g_array_append_val(changes, change);
}

static GPtrArray *hosts_of(const np_snapshot *snapshot, const GPtrArray *below, uint32_t link)
{
    uint32_t ports = np_fabric_uplink(snapshot->fabric, 0);
    if (link >= ports) {
        g_autoptr(GPtrArray) own = below == NULL ? np_hosts_below(snapshot) : NULL;
        return g_ptr_array_ref((below != NULL ? below : own)->pdata[link - ports]);
    }
    GPtrArray *names = g_ptr_array_new();
    g_ptr_array_add(names, np_snapshot_host(snapshot, link / snapshot->fabric->rail_count)->name);
    return names;
}

void np_changes_add_link(GArray *changes, const np_snapshot *snapshot, const GPtrArray *below,
                         uint32_t link, const double before[2], const double after[2])
{
    const np_fabric *fabric = snapshot->fabric;
    double moved[2];
    for (int way = NP_UP; way <= NP_DOWN; way++)
        moved[way] = fmax(fabs(log(after[way] / before[way])), 0);
    np_direction way = moved[NP_DOWN] > moved[NP_UP];
    g_autoptr(GPtrArray) names = hosts_of(snapshot, below, link);
    g_autofree char *list = np_hostlist_compress((const char *const *)names->pdata, names->len);
    bool is_port = link < np_fabric_uplink(fabric, 0);
    GString *text = g_string_new(NULL);
    if (!is_port)
        g_string_printf(text, "the uplink of %s (%.200s)",
                        fabric->switches[link - np_fabric_uplink(fabric, 0)].name, list);
    else if (fabric->rail_count > 1)
        g_string_printf(text, "rail %u of %s", link % fabric->rail_count, list);
    else
        g_string_assign(text, list);
    g_string_append_printf(text, " %s %s, against %s before",
                           fabs(moved[NP_UP] - moved[NP_DOWN]) < ALIKE ? "carries"
                           : way == NP_UP                              ? "sends"
                                                                       : "receives",
                           np_quantity(after[way], NP_RATE).text,
                           np_quantity(before[way], NP_RATE).text);
    add(changes,
        (np_change){is_port ? NP_CHANGE_HOST : NP_CHANGE_UPLINK, after[way] < before[way],
                    NP_BANDWIDTH, before[way], after[way], .text = g_string_free(text, false)},
        (const char *const *)names->pdata, names->len);
}

void np_changes_add_pair(GArray *changes, const char *from, const char *to, np_metric metric,
                         double before, double after)
{
    bool worse = isnan(after) || (metric == NP_BANDWIDTH ? after < before : after > before);
    char *text = g_strdup_printf(
        "%s to %s %s %s, against %s before", from, to, metric == NP_BANDWIDTH ? "gets" : "takes",
        isnan(after) ? "nothing through" : np_metric_phrase(metric, after).text,
        isnan(before) ? "nothing" : np_metric_phrase(metric, before).text);
    add(changes, (np_change){NP_CHANGE_PAIR, worse, metric, before, after, .text = text},
        (const char *const[]){from, to}, 2);
}

void np_changes_add_host(GArray *changes, const char *name, bool worse, const char *what)
{
    add(changes,
        (np_change){NP_CHANGE_HOST, worse, NP_BANDWIDTH, NAN, NAN,
                    .text = g_strdup_printf("%s %s", name, what)},
        &name, 1);
}

cJSON *np_changes_to_json(const GArray *changes, bool worse)
{
    cJSON *list = cJSON_CreateArray();
    for (guint i = 0; i < changes->len; i++) {
        const np_change *change = &g_array_index(changes, np_change, i);
        if (change->worse != worse)
            continue;
        cJSON *item = np_json_append_object(list);
        np_json_add_text(item, "kind", np_change_kind_names[change->kind]);
        cJSON_AddItemToObject(item, "hosts",
                              cJSON_CreateStringArray((const char *const *)change->hosts->pdata,
                                                      (int)change->hosts->len));
        bool is_rate = change->metric == NP_BANDWIDTH;
        if (!isnan(change->before) || !isnan(change->after)) {
            cJSON_AddNumberToObject(item, is_rate ? "before_gbit" : "before_us", change->before);
            cJSON_AddNumberToObject(item, is_rate ? "after_gbit" : "after_us", change->after);
        }
        g_autoptr(GString) text = g_string_new(change->text);
        if (change->since != 0) {
            np_json_add_text(item, "since", np_date(change->since).text);
            g_string_append_printf(text, ", since %s", np_date(change->since).text);
        }
        if (change->confidence > 0) {
            const char *word = change->confidence > EVEN_ODDS ? "likely" : "possible";
            np_json_add_text(item, "certainty", word);
            g_string_append_printf(text, " (%s; to be confirmed once it is idle)", word);
        }
        np_json_add_text(item, "text", text->str);
    }
    return list;
}
