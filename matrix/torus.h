/* The geometry of a torus. */
#pragma once

#include "matrix/fabric.h"

/* That it has from 1 to NP_MAX_HOSTS nodes, and that its cubes, if any, tile it. */
NP_CHECKED np_status np_torus_check(const uint32_t size[3], uint32_t cube, np_error *err);

/* Host number x + X * (y + Y * z) stands at (x, y, z). */
np_fabric *np_fabric_new_torus(const uint32_t size[3], uint32_t cube);
