/* iperf3 prints text, one JSON object a test (which --logfile appends one after another), or with
 * --json-stream one event a line. All become the second form. */
#include "matrix/formats/iperf3_log.h"

#include "base/text.h"
#include <math.h>
#include <string.h>

#define JSON_SIGN "\"(start|data)\"\\s*:\\s*\\{\\s*\"connected\""

static bool is_result(const cJSON *json)
{
    return np_loose_get(np_loose_get(json, "start"), "connected") != NULL;
}

bool np_iperf3_is_log(const np_source *source)
{
    if (is_result(cJSON_IsArray(source->json) ? source->json->child : source->json))
        return true;
    return np_source_has(source, JSON_SIGN) ||
           (source->json == NULL &&
            np_source_has(source, "^iperf3: error|\\] local \\S+ port \\d+ connected "));
}

static void add_error(cJSON *tests, const char *message)
{
    np_json_add_text(np_json_append_object(tests), "error", message);
}

/* Before 3.11, --bidir gave the second direction's sums the names of the first's. */
static cJSON *copy_end(const cJSON *end)
{
    cJSON *copy = cJSON_CreateObject();
    for (const cJSON *at = cJSON_IsObject(end) ? end->child : NULL; at != NULL; at = at->next) {
        if (!g_str_has_prefix(at->string, "sum_") && strcmp(at->string, "streams") != 0)
            continue;
        bool repeated = np_json_get(end, at->string) != at;
        g_autofree char *key = g_strconcat(at->string, repeated ? "_bidir_reverse" : "", NULL);
        cJSON_AddItemToObject(copy, key, cJSON_Duplicate(at, true));
    }
    return copy;
}

static void add_part(cJSON *test, const char *name, const cJSON *part)
{
    if (part != NULL && (strcmp(name, "start") == 0 || strcmp(name, "error") == 0))
        cJSON_AddItemToObject(test, name, cJSON_Duplicate(part, true));
    if (part != NULL && strcmp(name, "end") == 0)
        cJSON_AddItemToObject(test, name, copy_end(part));
}

/* A whole test, or one event of the last. */
static void add_object(cJSON *tests, const cJSON *json)
{
    const char *event = np_json_text(json, "event");
    bool goes_on = event != NULL && strcmp(event, "start") != 0 && tests->child != NULL;
    cJSON *test = goes_on ? tests->child->prev : np_json_append_object(tests);
    if (event != NULL) {
        add_part(test, event, np_json_get(json, "data"));
        return;
    }
    for (const char *const *name = (const char *[]){"start", "end", "error", NULL}; *name; name++)
        add_part(test, *name, np_loose_get(json, *name));
}

static void add_json(cJSON *tests, const cJSON *json)
{
    const cJSON *item = NULL;
    if (!cJSON_IsArray(json))
        add_object(tests, json);
    else
        cJSON_ArrayForEach (item, json)
            add_object(tests, item);
}

/* Each object starts at the left margin, and messages may stand between them. */
static void read_objects(const char *text, cJSON *tests)
{
    const char *at = text + strspn(text, " \t\r\n");
    if (*at != '{' && *at != '[')
        at = strstr(at, "\n{");
    while (at != NULL) {
        const char *next = strstr(at + 1, "\n{");
        size_t length = next != NULL ? (size_t)(next - at) : strlen(at);
        const char *close = memrchr(at, *at == '[' ? ']' : '}', length);
        g_autoptr(cJSON) json = NULL;
        np_error problem;
        if (close != NULL &&
            np_json_parse_repeating(at, (size_t)(close - at) + 1, &json, &problem) == NP_OK)
            add_json(tests, json);
        else
            add_error(tests, "it is cut off or damaged");
        at = next;
    }
}

typedef struct {
    cJSON *tests;
    GRegex *opening, *connection, *summary;
    cJSON *start, *settings, *end; /* of the last test */
    bool is_server;
    unsigned streams;
} text_reader;

static void start_test(text_reader *self, bool is_server, const char *peer)
{
    cJSON *test = np_json_append_object(self->tests);
    self->start = cJSON_AddObjectToObject(test, "start");
    self->settings = cJSON_AddObjectToObject(self->start, "test_start");
    self->end = cJSON_AddObjectToObject(test, "end");
    self->is_server = is_server;
    self->streams = 0;
    np_json_add_text(
        cJSON_AddObjectToObject(self->start, is_server ? "accepted_connection" : "connecting_to"),
        "host", peer);
}

static void set_number(cJSON *object, const char *key, double number)
{
    cJSON_DeleteItemFromObject(object, key);
    cJSON_AddNumberToObject(object, key, number);
}

static void read_connection(text_reader *self, char **parts)
{
    if (self->start == NULL || self->end->child != NULL)
        start_test(self, false, NULL);
    if (self->streams++ == 0) {
        cJSON *ends = np_json_append_object(cJSON_AddArrayToObject(self->start, "connected"));
        np_json_add_text(ends, "local_host", parts[1]);
        np_json_add_text(ends, "remote_host", parts[3]);
    }
    set_number(self->settings, "num_streams", self->streams);
    if (strcmp(parts[2], "with") == 0)
        np_json_add_text(self->tests->child->prev, "error", "it is iperf 2's, and not iperf3's");
}

/* Each stream has such a line, and where there are several, their sum comes last. */
static void read_summary(text_reader *self, char **parts)
{
    enum { ROLE = 1, FROM, TO, RATE, PREFIX, UNIT, SIDE };
    bool in_bytes = strcmp(parts[UNIT], "Bytes") == 0;
    double power = *parts[PREFIX] != '\0' ? (double)strcspn("KMGT", parts[PREFIX]) + 1 : 0;
    double rate =
        g_ascii_strtod(parts[RATE], NULL) * (in_bytes ? 8 * pow(1024, power) : pow(1000, power));
    bool sent = strcmp(parts[SIDE], "sender") == 0;
    bool back = strcmp(parts[ROLE], "RX-C") == 0 || strcmp(parts[ROLE], "TX-S") == 0;
    g_autofree char *key =
        g_strconcat(sent ? "sum_sent" : "sum_received", back ? "_bidir_reverse" : "", NULL);
    cJSON_DeleteItemFromObject(self->end, key);
    cJSON *sum = cJSON_AddObjectToObject(self->end, key);
    set_number(sum, "seconds", g_ascii_strtod(parts[TO], NULL) - g_ascii_strtod(parts[FROM], NULL));
    set_number(sum, "bits_per_second", rate);
    if (*parts[ROLE] != '\0')
        set_number(self->settings, "num_streams", floor(self->streams / 2.0));

    /* A server does not say that a test is reversed, but it counts only its own side. */
    else if (self->is_server && rate > 0)
        set_number(self->settings, "reverse", sent);
}

static void read_line(text_reader *self, const char *line)
{
    g_auto(GStrv) opening = np_line_match(self->opening, line);
    g_auto(GStrv) connection = np_line_match(self->connection, line);
    g_auto(GStrv) summary = np_line_match(self->summary, line);
    const char *error = strstr(line, "iperf3: error - ");
    if (opening != NULL)
        start_test(self, *opening[1] == 'A', opening[2]);
    else if (connection != NULL)
        read_connection(self, connection);
    else if (error != NULL)
        add_error(self->tests, error + strlen("iperf3: error - "));
    else if (self->start != NULL && summary != NULL)
        read_summary(self, summary);
    else if (self->start != NULL && strstr(line, "Reverse mode") != NULL)
        set_number(self->settings, "reverse", 1);
    else if (self->start != NULL && strstr(line, "Datagrams") != NULL)
        np_json_add_text(self->settings, "protocol", "UDP");
}

static void read_text(const char *text, cJSON *tests)
{
    g_autoptr(GRegex) opening = g_regex_new(
        "(Connecting to host|Accepted connection from) (\\S+), port", G_REGEX_RAW, 0, NULL);
    g_autoptr(GRegex) connection = g_regex_new(
        "\\] local (\\S+) port \\d+ connected (to|with) (\\S+) port", G_REGEX_RAW, 0, NULL);
    g_autoptr(GRegex) summary = g_regex_new(
        "\\](?:\\[([TR]X-[CS])\\])?\\s+([\\d.]+)-\\s*([\\d.]+)\\s+sec\\s+\\S+ \\S+\\s+([\\d.]+) "
        "([KMGT]?)(bits|Bytes)/sec.*(sender|receiver)",
        G_REGEX_RAW, 0, NULL);
    text_reader self = {tests, opening, connection, summary};
    for (np_lines lines = {text}; *lines.rest != '\0';) {
        g_autofree char *line = np_lines_next(&lines);
        read_line(&self, line);
    }
}

cJSON *np_iperf3_log_read(const np_source *source)
{
    cJSON *tests = cJSON_CreateArray();
    if (source->json != NULL)
        add_json(tests, source->json);
    else if (np_source_has(source, JSON_SIGN))
        read_objects(source->text, tests);
    else
        read_text(source->text, tests);
    if (tests->child == NULL)
        add_error(tests, "it is cut off or damaged");
    return tests;
}
