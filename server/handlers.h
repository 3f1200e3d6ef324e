/* The handlers that routes.c lists, by the file that they are in. */
#pragma once

#include "api/handlers.h"

np_handler np_get_health, np_get_readiness, np_get_metrics;      /* metrics.c */
np_handler np_get_openapi;                                       /* openapi.c */
np_handler np_post_extender_filter, np_post_extender_prioritize; /* extender.c */
