/* What np_op_place answers. */
#pragma once

#include "ops/place/records.h"
#include "ops/place/wait.h"
#include "placer/repair.h"

typedef struct {
    np_job *job;
    np_placement *placement; /* of a stored network, only the chosen hosts need have their facts */
    np_repair *repair;       /* NULL but for NP_PLACE_REPAIR; it owns the placement */
    np_wait_advice advice;

    /* NULL unless the request is recorded. A key that was used before gives its record as it is
     * now, and nothing else. */
    np_record *record;
} np_placed_job;
