#include "base/options.h"

#include "base/dates.h"
#include "base/text.h"
#include "base/units.h"
#include <math.h>
#include <string.h>

typedef struct {
    const np_option *option;
    GPtrArray *texts; /* ends with NULL; itself NULL until given */
    double number;    /* of the value or the default; NaN with neither */
    GArray *hosts;    /* from np_options_set_hosts */
    bool yields;
} setting;

struct np_options {
    const np_option_group *const *groups;
    size_t count;
    setting settings[];
};

static double word_position(const char *words, const char *word)
{
    for (int position = 0;; position++) {
        size_t length = strcspn(words, "|");
        if (length == strlen(word) && g_ascii_strncasecmp(words, word, length) == 0)
            return position;
        if (words[length] == '\0')
            return NAN;
        words += length + 1;
    }
}

static np_status parse_word(const char *words, const char *text, double *out, np_error *err)
{
    *out = word_position(words, text);
    if (isnan(*out))
        return np_error_set(err, NP_EINVAL, "\"%.40s\" is not one of %s", text, words);
    return NP_OK;
}

static np_status parse_value(const np_option *option, const char *text, double *out, np_error *err)
{
    int64_t date = 0;
    switch (option->type) {
    case NP_OPTION_FLAG:
        return parse_word("false|true", text, out, err);
    case NP_OPTION_CHOICE:
        return parse_word(option->value_name, text, out, err);
    case NP_OPTION_COUNT:
        NP_TRY(np_number_parse(text, out, err));
        if (*out < 0 || *out > UINT32_MAX || *out != floor(*out))
            return np_error_set(err, NP_EINVAL, "%.40s is not a whole number from 0 to %u", text,
                                UINT32_MAX);
        return NP_OK;
    case NP_OPTION_NUMBER:
        NP_TRY(np_number_parse(text, out, err));
        return *out < 0 ? np_error_set(err, NP_EINVAL, "%.40s is negative", text) : NP_OK;
    case NP_OPTION_BYTES:
        return np_quantity_parse(text, NP_BYTES, out, err);
    case NP_OPTION_RATE:
        return np_quantity_parse(text, NP_RATE, out, err);
    case NP_OPTION_DURATION:
        return np_quantity_parse(text, NP_DURATION, out, err);
    case NP_OPTION_DATE:
        NP_TRY(np_date_parse(text, &date, err));
        *out = (double)date;
        return NP_OK;
    default:
        return NP_OK;
    }
}

const np_option_group **np_groups_join(const np_option_group *const *first,
                                       const np_option_group *const *second)
{
    GPtrArray *groups = g_ptr_array_new();
    for (; first != NULL && *first != NULL; first++)
        g_ptr_array_add(groups, (void *)*first);
    for (; second != NULL && *second != NULL; second++)
        g_ptr_array_add(groups, (void *)*second);
    g_ptr_array_add(groups, NULL);
    return (const np_option_group **)g_ptr_array_free(groups, false);
}

static setting unset(const np_option *option)
{
    setting made = {.option = option, .number = NAN};
    np_error err;
    if (option->fallback && parse_value(option, option->fallback, &made.number, &err))
        g_error("the default of --%s: %s", option->name, err.message);
    return made;
}

np_options *np_options_new(const np_option_group *const *groups)
{
    size_t count = 0;
    for (size_t i = 0; groups[i] != NULL; i++)
        for (const np_option *option = groups[i]->options; option->name != NULL; option++)
            count++;
    np_options *options = g_malloc0(sizeof *options + count * sizeof(setting));
    options->groups = groups;
    for (size_t i = 0; groups[i] != NULL; i++)
        for (const np_option *option = groups[i]->options; option->name != NULL; option++)
            options->settings[options->count++] = unset(option);
    return options;
}

static void forget(setting *target)
{
    g_clear_pointer(&target->texts, g_ptr_array_unref);
    g_clear_pointer(&target->hosts, g_array_unref);
}

static void store_text(setting *target, const char *text)
{
    g_clear_pointer(&target->hosts, g_array_unref);
    if (target->texts == NULL)
        target->texts = g_ptr_array_new_with_free_func(g_free);
    bool adds = target->option->type == NP_OPTION_LIST && target->texts->len > 0;
    char *copy = g_strdup(text);
    g_ptr_array_set_size(target->texts, adds ? (int)target->texts->len - 1 : 0);
    g_ptr_array_add(target->texts, copy);
    g_ptr_array_add(target->texts, NULL);
}

void np_options_free(np_options *options)
{
    for (size_t i = 0; options != NULL && i < options->count; i++)
        forget(&options->settings[i]);
    g_free(options);
}

static const setting *find(const np_options *options, const char *name)
{
    for (size_t i = 0; i < options->count; i++)
        if (*options->settings[i].option->name == *name &&
            strcmp(options->settings[i].option->name, name) == 0)
            return &options->settings[i];
    return NULL;
}

static void copy_value(setting *target, const setting *source)
{
    g_clear_pointer(&target->texts, g_ptr_array_unref);
    for (size_t i = 0; source->texts->pdata[i] != NULL; i++)
        store_text(target, source->texts->pdata[i]);
    target->hosts = source->hosts != NULL ? g_array_ref(source->hosts) : NULL;
    target->number = source->number;
    target->yields = source->yields;
}

void np_options_inherit(np_options *options, const np_options *from)
{
    for (const setting *source = from->settings; source < from->settings + from->count; source++)
        for (size_t i = 0; source->texts != NULL && i < options->count; i++)
            if (options->settings[i].option == source->option)
                copy_value(&options->settings[i], source);
}

np_options *np_options_copy(const np_options *options)
{
    np_options *copy = g_memdup2(options, sizeof *options + options->count * sizeof(setting));
    for (size_t i = 0; i < copy->count; i++) {
        copy->settings[i].texts = NULL;
        copy->settings[i].hosts = NULL;
        if (options->settings[i].texts != NULL)
            copy_value(&copy->settings[i], &options->settings[i]);
    }
    return copy;
}

const np_option *np_options_find(const np_options *options, const char *name)
{
    const setting *found = find(options, name);
    return found != NULL ? found->option : NULL;
}

const char *np_options_closest(const np_options *options, const char *name)
{
    g_autofree const char **names = g_new(const char *, options->count);
    for (size_t i = 0; i < options->count; i++)
        names[i] = options->settings[i].option->name;
    return np_text_closest(name, names, options->count);
}

static np_status refuse_unknown(const np_options *options, const char *name, np_error *err)
{
    const char *closest = np_options_closest(options, name);
    return np_error_set(err, NP_EINVAL, "there is no option --%.80s%s%s", name,
                        closest ? "; did you mean --" : "", closest ? closest : "");
}

np_status np_options_set(np_options *options, const char *name, const char *value, np_error *err)
{
    setting *target = (setting *)find(options, name);
    if (target == NULL)
        return refuse_unknown(options, name, err);
    double number = NAN;
    if (parse_value(target->option, value, &number, err) != NP_OK)
        return np_error_prefix(err, "--%s", name);
    g_autofree char *lower =
        target->option->type == NP_OPTION_CHOICE ? g_ascii_strdown(value, -1) : NULL;
    if (target->yields && target->option->type == NP_OPTION_LIST)
        g_clear_pointer(&target->texts, g_ptr_array_unref);
    store_text(target, lower != NULL ? lower : value);
    target->yields = false;
    target->number = number;
    return NP_OK;
}

void np_options_set_hosts(np_options *options, const char *name, GArray *hosts)
{
    setting *target = (setting *)find(options, name);
    g_array_ref(hosts);
    store_text(target, "");
    target->hosts = hosts;
    target->yields = false;
}

GArray *np_options_hosts(const np_options *options, const char *name)
{
    const setting *found = find(options, name);
    return found != NULL ? found->hosts : NULL;
}

void np_options_unset(np_options *options, const char *name)
{
    forget((setting *)find(options, name));
}

np_status np_options_set_count(np_options *options, const char *name, uint32_t count, np_error *err)
{
    g_autofree char *text = g_strdup_printf("%u", count);
    return np_options_set(options, name, text, err);
}

void np_options_yield(np_options *options)
{
    for (size_t i = 0; i < options->count; i++)
        options->settings[i].yields = true;
}

static np_status set_from_json(np_options *options, const char *name, const cJSON *value,
                               np_error *err)
{
    if (cJSON_IsString(value))
        return np_options_set(options, name, value->valuestring, err);
    if (!cJSON_IsNumber(value) && !cJSON_IsBool(value))
        return np_error_set(err, NP_EINVAL, "--%s takes one text, number or truth value", name);
    g_autofree char *text = np_json_print(value, false);
    return np_options_set(options, name, text, err);
}

static np_status refuse_unknown_field(const np_options *options, const char *name,
                                      const char *as_sent, np_error *err)
{
    g_autofree char *closest = g_strdup(np_options_closest(options, name) ?: "");
    return np_error_set(err, NP_EINVAL, "there is no field or parameter \"%.80s\"%s%s", as_sent,
                        *closest ? "; did you mean " : "", g_strdelimit(closest, "-", '_'));
}

static np_status fill_member(np_options *options, const cJSON *member, np_option_source source,
                             np_error *err)
{
    g_autofree char *name = g_strdelimit(g_ascii_strdown(member->string, -1), "_", '-');
    const setting *target = find(options, name);
    if (target == NULL && source == NP_FROM_REQUEST)
        return refuse_unknown_field(options, name, member->string, err);
    if (target == NULL)
        return refuse_unknown(options, name, err);
    if (source == NP_FROM_REQUEST && target->option->local)
        return np_error_set(err, NP_EINVAL, "a request cannot set %s", name);
    if ((target->texts != NULL && !target->yields) || cJSON_IsNull(member))
        return NP_OK;
    if (!cJSON_IsArray(member) || target->option->type != NP_OPTION_LIST)
        return set_from_json(options, name, member, err);
    for (const cJSON *item = member->child; item != NULL; item = item->next)
        NP_TRY(set_from_json(options, name, item, err));
    return NP_OK;
}

np_status np_options_fill(np_options *options, const cJSON *object, np_option_source source,
                          np_error *err)
{
    if (!cJSON_IsObject(object))
        return np_error_set(err, NP_EINVAL, "expected a JSON object of options");
    for (const cJSON *member = object->child; member != NULL; member = member->next)
        NP_TRY(fill_member(options, member, source, err));
    return NP_OK;
}

typedef struct {
    const np_options *options;
    np_option_source source;
} spelling;

static gboolean spell_as_field(const GMatchInfo *match, GString *out, void *self)
{
    const spelling *how = self;
    g_autofree char *name = g_match_info_fetch(match, 1);
    const np_option *option = np_options_find(how->options, name);
    if (option == NULL || (option->local && how->source == NP_FROM_REQUEST))
        g_string_append(out, "--");
    else
        g_strdelimit(name, "-", '_');
    g_string_append(out, name);
    return false;
}

char *np_options_spell_fields(const np_option_group *const *groups, np_option_source source,
                              const char *message)
{
    if (groups == NULL || strstr(message, "--") == NULL)
        return g_strdup(message);
    g_autoptr(np_options) options = np_options_new(groups);
    g_autoptr(GRegex) flag = g_regex_new("(?<![^\\s(])--([a-z][a-z0-9-]*)", G_REGEX_RAW, 0, NULL);
    return g_regex_replace_eval(flag, message, -1, 0, 0, spell_as_field,
                                &(spelling){options, source}, NULL);
}

static cJSON *setting_to_json(const setting *given)
{
    const char *const *texts = (const char *const *)given->texts->pdata;
    switch (given->option->type) {
    case NP_OPTION_FLAG:
        return cJSON_CreateBool(given->number > 0);
    case NP_OPTION_COUNT:
    case NP_OPTION_NUMBER:
        return cJSON_CreateNumber(given->number);
    case NP_OPTION_LIST:
        return cJSON_CreateStringArray(texts, (int)given->texts->len - 1);
    default:
        return cJSON_CreateString(texts[0]);
    }
}

cJSON *np_options_to_json(const np_options *options)
{
    cJSON *object = cJSON_CreateObject();
    for (const setting *at = options->settings; at < options->settings + options->count; at++) {
        if (at->texts == NULL)
            continue;
        g_autofree char *key = g_strdelimit(g_strdup(at->option->name), "-", '_');
        cJSON_AddItemToObject(object, key, setting_to_json(at));
    }
    return object;
}

bool np_options_given(const np_options *options, const char *name)
{
    const setting *found = find(options, name);
    return found != NULL && found->texts != NULL;
}

bool np_options_typed(const np_options *options, const char *name)
{
    return np_options_given(options, name) && !find(options, name)->yields;
}

bool np_options_any_given(const np_options *options, const np_option_group *group)
{
    for (const np_option *option = group->options; option->name != NULL; option++)
        if (np_options_given(options, option->name))
            return true;
    return false;
}

static const setting *declared(const np_options *options, const char *name)
{
    const setting *found = find(options, name);
    if (found == NULL)
        g_error("--%s is not declared", name);
    return found;
}

bool np_options_flag(const np_options *options, const char *name)
{
    return np_options_number(options, name) > 0;
}

static const char *text_of(const setting *found)
{
    return found->texts != NULL ? found->texts->pdata[0] : found->option->fallback;
}

const char *np_options_text(const np_options *options, const char *name)
{
    return text_of(declared(options, name));
}

static const char *const *list_of(const setting *found)
{
    static const char *const empty[] = {NULL};
    return found->texts != NULL ? (const char *const *)found->texts->pdata : empty;
}

const char *const *np_options_list(const np_options *options, const char *name)
{
    return list_of(declared(options, name));
}

uint32_t np_options_count(const np_options *options, const char *name)
{
    return (uint32_t)fmax(np_options_number(options, name), 0);
}

double np_options_number(const np_options *options, const char *name)
{
    return declared(options, name)->number;
}

int np_options_choice(const np_options *options, const char *name)
{
    return (int)fmax(np_options_number(options, name), -1);
}

const char *np_options_encoding(const np_options *options)
{
    return np_options_given(options, "encoding") ? np_options_text(options, "encoding") : NULL;
}

static void set_field(np_field_type type, const setting *from, void *field)
{
    switch (type) {
    case NP_BOOL_FIELD:
        *(bool *)field = from->number > 0;
        break;
    case NP_INT_FIELD:
        *(int *)field = (int)fmax(from->number, -1);
        break;
    case NP_COUNT_FIELD:
        *(uint32_t *)field = (uint32_t)fmax(from->number, 0);
        break;
    case NP_NUMBER_FIELD:
        *(double *)field = from->number;
        break;
    case NP_TEXT_FIELD:
        *(const char **)field = text_of(from);
        break;
    case NP_LIST_FIELD:
        *(const char *const **)field = list_of(from);
        break;
    case NP_NO_FIELD:
        break;
    }
}

void np_options_bind(const np_options *options, const np_option_group *group, void *settings)
{
    for (const np_option *option = group->options; option->name != NULL; option++) {
        const setting *found = options != NULL ? find(options, option->name) : NULL;
        setting from = found != NULL ? *found : unset(option);
        set_field(option->field.type, &from, (char *)settings + option->field.offset);
    }
}

void np_options_bind_given(const np_options *options, const np_option_group *group, void *settings)
{
    for (const setting *at = options->settings; at < options->settings + options->count; at++)
        for (const np_option *row = group->options; at->texts != NULL && row->name != NULL; row++)
            if (strcmp(row->name, at->option->name) == 0)
                set_field(row->field.type, at, (char *)settings + row->field.offset);
}
