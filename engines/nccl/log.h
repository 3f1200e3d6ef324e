/* Only NCCL's log tells which transport and NICs it chose, and why a call failed. */
#pragma once

#include "engines/control.h"

/* Call it before NCCL is loaded. */
void np_nccl_log_capture(void);

/* NICs are told of the connections made from now on. */
void np_nccl_log_mark(void);

/* Warnings so far belong to calls that are over, such as an abort. */
void np_nccl_forget_warnings(void);

/* "" if there is none. It lasts until the next call. */
const char *np_nccl_last_warning(void);

void np_nccl_log_describe(np_facts *facts);
