/* A full link has a queue, so the pings of a loaded round sort ports into parts: those within one
 * part reach each other without crossing a full link. */
#pragma once

#include "matrix/host.h"

/* The first `landmarks` of `count` ports were pinged by all: near[i * landmarks + j] says that port
 * i met no queue on its way to landmark j. Sets each port's part, to NP_NONE for one that is near
 * no landmark but itself, and returns how many parts there are. */
uint32_t np_parts_find(const bool *near, uint32_t count, uint32_t landmarks, uint32_t *part);
