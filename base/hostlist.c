#include "base/hostlist.h"

#include "base/text.h"
#include <stdlib.h>
#include <string.h>

#define DIGITS "0123456789"
enum { MAX_DIGITS = 18 };

np_status np_host_name_check(const char *name, np_error *err)
{
    if (*name == '\0' || *name == '-' || strlen(name) > NP_MAX_NAME_BYTES ||
        name[strspn(name, G_CSET_A_2_Z G_CSET_a_2_z DIGITS "._:@%+/-")] != '\0')
        return np_error_set(err, NP_EINVAL,
                            "\"%.80s\" is not a host name: it takes 1 to %d letters, digits and "
                            "\"._:@%%+/-\", and cannot start with \"-\"",
                            name, NP_MAX_NAME_BYTES);
    return NP_OK;
}

static size_t length_without_root(const char *name)
{
    size_t length = strlen(name);
    return length - (length > 1 && name[length - 1] == '.');
}

guint np_host_name_hash(const void *name)
{
    guint hash = 0;
    for (size_t i = length_without_root(name); i-- > 0;)
        hash = hash * 131 + (((const guchar *)name)[i] | ('a' - 'A'));
    return hash;
}

gboolean np_host_names_equal(const void *first, const void *second)
{
    if (strcmp(first, second) == 0)
        return true;
    size_t length = length_without_root(first);
    return length == length_without_root(second) && g_ascii_strncasecmp(first, second, length) == 0;
}

/* Returns how many digits it read; 0 for none or too many. */
static int read_number(const char **at, unsigned long long *out)
{
    size_t digits = strspn(*at, DIGITS);
    *out = strtoull(*at, NULL, 10);
    *at += digits;
    return digits > MAX_DIGITS ? 0 : (int)digits;
}

/* `name` holds what stands before `rest`. Each call expands one pair of brackets. */
static np_status expand(GString *name, const char *rest, GPtrArray *names, np_error *err)
{
    const char *open = strchr(rest, '[');
    g_string_append_len(name, rest, open != NULL ? open - rest : -1);
    if (open == NULL || name->len > NP_MAX_NAME_BYTES) {
        if (names->len >= NP_MAX_HOSTS)
            return np_error_set(err, NP_ETOOBIG, "more than %d hosts", NP_MAX_HOSTS);
        NP_TRY(np_host_name_check(name->str, err));
        g_ptr_array_add(names, g_strdup(name->str));
        return NP_OK;
    }
    const char *close = strchr(open, ']');
    size_t prefix = name->len;
    for (const char *at = open; at != close;) {
        at += 1 + strspn(at + 1, " ");
        unsigned long long first = 0;
        int width = read_number(&at, &first);
        unsigned long long last = first;
        if (*at == '-' && (at++, read_number(&at, &last)) == 0)
            width = 0;
        if (close == NULL || width == 0 || last < first || (*at != ',' && at != close))
            return np_error_set(err, NP_EINVAL, "\"%.40s\" is not a range such as [01-08,12]",
                                open);
        for (; first <= last; first++) {
            g_string_append_printf(g_string_truncate(name, prefix), "%0*llu", width, first);
            NP_TRY(expand(name, close + 1, names, err));
        }
    }
    return NP_OK;
}

size_t np_hostlist_word_length(const char *text, const char *separators)
{
    bool bracketed = false;
    size_t length = 0;
    for (; text[length] != '\0' && (bracketed || !strchr(separators, text[length])); length++)
        bracketed = text[length] == '[' || (bracketed && text[length] != ']');
    return length;
}

np_status np_hostlist_expand(const char *list, GPtrArray *names, np_error *err)
{
    static const char separators[] = ", \t\r\n";
    g_autoptr(GString) name = g_string_new(NULL);
    while (*(list += strspn(list, separators)) != '\0') {
        g_autofree char *word = g_strndup(list, np_hostlist_word_length(list, separators));
        NP_TRY(expand(g_string_truncate(name, 0), word, names, err));
        list += strlen(word);
    }
    return NP_OK;
}

/* Where a name's final number starts; its length if it has none that a range can hold. */
static size_t stem_length(const char *name)
{
    size_t length = strlen(name);
    size_t stem = length;
    while (stem > 0 && g_ascii_isdigit(name[stem - 1]))
        stem--;
    return length - stem > MAX_DIGITS ? length : stem;
}

static bool same_stem(const char *a, const char *b, size_t stem)
{
    return a[stem] != '\0' && b[stem_length(b)] != '\0' && stem_length(b) == stem &&
           strncmp(a, b, stem) == 0;
}

static void append_ranges(GString *list, const char *const *names, size_t count, size_t stem)
{
    for (size_t first = 0, end = 1; first < count; first = end++) {
        const char *digits = names[first] + stem;
        for (; end < count; end++) {
            char next[MAX_DIGITS + 2];
            g_snprintf(next, sizeof next, "%0*llu", (int)strlen(digits),
                       strtoull(digits, NULL, 10) + (end - first));
            if (strcmp(next, names[end] + stem) != 0)
                break;
        }
        g_string_append_printf(list, "%c%s", first == 0 ? '[' : ',', digits);
        if (end - first > 1)
            g_string_append_printf(list, "-%s", names[end - 1] + stem);
    }
    g_string_append_c(list, ']');
}

char *np_hostlist_compress(const char *const *names, size_t count)
{
    GString *list = g_string_new(NULL);
    for (size_t first = 0, end = 1; first < count; first = end++) {
        size_t stem = stem_length(names[first]);
        while (end < count && same_stem(names[first], names[end], stem))
            end++;
        if (first > 0)
            g_string_append_c(list, ',');
        g_string_append_len(list, names[first], end - first == 1 ? -1 : (gssize)stem);
        if (end - first > 1)
            append_ranges(list, names + first, end - first, stem);
    }
    return g_string_free(list, false);
}
