/* netplace-agent: shipped over ssh for one run, or started beforehand to wait for coordinators. */
#include "agent/session.h"
#include "engines/timing.h"
#include <errno.h>
#include <getopt.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define MAX_WAITING 64 /* connections that have yet to prove the token */
#define HANDSHAKE_SECONDS 5
#define ONCE_PATIENCE_SECONDS 120

static const char usage[] =
    "Usage: netplace-agent [--token-file FILE] [--port PORT] [--engine-wrap COMMAND] [--once]\n\n"
    "Waits for `netplace probe --launcher standing`, and serves one run at a time.\n\n"
    "  --token-file FILE      the shared token (default: the variable NETPLACE_TOKEN)\n"
    "  --port PORT            the TCP and UDP port (default: 7471)\n"
    "  --engine-wrap COMMAND  run netplace-nccl behind this command, as in a container\n"
    "  --once                 print the host and port, serve one run, and exit\n"
    "  --patience SECONDS     how long --once waits for that run (default: 120)\n";

typedef struct {
    const char *token_file, *wrap;
    uint32_t port, patience;
    bool port_given, once, shipped;
} settings;

static _Noreturn void quit(int status, const char *what, const char *why)
{
    fprintf(stderr, "netplace-agent: %s: %s\n", what, why);
    exit(status);
}

static uint32_t read_short(const char *text, const char *flag)
{
    char *end = NULL;
    unsigned long number = strtoul(text, &end, 10);
    if (end == text || *end != '\0' || number > UINT16_MAX)
        quit(2, flag, "expected a number from 0 to 65535");
    return (uint32_t)number;
}

static settings read_arguments(int argc, char **argv)
{
    static const struct option options[] = {{"token-file", required_argument, NULL, 't'},
                                            {"port", required_argument, NULL, 'p'},
                                            {"engine-wrap", required_argument, NULL, 'w'},
                                            {"once", no_argument, NULL, 'o'},
                                            {"netplace-agent", no_argument, NULL, 's'},
                                            {"patience", required_argument, NULL, 'a'},
                                            {"help", no_argument, NULL, 'h'},
                                            {"version", no_argument, NULL, 'v'},
                                            {NULL}};
    settings given = {.port = NP_WIRE_PORT, .patience = ONCE_PATIENCE_SECONDS};
    for (int option = 0; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
        if (option == 'h' || option == 'v' || option == '?') {
            fputs(option == 'v' ? "netplace-agent " NP_VERSION "\n" : usage,
                  option == '?' ? stderr : stdout);
            exit(option == '?' ? 2 : 0);
        }
        given.token_file = option == 't' ? optarg : given.token_file;
        given.wrap = option == 'w' ? optarg : given.wrap;
        given.port = option == 'p' ? read_short(optarg, "--port") : given.port;
        given.patience = option == 'a' ? read_short(optarg, "--patience") : given.patience;
        given.port_given |= option == 'p';
        given.once |= option == 'o';
        given.shipped |= option == 's';
    }
    if (optind < argc)
        quit(2, argv[optind], "unexpected argument; see --help");
    return given;
}

static np_key read_token(const settings *given)
{
    np_key token;
    const char *text = getenv("NETPLACE_TOKEN");
    if (given->token_file != NULL) {
        const char *fault = np_key_from_file(given->token_file, &token);
        if (fault != NULL)
            quit(2, given->token_file, fault);
    } else if (text == NULL || !np_key_from_token(text, &token)) {
        quit(2, "no token", "give --token-file, or 16 or more characters in NETPLACE_TOKEN");
    }
    unsetenv("NETPLACE_TOKEN");
    return token;
}

/* Each connection is greeted by a process of its own, so that a silent one holds up nobody. One
 * that proves the token says so on `claims`, and gets SIGUSR1 once the listener is its own. */
typedef struct {
    np_station station;
    const char *wrap;
    int claims[2];
} porter;

static _Noreturn void greet(porter *self, int fd)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    np_socket_timeout(fd, HANDSHAKE_SECONDS);
    np_dial dial;
    if (!np_auth_answer(fd, (const np_key *const[]){self->station.token, NULL}, 0, &dial))
        _exit(0);
    sigset_t granted;
    sigemptyset(&granted);
    sigaddset(&granted, SIGUSR1);
    sigprocmask(SIG_BLOCK, &granted, NULL);
    struct timespec patience = np_timespec(HANDSHAKE_SECONDS);
    if (!np_write_all(self->claims[1], &(pid_t){getpid()}, sizeof(pid_t)) ||
        sigtimedwait(&granted, NULL, &patience) < 0)
        _exit(0);
    np_socket_timeout(fd, 0);
    np_socket_set(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    np_socket_set(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
    np_socket_set(fd, IPPROTO_TCP, TCP_KEEPIDLE, 10);
    np_socket_set(fd, IPPROTO_TCP, TCP_KEEPINTVL, 5);
    np_session_serve(fd, fd, &self->station, self->wrap);
}

/* Returns when a run has been served, or when none came in time. */
static void serve_one_run(porter *self, double deadline)
{
    static int waiting;
    while (np_now() < deadline) {
        while (waitpid(-1, NULL, WNOHANG) > 0)
            waiting--;
        struct pollfd events[] = {{self->claims[0], POLLIN}, {self->station.listener, POLLIN}};
        poll(events, waiting < MAX_WAITING ? 2 : 1, waiting > 0 ? 100 : 10000);
        pid_t child = 0;
        if (events[0].revents != 0 && np_read_all(self->claims[0], &child, sizeof child)) {
            /* Only a child that has not been reaped is sure to still have its number. */
            pid_t ended = waitpid(child, NULL, WNOHANG);
            if (ended == 0 && kill(child, SIGUSR1) == 0)
                ended = waitpid(child, NULL, 0);
            waiting -= ended > 0;
            return;
        }
        int fd = events[1].revents ? accept4(self->station.listener, NULL, NULL, SOCK_CLOEXEC) : -1;
        if (fd < 0)
            continue;
        if ((child = fork()) == 0)
            greet(self, fd);
        waiting += child > 0;
        close(fd);
    }
}

static void leave(int signal_number)
{
    (void)signal_number;
    _exit(0);
}

static void stand(const settings *given)
{
    np_key token = read_token(given);
    porter self = {.station.token = &token, .wrap = given->wrap};
    self.station.listener =
        np_listen(given->port, given->once && !given->port_given, &self.station.port);
    if (self.station.listener < 0 ||
        socketpair(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0, self.claims) != 0)
        quit(1, "cannot listen", strerror(errno));
    /* A container's first process gets no default action. */
    signal(SIGTERM, leave);
    char host[256] = "";
    gethostname(host, sizeof host - 1);
    const char *slurm_name = getenv("SLURMD_NODENAME");
    const char *peers = getenv("OMPI_COMM_WORLD_SIZE");
    printf("netplace-agent %s %u%s%s\n", slurm_name ?: host, self.station.port, peers ? " " : "",
           peers ?: "");
    fflush(stdout);
    do
        serve_one_run(&self, np_now() + (given->once ? given->patience : ONCE_PATIENCE_SECONDS));
    while (!given->once);
}

int main(int argc, char **argv)
{
    settings given = read_arguments(argc, argv);
    prctl(PR_SET_NAME, "netplace-agent");
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    if (given.shipped)
        np_session_serve(STDIN_FILENO, STDOUT_FILENO, &(np_station){.listener = -1}, NULL);
    stand(&given);
    return 0;
}
