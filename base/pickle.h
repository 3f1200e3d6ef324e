/* Python's pickles of plain data, as PyTorch writes them. Nothing in one is ever run. */
#pragma once

#include "base/json.h"

bool np_is_pickle(const char *bytes, size_t length);

/* Tuples become arrays. A list or a dict that stands a second time becomes null there. */
NP_CHECKED np_status np_pickle_parse(const char *bytes, size_t length, cJSON **out, np_error *err);
