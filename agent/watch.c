/* Watches a running job's traffic, and sends none. Each byte counter is cut into short slices, and
 * the fast ones give its peak. A slice ends only when the counter moves, so one that the hardware
 * refreshes seldom shows no false peak. */
#include "agent/host.h"
#include "agent/sockets.h"
#include "engines/timing.h"
#include "prober/wire/system.h"
#include <fcntl.h>
#include <math.h>
#include <stdlib.h>
#include <unistd.h>

#define WATCH_SECONDS 2.5
#define SOCKET_LOOKS 20
#define FINE_SECONDS 0.001
#define COARSE_SECONDS 0.01  /* while no counter moves a slice's worth between two readings */
#define SLICE_BYTES 262144.0 /* four of the largest packets that a kernel counts at once */
#define PEAK_QUANTILE 0.9    /* of the slices, since a late reading makes single ones too fast */
#define REST_FOR_EACH_WORK 9 /* so that it takes a tenth of a processor at most */
#define MOST_SLICES 2560
#define MOST_COUNTERS 256

typedef struct {
    const char *device, *way;
    int fd;
    double unit;
    double first, last; /* bytes */
    double cut, cut_at; /* where the open slice began */
    double *rates;      /* of the slices */
    size_t count;
} counter;

typedef struct {
    counter all[MOST_COUNTERS];
    size_t count;
} counters;

static double read_bytes(const counter *one)
{
    char text[32] = "";
    return pread(one->fd, text, sizeof text - 1, 0) > 0 ? one->unit * strtod(text, NULL) : NAN;
}

static void open_counter(counters *self, const np_fact *file)
{
    char *path = NULL;
    double unit = strtod(file->value, &path);
    int fd = self->count < MOST_COUNTERS ? open(path + 1, O_RDONLY | O_CLOEXEC) : -1;
    if (fd < 0)
        return;
    counter *one = &self->all[self->count++];
    *one = (counter){
        file->device, file->name,         fd,
        unit,         .cut_at = np_now(), .rates = np_allocate(MOST_SLICES, sizeof(double))};
    one->first = one->last = one->cut = read_bytes(one);
}

/* Returns whether it moves fast. */
static bool sample(counter *one)
{
    double bytes = read_bytes(one), now = np_now(), before = one->last;
    one->last = bytes;
    if (bytes - one->cut >= SLICE_BYTES && one->count < MOST_SLICES) {
        one->rates[one->count++] = (bytes - one->cut) / (now - one->cut_at);
        one->cut = bytes;
        one->cut_at = now;
    }
    return bytes - before >= SLICE_BYTES;
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void finish(counter *one, np_facts *facts)
{
    char *moved = np_format("%s-moved", one->way), *peak = np_format("%s-peak", one->way);
    qsort(one->rates, one->count, sizeof *one->rates, ascending);
    if (one->last >= one->first)
        np_facts_add(facts, one->device, moved, "%.0f", one->last - one->first);
    if (one->count > 0)
        np_facts_add(facts, one->device, peak, "%.0f",
                     one->rates[(size_t)(PEAK_QUANTILE * (double)(one->count - 1))]);
    close(one->fd);
    free(moved);
    free(peak);
    free(one->rates);
}

void np_host_watch(np_facts *facts)
{
    counters ports = {0};
    np_sockets sockets = {0};
    np_facts files = {0};
    np_host_byte_counters(&files);
    for (uint32_t i = 0; i < files.count; i++)
        open_counter(&ports, &files.items[i]);
    double started = np_now(), now = started;
    while (sockets.looks <= SOCKET_LOOKS) {
        double woke = np_now();
        bool fast = false;
        for (size_t i = 0; i < ports.count; i++)
            fast |= sample(&ports.all[i]);
        double work = fmin(np_now() - woke, COARSE_SECONDS);
        if (woke - started >= WATCH_SECONDS * sockets.looks / SOCKET_LOOKS)
            np_sockets_look(&sockets);
        now = np_now();
        usleep((useconds_t)(1e6 *
                            fmax(fast ? FINE_SECONDS : COARSE_SECONDS, REST_FOR_EACH_WORK * work)));
    }
    np_facts_add(facts, "", "watched-seconds", "%.4f", now - started);
    for (size_t i = 0; i < ports.count; i++)
        finish(&ports.all[i], facts);
    np_sockets_finish(&sockets, now - started, facts);
    np_facts_clear(&files);
}
