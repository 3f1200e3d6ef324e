/* Rates for the links of imported wiring that states none. */
#pragma once

#include "matrix/formats/settings.h"
#include "matrix/matrix.h"

/* Sets every link whose rate is assumed, from --nic-rate, --uplink-rate and --oversubscription,
 * from the matrix's samples, or else from defaults, and notes what it assumed. */
void np_assume_capacities(const np_matrix *matrix, const np_import_settings *settings);
