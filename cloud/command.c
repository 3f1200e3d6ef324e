#include "cloud/command.h"

#include <openssl/evp.h>
#include <string.h>

#define ELLIPSIS "..."
#define SHORTEST_SECRET 6
#define DIGEST_ROUNDS 20000

char *np_command_join(char *const *words)
{
    GString *text = g_string_new(NULL);
    for (; *words != NULL; words++) {
        bool plain = g_regex_match_simple("^[\\w./=:-]+$", *words, G_REGEX_DOLLAR_ENDONLY, 0);
        g_autofree char *word = plain ? g_strdup(*words) : g_shell_quote(*words);
        g_string_append_printf(text, "%s%s", text->len > 0 ? " " : "", word);
    }
    return g_string_free(text, false);
}

static size_t count_public(char *const *words)
{
    size_t count = 1;
    while (words[count] != NULL && g_file_test(words[count], G_FILE_TEST_IS_REGULAR))
        count++;
    return count;
}

char *np_command_shown(const char *command)
{
    g_auto(GStrv) words = NULL;
    if (!g_shell_parse_argv(command, NULL, &words, NULL) || strchr(words[0], '=') != NULL)
        return g_strdup(ELLIPSIS);
    size_t count = count_public(words);
    g_autofree char **shown = g_new0(char *, count + 2);
    memcpy(shown, words, count * sizeof *words);
    shown[count] = words[count] != NULL ? (char *)ELLIPSIS : NULL;
    return np_command_join(shown);
}

bool np_command_may_hold_secret(const char *command)
{
    g_autofree char *shown = np_command_shown(command);
    return g_str_has_suffix(shown, ELLIPSIS);
}

char *np_command_digest(const char *command)
{
    unsigned char digest[3];
    PKCS5_PBKDF2_HMAC(command, -1, (const unsigned char *)"netplace", 8, DIGEST_ROUNDS,
                      EVP_sha256(), sizeof digest, digest);
    return g_strdup_printf("(%02x%02x%02x)", digest[0], digest[1], digest[2]);
}

char *np_command_redact(char *const *words, const char *printed)
{
    GString *text = g_string_new(printed);
    for (words += count_public(words); *words != NULL; words++) {
        /* It may stand inside --key=SECRET, a header, a URL or a script. */
        g_auto(GStrv) pieces = g_strsplit_set(*words, " \t\n'\"=:@&;", -1);
        for (char **piece = pieces; *piece != NULL; piece++)
            if (strlen(*piece) >= SHORTEST_SECRET && !g_str_has_prefix(*piece, "--"))
                g_string_replace(text, *piece, ELLIPSIS, 0);
    }
    return g_strstrip(g_string_free(text, false));
}
