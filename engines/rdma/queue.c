#include "engines/rdma/queue.h"

#include "engines/timing.h"
#include <poll.h>

bool np_queue_open(np_queue *queue, int size, bool timed)
{
    *queue = (np_queue){ibv_create_comp_channel(np_port.context)};
    if (queue->channel == NULL)
        return np_port_refuses("make a completion channel");
    struct ibv_cq_init_attr_ex stamped = {.cqe = (uint32_t)size,
                                          .channel = queue->channel,
                                          .wc_flags = IBV_WC_EX_WITH_COMPLETION_TIMESTAMP};
    timed &= np_port.tick_seconds > 0;
    queue->stamped = timed ? ibv_create_cq_ex(np_port.context, &stamped) : NULL;
    queue->cq = timed ? ibv_cq_ex_to_cq(queue->stamped)
                      : ibv_create_cq(np_port.context, size, NULL, queue->channel, 0);
    return queue->cq != NULL || np_port_refuses("make a completion queue");
}

void np_queue_close(np_queue *queue)
{
    if (queue->cq != NULL)
        ibv_destroy_cq(queue->cq);
    if (queue->channel != NULL)
        ibv_destroy_comp_channel(queue->channel);
    *queue = (np_queue){0};
}

uint64_t np_host_ticks(void)
{
    return (uint64_t)(np_now() * 1e9);
}

double np_queue_seconds(const np_queue *queue, uint64_t from_ticks, uint64_t to_ticks)
{
    if (queue->stamped == NULL)
        return (double)(to_ticks - from_ticks) * 1e-9;
    return (double)((to_ticks - from_ticks) & np_port.tick_mask) * np_port.tick_seconds;
}

static bool take(np_queue *queue, np_completion *out)
{
    if (queue->stamped == NULL) {
        struct ibv_wc done;
        if (ibv_poll_cq(queue->cq, 1, &done) <= 0)
            return false;
        *out = (np_completion){done.wr_id, done.status, np_host_ticks()};
        return true;
    }
    if (ibv_start_poll(queue->stamped, &(struct ibv_poll_cq_attr){0}) != 0)
        return false;
    *out = (np_completion){queue->stamped->wr_id, queue->stamped->status,
                           ibv_wc_read_completion_ts(queue->stamped)};
    ibv_end_poll(queue->stamped);
    return true;
}

bool np_queue_next(np_queue *queue, double spin_seconds, double deadline, np_completion *out)
{
    for (double start = np_now(); !take(queue, out);) {
        double now = np_now();
        if (now >= deadline)
            return false;
        if (now < start + spin_seconds)
            continue;
        /* What came before the request wakes nobody. */
        ibv_req_notify_cq(queue->cq, false);
        if (take(queue, out))
            break;
        struct timespec patience = np_timespec(deadline - now);
        struct ibv_cq *woken = NULL;
        void *unused = NULL;
        if (ppoll(&(struct pollfd){queue->channel->fd, POLLIN}, 1, &patience, NULL) > 0 &&
            ibv_get_cq_event(queue->channel, &woken, &unused) == 0)
            ibv_ack_cq_events(woken, 1);
    }
    return true;
}
