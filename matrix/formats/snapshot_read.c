#include "base/dates.h"
#include "base/hostlist.h"
#include "base/numerals.h"
#include "matrix/formats/formats.h"
#include "matrix/formats/snapshot_json.h"
#include <math.h>
#include <string.h>

enum { MAX_SERIES = 1 << 14, MAX_DEVICES = 1024, LONG_LIST_BYTES = 4096 };

#define MOST_WHOLE 0x1p53

/* The first fault is kept, and each getter then gives something harmless. That spares a check
 * after every field; loops stop early, and nothing is used until the fault has been looked at. */
typedef struct {
    np_import *import;
    np_error fault;
} reader;

static bool is_sound(const reader *self)
{
    return self->fault.status == NP_OK;
}

static void refuse(reader *self, const char *key, const char *problem)
{
    if (is_sound(self))
        np_error_write(&self->fault, NP_EINVAL, "\"%s\" %s", key, problem);
}

static bool is_absent(const cJSON *item)
{
    return item == NULL || cJSON_IsNull(item);
}

static double as_number(reader *self, const cJSON *item, const char *key)
{
    if (!is_absent(item) && !cJSON_IsNumber(item))
        refuse(self, key, "is not a number");
    return cJSON_GetNumberValue(item);
}

static double number(reader *self, const cJSON *object, const char *key)
{
    return as_number(self, np_json_get(object, key), key);
}

static float as_sample_value(reader *self, double value, const char *key)
{
    if (value < 0 || value > FLT_MAX)
        refuse(self, key, "holds a number that is out of range");
    return is_sound(self) ? (float)value : 0;
}

/* Zero where it is absent. */
static uint64_t as_whole(reader *self, const cJSON *item, const char *key, double bound)
{
    double value = is_absent(item) ? 0 : as_number(self, item, key);
    if (!(value >= 0 && value < bound && value == floor(value)))
        refuse(self, key, "is out of range, or not a whole number");
    return is_sound(self) ? (uint64_t)value : 0;
}

static uint32_t count_below(reader *self, const cJSON *object, const char *key, double bound)
{
    return (uint32_t)as_whole(self, np_json_get(object, key), key, bound);
}

static uint32_t as_index(reader *self, const cJSON *item, const char *key, double bound)
{
    return is_absent(item) ? NP_NONE : (uint32_t)as_whole(self, item, key, bound);
}

static const char *optional_text(reader *self, const cJSON *object, const char *key)
{
    if (!is_absent(np_json_get(object, key)) && np_json_text(object, key) == NULL)
        refuse(self, key, "is not text");
    return np_json_text(object, key);
}

/* These end up on terminals, and in files that a line end would break. */
static const char *text(reader *self, const cJSON *object, const char *key)
{
    const char *value = np_json_text(object, key);
    for (const char *at = value; at != NULL && *at != '\0'; at++)
        value = g_ascii_iscntrl(*at) ? NULL : value;
    if (value == NULL || *value == '\0')
        refuse(self, key, "is missing, or is not one line of text");
    return value != NULL ? value : "";
}

static int choice(reader *self, const cJSON *object, const char *key, const char *const *names)
{
    const char *value = text(self, object, key);
    for (int i = 0; names[i] != NULL; i++)
        if (strcmp(names[i], value) == 0)
            return i;
    refuse(self, key, "has a value that this netplace does not know");
    return 0;
}

static int64_t date(reader *self, const cJSON *object, const char *key)
{
    const char *value = optional_text(self, object, key);
    int64_t seconds = 0;
    np_error ignored;
    if (value != NULL && np_date_parse(value, &seconds, &ignored) != NP_OK)
        refuse(self, key, "is not a date");
    return seconds;
}

static void pairs(reader *self, const cJSON *object, const char *key, np_pairs *out)
{
    if (is_sound(self) && np_pairs_from_json(out, np_json_get(object, key), &self->fault) != NP_OK)
        np_error_prefix(&self->fault, "\"%s\"", key);
}

static const cJSON *first_of(reader *self, const cJSON *object, const char *key)
{
    const cJSON *list = np_json_get(object, key);
    if (!is_absent(list) && !cJSON_IsArray(list))
        refuse(self, key, "is not a list");
    return list != NULL ? list->child : NULL;
}

#define EACH(item, self, object, key)                                                              \
    for (const cJSON *(item) = first_of(self, object, key); (item) != NULL && is_sound(self);      \
         (item) = (item)->next)

static void read_host(reader *self, const cJSON *json)
{
    np_snapshot *snapshot = self->import->snapshot;
    const char *name = text(self, json, "name");
    uint32_t count = snapshot->hosts->len;
    uint32_t index = 0;
    if (!is_sound(self) || np_import_add_host(self->import, name, &index, &self->fault) != NP_OK)
        return;
    /* A snapshot comes back exactly, even if two of its names differ only in case. */
    index = np_snapshot_add_host(snapshot, name);
    if (index < count) {
        refuse(self, name, "is listed twice");
        return;
    }
    np_host *host = np_snapshot_host(snapshot, index);
    host->identity = g_strdup(optional_text(self, json, "identity"));
    np_host_set_health(host, choice(self, json, "health", np_health_names),
                       optional_text(self, json, "health_reason"));
    if (host->health != NP_HEALTHY && host->health_reason == NULL)
        np_host_set_health(host, host->health, "the imported file says so");
    host->busy = np_json_flag(json, "busy");
    pairs(self, json, "aliases", &host->aliases);
    pairs(self, json, "labels", &host->labels);
    pairs(self, json, "facts", &host->facts);
    if (cJSON_GetArraySize(np_json_get(json, "nics")) > MAX_DEVICES ||
        cJSON_GetArraySize(np_json_get(json, "gpus")) > MAX_DEVICES)
        refuse(self, name, "has too many NICs or GPUs");
    EACH (nic, self, json, "nics")
        np_host_add_nic(host, optional_text(self, nic, "device"),
                        optional_text(self, nic, "address"), number(self, nic, "line_gbit"));
    EACH (gpu, self, json, "gpus")
        np_host_add_gpu(host, optional_text(self, gpu, "uuid"), optional_text(self, gpu, "model"),
                        number(self, gpu, "memory_bytes"));
}

static np_link read_link(reader *self, const cJSON *json)
{
    return (np_link){
        .parent = as_index(self, np_json_get(json, "parent"), "parent", NP_MAX_SWITCHES),
        .gbit = {number(self, json, "up_gbit"), number(self, json, "down_gbit")},
        .latency_us = number(self, json, "latency_us"),
        .confidence = number(self, json, "confidence"),
        .origin = choice(self, json, "origin", np_link_origin_names),
        .measured_at = date(self, json, "measured_at"),
        .members = count_below(self, json, "members", NP_MAX_MEMBERS + 1),
    };
}

static void read_torus(reader *self, const cJSON *json, np_fabric *fabric)
{
    np_torus torus = {.cube = count_below(self, json, "cube", NP_MAX_HOSTS),
                      .link_gbit = number(self, json, "link_gbit")};
    double volume = 1;
    for (int axis = 0; axis < 3; axis++) {
        const cJSON *size = cJSON_GetArrayItem(np_json_get(json, "size"), axis);
        volume *= torus.size[axis] = (uint32_t)as_whole(self, size, "size", NP_MAX_HOSTS + 1);
        if (torus.cube > 0 && torus.size[axis] % torus.cube != 0)
            refuse(self, "cube", "does not divide the torus's size");
    }
    if (volume == 0 || volume != cJSON_GetArraySize(np_json_get(json, "host_at")))
        refuse(self, "host_at", "does not have an entry for each place of the torus");
    if (torus.link_gbit <= 0)
        refuse(self, "link_gbit", "is not more than zero");
    if (!is_sound(self))
        return;
    torus.host_at = g_new0(uint32_t, (size_t)volume);
    fabric->torus = torus;
    g_autofree bool *seated = g_new0(bool, fabric->host_count + 1);
    EACH (item, self, json, "host_at") {
        uint32_t host = *torus.host_at++ = as_index(self, item, "host_at", fabric->host_count);
        if (host != NP_NONE && seated[host])
            refuse(self, "host_at", "has a host twice");
        seated[MIN(host, fabric->host_count)] = true;
    }
}

static void read_fabric(reader *self, const cJSON *json)
{
    uint32_t hosts = self->import->snapshot->hosts->len;
    uint32_t rails = count_below(self, json, "rails", NP_MAX_RAILS + 1);
    np_fabric_kind kind = choice(self, json, "kind", np_fabric_kind_names);
    if ((uint32_t)cJSON_GetArraySize(np_json_get(json, "ports")) != hosts * rails)
        refuse(self, "ports", "does not have an entry for each host and rail");
    if (!is_sound(self))
        return;
    np_fabric *fabric = np_fabric_new(kind, hosts, rails);
    np_snapshot_set_fabric(self->import->snapshot, fabric);
    fabric->residual = number(self, json, "residual");
    EACH (item, self, json, "switches")
        np_fabric_add_switch(fabric, text(self, item, "name"), read_link(self, item));
    np_link *port = fabric->ports;
    EACH (item, self, json, "ports")
        *port++ = read_link(self, item);
    if (kind == NP_FABRIC_TORUS)
        read_torus(self, np_json_get(json, "torus"), fabric);
    if (is_sound(self) && np_fabric_check(fabric, &self->fault) != NP_OK)
        np_error_prefix(&self->fault, "\"fabric\"");
}

/* Steps along a list that has an entry for each sample, or is absent. */
static const cJSON *take(const cJSON **cursor)
{
    const cJSON *item = *cursor;
    *cursor = item != NULL ? item->next : NULL;
    return item;
}

char *np_snapshot_json_pack(const char *text)
{
    static const char *const keys[] = {"\"values\":\t[", "\"spreads\":\t["};
    if (!g_str_has_prefix(text, "{\n\t\"netplace\":"))
        return NULL;
    char *packed = g_strdup(text);
    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++) {
        for (char *list = packed; (list = strstr(list, keys[i])) != NULL;) {
            list += strlen(keys[i]);
            size_t length = strspn(list, G_CSET_DIGITS ".,e+-nul");
            if (length >= LONG_LIST_BYTES && list[length] == ']')
                list[-1] = list[length] = '"';
        }
    }
    return packed;
}

/* A list of a number for each sample: as nodes, or packed. */
typedef struct {
    const char *key;
    const cJSON *item;
    const char *text;
} figures;

static figures figures_of(reader *self, const cJSON *json, const char *key)
{
    const char *packed = np_json_text(json, key);
    return (figures){key, packed == NULL ? first_of(self, json, key) : NULL, packed};
}

static bool has_more(const figures *list)
{
    return list->item != NULL || list->text != NULL;
}

static float take_figure(reader *self, figures *list)
{
    if (!has_more(list))
        refuse(self, "spans", "counts more samples than are listed");
    if (list->text == NULL)
        return as_sample_value(self, as_number(self, take(&list->item), list->key), list->key);
    char digits[G_ASCII_DTOSTR_BUF_SIZE];
    size_t length = 0;
    for (; *list->text != ',' && *list->text != '\0' && length < sizeof digits - 1; length++)
        digits[length] = *list->text++;
    digits[length] = '\0';
    double value = NAN;
    if (length == sizeof digits - 1 ||
        (!np_numeral_read(digits, NP_MARK_POINT, &value) && strcmp(digits, "null") != 0))
        refuse(self, list->key, "is not a number");
    list->text = *list->text == ',' ? list->text + 1 : NULL;
    return as_sample_value(self, value, list->key);
}

static void read_samples(reader *self, const cJSON *json, uint32_t hosts, np_series *series)
{
    figures values = figures_of(self, json, "values");
    figures spreads = figures_of(self, json, "spreads");
    const cJSON *rounds = first_of(self, json, "rounds");
    const cJSON *flags = first_of(self, json, "flags");
    bool has_spreads = has_more(&spreads);
    EACH (span, self, json, "spans") {
        np_sample sample = {(uint32_t)as_whole(self, cJSON_GetArrayItem(span, 0), "spans", hosts),
                            (uint32_t)as_whole(self, cJSON_GetArrayItem(span, 1), "spans", hosts)};
        uint64_t count =
            as_whole(self, cJSON_GetArrayItem(span, 2), "spans", hosts - sample.to + 1);
        for (; count > 0 && is_sound(self); count--, sample.to++) {
            sample.value = take_figure(self, &values);
            if (has_spreads)
                sample.spread = take_figure(self, &spreads);
            if (rounds != NULL)
                sample.round = (uint32_t)as_whole(self, take(&rounds), "rounds", 0x1p32);
            if (flags != NULL)
                sample.flags = (uint32_t)as_whole(self, take(&flags), "flags", 0x1p32);
            np_series_add(series, sample);
        }
    }
    if (has_more(&values))
        refuse(self, "values", "lists more samples than \"spans\" counts");
}

static void read_series(reader *self, const cJSON *json, np_run *run)
{
    np_method method = {
        .metric = choice(self, json, "metric", np_metric_names),
        .loaded = np_json_flag(json, "loaded"),
        .from_rail = count_below(self, json, "from_rail", NP_MAX_RAILS),
        .to_rail = count_below(self, json, "to_rail", NP_MAX_RAILS),
        .message_bytes =
            as_whole(self, np_json_get(json, "message_bytes"), "message_bytes", MOST_WHOLE),
        .streams = count_below(self, json, "streams", 0x1p31),
        .gpus = count_below(self, json, "gpus", 0x1p31),
    };
    if (run->series->len == MAX_SERIES)
        refuse(self, "series", "is too long");
    read_samples(self, json, run->hosts->len, np_run_series(run, &method));
}

static void read_group(reader *self, const cJSON *json, np_run *run)
{
    g_autoptr(GArray) hosts = g_array_new(false, false, sizeof(uint32_t));
    EACH (item, self, json, "hosts") {
        uint32_t host = (uint32_t)as_whole(self, item, "hosts", run->hosts->len);
        g_array_append_val(hosts, host);
    }
    np_run_add_group(
        run, text(self, json, "collective"), (const uint32_t *)hosts->data, hosts->len,
        count_below(self, json, "gpus", 0x1p31),
        as_whole(self, np_json_get(json, "message_bytes"), "message_bytes", MOST_WHOLE),
        number(self, json, "bus_gbit"), optional_text(self, json, "failure"));
}

static void read_run(reader *self, const cJSON *json)
{
    g_autoptr(np_run) run =
        np_run_new(choice(self, json, "kind", np_run_kind_names), text(self, json, "engine"),
                   text(self, json, "transport"), date(self, json, "started"));
    np_snapshot_add_run(self->import->snapshot, run);
    pairs(self, json, "facts", &run->facts);
    EACH (host, self, json, "hosts") {
        guint known = run->hosts->len;
        const char *name = text(self, host, "name");
        if (is_sound(self) && np_host_name_check(name, &self->fault) == NP_OK &&
            np_run_add_host(run, name, optional_text(self, host, "identity")) < known)
            refuse(self, name, "is listed twice in a run");
    }
    EACH (series, self, json, "series")
        read_series(self, series, run);
    EACH (group, self, json, "groups")
        read_group(self, group, run);
    EACH (item, self, json, "readings")
        np_run_add_reading(run, count_below(self, item, "host", run->hosts->len),
                           optional_text(self, item, "device"), text(self, item, "name"),
                           number(self, item, "value"), number(self, item, "at"));
}

static bool recognises(const np_source *source)
{
    return cJSON_IsNumber(np_json_get(source->json, "netplace"));
}

static np_status read_snapshot(np_import *import, const np_source *source, np_error *err)
{
    const cJSON *json = source->json;
    if (np_json_number(json, "netplace", 0) != NP_SNAPSHOT_JSON_VERSION)
        return np_error_set(err, NP_EINVAL,
                            "written in version %g of the format; this netplace reads version %d",
                            np_json_number(json, "netplace", 0), NP_SNAPSHOT_JSON_VERSION);
    NP_TRY(np_evidence_from_json(np_json_get(json, "evidence"), &import->snapshot->evidence, err));
    reader self = {import, {NP_OK}};
    import->snapshot->created = date(&self, json, "created");
    EACH (note, &self, json, "notes") {
        if (cJSON_IsString(note))
            np_snapshot_note(import->snapshot, "%s", note->valuestring);
    }
    EACH (host, &self, json, "hosts")
        read_host(&self, host);
    if (!is_absent(np_json_get(json, "fabric")))
        read_fabric(&self, np_json_get(json, "fabric"));
    EACH (run, &self, json, "runs")
        read_run(&self, run);
    if (!is_sound(&self))
        *err = self.fault;
    return self.fault.status;
}

const np_import_format np_format_snapshot = {"netplace", recognises, read_snapshot,
                                             .verbatim = true};
