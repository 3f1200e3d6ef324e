#include "report/page.h"

#include "base/hostlist.h"
#include "base/units.h"
#include "report/heatmap.h"
#include "report/svg.h"
#include "report/timeline.h"
#include "report/tree.h"
#include "report/trend.h"

static void add_summary(GString *out, const char *cluster, const np_snapshot *snapshot)
{
    guint unwell = 0;
    for (uint32_t host = 0; host < snapshot->hosts->len; host++)
        unwell += np_snapshot_host(snapshot, host)->health != NP_HEALTHY;
    np_markup(out,
              "<h1>%s</h1>\n<p class='faint'>Snapshot %" G_GINT64_FORMAT
              " of %s: %u hosts, %u of them not healthy.</p>\n",
              cluster, snapshot->id, np_date(snapshot->created).text, snapshot->hosts->len, unwell);
    for (guint i = 0; i < snapshot->notes->len; i++)
        np_markup(out, "<p class='faint'>%s</p>\n", (char *)snapshot->notes->pdata[i]);
}

static void add_heat_maps(GString *out, const np_matrix *matrix)
{
    bool bandwidth = np_matrix_has(matrix, NP_BANDWIDTH);
    g_string_append(out, "<section id='heat-map'><h2>Heat map</h2>\n");
    if (bandwidth)
        np_heatmap_draw(out, matrix, NP_BANDWIDTH);
    if (np_matrix_has(matrix, NP_LATENCY)) {
        np_markup(out, "<details%s><summary>Latency</summary>\n", bandwidth ? "" : " open");
        np_heatmap_draw(out, matrix, NP_LATENCY);
        g_string_append(out, "</details>\n");
    } else if (!bandwidth) {
        g_string_append(out, "<p>No pair is known.</p>\n");
    }
    g_string_append(out, "</section>\n");
}

static void add_hierarchy(GString *out, const np_snapshot *snapshot)
{
    g_string_append(out, "<section id='hierarchy'><h2>Shared links</h2>\n");
    const np_fabric *fabric = snapshot->fabric;
    if (fabric != NULL && fabric->kind == NP_FABRIC_TREE) {
        np_tree_tabulate(out, fabric);
        np_tree_draw(out, snapshot, NULL);
    } else if (fabric != NULL && fabric->kind == NP_FABRIC_TORUS) {
        np_markup(out, "<p>A torus of %u × %u × %u.</p>\n", fabric->torus.size[0],
                  fabric->torus.size[1], fabric->torus.size[2]);
    } else {
        g_string_append(out, "<p>No wiring is known.</p>\n");
    }
    g_string_append(out, "</section>\n");
}

void np_page_draw_traffic(GString *out, const char *heading, const np_placement *placement,
                          bool explained)
{
    const np_snapshot *snapshot = np_network_snapshot(placement->network);
    g_autofree const char **names = g_new0(const char *, placement->host_count);
    for (uint32_t i = 0; i < placement->host_count; i++)
        names[i] = np_snapshot_host(snapshot, placement->hosts[i])->name;
    g_autofree char *order = np_hostlist_compress(names, placement->host_count);
    g_autofree char *explanation =
        explained ? np_placement_explain(placement)
                  : g_strdup_printf("A step's communication takes %s.\n",
                                    np_quantity(placement->price.seconds, NP_DURATION).text);
    np_markup(out, "<section class='placement'><h2>%s</h2>\n<pre>%s%s</pre>\n", heading,
              explanation, order);
    if (placement->price.directed_link_bytes != NULL) {
        uint32_t directed_links = np_network_directed_link_count(placement->network);
        g_autofree double *seconds = g_new0(double, directed_links);
        for (uint32_t directed_link = 0; directed_link < directed_links; directed_link++)
            seconds[directed_link] = placement->price.directed_link_bytes[directed_link] /
                                     NP_BYTES_PER_GBIT /
                                     np_fabric_directed_link_gbit(snapshot->fabric, directed_link);
        np_tree_draw(out, snapshot,
                     &(np_tree_traffic){placement->hosts, placement->host_count, seconds});
    }
    g_string_append(out, "</section>\n");
}

void np_page_draw(GString *out, const char *cluster, const np_case *facts,
                  const np_findings *findings)
{
    const np_snapshot *snapshot = np_matrix_snapshot(facts->matrix);
    np_markup(out,
              "<!doctype html>\n<html lang='en'><meta charset='utf-8'>\n"
              "<meta name='viewport' content='width=device-width'>\n"
              "<meta http-equiv='Content-Security-Policy' content=\"default-src 'none'; "
              "style-src 'unsafe-inline'\">\n<title>%s: netplace</title>\n",
              cluster);
    g_string_append_printf(out, "<style>\n%s</style>\n<body>\n", np_page_css);
    add_summary(out, cluster, snapshot);
    g_string_append(out, "<section id='findings'><h2>Findings</h2>\n");
    np_findings_to_html(findings, out);
    g_string_append(out, "</section>\n");
    add_heat_maps(out, facts->matrix);
    add_hierarchy(out, snapshot);
    if (facts->landed != NULL)
        np_page_draw_traffic(out, "Where the job runs", facts->landed, false);
    if (facts->best != NULL)
        np_page_draw_traffic(out, "The best placement found", facts->best, true);
    if (facts->phases != NULL) {
        g_string_append(out, "<section id='timeline'><h2>The job's time</h2>\n");
        np_timeline_draw(out, facts);
        g_string_append(out, "</section>\n");
    }
    g_string_append(out, "<section id='history'><h2>History</h2>\n");
    if (!np_trend_draw(out, facts))
        g_string_append(
            out,
            "<p>There are not two runs to compare yet; netplace check adds one each time.</p>\n");
    g_string_append(out, "</section>\n</body></html>\n");
}
