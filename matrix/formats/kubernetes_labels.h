/* What providers and operators say of a Kubernetes node in its labels. */
#pragma once

#include "matrix/formats/format.h"

/* NULL where no label names the GPUs' model. Borrowed. */
const char *np_labels_gpu_model(const np_pairs *labels);

/* Of one GPU; NaN where no label says. */
double np_labels_gpu_bytes(const np_pairs *labels);

/* NaN where the label is missing or no number. */
double np_labels_number(const np_pairs *labels, const char *key);

/* Gives the imported hosts their switches, and the label nvlink-domain. */
NP_CHECKED np_status np_labels_wire(np_import *import, np_error *err);
