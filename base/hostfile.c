#include "base/hostfile.h"

#include "base/hostlist.h"
#include "base/text.h"
#include <string.h>

enum { MAX_SLOTS = 1 << 16 };

static void listed_host_clear(void *element)
{
    np_listed_host *host = element;
    g_free(host->name);
    np_pairs_clear(&host->labels);
}

static np_status read_setting(char *word, np_listed_host *settings, np_error *err)
{
    char *value = strchr(word, '=');
    *value++ = '\0';
    if (*word == '\0' || *value == '\0')
        return np_error_set(err, NP_EINVAL, "write a setting as KEY=VALUE, without spaces");
    if (*word == '-' || word[strspn(word, G_CSET_DIGITS)] == '\0')
        return np_error_set(
            err, NP_EINVAL,
            "\"%.40s=\" belongs in a command or a rankfile; give a file of hosts, as "
            "from --format hostfile",
            word);
    if (g_ascii_strcasecmp(word, "slots") == 0) {
        guint64 slots = 0;
        if (!g_ascii_string_to_unsigned(value, 10, 1, MAX_SLOTS, &slots, NULL))
            return np_error_set(err, NP_EINVAL, "slots=%.20s is not a count from 1 to %d", value,
                                MAX_SLOTS);
        settings->slots = (unsigned)slots;
    } else if (g_ascii_strcasecmp(word, "max_slots") != 0 &&
               g_ascii_strcasecmp(word, "max-slots") != 0) {
        np_pairs_set(&settings->labels, word, value);
    }
    return NP_OK;
}

static np_status read_line(const char *line, GHashTable *seen, GArray *hosts, np_error *err)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    __attribute__((cleanup(listed_host_clear))) np_listed_host settings = {0};
    while (*(line += strspn(line, " \t")) != '\0') {
        g_autofree char *word = g_strndup(line, np_hostlist_word_length(line, " \t"));
        line += strlen(word);
        NP_TRY(strchr(word, '=') != NULL ? read_setting(word, &settings, err)
                                         : np_hostlist_expand(word, names, err));
    }
    if (names->len == 0 && (settings.slots > 0 || settings.labels.count > 0))
        return np_error_set(err, NP_EINVAL, "settings with no host before them");
    for (guint i = 0; i < names->len; i++) {
        void *place = NULL;
        if (g_hash_table_lookup_extended(seen, names->pdata[i], NULL, &place)) {
            np_listed_host *known = &g_array_index(hosts, np_listed_host, GPOINTER_TO_UINT(place));
            known->listings++;
            known->scattered |= GPOINTER_TO_UINT(place) + 1 < hosts->len;
            continue;
        }
        if (hosts->len == NP_MAX_HOSTS)
            return np_error_set(err, NP_ETOOBIG, "more than %d hosts", NP_MAX_HOSTS);
        np_listed_host host = {
            .name = g_strdup(names->pdata[i]), .slots = settings.slots, .listings = 1};
        np_pairs_set_all(&host.labels, &settings.labels);
        g_hash_table_insert(seen, host.name, GUINT_TO_POINTER(hosts->len));
        g_array_append_val(hosts, host);
    }
    return NP_OK;
}

np_status np_hostfile_parse(const char *text, GArray **out, np_error *err)
{
    g_autoptr(GArray) hosts = g_array_new(false, false, sizeof(np_listed_host));
    g_array_set_clear_func(hosts, listed_host_clear);
    g_autoptr(GHashTable) seen = g_hash_table_new(np_host_name_hash, np_host_names_equal);
    for (np_lines lines = {text}; *lines.rest != '\0';) {
        g_autofree char *line = np_lines_next(&lines);
        line[strcspn(line, "#")] = '\0';
        np_status status = read_line(line, seen, hosts, err);
        if (status != NP_OK) {
            np_error_prefix(err, "line %zu", lines.number);
            return status;
        }
    }
    if (hosts->len == 0)
        return np_error_set(err, NP_EINVAL, NP_NO_HOSTS_LISTED);
    *out = g_steal_pointer(&hosts);
    return NP_OK;
}

np_status np_hostfile_read(const char *file_or_list, const char *encoding, GArray **out,
                           np_error *err)
{
    /* A mistyped path must not pass for a host. */
    bool is_path = strcmp(file_or_list, "-") == 0 || strchr(file_or_list, '/') != NULL ||
                   g_str_has_suffix(file_or_list, ".txt") ||
                   g_file_test(file_or_list, G_FILE_TEST_IS_REGULAR);
    g_autofree char *text = NULL;
    if (is_path)
        NP_TRY(np_text_read(file_or_list, encoding, NP_MAX_HOSTFILE_BYTES, &text, err));
    np_status status = np_hostfile_parse(is_path ? text : file_or_list, out, err);
    if (status != NP_OK)
        np_error_prefix(err, "%.80s", file_or_list);
    return status;
}
