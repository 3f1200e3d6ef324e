/* The TCP engine receives with MSG_TRUNC, which writes nothing. ThreadSanitizer's own recvmsg would
 * count the bytes as written, slowly, and report a race on them. */
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

ssize_t recvmsg(int fd, struct msghdr *message, int flags)
{
    return syscall(SYS_recvmsg, fd, message, flags);
}
