#include "base/gate.h"

typedef struct {
    GCond called;
    bool admitted;
} waiter;

void np_gate_init(np_gate *gate, unsigned places)
{
    g_mutex_init(&gate->mutex);
    g_queue_init(&gate->waiting);
    gate->free_places = places;
}

void np_gate_clear(np_gate *gate)
{
    g_mutex_clear(&gate->mutex);
}

bool np_gate_enter(np_gate *gate, double wait_s)
{
    g_autoptr(GMutexLocker) locked G_GNUC_UNUSED = g_mutex_locker_new(&gate->mutex);
    if (gate->free_places > 0) {
        gate->free_places--;
        return true;
    }
    waiter self = {.admitted = false};
    g_cond_init(&self.called);
    g_queue_push_tail(&gate->waiting, &self);
    gint64 deadline = g_get_monotonic_time() + (gint64)(wait_s * G_TIME_SPAN_SECOND);
    while (!self.admitted && g_cond_wait_until(&self.called, &gate->mutex, deadline))
        continue;
    if (!self.admitted)
        g_queue_remove(&gate->waiting, &self);
    g_cond_clear(&self.called);
    return self.admitted;
}

void np_gate_leave(np_gate *gate)
{
    g_autoptr(GMutexLocker) locked G_GNUC_UNUSED = g_mutex_locker_new(&gate->mutex);
    waiter *next = g_queue_pop_head(&gate->waiting);
    if (next == NULL) {
        gate->free_places++;
        return;
    }
    next->admitted = true;
    g_cond_signal(&next->called);
}
