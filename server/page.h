#pragma once

#include "server/handlers.h"

typedef struct {
    const char *name, *text;
} np_page_file;

/* Those of server/page, listed by cmake/parts/report.cmake. Ends with a NULL name. */
extern const np_page_file np_page_files[];

np_handler np_get_page_file, np_get_caller, np_get_health_view, np_get_fabric_view,
    np_get_heat_view, np_get_held_view;
