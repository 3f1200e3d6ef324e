#include "report/acceptance.h"

#include "base/table.h"
#include "base/units.h"
#include "report/page.h"
#include "report/svg.h"
#include <math.h>

static const char *const texts[] = {"host", "instance", "device", "verdict"};
static const char *const figures[] = {"rail",       "send_gbit", "receive_gbit", "line_gbit",
                                      "pcie_lanes", "errors",    "flaps",        "drops",
                                      "pauses",     "ecn_marks", "retransmits",  "over_allowance"};

static const char *text_of(const cJSON *object, const char *key)
{
    return np_json_text(object, key) ?: "";
}

/* Empty where there is none. */
static np_phrase figure_of(const cJSON *object, const char *key)
{
    np_phrase phrase = {""};
    double value = np_json_number(object, key, NAN);
    if (!isnan(value))
        g_ascii_formatd(phrase.text, sizeof phrase.text, value < 1e4 ? "%.4g" : "%.0f", value);
    return phrase;
}

char *np_acceptance_promise(const cJSON *answer)
{
    const cJSON *promise = np_json_get(answer, "promise");
    if (np_json_get(promise, "nic_gbit") == NULL)
        return g_strdup("No rate was promised, so NICs were only compared with each other.");
    return g_strdup_printf("%s %s a NIC, which is %s without headers.",
                           np_json_flag(promise, "stated_by_nics") ? "The NICs state"
                                                                   : "The promise is",
                           np_quantity(np_json_number(promise, "nic_gbit", NAN), NP_RATE).text,
                           np_quantity(np_json_number(promise, "payload_gbit", NAN), NP_RATE).text);
}

static void add_badge(GString *out, const cJSON *object)
{
    const char *verdict = text_of(object, "verdict");
    np_markup(out, "<span class='verdict %s'>%s</span>",
              g_str_equal(verdict, "pass")   ? "fine"
              : g_str_equal(verdict, "fail") ? "problem"
                                             : "notice",
              verdict);
}

static void add_checks(GString *out, const cJSON *answer)
{
    const cJSON *check, *fault;
    g_string_append(out,
                    "<h2>Checks</h2>\n<table class='rows'><tr><th>Check<th>Verdict<th>Evidence\n");
    cJSON_ArrayForEach (check, np_json_get(answer, "checks")) {
        np_markup(out, "<tr><td>%s<td>", text_of(check, "name"));
        add_badge(out, check);
        np_markup(out, "<td><div>%s</div>\n", text_of(check, "text"));
        cJSON_ArrayForEach (fault, np_json_get(check, "faults")) {
            if (!g_str_equal(text_of(fault, "text"), text_of(check, "text")))
                np_markup(out, "<div><b>%s</b></div>\n", text_of(fault, "text"));
            if (np_json_text(fault, "reproduce") != NULL)
                np_markup(out,
                          "<details><summary>To reproduce it</summary><pre>%s</pre></details>\n",
                          text_of(fault, "reproduce"));
        }
    }
    g_string_append(out, "</table>\n");
    cJSON_ArrayForEach (fault, np_json_get(answer, "repeat_offenders"))
        np_markup(out, "<p>%s</p>\n", text_of(fault, "text"));
}

static void add_ports(GString *out, const cJSON *ports)
{
    bool shown[G_N_ELEMENTS(figures)] = {0};
    const cJSON *port;
    g_string_append(out,
                    "<h2>Each host and rail</h2>\n<p class='faint'>Counters show how much they "
                    "grew during the test.</p>\n<div style='overflow-x: auto'><table><tr><th>"
                    "host<th>device<th>verdict");
    for (size_t i = 0; i < G_N_ELEMENTS(figures); i++) {
        cJSON_ArrayForEach (port, ports)
            shown[i] |= np_json_get(port, figures[i]) != NULL;
        g_autofree char *title = g_strdelimit(g_strdup(figures[i]), "_", ' ');
        if (shown[i])
            np_markup(out, "<th>%s", title);
    }
    cJSON_ArrayForEach (port, ports) {
        np_markup(out, "\n<tr><td>%s %s<td>%s<td>", text_of(port, "host"),
                  text_of(port, "instance"), text_of(port, "device"));
        add_badge(out, port);
        for (size_t i = 0; i < G_N_ELEMENTS(figures); i++)
            if (shown[i])
                np_markup(out, "<td>%s", figure_of(port, figures[i]).text);
    }
    g_string_append(out, "\n</table></div>\n");
}

void np_acceptance_to_html(const cJSON *answer, GString *out)
{
    g_autofree char *promise = np_acceptance_promise(answer);
    np_page_open(out, text_of(answer, "cluster"));
    np_markup(out, "<h1>Acceptance of %s</h1>\n<p id='summary'>", text_of(answer, "cluster"));
    add_badge(out, answer);
    np_markup(out, " %s</p>\n<p class='faint'>%s %s hosts were tested over %s on %s.</p>\n",
              text_of(answer, "summary"), promise, figure_of(answer, "hosts").text,
              text_of(answer, "transport"), text_of(answer, "created"));
    add_checks(out, answer);
    add_ports(out, np_json_get(answer, "ports"));
    g_string_append(out, "</main></body></html>\n");
}

static void add_row(GString *out, const cJSON *row, const char *promised, const char *evidence,
                    const char *reproduce)
{
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
        np_table_append_text(out, text_of(row, texts[i]));
        g_string_append_c(out, ',');
    }
    for (size_t i = 0; i < G_N_ELEMENTS(figures); i++)
        g_string_append_printf(out, "%s,", figure_of(row, figures[i]).text);
    g_string_append_printf(out, "%s,", promised);
    np_table_append_text(out, evidence);
    g_string_append_c(out, ',');
    np_table_append_text(out, reproduce);
    g_string_append_c(out, '\n');
}

static void add_line(GString *lines, const char *line)
{
    if (line != NULL)
        g_string_append_printf(lines, "%s%s", lines->len > 0 ? "\n" : "", line);
}

void np_acceptance_to_csv(const cJSON *answer, GString *out)
{
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        g_string_append_printf(out, "%s,", texts[i]);
    for (size_t i = 0; i < G_N_ELEMENTS(figures); i++)
        g_string_append_printf(out, "%s,", figures[i]);
    g_string_append(out, "promised_gbit,evidence,reproduce\n");
    g_autoptr(GHashTable) by_host =
        g_hash_table_new_full(g_str_hash, g_str_equal, NULL, (GDestroyNotify)g_ptr_array_unref);
    const cJSON *check, *fault, *port;
    cJSON_ArrayForEach (check, np_json_get(answer, "checks"))
        cJSON_ArrayForEach (fault, np_json_get(check, "faults")) {
            const char *host = np_json_text(fault, "host");
            g_autofree char *text =
                g_strconcat(text_of(check, "name"), ": ", text_of(fault, "text"), NULL);
            if (host != NULL && !g_hash_table_contains(by_host, host))
                g_hash_table_insert(by_host, (char *)host, g_ptr_array_new());
            if (host != NULL)
                g_ptr_array_add(g_hash_table_lookup(by_host, host), (void *)fault);
            else
                add_row(out, fault, "", text, text_of(fault, "reproduce"));
        }
    np_phrase promised = figure_of(np_json_get(answer, "promise"), "payload_gbit");
    cJSON_ArrayForEach (port, np_json_get(answer, "ports")) {
        g_autoptr(GString) evidence = g_string_new(NULL), commands = g_string_new(NULL);
        double rail = np_json_number(port, "rail", 0);
        const GPtrArray *own = g_hash_table_lookup(by_host, text_of(port, "host"));
        for (guint i = 0; own != NULL && i < own->len; i++) {
            if (np_json_number(own->pdata[i], "rail", rail) != rail)
                continue;
            add_line(evidence, np_json_text(own->pdata[i], "text"));
            add_line(commands, np_json_text(own->pdata[i], "reproduce"));
        }
        add_row(out, port, promised.text, evidence->str, commands->str);
    }
}
