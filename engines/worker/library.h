/* What an engine's process needs of its library. Each program links one implementation. A process
 * is one rank: one rail of one host, with one GPU if the library uses GPUs. */
#pragma once

#include "engines/collective.h"
#include "engines/worker/program.h"

#define NP_CHANNEL_DEPTH 32

typedef struct np_group np_group;

/* Messages to and from one rank of a group, in order. */
typedef struct np_channel np_channel;

/* How many may be under way on a channel; at most NP_CHANNEL_DEPTH. */
extern const uint32_t np_library_depth;

/* Whether the channels of one group move on their own, or must take turns. */
extern const bool np_library_channels_are_independent;

/* How long connecting may take. */
extern const double np_library_patience_seconds;

/* What the members of a new group must share. Free it. */
char *np_library_ticket(void);

/* Joins and posts between these two may wait for each other, and happen together at the end. */
bool np_library_begin(void);
bool np_library_end(void);

np_group *np_group_join(const np_task *task);

/* Begins to drop whatever is under way, without waiting. Call it on all groups that have messages
 * under way before leaving any. True if the other members may see that as a failure. */
bool np_group_interrupt(np_group *group);

/* Drops whatever is under way. Takes NULL. */
void np_group_leave(np_group *group);

extern const np_exchanger np_group_exchanger;

np_channel *np_channel_open(np_group *group, const np_task *task);
bool np_channel_post(np_channel *channel, bool send, size_t bytes);

/* Whether the oldest message has ended: 1, 0, or -1 on failure. */
int np_channel_poll(np_channel *channel);

/* Both ends of an endless flow call this often. It tells the sender for how long word from the
 * receiver waits in other flows' queues. */
double np_channel_delay_back(np_channel *channel, bool send);

/* Call until it is true, before closing a channel of an endless flow. */
bool np_channel_wind_down(np_channel *channel, bool send);
void np_channel_close(np_channel *channel);
