#pragma once

#include <stdbool.h>

/* Whether the other end of a TCP connection is a process of this user, or of root, on this machine.
 */
bool np_peer_is_owner(int fd);
