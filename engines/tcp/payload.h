/* The bytes that senders send. They are random, so that nothing on the way can compress them. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Makes the file that np_payload_send uses. That takes milliseconds the first time, which a timed
 * transfer should spend beforehand. */
bool np_payload_prepare(void);

/* Like send, of up to `count` bytes. A few segments are copied; more are not. */
ssize_t np_payload_send(int fd, size_t count);
