/* Commands that show a fault to a provider who does not have netplace. */
#include "ops/accept/steps.h"
#include <string.h>

enum { IPERF_PORT = 5201, PERFTEST_PORT = 18515, FEWEST_STREAMS = 4 };

/* Hosts name their own devices and addresses. */
static char *plain_word(const char *text)
{
    char *word = g_strndup(text, strcspn(text, "+"));
    return g_strcanon(word, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "._:%-", '_');
}

char *np_reproduce_on(const np_acceptance *self, uint32_t host, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *command = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *quoted = g_shell_quote(command);
    return g_strdup_printf("ssh -n %s %s", np_snapshot_host(self->snapshot, host)->name, quoted);
}

char *np_port_word(const np_acceptance *self, uint32_t port)
{
    return plain_word(np_port_device(self, port) ?: "DEVICE");
}

/* A second port of a device is named like "mlx4_0:2". */
static char *perftest_on(const np_acceptance *self, uint32_t host, uint32_t rail, const char *peer)
{
    g_autofree char *word = np_port_word(self, np_fabric_port(self->snapshot->fabric, host, rail));
    g_auto(GStrv) parts = g_strsplit(word, ":", 2);
    return np_reproduce_on(
        self, host, "ib_write_bw -d %s -i %s -p %u -q %u -D 10 --report_gbits%s%s", parts[0] ?: "",
        parts[0] && parts[1] ? parts[1] : "1", PERFTEST_PORT + rail,
        MAX(self->test->engine.streams, FEWEST_STREAMS), peer ? " " : "", peer ?: "");
}

static char *command_for(const np_acceptance *self, np_route route, bool sender)
{
    const np_host *to = np_snapshot_host(self->snapshot, route.to);
    const char *address = route.to_rail < to->nic_count ? to->nics[route.to_rail].address : NULL;
    g_autofree char *peer = plain_word(address ?: to->name);
    if (!g_str_equal(self->transport, "tcp"))
        return sender ? perftest_on(self, route.from, route.from_rail, peer)
                      : perftest_on(self, route.to, route.to_rail, NULL);
    if (!sender)
        return np_reproduce_on(self, route.to, "iperf3 -s -1 -p %u >/dev/null",
                               IPERF_PORT + route.to_rail);
    return np_reproduce_on(self, route.from, "iperf3 -c %s -p %u -P %u | tail -n 4", peer,
                           IPERF_PORT + route.to_rail,
                           MAX(self->test->engine.streams, FEWEST_STREAMS));
}

char *np_reproduce_routes(const np_acceptance *self, const GArray *routes)
{
    if (routes == NULL || routes->len == 0)
        return NULL;
    GString *script = g_string_new(NULL);
    for (int sender = 0; sender < 2; sender++) {
        for (guint i = 0; i < routes->len; i++) {
            g_autofree char *command =
                command_for(self, g_array_index(routes, np_route, i), sender);
            g_string_append_printf(script, "%s &\n", command);
        }
        g_string_append(script, sender ? "wait" : "sleep 3\n");
    }
    return g_string_free(script, false);
}
