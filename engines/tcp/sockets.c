#include "engines/tcp/sockets.h"

#include "engines/timing.h"
#include <endian.h>
#include <errno.h>
#include <netinet/in.h>
#include <string.h>
#include <unistd.h>

#define BACKLOG 4096
#define PORTS_TO_TRY 16
#define SAME_MOMENT_SECONDS 20e-6
#define MAX_STAMP_AGE_SECONDS 5 /* past this, the wall clock was set */

void np_socket_set(int fd, int level, int option, int value)
{
    setsockopt(fd, level, option, &value, sizeof value);
}

static int close_keeping_errno(int fd)
{
    int reason = errno;
    close(fd);
    errno = reason;
    return -1;
}

static int listen_on(uint32_t port, uint32_t *bound_port)
{
    np_endpoint any;
    int fd = socket(AF_INET6, SOCK_STREAM | SOCK_CLOEXEC, 0);
    np_endpoint_parse(fd >= 0 ? "::" : "0.0.0.0", port, &any);
    if (fd >= 0)
        np_socket_set(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0);
    else if ((fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) < 0)
        return -1;
    np_socket_set(fd, SOL_SOCKET, SO_REUSEADDR, 1);
    if (bind(fd, (struct sockaddr *)&any.storage, any.length) != 0 || listen(fd, BACKLOG) != 0 ||
        getsockname(fd, (struct sockaddr *)&any.storage, &any.length) != 0)
        return close_keeping_errno(fd);
    /* Both families keep the port in the same place. */
    *bound_port = ntohs(((struct sockaddr_in *)&any.storage)->sin_port);
    return fd;
}

int np_listen(uint32_t port, bool or_any_port, uint32_t *bound_port)
{
    int fd = listen_on(port, bound_port);
    for (uint32_t next = 1; fd < 0 && or_any_port && next <= PORTS_TO_TRY; next++)
        fd = listen_on(next < PORTS_TO_TRY ? port + next : 0, bound_port);
    return fd;
}

int np_rail_socket(const np_rail *rail, int family, int type, uint32_t port)
{
    int fd = socket(family, type | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -1;
    np_socket_set(fd, SOL_SOCKET, SO_TIMESTAMPNS, 1);
    /* An address alone does not choose between two NICs on one subnet. Kernels before 5.7 keep
     * this to root, and then the routing table decides. */
    if (rail->device[0] != '\0')
        setsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, rail->device, strlen(rail->device));
    np_endpoint own;
    if (!np_endpoint_parse(rail->address, port, &own))
        np_endpoint_parse(family == AF_INET ? "0.0.0.0" : "::", port, &own);
    if (bind(fd, (struct sockaddr *)&own.storage, own.length) != 0)
        return close_keeping_errno(fd);
    return fd;
}

/* A thread that lost its processor between the two readings takes them again. */
static double read_both_clocks(struct timespec *wall)
{
    double now = np_now();
    for (int tries = 0; tries < 3; tries++) {
        double before = now;
        clock_gettime(CLOCK_REALTIME, wall);
        if ((now = np_now()) - before < SAME_MOMENT_SECONDS)
            break;
    }
    return now;
}

ssize_t np_receive_stamped(int fd, void *bytes, size_t count, int flags, np_endpoint *from,
                           double *arrival)
{
    union {
        struct cmsghdr header;
        char space[CMSG_SPACE(sizeof(struct timespec))];
    } control;
    struct msghdr message = {.msg_name = from != NULL ? &from->storage : NULL,
                             .msg_namelen = from != NULL ? sizeof from->storage : 0,
                             .msg_iov = &(struct iovec){bytes, count},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    ssize_t received = recvmsg(fd, &message, flags);
    if (received <= 0)
        return received;
    if (from != NULL)
        from->length = message.msg_namelen;
    struct timespec wall, stamp;
    *arrival = read_both_clocks(&wall);
    if (message.msg_controllen > 0 && control.header.cmsg_type == SCM_TIMESTAMPNS) {
        memcpy(&stamp, CMSG_DATA(&control.header), sizeof stamp);
        double age = (double)(wall.tv_sec - stamp.tv_sec) + (wall.tv_nsec - stamp.tv_nsec) * 1e-9;
        *arrival -= age > 0 && age < MAX_STAMP_AGE_SECONDS ? age : 0;
    }
    return received;
}

np_fault np_fault_of(int error_number)
{
    switch (error_number) {
    case ECONNREFUSED:
        return NP_FAULT_REFUSED;
    case EAGAIN:
    case EINPROGRESS:
    case ETIMEDOUT:
        return NP_FAULT_TIMED_OUT;
    case EHOSTUNREACH:
    case ENETUNREACH:
    case ENETDOWN:
    case EADDRNOTAVAIL:
        return NP_FAULT_NO_ROUTE;
    case EACCES:
        return NP_FAULT_WRONG_PEER;
    default:
        return NP_FAULT_BROKEN;
    }
}

uint64_t np_pack_seconds(double seconds)
{
    return htole64((uint64_t)(seconds * 1e9));
}

double np_unpack_seconds(uint64_t packed)
{
    return (double)le64toh(packed) * 1e-9;
}
