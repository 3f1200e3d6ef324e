/* What the files behind <netplace/netplace.h> share. They call the same operations as the command
 * line. */
#pragma once

#include "ops/place/place.h"
#include <locale.h>
#include <netplace/netplace.h>

/* Holds until the scope ends: the host program may have a locale that writes decimal commas. */
#define NP_IN_C_LOCALE                                                                             \
    __attribute__((cleanup(np_locale_restore), unused)) locale_t locale_before =                   \
        uselocale(newlocale(LC_ALL_MASK, "C", NULL))

static inline void np_locale_restore(const locale_t *before)
{
    freelocale(uselocale(*before));
}

/* `groups` outlives the options. "snapshot" goes to the context, if there is one. */
NP_CHECKED np_status np_library_options(np_context *context, const np_option_group *const *groups,
                                        const char *text, np_options **out, np_error *err);

/* Passes `status` on. A failure then names options as the caller's JSON does. */
np_status np_library_outcome(const np_option_group *const *groups, np_status status, np_error *err);

/* --encoding, for calls that read files. */
extern const np_option_group np_library_file_options;

/* Declares `context` for one call on a session. */
#define NP_BEGIN_CALL(session)                                                                     \
    NP_IN_C_LOCALE;                                                                                \
    __attribute__((cleanup(np_session_end_call))) np_context *context =                            \
        np_session_begin_call(session)

np_context *np_session_begin_call(np_session *session);
void np_session_end_call(np_context **context);

/* Prints and frees `json`. `result` may be NULL. */
np_status np_library_hand_over(cJSON *json, char **result);

/* np_op_place, with its notes sent to the context's observer. */
NP_CHECKED np_status np_library_place(np_context *context, const np_job_request *request,
                                      np_ranking **out, np_error *err);

/* Takes both over. */
np_ranking *np_ranking_new(np_placed_job *placed, np_ranks ranks);
