/* A completion queue that one thread waits on. */
#pragma once

#include "engines/rdma/port.h"

typedef struct {
    struct ibv_comp_channel *channel;
    struct ibv_cq *cq;
    struct ibv_cq_ex *stamped; /* the same queue, if its completions carry the NIC's time */
} np_queue;

typedef struct {
    uint64_t id;
    enum ibv_wc_status status;
    uint64_t
        ticks; /* of the NIC's clock, in a stamped queue; else np_host_ticks when it was seen */
} np_completion;

/* With `timed`, it is stamped where the NIC can. Close it even if this fails. */
bool np_queue_open(np_queue *queue, int size, bool timed);
void np_queue_close(np_queue *queue);

/* Looks for `spin_seconds`, and then sleeps until the NIC wakes it. False at the deadline. */
bool np_queue_next(np_queue *queue, double spin_seconds, double deadline, np_completion *out);

uint64_t np_host_ticks(void);
double np_queue_seconds(const np_queue *queue, uint64_t from_ticks, uint64_t to_ticks);
