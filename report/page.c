#include "report/page.h"

#include "base/hostlist.h"
#include "base/units.h"
#include "report/heatmap.h"
#include "report/svg.h"
#include "report/timeline.h"
#include "report/tree.h"
#include "report/trend.h"

enum { MOST_FAULTS = 100 };

typedef struct {
    GString *out;
    const np_snapshot *snapshot;
    const np_fault_log *faults;
    GString *wide, *narrow; /* the pictures that are being drawn */
} sheet;

/* The style sheet shows one of the two. */
static void add_pictures(sheet *page)
{
    g_string_append_printf(page->out,
                           "<div class='wide'>\n%s</div><div class='narrow'>\n%s</div>\n",
                           page->wide->str, page->narrow->str);
    g_string_truncate(page->wide, 0);
    g_string_truncate(page->narrow, 0);
}

static void add_summary(sheet *page, const char *cluster)
{
    const np_snapshot *snapshot = page->snapshot;
    g_autofree char *faults = np_fault_log_summary(page->faults);
    g_autofree char *trust = np_evidence_describe(&snapshot->evidence);
    np_markup(page->out,
              "<h1>%s</h1>\n<p id='summary'>Snapshot %" G_GINT64_FORMAT
              " of %s: %u hosts; %s.</p>\n<p class='faint'>Evidence: %s.</p>\n",
              cluster, snapshot->id, np_date(snapshot->created).text, snapshot->hosts->len, faults,
              trust);
    for (guint i = 0; i < snapshot->notes->len; i++)
        np_markup(page->out, "<p class='faint'>%s</p>\n", (char *)snapshot->notes->pdata[i]);
}

static void add_faults(sheet *page)
{
    g_autoptr(GPtrArray) faults = np_fault_log_sorted(page->faults);
    if (faults->len == 0)
        return;
    g_string_append(page->out, "<section id='faults'><h2>Faults</h2>\n"
                               "<table class='rows'><tr><th>State<th>Fault<th>When\n");
    for (guint i = 0; i < MIN(faults->len, MOST_FAULTS); i++) {
        const np_fault *fault = faults->pdata[i];
        bool ended = fault->ended.snapshot != 0;
        np_markup(page->out,
                  "<tr><td><span class='verdict %s'>%s</span><td><div>%s.</div><td>%s "
                  "<time>%s</time>%s<time>%s</time>\n",
                  ended ? "" : "problem", ended ? "gone" : "open", fault->text,
                  fault->absent.snapshot == 0                     ? "at least since"
                  : fault->absent.created == fault->began.created ? "after"
                                                                  : "since",
                  np_date(fault->began.created).text, ended ? ", gone by " : "",
                  ended ? np_date(fault->ended.created).text : "");
    }
    g_string_append(page->out, "</table>\n");
    if (faults->len > MOST_FAULTS)
        np_markup(page->out, "<p>and %u more</p>\n", faults->len - MOST_FAULTS);
    g_string_append(page->out, "</section>\n");
}

static void add_heat_maps(sheet *page, const np_matrix *matrix)
{
    g_string_append(page->out, "<section id='heat-map'><h2>Heat map</h2>\n");
    for (np_metric metric = NP_BANDWIDTH; metric <= NP_LATENCY; metric++)
        if (np_matrix_has(matrix, metric))
            np_heatmap_draw(page->wide, page->narrow, matrix, metric);
    if (page->wide->len == 0)
        g_string_append(page->out, "<p>No pair is known.</p>\n");
    add_pictures(page);
    g_string_append(page->out, "</section>\n");
}

static void add_tree(sheet *page, const char *caption, const np_tree_traffic *traffic)
{
    np_markup(page->out, "<p class='faint'>%s</p>\n", caption);
    np_tree_draw(page->wide, page->snapshot, page->faults, traffic, NP_WIDE);
    np_tree_draw(page->narrow, page->snapshot, page->faults, traffic, NP_NARROW);
    add_pictures(page);
}

static void add_hierarchy(sheet *page)
{
    GString *out = page->out;
    g_string_append(out, "<section id='hierarchy'><h2>Shared links</h2>\n");
    const np_fabric *fabric = page->snapshot->fabric;
    if (fabric != NULL && fabric->kind == NP_FABRIC_TREE) {
        np_tree_tabulate(out, fabric);
        add_tree(page, "Each box is what shares one link, with its capacity. Orange marks a fault.",
                 NULL);
    } else if (fabric != NULL && fabric->kind == NP_FABRIC_TORUS) {
        np_markup(out, "<p>A torus of %u × %u × %u.</p>\n", fabric->torus.size[0],
                  fabric->torus.size[1], fabric->torus.size[2]);
    } else {
        g_string_append(out, "<p>No wiring is known.</p>\n");
    }
    g_string_append(out, "</section>\n");
}

/* A placement that was searched for, and not only priced, can be `explained`. */
static void add_traffic(sheet *page, const char *heading, const np_placement *placement,
                        bool explained)
{
    GString *out = page->out;
    const np_snapshot *snapshot = np_network_snapshot(placement->network);
    g_autofree const char **names = g_new0(const char *, placement->host_count);
    for (uint32_t i = 0; i < placement->host_count; i++)
        names[i] = np_snapshot_host(snapshot, placement->hosts[i])->name;
    g_autofree char *order = np_hostlist_compress(names, placement->host_count);
    g_autofree char *explanation =
        explained ? np_placement_explain(placement)
                  : g_strdup_printf("A step's communication takes %s%s.\n",
                                    np_quantity(placement->price.seconds, NP_DURATION).text,
                                    placement->relative ? ", at an assumed size or rate" : "");
    np_markup(out, "<section class='placement'><h2>%s</h2>\n<pre>%s%s</pre>\n", heading,
              explanation, order);
    if (placement->price.directed_link_bytes != NULL) {
        uint32_t directed_links = np_network_directed_link_count(placement->network);
        g_autofree double *seconds = g_new0(double, directed_links);
        for (uint32_t directed_link = 0; directed_link < directed_links; directed_link++)
            seconds[directed_link] = np_placement_busy_seconds(placement, directed_link);
        add_tree(page,
                 "A bar shows how long the link up from its box is busy in one step; # is a host's "
                 "place in the rank order.",
                 &(np_tree_traffic){placement->hosts, placement->host_count, seconds});
    }
    g_string_append(out, "</section>\n");
}

void np_page_open(GString *out, const char *title)
{
    np_markup(out,
              "<!doctype html>\n<html lang='en'><meta charset='utf-8'>\n"
              "<meta name='viewport' content='width=device-width'>\n"
              "<meta http-equiv='Content-Security-Policy' content=\"default-src 'none'; "
              "style-src 'unsafe-inline'\">\n<title>%s: netplace</title>\n",
              title);
    g_string_append_printf(out, "<style>\n%s</style>\n<body><main>\n", np_page_css);
}

void np_page_draw(GString *out, const char *cluster, const np_case *facts,
                  const np_findings *findings, const np_fault_log *faults)
{
    g_autoptr(GString) wide = g_string_new(NULL);
    g_autoptr(GString) narrow = g_string_new(NULL);
    sheet page = {out, np_matrix_snapshot(facts->matrix), faults, wide, narrow};
    np_page_open(out, cluster);
    add_summary(&page, cluster);
    add_faults(&page);
    g_string_append(out, "<section id='findings'><h2>Findings</h2>\n");
    np_findings_to_html(findings, out);
    g_string_append(out, "</section>\n");
    add_heat_maps(&page, facts->matrix);
    add_hierarchy(&page);
    if (facts->landed != NULL)
        add_traffic(&page, "Where the job runs", facts->landed, false);
    if (facts->best != NULL)
        add_traffic(&page, "The best placement found", facts->best, true);
    if (facts->phases != NULL) {
        g_string_append(out, "<section id='timeline'><h2>The job's time</h2>\n");
        np_timeline_draw(wide, facts, NP_WIDE);
        np_timeline_draw(narrow, facts, NP_NARROW);
        add_pictures(&page);
        g_string_append(out, "</section>\n");
    }
    g_string_append(out, "<section id='history'><h2>History</h2>\n");
    np_trend_draw(wide, narrow, facts, faults);
    if (wide->len == 0)
        g_string_append(
            out,
            "<p>There are not two runs to compare yet; netplace check adds one each time.</p>\n");
    add_pictures(&page);
    g_string_append(out, "</section>\n</main></body></html>\n");
}
