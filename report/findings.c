#include "report/findings.h"

#include "report/svg.h"

static const char *const layer_names[] = {"compute", "network", "placement", "application"};
static const char *const verdict_names[] = {"problem", "notice", "fine", "no data"};

typedef struct {
    const np_finding_kind *kind;
    GPtrArray *evidence;
    GPtrArray *hosts; /* of all cases, also those past the limit */
    GHashTable *named;
    size_t cases;
} finding;

struct np_findings {
    GPtrArray *all; /* by layer and verdict, then as they came */
};

static void finding_free(void *self)
{
    finding *found = self;
    g_ptr_array_unref(found->evidence);
    g_ptr_array_unref(found->hosts);
    g_hash_table_unref(found->named);
    g_free(found);
}

np_findings *np_findings_new(void)
{
    np_findings *findings = g_new(np_findings, 1);
    findings->all = g_ptr_array_new_with_free_func(finding_free);
    return findings;
}

void np_findings_free(np_findings *findings)
{
    if (findings != NULL)
        g_ptr_array_unref(findings->all);
    g_free(findings);
}

static int rank_of(const np_finding_kind *kind)
{
    return (int)kind->layer * NP_VERDICTS + (int)kind->verdict;
}

static finding *find_or_add(np_findings *findings, const np_finding_kind *kind)
{
    guint at = 0;
    for (; at < findings->all->len; at++) {
        finding *found = findings->all->pdata[at];
        if (found->kind == kind)
            return found;
        if (rank_of(found->kind) > rank_of(kind))
            break;
    }
    finding *added = g_new(finding, 1);
    *added = (finding){kind, g_ptr_array_new_with_free_func(g_free),
                       g_ptr_array_new_with_free_func(g_free),
                       g_hash_table_new(g_str_hash, g_str_equal)};
    g_ptr_array_insert(findings->all, (int)at, added);
    return added;
}

GPtrArray *np_findings_count(np_findings *findings, const np_finding_kind *kind,
                             const char *const *hosts)
{
    finding *found = find_or_add(findings, kind);
    for (; hosts != NULL && *hosts != NULL; hosts++) {
        if (g_hash_table_contains(found->named, *hosts))
            continue;
        char *name = g_strdup(*hosts);
        g_hash_table_add(found->named, name);
        g_ptr_array_add(found->hosts, name);
    }
    found->cases++;
    return found->evidence;
}

/* The layer's next finding, or NULL. `at` starts at 0. */
static const finding *next_in(const np_findings *findings, np_layer layer, guint *at)
{
    while (*at < findings->all->len) {
        const finding *found = findings->all->pdata[(*at)++];
        if (found->kind->layer == layer)
            return found;
    }
    return NULL;
}

np_verdict np_findings_verdict(const np_findings *findings, np_layer layer)
{
    const finding *gravest = next_in(findings, layer, &(guint){0});
    return gravest != NULL ? gravest->kind->verdict : NP_NO_DATA;
}

cJSON *np_findings_to_json(const np_findings *findings)
{
    cJSON *json = cJSON_CreateObject();
    cJSON *layers = cJSON_AddArrayToObject(json, "layers");
    for (np_layer layer = 0; layer < NP_LAYERS; layer++) {
        cJSON *entry = np_json_append_object(layers);
        np_json_add_text(entry, "layer", layer_names[layer]);
        np_json_add_text(entry, "verdict", verdict_names[np_findings_verdict(findings, layer)]);
        cJSON *list = cJSON_AddArrayToObject(entry, "findings");
        guint at = 0;
        for (const finding *found; (found = next_in(findings, layer, &at)) != NULL;) {
            cJSON *item = np_json_append_object(list);
            np_json_add_text(item, "kind", found->kind->name);
            np_json_add_text(item, "verdict", verdict_names[found->kind->verdict]);
            cJSON_AddNumberToObject(item, "cases", (double)found->cases);
            np_json_add_texts(item, "evidence", found->evidence);
            np_json_add_texts(item, "hosts", found->hosts);
            np_json_add_text(item, "next_step", found->kind->next_step);
        }
    }
    return json;
}

void np_findings_to_text(const np_findings *findings, GString *out)
{
    for (np_layer layer = 0; layer < NP_LAYERS; layer++) {
        g_string_append_printf(out, "%s%d. %s: %s\n", layer > 0 ? "\n" : "", layer + 1,
                               layer_names[layer],
                               verdict_names[np_findings_verdict(findings, layer)]);
        guint at = 0;
        for (const finding *found; (found = next_in(findings, layer, &at)) != NULL;) {
            for (guint i = 0; i < found->evidence->len; i++)
                g_string_append_printf(out, "   %-8s %s\n",
                                       i == 0 ? verdict_names[found->kind->verdict] : "",
                                       (char *)found->evidence->pdata[i]);
            if (found->cases > found->evidence->len)
                g_string_append_printf(out, "%12sand %zu more\n", "",
                                       found->cases - found->evidence->len);
            if (found->kind->next_step != NULL)
                g_string_append_printf(out, "%12s-> %s\n", "", found->kind->next_step);
        }
    }
}

/* Those with a verdict from `gravest` to `mildest`, the gravest first. */
static void tabulate(const np_findings *findings, np_verdict gravest, np_verdict mildest,
                     GString *out)
{
    g_string_append(out, "<table class='rows'><tr><th>Verdict<th>Evidence<th>Next step\n");
    for (np_verdict verdict = gravest; verdict <= mildest; verdict++) {
        for (guint at = 0; at < findings->all->len; at++) {
            const finding *found = findings->all->pdata[at];
            if (found->kind->verdict != verdict)
                continue;
            np_markup(out, "<tr><td><span class='verdict %s'>%s</span> %s<td>",
                      verdict_names[verdict], verdict_names[verdict],
                      layer_names[found->kind->layer]);
            for (guint i = 0; i < found->evidence->len; i++)
                np_markup(out, "<div>%s</div>", (char *)found->evidence->pdata[i]);
            if (found->cases > found->evidence->len)
                np_markup(out, "<div>and %zu more</div>", found->cases - found->evidence->len);
            np_markup(out, "<td class='faint'>%s\n", found->kind->next_step ?: "");
        }
    }
    g_string_append(out, "</table>\n");
}

void np_findings_to_html(const np_findings *findings, GString *out)
{
    guint blind = 0;
    for (guint at = 0; at < findings->all->len; at++)
        blind += ((const finding *)findings->all->pdata[at])->kind->verdict == NP_NO_DATA;
    if (blind < findings->all->len)
        tabulate(findings, NP_PROBLEM, NP_FINE, out);
    if (blind == 0)
        return;
    np_markup(out, "<details><summary>%u check%s had no data</summary>\n", blind,
              blind == 1 ? "" : "s");
    tabulate(findings, NP_NO_DATA, NP_NO_DATA, out);
    g_string_append(out, "</details>\n");
}
