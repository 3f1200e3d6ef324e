#include "report/tree.h"

#include "base/units.h"
#include "report/svg.h"
#include <math.h>

enum { MOST_HEIGHT = 1100, MOST_NAMED = 256, ROW = 17, LABEL_HEIGHT = 12, TOP = 2, GAP = 4 };

#define PORT_SHARE 0.42 /* of the width */
#define PARTING " · "

#define IDLE "#e8ebef"
#define USED "#c4def0"
#define BUSY "#56b4e9"
#define TROUBLED "#f5c9a3"

typedef struct {
    GString *out;
    const np_snapshot *snapshot;
    const np_fabric *fabric;
    const np_tree_traffic *traffic;
    uint32_t *position;                   /* of each host in the job, or NP_NONE */
    GHashTable *slow_hosts, *slow_groups; /* names */
    np_shared_ends shared;
    uint32_t top_level;
    double busiest, row, column, port_column;
} canvas;

static uint32_t *count_ports(const np_fabric *fabric)
{
    uint32_t *ports = g_new0(uint32_t, fabric->switch_count + 1);
    for (uint32_t port = 0; port < np_fabric_uplink(fabric, 0); port++)
        ports[MIN(fabric->ports[port].parent, fabric->switch_count)]++;
    for (uint32_t i = fabric->switch_count; i-- > 0;)
        ports[MIN(fabric->switches[i].uplink.parent, fabric->switch_count)] += ports[i];
    return ports;
}

static void describe_link(GString *text, const np_link *link)
{
    if (link->parent == NP_NONE)
        return;
    g_string_append_printf(text, " · %s%s", link->origin == NP_LINK_AT_LEAST ? "≥ " : "",
                           np_quantity(link->gbit[NP_UP], NP_RATE).text);
    if (fabs(link->gbit[NP_DOWN] / link->gbit[NP_UP] - 1) > 0.1)
        g_string_append_printf(text, " up, %s down",
                               np_quantity(link->gbit[NP_DOWN], NP_RATE).text);
    if (link->origin == NP_LINK_ASSUMED)
        g_string_append(text, " (assumed)");
}

static double busy_seconds(const canvas *tree, uint32_t link)
{
    const double *directed_links =
        tree->traffic != NULL ? tree->traffic->directed_link_seconds : NULL;
    return directed_links != NULL ? fmax(directed_links[2 * link], directed_links[2 * link + 1])
                                  : 0;
}

/* A label that is too long goes on to further lines, and loses the parts that find no room. */
static void draw_label(const canvas *tree, double x, double y, double width, double height,
                       const char *text)
{
    g_auto(GStrv) parts = g_strsplit(text, PARTING, -1);
    double middle = y + fmin(height, ROW) / 2;
    for (char **part = parts; *part != NULL && middle + LABEL_HEIGHT / 2.0 <= y + height;) {
        g_autoptr(GString) line = g_string_new(*part++);
        for (; *part != NULL && np_svg_width(line->str) + np_svg_width(*part) + 12 <= width; part++)
            g_string_append_printf(line, PARTING "%s", *part);
        g_autofree char *label = np_svg_fit(line->str, width);
        np_svg_text(tree->out, x + 3, middle, "start", label);
        middle += LABEL_HEIGHT + 1;
    }
}

/* The bar's length shows how long the link is busy, so no colour has to be judged. */
static void draw_box(const canvas *tree, uint32_t link, uint32_t column, uint32_t first,
                     uint32_t rows, const char *fill, GString *text)
{
    double busy = busy_seconds(tree, link);
    describe_link(text, np_fabric_link(tree->fabric, link));
    if (busy > 0)
        g_string_append_printf(text, " · busy %s", np_quantity(busy, NP_DURATION).text);
    double x = column * tree->column;
    double y = TOP + first * tree->row;
    double width = (column == tree->top_level ? tree->port_column : tree->column) - GAP;
    double height = rows * tree->row;
    height = height > 3 ? height - 1 : fmax(height, g_str_equal(fill, NP_ALERT) ? 2 : 0);
    np_svg_box(tree->out, x, y, width, height, fill, height >= 2 ? text->str : NULL);
    if (busy > 0)
        np_svg_box(tree->out, x, y, width * busy / tree->busiest, height, BUSY,
                   height >= 2 ? text->str : NULL);
    draw_label(tree, x, y, width * 1.1, height, text->str);
}

static void draw_port(const canvas *tree, uint32_t port, uint32_t column, uint32_t row)
{
    uint32_t index = port / tree->fabric->rail_count;
    const np_host *host = np_snapshot_host(tree->snapshot, index);
    bool placed = tree->position[index] != NP_NONE;
    bool troubled = g_hash_table_contains(tree->slow_hosts, host->name);
    if (tree->row < 1 && !placed && !troubled)
        return;
    g_autoptr(GString) text = g_string_new(NULL);
    if (placed)
        g_string_printf(text, "#%u ", tree->position[index]);
    g_autofree char *name = np_svg_fit_name(host->name, tree->shared, tree->port_column * 0.7);
    g_string_append(text, tree->row >= LABEL_HEIGHT ? name : host->name);
    if (tree->fabric->rail_count > 1)
        g_string_append_printf(text, " rail %u", port % tree->fabric->rail_count);
    if (troubled)
        g_string_append_printf(text, " · %s", np_health_names[MAX(host->health, NP_SLOW)]);
    const char *trouble = tree->row < LABEL_HEIGHT ? NP_ALERT : TROUBLED;
    draw_box(tree, port, column, row, 1, troubled ? trouble : placed ? USED : IDLE, text);
}

/* Returns, for each switch and then for the unattached, the first row left for its own ports. */
static uint32_t *draw_switches(const canvas *tree, const uint32_t *levels)
{
    const np_fabric *fabric = tree->fabric;
    g_autofree uint32_t *ports = count_ports(fabric);
    uint32_t *next = g_new0(uint32_t, fabric->switch_count + 1);
    g_autoptr(GString) text = g_string_new(NULL);
    for (uint32_t i = 0; i < fabric->switch_count; i++) {
        uint32_t parent = MIN(fabric->switches[i].uplink.parent, fabric->switch_count);
        next[i] = next[parent];
        next[parent] += ports[i];
        g_string_printf(text, "%s · %u %s", fabric->switches[i].name, ports[i],
                        fabric->rail_count > 1 ? "ports" : "hosts");
        uint32_t link = np_fabric_uplink(fabric, i);
        const char *fill = busy_seconds(tree, link) > 0 ? USED : IDLE;
        if (g_hash_table_contains(tree->slow_groups, fabric->switches[i].name)) {
            g_string_append(text, " · slow uplink");
            fill = ports[i] * tree->row < LABEL_HEIGHT ? NP_ALERT : TROUBLED;
        }
        draw_box(tree, link, tree->top_level - levels[i], next[i], ports[i], fill, text);
    }
    return next;
}

static uint32_t highest(const uint32_t *levels, uint32_t count)
{
    uint32_t top = 0;
    for (uint32_t i = 0; i < count; i++)
        top = MAX(top, levels[i]);
    return top;
}

static GHashTable *names_at_fault(const np_fault_log *log, np_change_kind kind)
{
    GHashTable *names = g_hash_table_new(g_str_hash, g_str_equal);
    for (guint i = 0; i < log->faults->len; i++) {
        const np_fault *fault = log->faults->pdata[i];
        if (fault->kind == kind && fault->ended.snapshot == 0)
            g_hash_table_add(names, fault->group ?: fault->hosts->pdata[0]);
    }
    return names;
}

void np_tree_draw(GString *out, const np_snapshot *snapshot, const np_fault_log *faults,
                  const np_tree_traffic *traffic, int width)
{
    const np_fabric *fabric = snapshot->fabric;
    uint32_t port_count = np_fabric_uplink(fabric, 0);
    g_autofree uint32_t *levels = np_fabric_levels(fabric);
    uint32_t top_level = highest(levels, fabric->switch_count);
    g_autofree uint32_t *position = g_new0(uint32_t, fabric->host_count);
    g_autoptr(GHashTable) slow_hosts = names_at_fault(faults, NP_CHANGE_HOST);
    g_autoptr(GHashTable) slow_groups = names_at_fault(faults, NP_CHANGE_UPLINK);
    double row = fmin(ROW, (double)MOST_HEIGHT / port_count);
    canvas tree = {out,
                   snapshot,
                   fabric,
                   traffic,
                   position,
                   slow_hosts,
                   slow_groups,
                   np_svg_shared_ends(snapshot),
                   top_level,
                   .row = port_count <= MOST_NAMED ? fmax(row, LABEL_HEIGHT + 1) : row,
                   .column = width * (1 - PORT_SHARE) / MAX(top_level, 1),
                   .port_column = width * PORT_SHARE};
    for (uint32_t host = 0; host < fabric->host_count; host++)
        position[host] = NP_NONE;
    for (uint32_t i = 0; traffic != NULL && i < traffic->host_count; i++)
        position[traffic->hosts[i]] = i;
    for (uint32_t link = 0; link < np_fabric_link_count(fabric); link++)
        tree.busiest = fmax(tree.busiest, busy_seconds(&tree, link));

    np_svg_open(out, width, TOP + tree.row * port_count + 2,
                traffic != NULL ? "The job's traffic on each link" : "Shared links");
    g_autofree uint32_t *next = draw_switches(&tree, levels);
    for (uint32_t port = 0; port < port_count; port++)
        draw_port(&tree, port, top_level,
                  next[MIN(fabric->ports[port].parent, fabric->switch_count)]++);
    np_svg_close(out);
}

void np_tree_tabulate(GString *out, const np_fabric *fabric)
{
    g_autofree uint32_t *levels = np_fabric_levels(fabric);
    g_autofree uint32_t *ports = count_ports(fabric);
    g_string_append(out, "<table><tr><th>Level<th>Groups<th>Ports in each<th>Slowest uplink"
                         "<th>Fastest uplink<th>Least confidence\n");
    for (uint32_t level = highest(levels, fabric->switch_count); level > 0; level--) {
        uint32_t groups = 0;
        uint32_t fewest = UINT32_MAX;
        uint32_t most = 0;
        double slowest = NAN;
        double fastest = NAN;
        double confidence = 1;
        for (uint32_t i = 0; i < fabric->switch_count; i++) {
            const np_link *uplink = &fabric->switches[i].uplink;
            if (levels[i] != level || uplink->parent == NP_NONE)
                continue;
            groups++;
            fewest = MIN(fewest, ports[i]);
            most = MAX(most, ports[i]);
            slowest = fmin(slowest, fmin(uplink->gbit[NP_UP], uplink->gbit[NP_DOWN]));
            fastest = fmax(fastest, fmax(uplink->gbit[NP_UP], uplink->gbit[NP_DOWN]));
            confidence = fmin(confidence, uplink->confidence);
        }
        if (groups > 0)
            np_markup(out, "<tr><td>%u<td>%u<td>%u to %u<td>%s<td>%s<td>%.2f\n", level, groups,
                      fewest, most, np_quantity(slowest, NP_RATE).text,
                      np_quantity(fastest, NP_RATE).text, confidence);
    }
    g_string_append(out, "</table>\n");
}
