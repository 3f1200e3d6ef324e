#include "base/text.h"

#include "base/units.h"
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Free `bytes` with g_free, after a failure too. */
static np_status read_bytes(int fd, size_t max_bytes, char **bytes, size_t *length, np_error *err)
{
    struct stat file = {0};
    bool too_big = fstat(fd, &file) == 0 && (size_t)file.st_size > max_bytes;
    for (size_t room = 0; !too_big; too_big = *length > max_bytes) {
        if (*length == room) {
            room = MIN(MAX(2 * room, MAX((size_t)file.st_size + 1, 1 << 16)), max_bytes + 1);
            char *grown = g_try_realloc(*bytes, room);
            if (grown == NULL)
                return np_error_set(err, NP_ETOOBIG, "too large for the memory that is left");
            *bytes = grown;
        }
        ssize_t got = read(fd, *bytes + *length, room - *length);
        if (got < 0 && errno != EINTR)
            return np_error_set(err, NP_EINVAL, "%s", g_strerror(errno));
        if (got == 0)
            return NP_OK;
        *length += (size_t)MAX(got, 0);
    }
    return np_error_set(err, NP_ETOOBIG, "larger than the limit of %s",
                        np_quantity((double)max_bytes, NP_BYTES).text);
}

static np_status read_text(int fd, const char *encoding, size_t max_bytes, char **out,
                           np_error *err)
{
    g_autofree char *bytes = NULL;
    size_t count = 0;
    NP_TRY(read_bytes(fd, max_bytes, &bytes, &count, err));
    g_autoptr(GError) failure = NULL;
    size_t length = 0;
    g_autofree char *text =
        g_convert(bytes, (gssize)count, "UTF-8", encoding, NULL, &length, &failure);
    if (g_error_matches(failure, G_CONVERT_ERROR, G_CONVERT_ERROR_NO_CONVERSION))
        return np_error_set(err, NP_EINVAL, "--encoding: \"%s\" is not a known encoding", encoding);
    if (text == NULL || strlen(text) != length)
        return np_error_set(err, NP_EINVAL,
                            "not %s text; name its encoding with --encoding, such as UTF-16 or "
                            "windows-1252",
                            encoding);
    if (g_str_has_prefix(text, "\uFEFF"))
        memmove(text, text + strlen("\uFEFF"), length + 1 - strlen("\uFEFF"));
    *out = g_steal_pointer(&text);
    return NP_OK;
}

np_status np_text_read(const char *path, const char *encoding, size_t max_bytes, char **out,
                       np_error *err)
{
    int fd = strcmp(path, "-") == 0 ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return np_error_set(err, NP_EINVAL, "%s: %s", path, g_strerror(errno));
    np_status status = read_text(fd, encoding ? encoding : "UTF-8", max_bytes, out, err);
    close(fd);
    if (status != NP_OK)
        np_error_prefix(err, "%s", path);
    return status;
}

np_status np_text_write(const char *path, const char *text, size_t length, np_error *err)
{
    bool standard = path == NULL || strcmp(path, "-") == 0;
    struct stat file;
    if (!standard && (lstat(path, &file) != 0 || S_ISREG(file.st_mode))) {
        g_autoptr(GError) failure = NULL;
        if (!g_file_set_contents(path, text, (gssize)length, &failure))
            return np_error_set(err, NP_EFAILED, "%s", failure->message);
        return NP_OK;
    }

    /* Renaming over a link, a pipe or a device would replace it. */
    FILE *stream = standard ? stdout : fopen(path, "we");
    bool written = stream != NULL && fwrite(text, 1, length, stream) == length;
    if (stream == NULL || (standard ? fflush(stream) : fclose(stream)) != 0 || !written)
        return np_error_set(err, NP_EFAILED, "cannot write to %s: %s",
                            standard ? "standard output" : path, g_strerror(errno));
    return NP_OK;
}

int np_text_order_natural(const void *a, const void *b)
{
    return strverscmp(*(char *const *)a, *(char *const *)b);
}

enum { LONGEST_WORD = 63 };

static size_t edit_distance(const char *a, const char *b)
{
    size_t row[LONGEST_WORD + 1];
    size_t width = strlen(b);
    for (size_t j = 0; j <= LONGEST_WORD; j++)
        row[j] = j;
    for (; *a != '\0'; a++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= width; j++) {
            size_t replaced = diagonal + (g_ascii_tolower(*a) != g_ascii_tolower(b[j - 1]));
            diagonal = row[j];
            row[j] = MIN(replaced, MIN(row[j], row[j - 1]) + 1);
        }
    }
    return row[width];
}

const char *np_text_closest(const char *typed, const char *const *candidates, size_t count)
{
    if (strlen(typed) > LONGEST_WORD)
        return NULL;
    const char *closest = NULL;
    size_t least = strlen(typed) / 3 + 2;
    for (size_t i = 0; i < count; i++) {
        size_t distance = edit_distance(candidates[i], typed);
        if (distance < least) {
            least = distance;
            closest = candidates[i];
        }
    }
    return closest;
}

char *np_lines_next(np_lines *lines)
{
    if (*lines->rest == '\0')
        return NULL;
    char *line = g_strndup(lines->rest, strcspn(lines->rest, "\r\n"));
    lines->rest += strlen(line);
    lines->rest += *lines->rest == '\r';
    lines->rest += *lines->rest == '\n';
    lines->number++;
    return line;
}

bool np_text_is_whole(const char *word)
{
    return *word != '\0' && word[strspn(word, G_CSET_DIGITS)] == '\0';
}

char **np_text_words(const char *text, const char *separators)
{
    GPtrArray *words = g_ptr_array_new();
    while (*(text += strspn(text, separators)) != '\0') {
        size_t length = strcspn(text, separators);
        g_ptr_array_add(words, g_strndup(text, length));
        text += length;
    }
    g_ptr_array_add(words, NULL);
    return (char **)g_ptr_array_free(words, false);
}

char *np_text_unstyled(const char *text)
{
    static const char no_break[] = "\u00A0";
    if (strchr(text, '\033') == NULL && strstr(text, no_break) == NULL)
        return NULL;
    GString *plain = g_string_new(NULL);
    for (const char *at = text; *at != '\0'; at++) {
        const char *end =
            strncmp(at, "\033[", 2) == 0 ? at + 2 + strspn(at + 2, "0123456789;") : at;
        if (end > at && g_ascii_isalpha(*end)) {
            at = end;
        } else if (strncmp(at, no_break, strlen(no_break)) == 0) {
            g_string_append_c(plain, ' ');
            at++;
        } else {
            g_string_append_c(plain, *at);
        }
    }
    return g_string_free(plain, false);
}
