/* NCCL's settings, found where NCCL finds them. */
#pragma once

/* From the environment, NCCL_CONF_FILE or ~/.nccl.conf, or /etc/nccl.conf, in that order. NULL if
 * it is set nowhere. What a file gives is put in the environment. */
const char *np_nccl_setting(const char *name);

long np_nccl_number(const char *name, long fallback);

/* Sets it unless the user has. */
void np_nccl_default(const char *name, const char *value);
