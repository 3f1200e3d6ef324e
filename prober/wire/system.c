#include "prober/wire/system.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/time.h>
#include <sys/un.h>
#include <unistd.h>

void *np_allocate(size_t count, size_t size)
{
    void *memory = calloc(count > 0 ? count : 1, size);
    if (memory == NULL)
        abort();
    return memory;
}

char *np_format(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = NULL;
    if (vasprintf(&text, format, arguments) < 0)
        abort();
    va_end(arguments);
    return text;
}

char *np_to_hex(const void *bytes, size_t count)
{
    char *text = np_allocate(2 * count + 1, 1);
    for (size_t i = 0; i < count; i++)
        snprintf(text + 2 * i, 3, "%02x", ((const uint8_t *)bytes)[i]);
    return text;
}

bool np_from_hex(const char *text, void *bytes, size_t count)
{
    if (strlen(text) != 2 * count)
        return false;
    for (size_t i = 0; i < count; i++)
        ((uint8_t *)bytes)[i] =
            (uint8_t)strtol((char[]){text[2 * i], text[2 * i + 1], '\0'}, NULL, 16);
    return true;
}

bool np_read_all(int fd, void *bytes, size_t count)
{
    for (size_t done = 0; done < count;) {
        ssize_t step = read(fd, (char *)bytes + done, count - done);
        if (step == 0)
            errno = ECONNRESET;
        if (step <= 0 && errno != EINTR)
            return false;
        done += step > 0 ? (size_t)step : 0;
    }
    return true;
}

bool np_write_all(int fd, const void *bytes, size_t count)
{
    for (size_t done = 0; done < count;) {
        const char *rest = (const char *)bytes + done;
        /* send raises no SIGPIPE, but takes only sockets. */
        ssize_t step = send(fd, rest, count - done, MSG_NOSIGNAL);
        if (step < 0 && errno == ENOTSOCK)
            step = write(fd, rest, count - done);
        if (step < 0 && errno != EINTR)
            return false;
        done += step > 0 ? (size_t)step : 0;
    }
    return true;
}

void np_socket_timeout(int fd, double seconds)
{
    struct timeval limit = {(time_t)seconds, (long)(seconds * 1e6) % 1000000};
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit);
}

bool np_endpoint_parse(const char *address, uint32_t port, np_endpoint *out)
{
    *out = (np_endpoint){0};
    struct sockaddr_in *four = (struct sockaddr_in *)&out->storage;
    if (inet_pton(AF_INET, address, &four->sin_addr) == 1) {
        four->sin_family = AF_INET;
        four->sin_port = htons((uint16_t)port);
        out->length = sizeof *four;
        return true;
    }
    struct sockaddr_in6 *six = (struct sockaddr_in6 *)&out->storage;
    six->sin6_family = AF_INET6;
    six->sin6_port = htons((uint16_t)port);
    out->length = sizeof *six;
    return inet_pton(AF_INET6, address, &six->sin6_addr) == 1;
}

int np_meeting_point(const char *name, bool listening)
{
    struct sockaddr_un address = {AF_UNIX};
    snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "%s", name);
    const struct sockaddr *named = (struct sockaddr *)&address;
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || (listening ? bind(fd, named, sizeof address) == 0 && listen(fd, 8) == 0
                             : connect(fd, named, sizeof address) == 0))
        return fd;
    close(fd);
    return -1;
}

bool np_peer_is_same_user(int fd)
{
    struct ucred peer;
    return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0 &&
           peer.uid == geteuid();
}

void np_secure_random(void *bytes, size_t count)
{
    if (getrandom(bytes, count, 0) != (ssize_t)count)
        abort();
}
