#include "base/ssh.h"

#include "base/process.h"
#include <string.h>

#define LOGINS_AT_OWN_SERVERS 64

char **np_ssh_words(char **rsh, const char *host, const char *command)
{
    g_autoptr(GStrvBuilder) words = g_strv_builder_new();
    g_strv_builder_addv(words, (const char **)rsh);
    g_strv_builder_add_many(words, host, command, NULL);
    return g_strv_builder_end(words);
}

/* The server that ssh would connect to, or NULL if it goes through another or cannot tell. */
static char *direct_server(char **rsh, const char *host)
{
    g_autofree char *program = g_path_get_basename(rsh[0]);
    g_auto(GStrv) argv = np_ssh_words(rsh, "-G", host);
    g_auto(np_process_result) config = {0};
    np_error ignored;
    if (strcmp(program, "ssh") != 0 ||
        np_process_run((const char *const *)argv, NULL, 5, &config, &ignored) != NP_OK ||
        strstr(config.output, "\nproxyjump ") || strstr(config.output, "\nproxycommand "))
        return NULL;
    const char *line = strstr(config.output, "\nhostname ");
    return line != NULL ? g_strndup(line + 1, strcspn(line + 1, "\n")) : NULL;
}

uint32_t np_ssh_logins_at_once(char **rsh, const char *first, const char *last, uint32_t count)
{
    if (count <= NP_LOGINS_AT_ONE_SERVER)
        return NP_LOGINS_AT_ONE_SERVER;
    g_autofree char *one = direct_server(rsh, first);
    g_autofree char *other = direct_server(rsh, last);
    return one != NULL && other != NULL && strcmp(one, other) != 0 ? LOGINS_AT_OWN_SERVERS
                                                                   : NP_LOGINS_AT_ONE_SERVER;
}
