/* Criteria and their faults, and the answer that is made of them. */
#include "base/hostlist.h"
#include "matrix/readings.h"
#include "ops/accept/steps.h"
#include <math.h>

const char *const np_grade_names[] = {"pass", "remark", "unknown", "fail", NULL};

static void shortcoming_clear(void *element)
{
    g_free(((np_shortcoming *)element)->text);
    g_free(((np_shortcoming *)element)->reproduce);
}

void np_criterion_free(np_criterion *criterion)
{
    g_free(criterion->text);
    g_array_unref(criterion->faults);
    g_free(criterion);
}

np_criterion *np_criterion_add(np_acceptance *self, const char *name, bool required)
{
    np_criterion *criterion = g_new(np_criterion, 1);
    *criterion = (np_criterion){
        name, NP_PASS, required, NULL, NAN, NAN, g_array_new(false, false, sizeof(np_shortcoming))};
    g_array_set_clear_func(criterion->faults, shortcoming_clear);
    g_ptr_array_add(self->criteria, criterion);
    return criterion;
}

void np_criterion_say(np_criterion *criterion, np_grade grade, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_free(criterion->text);
    criterion->text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    criterion->grade = MAX(criterion->grade, grade);
}

void np_criterion_fault(np_acceptance *self, np_criterion *criterion, np_shortcoming fault,
                        np_health health)
{
    criterion->grade = MAX(criterion->grade, fault.grade);
    if (fault.host != NP_NONE) {
        np_host *host = np_snapshot_host(self->snapshot, fault.host);
        g_autoptr(GString) subject = g_string_new(NULL);
        if (fault.rail != NP_NONE) {
            const np_fabric *fabric = self->snapshot->fabric;
            const char *device =
                np_port_device(self, np_fabric_port(fabric, fault.host, fault.rail));
            g_string_printf(subject, "%s ", device ?: "NIC");
            if (fabric->rail_count > 1)
                g_string_append_printf(subject, "(rail %u) ", fault.rail);
        }
        g_autofree char *what = fault.text;
        g_autofree char *reason = g_strconcat(
            NP_FAILED_ACCEPTANCE, fault.rail != NP_NONE ? "its " : "it ", subject->str, what, NULL);
        fault.text = g_strconcat(host->name, " ", subject->str, what, NULL);
        self->returned[fault.host] |= fault.grade == NP_FAIL;
        if (fault.grade == NP_FAIL && health > host->health)
            np_host_set_health(host, health, reason);
    }
    g_array_append_val(criterion->faults, fault);
}

static void add_criterion(const np_acceptance *self, const np_criterion *criterion, cJSON *item)
{
    np_json_add_text(item, "name", criterion->name);
    np_json_add_text(item, "verdict", np_grade_names[criterion->grade]);
    cJSON_AddBoolToObject(item, "required", criterion->required);
    np_json_add_text(item, "text", criterion->text);
    np_json_add_known(item, "gbit", criterion->gbit);
    np_json_add_known(item, "promised_gbit", criterion->promised_gbit);
    cJSON *faults = cJSON_AddArrayToObject(item, "faults");
    for (guint i = 0; i < criterion->faults->len; i++) {
        const np_shortcoming *fault = &g_array_index(criterion->faults, np_shortcoming, i);
        cJSON *entry = np_json_append_object(faults);
        np_json_add_text(entry, "verdict", np_grade_names[fault->grade]);
        if (fault->host != NP_NONE)
            np_json_add_text(entry, "host", np_snapshot_host(self->snapshot, fault->host)->name);
        if (fault->rail != NP_NONE)
            cJSON_AddNumberToObject(entry, "rail", fault->rail);
        np_json_add_text(entry, "text", fault->text);
        np_json_add_text(entry, "reproduce", fault->reproduce);
    }
}

/* By port, the gravest of its own rate and of its own and its host's faults. */
static np_grade *grade_ports(const np_acceptance *self)
{
    const np_load_test *test = self->test;
    uint32_t rails = test->engine.rail_count;
    np_grade *grades = g_new0(np_grade, test->tree->port_count);
    for (uint32_t link = 0; link < 2 * test->tree->port_count; link++)
        grades[link / 2] = MAX(grades[link / 2], np_grade_of_rate(self, test->links[link].verdict));
    for (guint i = 0; i < self->criteria->len; i++) {
        const GArray *faults = ((const np_criterion *)self->criteria->pdata[i])->faults;
        for (guint j = 0; j < faults->len; j++) {
            const np_shortcoming *fault = &g_array_index(faults, np_shortcoming, j);
            for (uint32_t rail = 0; fault->host != NP_NONE && rail < rails; rail++)
                if (fault->rail == NP_NONE || fault->rail == rail)
                    grades[fault->host * rails + rail] =
                        MAX(grades[fault->host * rails + rail], fault->grade);
        }
    }
    return grades;
}

static void add_ports(const np_acceptance *self, cJSON *rows)
{
    static const struct {
        const char *key, *reading;
        bool grows;
    } columns[] = {
        {"line_gbit", NP_READING_LINK_GBIT},
        {"pcie_lanes", NP_READING_PCIE_LANES},
        {"errors", NP_READING_LINK_ERRORS, true},
        {"flaps", NP_READING_LINK_FLAPS, true},
        {"drops", NP_READING_LINK_DROPS, true},
        {"pauses", NP_READING_PAUSES, true},
        {"ecn_marks", NP_READING_ECN_MARKS, true},
        {"retransmits", NP_READING_RETRANSMITS, true},
        {"over_allowance", NP_READING_OVER_ALLOWANCE, true},
    };
    uint32_t rails = self->test->engine.rail_count;
    const np_inspection *last = self->last ?: self->after;
    g_autofree np_grade *grades = grade_ports(self);
    for (uint32_t port = 0; port < self->test->tree->port_count; port++) {
        cJSON *row = np_json_append_object(rows);
        const np_host *host = np_snapshot_host(self->snapshot, port / rails);
        np_json_add_text(row, "host", host->name);
        np_json_add_text(row, "instance", np_pairs_get(&host->aliases, "instance-id"));
        cJSON_AddNumberToObject(row, "rail", port % rails);
        np_json_add_text(row, "device", np_port_device(self, port));
        np_json_add_text(row, "verdict", np_grade_names[grades[port]]);
        np_json_add_known(row, "send_gbit", self->test->links[2 * port + NP_UP].gbit);
        np_json_add_known(row, "receive_gbit", self->test->links[2 * port + NP_DOWN].gbit);
        for (size_t i = 0; i < G_N_ELEMENTS(columns); i++)
            np_json_add_known(
                row, columns[i].key,
                columns[i].grows
                    ? np_rail_growth(self, self->before, last, port, columns[i].reading)
                    : np_rail_reading(self, last, port, columns[i].reading));
    }
}

static char *names_of(const np_acceptance *self, np_grade grade, bool only_required)
{
    GString *names = g_string_new(NULL);
    for (guint i = 0; i < self->criteria->len; i++) {
        const np_criterion *criterion = self->criteria->pdata[i];
        if (criterion->grade == grade && (criterion->required || !only_required))
            g_string_append_printf(names, "%s%s", names->len > 0 ? ", " : "", criterion->name);
    }
    return g_string_free(names, names->len == 0);
}

static void add_verdict(const np_acceptance *self, cJSON *json)
{
    g_autofree char *failed = names_of(self, NP_FAIL, false);
    g_autofree char *unproven = names_of(self, NP_UNKNOWN, true);
    g_autofree char *unknown = names_of(self, NP_UNKNOWN, false);
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    for (uint32_t host = 0; host < self->snapshot->hosts->len; host++)
        if (self->returned[host])
            g_ptr_array_add(names, np_snapshot_host(self->snapshot, host)->name);
    g_autofree char *list = np_hostlist_compress((const char *const *)names->pdata, names->len);
    g_autoptr(GString) summary = g_string_new(NULL);
    if (names->len > 0)
        g_string_append_printf(summary, "Return %s. ", list);
    if (failed != NULL)
        g_string_append_printf(summary, "Failed: %s.", failed);
    else
        g_string_append(summary, unproven != NULL ? "Nothing failed, but the promise is not proved."
                                                  : "The cluster keeps the promise.");
    if (unknown != NULL)
        g_string_append_printf(summary, " Unknown: %s.", unknown);
    np_json_add_text(json, "verdict",
                     np_grade_names[failed     ? NP_FAIL
                                    : unproven ? NP_UNKNOWN
                                               : NP_PASS]);
    np_json_add_texts(json, "return", names);
    np_json_add_text(json, "summary", summary->str);
}

cJSON *np_acceptance_to_json(const np_acceptance *self)
{
    cJSON *json = cJSON_CreateObject();
    add_verdict(self, json);
    cJSON_AddItemToObject(json, "bisection_gbit",
                          isnan(self->bisection_gbit) ? cJSON_CreateNull()
                                                      : cJSON_CreateNumber(self->bisection_gbit));
    np_json_add_known(json, "oversubscription", self->oversubscription);
    cJSON *promise = cJSON_AddObjectToObject(json, "promise");
    np_json_add_known(promise, "nic_gbit", self->line_gbit);
    np_json_add_known(promise, "payload_gbit", self->line_gbit * self->payload_share);
    cJSON_AddBoolToObject(promise, "stated_by_nics",
                          isnan(self->request->nic_gbit) && !isnan(self->line_gbit));
    np_json_add_known(promise, "oversubscription", self->request->oversubscription);
    cJSON_AddNumberToObject(promise, "shortfall_percent", self->request->shortfall_percent);
    cJSON *checks = cJSON_AddArrayToObject(json, "checks");
    for (guint i = 0; i < self->criteria->len; i++)
        add_criterion(self, self->criteria->pdata[i], np_json_append_object(checks));
    add_ports(self, cJSON_AddArrayToObject(json, "ports"));
    cJSON_AddNumberToObject(json, "hosts", self->snapshot->hosts->len);
    cJSON_AddNumberToObject(json, "rails", self->test->engine.rail_count);
    np_json_add_text(json, "engine", self->engine);
    np_json_add_text(json, "transport", self->transport);
    cJSON_AddNumberToObject(json, "snapshot", (double)self->snapshot->id);
    np_json_add_text(json, "created", np_date(self->snapshot->created).text);
    np_json_add_texts(json, "notes", self->snapshot->notes);
    return json;
}
