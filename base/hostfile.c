/* A line is hosts, each of which may have a count, and then settings for all of them:
 *
 *     gpu01 slots=8                     DeepSpeed; Open MPI, also cpu= or count=
 *     gpu01 np=8 bigmem                 Torque, with the node's properties
 *     gpu01:8                           MPICH, Intel MPI
 *     gpu01 8 gpu02 8                   LSF
 *     gpu01 8 all.q@gpu01 UNDEFINED     Grid Engine
 *
 * In an Ansible inventory ":22" is a port, and a host may stand in several groups. */
#include "base/hostfile.h"

#include "base/hostlist.h"
#include "base/text.h"
#include <string.h>

#define ASK_ANSIBLE "give what `ansible GROUP --list-hosts` prints"

/* No host has more processors than MOST_LIKELY_SLOTS, and ssh's other ports are above it. */
enum { MAX_SLOTS = 1 << 16, MOST_LIKELY_SLOTS = 1024 };

typedef struct {
    GArray *hosts;
    GHashTable *seen; /* each name's place in `hosts` */
    bool has_lines;   /* a file, and not a list on a command line */
    bool is_inventory;
    bool in_variables; /* a section of an inventory that lists no hosts */
} host_reader;

static void listed_host_clear(void *element)
{
    np_listed_host *host = element;
    g_free(host->name);
    np_pairs_clear(&host->labels);
}

static np_status read_slots(const char *text, unsigned *out, np_error *err)
{
    guint64 slots = 0;
    if (!g_ascii_string_to_unsigned(text, 10, 1, MAX_SLOTS, &slots, NULL))
        return np_error_set(err, NP_EINVAL, "\"%.20s\" is not a count of slots from 1 to %d", text,
                            MAX_SLOTS);
    *out = (unsigned)slots;
    return NP_OK;
}

static np_status read_setting(char *word, np_listed_host *settings, np_error *err)
{
    char *value = strchr(word, '=');
    *value++ = '\0';
    if (*word == '\0' || *value == '\0')
        return np_error_set(err, NP_EINVAL, "write a setting as KEY=VALUE, without spaces");
    if (*word == '-' || np_text_is_whole(word))
        return np_error_set(
            err, NP_EINVAL,
            "\"%.40s=\" belongs in a command or a rankfile; give a file of hosts, as "
            "from --format hostfile",
            word);
    if (g_ascii_strcasecmp(word, "slots") == 0 ||
        (np_text_is_whole(value) &&
         g_strv_contains((const char *[]){"np", "cpu", "count", NULL}, word)))
        return read_slots(value, &settings->slots, err);
    if (g_ascii_strcasecmp(word, "max_slots") != 0 && g_ascii_strcasecmp(word, "max-slots") != 0)
        np_pairs_set(&settings->labels, word, value);
    return NP_OK;
}

static np_status add_host(host_reader *self, const char *name, unsigned slots,
                          const np_pairs *labels, np_error *err)
{
    void *place = NULL;
    if (!g_hash_table_lookup_extended(self->seen, name, NULL, &place)) {
        if (self->hosts->len == NP_MAX_HOSTS)
            return np_error_set(err, NP_ETOOBIG, "more than %d hosts", NP_MAX_HOSTS);
        np_listed_host host = {.name = g_strdup(name), .slots = slots, .listings = 1};
        np_pairs_set_all(&host.labels, labels);
        g_hash_table_insert(self->seen, host.name, GUINT_TO_POINTER(self->hosts->len));
        g_array_append_val(self->hosts, host);
        return NP_OK;
    }
    np_listed_host *known = &g_array_index(self->hosts, np_listed_host, GPOINTER_TO_UINT(place));
    if (!self->is_inventory) {
        known->listings++;
        known->scattered |= GPOINTER_TO_UINT(place) + 1 < self->hosts->len;
    }
    return NP_OK;
}

/* Leaves HOST of "HOST:8" or MVAPICH's "HOST:8:mlx5_0", and returns the 8; else NULL. */
static const char *cut_count(char *name)
{
    const char *host = strrchr(name, '@') != NULL ? strrchr(name, '@') + 1 : name;
    g_autofree char *unscoped = g_strndup(host, strcspn(host, "%"));
    char *colon = strchr(host, ':');
    if (colon == NULL || colon == host || g_hostname_is_ip_address(unscoped))
        return NULL;
    size_t digits = strspn(colon + 1, G_CSET_DIGITS);
    if (digits == 0 || (colon[1 + digits] != '\0' && colon[1 + digits] != ':'))
        return NULL;
    *colon = colon[1 + digits] = '\0';
    return colon + 1;
}

/* Schedulers list a host once for each queue or chunk that it gives slots from. */
static np_status add_hosts(host_reader *self, const char *list, const char *count,
                           const np_listed_host *settings, np_error *err)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    NP_TRY(np_hostlist_expand(list, names, err));
    for (guint i = 0; i < names->len; i++) {
        char *name = names->pdata[i];
        const char *own = cut_count(name) ?: count;
        if (self->has_lines && np_text_is_whole(name) != np_text_is_whole(names->pdata[0]))
            return np_error_set(err, NP_EINVAL,
                                "\"%.40s\" mixes names and numbers; write a count as HOST:N", list);
        unsigned slots = 0;
        if (own != NULL && !self->is_inventory)
            NP_TRY(read_slots(own, &slots, err));
        if (slots > MOST_LIKELY_SLOTS)
            return np_error_set(err, NP_EINVAL,
                                "the %u after %.40s would be its slots; a port goes in ssh's "
                                "configuration, or in --rsh",
                                slots, name);
        NP_TRY(add_host(self, name, slots > 0 ? 0 : settings->slots, &settings->labels, err));
        guint place = GPOINTER_TO_UINT(g_hash_table_lookup(self->seen, name));
        unsigned *total = &g_array_index(self->hosts, np_listed_host, place).slots;
        *total = MIN(*total + slots, MAX_SLOTS);
    }
    return NP_OK;
}

/* Gives the line's words but its settings. */
static np_status split_line(const char *line, GPtrArray *words, np_listed_host *settings,
                            np_error *err)
{
    bool in_properties = false;
    while (*(line += strspn(line, " \t")) != '\0') {
        g_autofree char *word = g_strndup(line, np_hostlist_word_length(line, " \t"));
        line += strlen(word);
        in_properties |= g_str_has_prefix(word, "np=");
        if (strchr(word, '=') != NULL)
            NP_TRY(read_setting(word, settings, err));
        else if (!in_properties)
            g_ptr_array_add(words, g_steal_pointer(&word));
    }
    if (words->len == 0 && (settings->slots > 0 || settings->labels.count > 0))
        return np_error_set(err, NP_EINVAL, "settings with no host before them");
    return NP_OK;
}

static np_status read_line(host_reader *self, const char *line, np_error *err)
{
    g_autoptr(GPtrArray) list = g_ptr_array_new_with_free_func(g_free);
    __attribute__((cleanup(listed_host_clear))) np_listed_host settings = {0};
    NP_TRY(split_line(line, list, &settings, err));
    char **words = (char **)list->pdata;
    guint count = list->len;
    if ((count == 1 && g_str_has_suffix(words[0], ":") && !g_hostname_is_ip_address(words[0])) ||
        (count > 0 && g_regex_match_simple("^(\\{|\\[(\"|$)|---$)", words[0], G_REGEX_RAW, 0)))
        return np_error_set(
            err, NP_EINVAL,
            "YAML or JSON is not a host file; for an Ansible inventory, " ASK_ANSIBLE);
    if (count > 0 &&
        g_regex_match_simple("^\\d+\\*|^[^/]+/\\d+(\\*|[-,\\d]*\\+)", words[0], G_REGEX_RAW, 0))
        return np_error_set(err, NP_EINVAL,
                            "this is how bjobs or qstat shows a job's hosts; give the job's "
                            "$LSB_DJOB_HOSTFILE or $PBS_NODEFILE");
    if (count == 2 && strcmp(words[0], "hosts") == 0 && *words[1] == '(')
        return NP_OK; /* which starts with "hosts (2):" */
    if (count > 2 && np_text_is_whole(words[1]) && strchr(words[2], '@') != NULL &&
        !(count > 3 && np_text_is_whole(words[3])))
        count = 2; /* Grid Engine's queue and binding */
    for (guint i = 0; i < count; i++) {
        if (self->has_lines &&
            g_hostname_is_ip_address(words[i]) != g_hostname_is_ip_address(words[0]))
            return np_error_set(err, NP_EINVAL,
                                "an address and a name, as in /etc/hosts, would be two hosts; "
                                "keep one of the columns");
        if (g_ascii_isalpha(*words[0]) && words[i][strspn(words[i], G_CSET_DIGITS ",")] == '\0')
            return np_error_set(err, NP_EINVAL,
                                "\"%.40s\" is neither a host nor its slots; LSF's lists of "
                                "processors are not read, so give $LSB_DJOB_HOSTFILE",
                                words[i]);
        bool counted =
            i + 1 < count && np_text_is_whole(words[i + 1]) && !np_text_is_whole(words[i]);
        NP_TRY(add_hosts(self, words[i], counted ? words[i + 1] : NULL, &settings, err));
        i += counted;
    }
    return NP_OK;
}

static np_status read_inventory_line(host_reader *self, char *line, np_error *err)
{
    if (*g_strstrip(line) == '[' && !g_ascii_isdigit(line[1])) {
        self->in_variables = line[strcspn(line, ":]")] == ':'; /* [gpu:vars] or [all:children] */
        return NP_OK;
    }
    if (self->in_variables || *line == '\0' || *line == ';' || *line == '#')
        return NP_OK;
    g_auto(GStrv) words = NULL;
    if (!g_shell_parse_argv(line, NULL, &words, NULL))
        return np_error_set(err, NP_EINVAL, "a quote is never closed");
    __attribute__((cleanup(listed_host_clear))) np_listed_host settings = {0};

    /* Variables can hold passwords, and labels are stored and shown. */
    for (char **word = words + 1; *word != NULL; word++)
        if (strchr(*word, '=') != NULL && !g_str_has_suffix(*word, "=") &&
            !g_regex_match_simple("^ansible_|^[^=]*(pass|secret|token|key)", *word,
                                  G_REGEX_CASELESS | G_REGEX_RAW, 0))
            NP_TRY(read_setting(*word, &settings, err));

    /* Its ranges are "[01:16]". */
    if (g_regex_match_simple("\\[([a-z]:|\\d+:\\d+:)", words[0], G_REGEX_CASELESS | G_REGEX_RAW, 0))
        return np_error_set(
            err, NP_EINVAL,
            "Ansible's ranges of letters or with a stride are not read; " ASK_ANSIBLE);
    bool bracketed = false;
    for (char *at = words[0]; *at != '\0'; at++) {
        bracketed = *at == '[' || (bracketed && *at != ']');
        if (bracketed && *at == ':')
            *at = '-';
    }
    return add_hosts(self, words[0], NULL, &settings, err);
}

static GArray *listed_hosts_new(void)
{
    GArray *hosts = g_array_new(false, false, sizeof(np_listed_host));
    g_array_set_clear_func(hosts, listed_host_clear);
    return hosts;
}

static np_status parse(const char *text, bool may_be_empty, GArray **out, np_error *err)
{
    g_autoptr(GArray) hosts = listed_hosts_new();
    g_autoptr(GHashTable) seen = g_hash_table_new(np_host_name_hash, np_host_names_equal);
    host_reader self = {hosts, seen, .has_lines = strchr(text, '\n') != NULL,
                        .is_inventory = g_regex_match_simple(
                            "^[ \\t]*\\[[A-Za-z_][-\\w.]*(:\\w+)?\\]|^[^#\\n]*[ "
                            "\\t]ansible_\\w+=|^[^#\\n]*\\[(\\d+|[a-z]):\\w+(:\\d+)?\\]",
                            text, G_REGEX_MULTILINE | G_REGEX_RAW, 0)};
    for (np_lines lines = {text}; *lines.rest != '\0';) {
        g_autofree char *line = np_lines_next(&lines);
        if (!self.is_inventory)
            line[strcspn(line, "#")] = '\0';
        np_status status =
            self.is_inventory ? read_inventory_line(&self, line, err) : read_line(&self, line, err);
        if (status != NP_OK) {
            np_error_prefix(err, "line %zu", lines.number);
            return status;
        }
    }
    if (hosts->len == 0 && !may_be_empty)
        return np_error_set(err, NP_EINVAL, "no hosts are listed");
    *out = g_steal_pointer(&hosts);
    return NP_OK;
}

np_status np_hostfile_parse(const char *text, GArray **out, np_error *err)
{
    return parse(text, false, out, err);
}

static np_status read_list(const char *file_or_list, const char *encoding, bool may_be_empty,
                           GArray **out, np_error *err)
{
    /* A mistyped path must not pass for a host. */
    bool is_path = strcmp(file_or_list, "-") == 0 || strchr(file_or_list, '/') != NULL ||
                   g_str_has_suffix(file_or_list, ".txt") ||
                   g_file_test(file_or_list, G_FILE_TEST_IS_REGULAR);
    g_autofree char *text = NULL;
    if (is_path)
        NP_TRY(np_text_read(file_or_list, encoding, NP_MAX_HOSTFILE_BYTES, &text, err));
    np_status status = parse(is_path ? text : file_or_list, may_be_empty, out, err);
    if (status != NP_OK)
        np_error_prefix(err, "%.80s", file_or_list);
    return status;
}

np_status np_hostfile_read(const char *file_or_list, const char *encoding, GArray **out,
                           np_error *err)
{
    return read_list(file_or_list, encoding, false, out, err);
}

np_status np_hostfile_read_any(const char *file_or_list, const char *encoding, GArray **out,
                               np_error *err)
{
    return read_list(file_or_list, encoding, true, out, err);
}

np_status np_listed_hosts_from_json(const cJSON *json, GArray **out, np_error *err)
{
    g_autoptr(GArray) hosts = listed_hosts_new();
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    for (const cJSON *item = cJSON_IsArray(json) ? json->child : json; item != NULL;
         item = item->next) {
        const char *list = cJSON_GetStringValue(item) ?: np_json_text(item, "name");
        double slots = np_json_number(item, "slots", 0);
        if (list == NULL || slots < 0 || slots > G_MAXUINT16 || slots != (unsigned)slots)
            return np_error_set(err, NP_EINVAL,
                                "expected a host list, or an array of names or of {name, slots}");
        NP_TRY(np_hostlist_expand(list, names, err));
        while (hosts->len < names->len) {
            np_listed_host host = {g_steal_pointer(&names->pdata[hosts->len]), (unsigned)slots, 1};
            g_array_append_val(hosts, host);
        }
    }
    *out = g_steal_pointer(&hosts);
    return NP_OK;
}

cJSON *np_listed_hosts_to_json(const GArray *hosts)
{
    cJSON *json = cJSON_CreateArray();
    for (guint i = 0; i < hosts->len; i++) {
        const np_listed_host *host = &g_array_index(hosts, np_listed_host, i);
        if (np_listed_ranks(host) == 0) {
            np_json_append_text(json, host->name);
            continue;
        }
        cJSON *item = np_json_append_object(json);
        np_json_add_text(item, "name", host->name);
        cJSON_AddNumberToObject(item, "slots", MIN(np_listed_ranks(host), G_MAXUINT16));
    }
    return json;
}
