#include "engines/rdma/connection.h"

#include "prober/wire/system.h"
#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define ACK_TIMEOUT 18 /* 4.096 us times two to this power is a second */
#define RETRIES 7
#define SEQUENCE_BITS 0xffffffU

/* Only the first `streams` of its numbers travel. */
typedef struct {
    np_port_address port;
    uint64_t sink;
    uint32_t sink_key, first_sequence;
    struct ibv_ece options;
    uint32_t numbers[NP_WIRE_MAX_STREAMS];
} offer;

struct np_connection {
    uint32_t streams;
    offer own, other;
    struct ibv_qp *pairs[NP_WIRE_MAX_STREAMS];
};

static struct ibv_mr *source, *sink;

/* By these the two NICs agree on options such as adaptive routing. rdma-core has them from 31. */
static int (*query_options)(struct ibv_qp *, struct ibv_ece *);
static int (*set_options)(struct ibv_qp *, struct ibv_ece *);

bool np_connections_start(void)
{
    *(void **)&query_options = dlsym(RTLD_DEFAULT, "ibv_query_ece");
    *(void **)&set_options = dlsym(RTLD_DEFAULT, "ibv_set_ece");
    /* Some processors reach the line rate only if PCIe may reorder. Drivers may ignore the flag. */
    return (source = np_port_memory(NP_LARGEST_WRITE, IBV_ACCESS_RELAXED_ORDERING)) != NULL &&
           (sink = np_port_memory(NP_LARGEST_WRITE,
                                  IBV_ACCESS_RELAXED_ORDERING | IBV_ACCESS_REMOTE_WRITE)) != NULL;
}

static size_t offer_bytes(const np_connection *connection)
{
    return offsetof(offer, numbers) + connection->streams * sizeof(uint32_t);
}

static bool modify(struct ibv_qp *pair, struct ibv_qp_attr settings, int mask)
{
    return (errno = ibv_modify_qp(pair, &settings, IBV_QP_STATE | mask)) == 0;
}

np_connection *np_connection_new(uint32_t streams, uint32_t depth, struct ibv_cq *cq)
{
    np_connection *self = np_allocate(1, sizeof *self);
    self->streams = streams;
    self->own = (offer){np_port.address, (uintptr_t)sink->addr, sink->rkey};
    /* So that a late packet for an earlier pair with the same number does not fit. */
    np_secure_random(&self->own.first_sequence, sizeof self->own.first_sequence);
    self->own.first_sequence &= SEQUENCE_BITS;
    for (uint32_t i = 0; i < streams; i++) {
        struct ibv_qp_init_attr shape = {.send_cq = cq,
                                         .recv_cq = cq,
                                         .cap = {depth, 1, 1, 1},
                                         .qp_type = IBV_QPT_RC,
                                         .sq_sig_all = true};
        struct ibv_qp_attr start = {.qp_state = IBV_QPS_INIT,
                                    .qp_access_flags = IBV_ACCESS_REMOTE_WRITE,
                                    .pkey_index = np_port.pkey_index,
                                    .port_num = np_port.number};
        if ((self->pairs[i] = ibv_create_qp(np_port.domain, &shape)) == NULL ||
            !modify(self->pairs[i], start, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS)) {
            np_port_refuses("make a queue pair");
            np_connection_free(self);
            return NULL;
        }
        self->own.numbers[i] = self->pairs[i]->qp_num;
    }
    if (query_options != NULL && query_options(self->pairs[0], &self->own.options) != 0)
        self->own.options = (struct ibv_ece){0};
    return self;
}

void np_connection_free(np_connection *connection)
{
    for (uint32_t i = 0; connection != NULL && i < connection->streams; i++)
        if (connection->pairs[i] != NULL)
            ibv_destroy_qp(connection->pairs[i]);
    free(connection);
}

char *np_connection_ticket(const np_connection *connection)
{
    return np_to_hex(&connection->own, offer_bytes(connection));
}

static bool join_stream(np_connection *self, uint32_t stream)
{
    struct ibv_qp *pair = self->pairs[stream];
    struct ibv_ece options = self->other.options;
    if (options.vendor_id != 0 && options.vendor_id == self->own.options.vendor_id)
        set_options(pair, &options);
    uint16_t mtu = self->other.port.mtu;
    struct ibv_qp_attr to_receive = {.qp_state = IBV_QPS_RTR,
                                     .path_mtu =
                                         mtu < self->own.port.mtu ? mtu : self->own.port.mtu,
                                     .rq_psn = self->other.first_sequence,
                                     .dest_qp_num = self->other.numbers[stream],
                                     .ah_attr = np_port_path_to(&self->other.port),
                                     .max_dest_rd_atomic = 1};
    struct ibv_qp_attr to_send = {.qp_state = IBV_QPS_RTS,
                                  .sq_psn = self->own.first_sequence,
                                  .max_rd_atomic = 1,
                                  .timeout = ACK_TIMEOUT,
                                  .retry_cnt = RETRIES};
    return modify(pair, to_receive,
                  IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                      IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER) &&
           modify(pair, to_send,
                  IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
                      IBV_QP_MAX_QP_RD_ATOMIC);
}

bool np_connection_join(np_connection *connection, const char *other_ticket)
{
    if (!np_from_hex(other_ticket, &connection->other, offer_bytes(connection)))
        return np_port_fail("the other end is not ready");
    for (uint32_t stream = 0; stream < connection->streams; stream++)
        if (!join_stream(connection, stream))
            return np_port_refuses("find a way to the other end");
    return true;
}

bool np_connection_write(np_connection *connection, uint32_t stream, uint32_t bytes, uint64_t id)
{
    struct ibv_sge from = {(uintptr_t)source->addr, bytes, source->lkey};
    struct ibv_send_wr *refused = NULL,
                       request = {.wr_id = id,
                                  .sg_list = &from,
                                  .num_sge = 1,
                                  .opcode = IBV_WR_RDMA_WRITE,
                                  .wr.rdma = {connection->other.sink, connection->other.sink_key}};
    return (errno = ibv_post_send(connection->pairs[stream], &request, &refused)) == 0 ||
           np_port_refuses("post a write");
}
