/* Encrypts text for the store, under a key in the user's state folder. Whoever has only the store
 * can neither read it nor forge it. Free the results with g_free. */
#pragma once

#include "base/error.h"

/* Makes the key if there is none. `purpose` must be the same to open it. */
NP_CHECKED np_status np_encrypt(const char *text, const char *purpose, char **out, np_error *err);

/* NULL unless this user's key encrypted it. */
char *np_decrypt(const char *encrypted, const char *purpose);
