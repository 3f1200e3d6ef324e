/* A user's command, made to keep the chosen order. torchrun, Accelerate and DeepSpeed start a
 * host's ranks themselves, and their usual flags would number the hosts in another way. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct {
    /* Shell text: lines to run first, or NULL, and the words, each after a space. Both read the
     * variables that np_start_script sets. */
    const char *before;
    char *shell;
    const char *launcher; /* static: the one that it runs, or NULL */
    char *replaced;       /* the user's flags that were taken out, or NULL */
    char *unreachable;    /* how a script discards the order: "gives torchrun ...", or NULL */
} np_user_command;

/* `words` ends with NULL. Shell scripts that it names are read. */
np_user_command np_user_command_read(const char *const *words, uint32_t gpus_per_host);
void np_user_command_clear(np_user_command *command);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(np_user_command, np_user_command_clear)

/* Appends a word, in quotes if the shell needs them. */
void np_shell_append(GString *text, const char *word);
