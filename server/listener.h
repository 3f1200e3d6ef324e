/* HTTP in front of a service, with a thread for each connection. */
#pragma once

#include "server/service.h"
#include <gio/gio.h>
#include <stdio.h>

typedef struct {
    GSocketAddress *address;
    const char *certificate_pem, *key_pem; /* both NULL for plain HTTP */
    unsigned max_connections;
    double client_timeout_s;
    np_progress *log; /* takes a note of each failure that is the server's own */
    FILE *access_log; /* takes a line of JSON for each request; may be NULL */
} np_listener_settings;

typedef struct np_listener np_listener;

/* What the settings point to must outlive the listener. */
NP_CHECKED np_status np_listener_start(np_service *service, const np_listener_settings *settings,
                                       np_listener **out, np_error *err);
unsigned np_listener_port(const np_listener *listener);

/* Call often. Hangs up on clients that are idle, or too slow to send or to read. */
void np_listener_drop_slow(np_listener *listener);

/* Takes no more connections, and lets the requests that have begun finish. */
void np_listener_stop(np_listener *listener);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(np_listener, np_listener_stop)
