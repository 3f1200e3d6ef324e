/* How netplace logs in to many hosts, be it to start agents or a job. */
#pragma once

#include <stdint.h>

/* It never prompts, and takes no terminal, command or forwarding from the user's ssh_config. */
#define NP_SSH "ssh -T -x -o BatchMode=yes -o RemoteCommand=none -o ClearAllForwardings=yes"

/* By default sshd starts to drop connections at 10 that have yet to log in. */
#define NP_LOGINS_AT_ONE_SERVER 8
#define NP_LOGIN_GAP_S 0.5 /* between such batches, where nothing tells that one is through */

/* How many of `count` logins through the words of `rsh` may be under way at once. That is more
 * where the first and the last host each have a server of their own, and no bastion is between. */
uint32_t np_ssh_logins_at_once(char **rsh, const char *first, const char *last, uint32_t count);

/* The words that run `command` on `host`. Free with g_strfreev. */
char **np_ssh_words(char **rsh, const char *host, const char *command);
