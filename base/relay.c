#include "base/relay.h"

#include "base/process.h"
#include <errno.h>
#include <poll.h>
#include <unistd.h>

#define PIPE_BYTES (1 << 16)

typedef struct {
    const char *label;
    int target;
} source;

struct np_relay {
    GArray *polled;      /* struct pollfd; its descriptor is -1 once it has ended */
    GArray *sources;     /* for each of those */
    guint unfinished[3]; /* by target: 1 + the source that is in the middle of a line there */
};

np_relay *np_relay_new(void)
{
    np_relay *relay = g_new0(np_relay, 1);
    relay->polled = g_array_new(false, false, sizeof(struct pollfd));
    relay->sources = g_array_new(false, false, sizeof(source));
    return relay;
}

np_status np_relay_open(np_relay *relay, const char *label, int target, int *out, np_error *err)
{
    g_assert(target == STDOUT_FILENO || target == STDERR_FILENO);
    int ends[2];
    NP_TRY(np_pipe_open(ends, err));
    g_array_append_val(relay->polled, ((struct pollfd){ends[0], POLLIN}));
    g_array_append_val(relay->sources, ((source){label, target}));
    *out = ends[1];
    return NP_OK;
}

static void write_all(int target, const GString *text)
{
    for (size_t at = 0; at < text->len;) {
        ssize_t written = write(target, text->str + at, text->len - at);
        if (written < 0 && errno == EAGAIN)
            poll(&(struct pollfd){target, POLLOUT}, 1, -1);
        else if (written < 0 && errno != EINTR)
            return;
        at += MAX(written, 0);
    }
}

/* Nothing is held back, so a progress bar is seen as it grows. Another's line ends it. */
static void pass_on(np_relay *relay, guint index, const char *bytes, size_t length)
{
    const source *from = &g_array_index(relay->sources, source, index);
    guint *unfinished = &relay->unfinished[from->target];
    g_autoptr(GString) text =
        g_string_new(*unfinished != 0 && *unfinished != index + 1 ? "\n" : "");
    bool inside = *unfinished == index + 1;
    for (size_t at = 0; at < length; at++) {
        bool ends = bytes[at] == '\n' || bytes[at] == '\r';
        if (!inside && !ends)
            g_string_append_printf(text, "%s: ", from->label);
        g_string_append_c(text, bytes[at]);
        inside = !ends;
    }
    *unfinished = inside ? index + 1 : 0;
    write_all(from->target, text);
}

void np_relay_pump(np_relay *relay, double seconds)
{
    struct pollfd *polled = (struct pollfd *)relay->polled->data;
    if (poll(polled, relay->polled->len, (int)(1000 * seconds)) <= 0)
        return;
    for (guint i = 0; i < relay->polled->len; i++) {
        if (polled[i].revents == 0)
            continue;
        char bytes[PIPE_BYTES];
        ssize_t got = read(polled[i].fd, bytes, sizeof bytes);
        if (got > 0) {
            pass_on(relay, i, bytes, got);
        } else if (got == 0 || errno != EINTR) {
            close(polled[i].fd);
            polled[i].fd = -1;
        }
    }
}

void np_relay_free(np_relay *relay)
{
    np_relay_pump(relay, 0);
    for (guint i = 0; i < relay->polled->len; i++)
        if (g_array_index(relay->polled, struct pollfd, i).fd >= 0)
            close(g_array_index(relay->polled, struct pollfd, i).fd);
    g_array_unref(relay->polled);
    g_array_unref(relay->sources);
    g_free(relay);
}
