/* The few calls on libc that both ends share. Programs on the hosts have no GLib. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/socket.h>

/* Zeroed. Like GLib, these abort when memory runs out. */
void *np_allocate(size_t count, size_t size);
char *np_format(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Bytes as hexadecimal text, to be freed; and back, which fails on text of another length. */
char *np_to_hex(const void *bytes, size_t count);
bool np_from_hex(const char *text, void *bytes, size_t count);

/* Blocking. At the end of the input, errno is ECONNRESET. */
bool np_read_all(int fd, void *bytes, size_t count);
bool np_write_all(int fd, const void *bytes, size_t count);

/* For blocking calls on a socket, connect included. 0 waits for ever. */
void np_socket_timeout(int fd, double seconds);

typedef struct {
    struct sockaddr_storage storage;
    socklen_t length;
} np_endpoint;

/* Takes a numeric IPv4 or IPv6 address. */
bool np_endpoint_parse(const char *address, uint32_t port, np_endpoint *out);

/* Listens on, or connects to, a local socket that has a name and no file; -1 on failure. */
int np_meeting_point(const char *name, bool listening);
bool np_peer_is_same_user(int fd);

/* Fills `bytes` from the kernel's generator. */
void np_secure_random(void *bytes, size_t count);

/* A script for `sh -c` that says NP_BOOT_MARK and the machine's type, reads a line with a size and
 * then a program of that size, and becomes that program. The file has no name by the time that
 * anything is read or written, so nothing stays behind however it ends. It holds no character that
 * any login shell treats specially inside single quotes. */
#define NP_BOOT_MARK "netplace-boot "
#define NP_BOOT_SCRIPT                                                                             \
    "ulimit -c 0; trap \"\" HUP INT TERM; "                                                        \
    "for d in \"${TMPDIR:-/tmp}\" /dev/shm /var/tmp \"$HOME\"; do "                                \
    "f=$(mktemp \"$d/netplace.XXXXXX\" 2>/dev/null) || continue; "                                 \
    "chmod 700 \"$f\"; [ -x \"$f\" ] && break; rm -f \"$f\"; f=; done; "                           \
    "[ \"$f\" ] || { echo no folder lets a program run: set TMPDIR >&2; exit 1; }; "               \
    "exec 8>\"$f\" 9<\"$f\"; rm -f \"$f\"; trap - HUP INT TERM; "                                  \
    "echo; echo " NP_BOOT_MARK "$(uname -m); "                                                     \
    "read -r n && head -c \"$n\" >&8 && exec 8>&- && exec /proc/self/fd/9 --netplace-agent"
