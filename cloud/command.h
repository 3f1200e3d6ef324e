/* A user's command, any of whose arguments may be a secret, unless it names a file. */
#pragma once

#include "base/error.h"

/* The words as a shell would read them back. Free with g_free. */
char *np_command_join(char *const *words);

/* The program and the files that follow it, then "..." for any more. Free with g_free. */
char *np_command_shown(const char *command);

/* Whether np_command_shown leaves anything out. */
bool np_command_may_hold_secret(const char *command);

/* Such as "(0a1b2c)". Short and slow, it tells commands apart and is of little help in guessing
 * their arguments. Free with g_free. */
char *np_command_digest(const char *command);

/* What a program printed, without the arguments that it repeats. Free with g_free. */
char *np_command_redact(char *const *words, const char *printed);
