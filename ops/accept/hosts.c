/* Holds hosts' NICs, software and counters against the promise and against each other. */
#include "matrix/readings.h"
#include "ops/accept/steps.h"
#include <math.h>

static void blame(np_acceptance *self, np_criterion *criterion, np_grade grade, uint32_t port,
                  char *text, const char *tcp_tool, const char *rdma_file)
{
    uint32_t rails = self->test->engine.rail_count;
    g_autofree char *device = np_port_word(self, port);
    char *command = g_str_equal(self->transport, "tcp")
                        ? np_reproduce_on(self, port / rails, "%s%s", tcp_tool, device)
                        : np_reproduce_on(self, port / rails, "grep . /sys/class/infiniband/%s/%s",
                                          device, rdma_file);
    np_criterion_fault(self, criterion,
                       (np_shortcoming){grade, port / rails, port % rails, text, command}, NP_SLOW);
}

/* Returns how many ports have the reading. */
static uint32_t judge_width(np_acceptance *self, np_criterion *criterion, const char *reading,
                            double promised, const char *unit)
{
    uint32_t ports = self->test->tree->port_count, known = 0;
    g_autofree double *values = g_new(double, ports);
    for (uint32_t port = 0; port < ports; port++)
        values[port] = np_rail_reading(self, self->after, port, reading);
    double due = isnan(promised) ? np_usual_value(values, ports) : promised;
    bool pcie = !g_str_equal(reading, NP_READING_LINK_GBIT);
    for (uint32_t port = 0; port < ports; port++) {
        double value = np_rail_reading(self, self->after, port, reading);
        known += value > 0;

        /* A virtual NIC may state any rate, so one that has carried the promise is believed. */
        bool proven = self->test->links[2 * (size_t)port].verdict == NP_RATE_MET &&
                      self->test->links[2 * (size_t)port + 1].verdict == NP_RATE_MET;
        if (value > 0 && value < due)
            blame(self, criterion, proven && !pcie ? NP_REMARK : NP_FAIL, port,
                  g_strdup_printf("runs at %g %s, where %g %s", value, unit, due,
                                  isnan(promised) ? "is usual" : "was promised"),
                  pcie ? "lspci -vv | grep LnkSta; ethtool -i " : "ethtool ",
                  pcie ? "device/current_link_*" : "ports/*/rate");
    }
    return known;
}

static void judge_links(np_acceptance *self)
{
    np_criterion *criterion = np_criterion_add(self, "links", false);
    uint32_t rails = self->test->engine.rail_count, ports = self->test->tree->port_count;
    uint32_t rates =
        judge_width(self, criterion, NP_READING_LINK_GBIT, self->request->nic_gbit, "Gbit/s");
    uint32_t widths = judge_width(self, criterion, NP_READING_PCIE_LANES, NAN, "PCIe lanes");
    judge_width(self, criterion, NP_READING_PCIE_SPEED, NAN, "GT/s on PCIe");
    np_criterion_say(criterion, rates + widths > 0 ? NP_PASS : NP_UNKNOWN,
                     "%u of %u NICs state their rate, and %u their PCIe link", rates, ports,
                     widths);
    if (self->request->nics == 0)
        return;
    criterion = np_criterion_add(self, "rails", true);
    np_criterion_say(criterion, rails < self->request->nics ? NP_FAIL : NP_PASS,
                     "the %s engine found %u on each host, and %u were promised", self->engine,
                     rails, self->request->nics);
    np_criterion_fails_by(self, criterion, NULL);
}

/* The value that most hosts have, or NULL if none has any. */
static const char *commonest(const np_snapshot *snapshot, const char *fact, guint *most)
{
    g_autoptr(GHashTable) counts = g_hash_table_new(g_str_hash, g_str_equal);
    const char *best = NULL;
    for (uint32_t host = 0; host < snapshot->hosts->len; host++) {
        const char *value = np_pairs_get(&np_snapshot_host(snapshot, host)->facts, fact);
        guint count = value != NULL ? GPOINTER_TO_UINT(g_hash_table_lookup(counts, value)) + 1 : 0;
        if (value != NULL)
            g_hash_table_insert(counts, (char *)value, GUINT_TO_POINTER(count));
        best = count > *most ? value : best;
        *most = MAX(*most, count);
    }
    return best;
}

static void judge_software(np_acceptance *self)
{
    static const struct {
        const char *fact, *command;
    } facts[] = {
        {"kernel", "uname -r"},
        {"product", "cat /sys/class/dmi/id/product_name"},
        {"cpus", "nproc"},
        {NP_FACT_MTU, "ip link"},
        {NP_FACT_NIC_DRIVER, "grep . /sys/class/net/*/device/driver/module/version"},
        {NP_FACT_NIC_FIRMWARE, "grep . /sys/class/infiniband/*/fw_ver"},
        {NP_FACT_DRIVER, "nvidia-smi --query-gpu=driver_version --format=csv"},
        {"nccl-version", "ldconfig -p | grep libnccl"},
    };
    np_criterion *criterion = np_criterion_add(self, "software", false);
    g_autoptr(GString) compared = g_string_new(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(facts); i++) {
        guint most = 0;
        const char *usual = commonest(self->snapshot, facts[i].fact, &most);
        if (usual != NULL)
            g_string_append_printf(compared, "%s%s", compared->len > 0 ? ", " : "", facts[i].fact);
        for (uint32_t host = 0; usual != NULL && host < self->snapshot->hosts->len; host++) {
            const char *own =
                np_pairs_get(&np_snapshot_host(self->snapshot, host)->facts, facts[i].fact);
            if (own != NULL && !g_str_equal(own, usual))
                np_criterion_fault(
                    self, criterion,
                    (np_shortcoming){NP_REMARK, host, NP_NONE,
                                     g_strdup_printf("has %s %s, where %u hosts have %s",
                                                     facts[i].fact, own, most, usual),
                                     np_reproduce_on(self, host, "%s", facts[i].command)},
                    NP_HEALTHY);
        }
    }
    if (compared->len == 0)
        np_criterion_say(criterion, NP_UNKNOWN, "no agent described the hosts");
    else
        np_criterion_say(criterion, NP_PASS, "compared %s", compared->str);
}

/* The tests overload links on purpose, so drops, pauses and marks are evidence and no fault. */
static void judge_counters(np_acceptance *self)
{
    static const char tool[] = "ip -s -s link show ", files[] = "ports/*/counters/*";
    np_criterion *criterion = np_criterion_add(self, "counters", false);
    const np_inspection *last = self->last ?: self->after;
    uint32_t known = 0;
    for (uint32_t port = 0; port < self->test->tree->port_count; port++) {
        double errors = np_rail_growth(self, self->before, last, port, NP_READING_LINK_ERRORS);
        double again = np_rail_growth(self, self->after, last, port, NP_READING_LINK_ERRORS);
        double flaps = np_rail_growth(self, self->before, last, port, NP_READING_LINK_FLAPS);
        double held = np_rail_growth(self, self->before, last, port, NP_READING_OVER_ALLOWANCE);
        bool twice = again > 0 && again < errors;
        known += !isnan(errors);
        if (errors > 0)
            blame(self, criterion, twice ? NP_FAIL : NP_REMARK, port,
                  g_strdup_printf("counted %.0f errors, in %s of two loads", errors,
                                  twice ? "both" : "one"),
                  tool, files);
        if (flaps > 0)
            blame(self, criterion, NP_FAIL, port,
                  g_strdup_printf("counted %.0f changes of its link's state under load", flaps),
                  tool, files);
        if (held > 0)
            blame(
                self, criterion, NP_REMARK, port,
                g_strdup_printf("had %.0f packets held for exceeding the cloud's allowance", held),
                "ethtool -S ", "ports/*/hw_counters/*");
    }
    np_criterion_say(criterion, known > 0 ? NP_PASS : NP_UNKNOWN,
                     "errors and flaps were counted on %u of %u NICs, before and after", known,
                     self->test->tree->port_count);
}

void np_judge_hosts(np_acceptance *self)
{
    judge_links(self);
    judge_counters(self);
    judge_software(self);
}
