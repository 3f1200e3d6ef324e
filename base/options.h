/* Settings are declared once, in tables. Flags, request bodies, job files, the config file, help,
 * man pages and completions all come from those tables. */
#pragma once

#include "base/json.h"
#include <stddef.h>
#include <stdint.h>

typedef enum {
    NP_OPTION_FLAG,
    NP_OPTION_TEXT,
    NP_OPTION_CHOICE,   /* one of the words in `value_name`, which "|" separates */
    NP_OPTION_LIST,     /* text that may be given many times */
    NP_OPTION_COUNT,    /* a whole number from 0 to 2^32 - 1 */
    NP_OPTION_NUMBER,   /* not negative */
    NP_OPTION_BYTES,    /* read as bytes */
    NP_OPTION_RATE,     /* read as Gbit/s */
    NP_OPTION_DURATION, /* read as seconds */
    NP_OPTION_DATE,     /* read as seconds since 1970 */
} np_option_type;

/* The C type of the member that takes an option's value. */
typedef enum {
    NP_NO_FIELD,
    NP_BOOL_FIELD,
    NP_INT_FIELD,
    NP_COUNT_FIELD,
    NP_NUMBER_FIELD,
    NP_TEXT_FIELD,
    NP_LIST_FIELD
} np_field_type;

typedef struct {
    const char *name; /* "gpus-per-node"; JSON may spell it "gpus_per_node" */
    np_option_type type;
    const char *value_name; /* "FILE"; NULL for a flag */
    const char *fallback;   /* the default as a user would type it, or NULL */
    const char *help;
    bool local; /* may name a file, a command or an address, so no request can set it */
    struct {
        np_field_type type;
        size_t offset;
    } field; /* from NP_INTO */
} np_option;

/* Ends an option's row with the member of a struct of settings that np_options_bind gives its
 * value. A bool takes a flag, an int a choice's position, and a text the word as it was given. */
/* clang-format off */
#define NP_INTO(settings, member)                                                                  \
    .field = {_Generic(((settings *)NULL)->member,                                                 \
                       bool: NP_BOOL_FIELD, int: NP_INT_FIELD, uint32_t: NP_COUNT_FIELD,           \
                       double: NP_NUMBER_FIELD, const char *: NP_TEXT_FIELD,                       \
                       const char *const *: NP_LIST_FIELD),                                        \
              offsetof(settings, member)}
/* clang-format on */

typedef struct {
    const char *title;
    const np_option *options; /* ends with a NULL name */
} np_option_group;

/* A list of groups that ends with NULL. */
#define NP_GROUPS(...) ((const np_option_group *const[]){__VA_ARGS__, NULL})

/* One list after the other. Either may be NULL. Free with g_free. */
const np_option_group **np_groups_join(const np_option_group *const *first,
                                       const np_option_group *const *second);

/* Checked values for some groups of options. Concurrent readers are safe. */
typedef struct np_options np_options;

/* `groups` ends with NULL, and outlives the result. Of two options with one name the first counts.
 */
np_options *np_options_new(const np_option_group *const *groups);
np_options *np_options_copy(const np_options *options);
void np_options_free(np_options *options);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(np_options, np_options_free)

/* Takes the given values of the groups that both have. */
void np_options_inherit(np_options *options, const np_options *from);

/* The declaration, or NULL. */
const np_option *np_options_find(const np_options *options, const char *name);

/* The declared name that a mistyped one most likely stands for, or NULL. */
const char *np_options_closest(const np_options *options, const char *name);

/* Replaces a value, or adds to a list. An unknown name is an error that suggests a known one. */
NP_CHECKED np_status np_options_set(np_options *options, const char *name, const char *value,
                                    np_error *err);

NP_CHECKED np_status np_options_set_count(np_options *options, const char *name, uint32_t count,
                                          np_error *err);

/* Gives an option that names hosts their np_listed_host elements, so that no file is read for it.
 * The options keep a reference. */
void np_options_set_hosts(np_options *options, const char *name, GArray *hosts);

/* Those hosts, or NULL. Borrowed. */
GArray *np_options_hosts(const np_options *options, const char *name);

/* As if a text or a list had never been given. */
void np_options_unset(np_options *options, const char *name);

/* Lets whatever is set or filled in from now on replace the values so far. */
void np_options_yield(np_options *options);

typedef enum { NP_FROM_USER, NP_FROM_REQUEST } np_option_source;

/* Sets each member of a JSON object, except those that are already given. */
NP_CHECKED np_status np_options_fill(np_options *options, const cJSON *object,
                                     np_option_source source, np_error *err);

/* Messages name options as flags. This names them as the members of such an object, where `source`
 * may set them. `groups` may be NULL. Free with g_free. */
char *np_options_spell_fields(const np_option_group *const *groups, np_option_source source,
                              const char *message);

/* The given values, as np_options_fill reads them. */
cJSON *np_options_to_json(const np_options *options);

/* Fills the members that the group's rows name, each as the calls below would read it. With NULL
 * options, or ones that lack the group, those are the defaults. Below the edge, code reads such
 * settings and no option by its name. */
void np_options_bind(const np_options *options, const np_option_group *group, void *settings);

/* The same, but a member whose option was not given keeps its value. */
void np_options_bind_given(const np_options *options, const np_option_group *group, void *settings);

/* False also for a name that is not declared. */
bool np_options_given(const np_options *options, const char *name);

/* Given since np_options_yield: for this call, and not as a standing setting. */
bool np_options_typed(const np_options *options, const char *name);

bool np_options_any_given(const np_options *options, const np_option_group *group);

/* The value or its default; with neither, false, NULL, an empty list, 0 or NaN. Asking for a name
 * that is not declared is a bug, and aborts. Text is borrowed until the option is set again. */
bool np_options_flag(const np_options *options, const char *name);
const char *np_options_text(const np_options *options, const char *name);
const char *const *np_options_list(const np_options *options, const char *name);
uint32_t np_options_count(const np_options *options, const char *name);
double np_options_number(const np_options *options, const char *name);

/* The position of a choice's value among its words, or -1. */
int np_options_choice(const np_options *options, const char *name);

/* --encoding where it is declared and given; else NULL, which np_text_read takes as UTF-8. */
const char *np_options_encoding(const np_options *options);
