/* TCP has no SO_PEERCRED, so this asks the kernel's socket diagnostics for the owner of the socket
 * whose addresses mirror ours, as `ss -e` does. */
#include "server/peer.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
#include <unistd.h>

typedef union {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
} address;

static void fill_end(const address *end, __be16 *port, __be32 words[4])
{
    bool v4 = end->any.sa_family == AF_INET;
    *port = v4 ? end->v4.sin_port : end->v6.sin6_port;
    if (v4)
        words[0] = end->v4.sin_addr.s_addr;
    else
        memcpy(words, &end->v6.sin6_addr, sizeof end->v6.sin6_addr);
}

bool np_peer_is_owner(int fd)
{
    address ours = {0}, theirs = {0};
    if (getsockname(fd, &ours.any, &(socklen_t){sizeof ours}) != 0 ||
        getpeername(fd, &theirs.any, &(socklen_t){sizeof theirs}) != 0)
        return false;
    struct {
        struct nlmsghdr header;
        struct inet_diag_req_v2 body;
    } question = {
        {sizeof question, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST},
        {theirs.any.sa_family, IPPROTO_TCP, .idiag_states = ~0U,
         .id.idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}},
    };
    fill_end(&theirs, &question.body.id.idiag_sport, question.body.id.idiag_src);
    fill_end(&ours, &question.body.id.idiag_dport, question.body.id.idiag_dst);
    struct {
        struct nlmsghdr header;
        struct inet_diag_msg body;
    } answer = {0};
    int kernel = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    if (kernel < 0)
        return false;
    bool answered = send(kernel, &question, sizeof question, 0) == sizeof question &&
                    recv(kernel, &answer, sizeof answer, 0) == sizeof answer &&
                    answer.header.nlmsg_type == SOCK_DIAG_BY_FAMILY;
    close(kernel);

    /* A socket that its process has closed has no inode, and reads as root's. */
    return answered && answer.body.idiag_inode != 0 && answer.body.idiag_state != TCP_LISTEN &&
           (answer.body.idiag_uid == geteuid() || answer.body.idiag_uid == 0);
}
