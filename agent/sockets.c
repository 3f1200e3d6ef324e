/* The host's TCP connections, as `ss -ti` reads them. It takes no privilege. */
#include "agent/sockets.h"

#include "prober/wire/system.h"
#include <arpa/inet.h>
#include <linux/inet_diag.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/tcp.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MOST_CONNECTIONS 16384
#define LEAST_BYTES (1 << 20) /* in its life; a connection with less carries no job */
#define ESTABLISHED 1
#define FEWEST_UNACKNOWLEDGED 4 /* more than a delayed acknowledgement leaves waiting */

typedef struct {
    double bytes, sending_s; /* both since it was opened */
} progress;

struct np_connection {
    uint64_t cookie;
    char ends[2 * INET6_ADDRSTRLEN];
    progress first, last;
    unsigned backlogs; /* the looks that found it waiting for the network */
};

static void name_ends(const struct inet_diag_msg *found, char *ends, size_t size)
{
    char text[2][INET6_ADDRSTRLEN] = {"", ""};
    const uint32_t *addresses[] = {found->id.idiag_src, found->id.idiag_dst};
    for (int end = 0; end < 2; end++) {
        const uint32_t *words = addresses[end];
        bool mapped = found->idiag_family == AF_INET6 && words[0] == 0 && words[1] == 0 &&
                      words[2] == htonl(0xffff);
        inet_ntop(mapped ? AF_INET : found->idiag_family, mapped ? words + 3 : words, text[end],
                  sizeof text[end]);
    }
    snprintf(ends, size, "%s %s", text[0], text[1]);
}

static int by_cookie(const void *a, const void *b)
{
    uint64_t first = ((const np_connection *)a)->cookie,
             second = ((const np_connection *)b)->cookie;
    return (first > second) - (first < second);
}

/* The first `sorted` connections are those of earlier looks. */
static void note(np_sockets *self, size_t sorted, const struct inet_diag_msg *found,
                 const struct tcp_info *info)
{
    np_connection key = {(uint64_t)found->id.idiag_cookie[1] << 32 | found->id.idiag_cookie[0]};
    np_connection *one = bsearch(&key, self->all, sorted, sizeof key, by_cookie);
    progress now = {(double)info->tcpi_bytes_acked,
                    1e-6 * ((double)info->tcpi_busy_time - (double)info->tcpi_rwnd_limited -
                            (double)info->tcpi_sndbuf_limited)};
    if (one == NULL && (info->tcpi_bytes_acked < LEAST_BYTES || self->count == MOST_CONNECTIONS))
        return;
    if (one == NULL) {
        one = &self->all[self->count++];
        *one = (np_connection){key.cookie, .first = now};
        name_ends(found, one->ends, sizeof one->ends);
    }
    one->last = now;
    one->backlogs += info->tcpi_notsent_bytes > 0 || info->tcpi_unacked >= FEWEST_UNACKNOWLEDGED;
}

/* An older kernel has a shorter tcp_info, and its connections then never seem to wait. */
static void read_connection(np_sockets *self, size_t sorted, const char *body, size_t length)
{
    struct inet_diag_msg found;
    struct rtattr attribute;
    struct tcp_info info = {0};
    if (length < sizeof found)
        return;
    memcpy(&found, body, sizeof found);
    for (size_t at = sizeof found; at + sizeof attribute <= length;
         at += NLMSG_ALIGN(attribute.rta_len)) {
        memcpy(&attribute, body + at, sizeof attribute);
        if (attribute.rta_len < sizeof attribute || at + attribute.rta_len > length)
            return;
        size_t size = attribute.rta_len - sizeof attribute;
        if (attribute.rta_type == INET_DIAG_INFO)
            memcpy(&info, body + at + sizeof attribute, size < sizeof info ? size : sizeof info);
    }
    note(self, sorted, &found, &info);
}

static void read_family(np_sockets *self, size_t sorted, int fd, uint8_t family)
{
    struct {
        struct nlmsghdr header;
        struct inet_diag_req_v2 body;
    } question = {{sizeof question, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST | NLM_F_DUMP},
                  {family, IPPROTO_TCP, 1 << (INET_DIAG_INFO - 1), 0, 1 << ESTABLISHED}};
    if (send(fd, &question, sizeof question, 0) < 0)
        return;
    char answer[32768];
    struct nlmsghdr header;
    for (ssize_t length; (length = recv(fd, answer, sizeof answer, 0)) > 0;)
        for (size_t at = 0; at + sizeof header <= (size_t)length;
             at += NLMSG_ALIGN(header.nlmsg_len)) {
            memcpy(&header, answer + at, sizeof header);
            if (header.nlmsg_type != SOCK_DIAG_BY_FAMILY || header.nlmsg_len < sizeof header ||
                at + header.nlmsg_len > (size_t)length)
                return;
            read_connection(self, sorted, answer + at + sizeof header,
                            header.nlmsg_len - sizeof header);
        }
}

void np_sockets_look(np_sockets *sockets)
{
    if (sockets->all == NULL)
        sockets->all = np_allocate(MOST_CONNECTIONS, sizeof *sockets->all);
    sockets->looks++;
    int fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    if (fd < 0)
        return;
    np_socket_timeout(fd, 1);
    size_t sorted = sockets->count;
    read_family(sockets, sorted, fd, AF_INET);
    read_family(sockets, sorted, fd, AF_INET6);
    close(fd);
    qsort(sockets->all, sockets->count, sizeof *sockets->all, by_cookie);
}

static int by_ends(const void *a, const void *b)
{
    return strcmp(((const np_connection *)a)->ends, ((const np_connection *)b)->ends);
}

/* Of the connections between two addresses, the longest wait is the least that they waited. */
void np_sockets_finish(np_sockets *sockets, double seconds, np_facts *facts)
{
    qsort(sockets->all, sockets->count, sizeof *sockets->all, by_ends);
    const np_connection *one = sockets->all, *end = one + sockets->count;
    while (one < end) {
        const np_connection *first = one;
        double bytes = 0, waited = 0;
        for (; one < end && by_ends(one, first) == 0; one++) {
            bytes += one->last.bytes - one->first.bytes;
            waited = fmax(waited, fmin(one->last.sending_s - one->first.sending_s,
                                       seconds * one->backlogs / sockets->looks));
        }
        np_facts_add(facts, first->ends, "delivered-bytes", "%.0f", bytes);
        np_facts_add(facts, first->ends, "waited-seconds", "%.4f", waited);
    }
    free(sockets->all);
    *sockets = (np_sockets){0};
}
