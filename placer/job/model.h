/* What a transformer's Hugging Face config.json says about its exchanges, work and memory. */
#pragma once

#include "base/json.h"
#include <stdint.h>

/* Widths count a token's elements, and are summed over the layers. */
typedef struct {
    double hidden, layers, vocabulary;
    double heads;  /* 0 where only the parameters are known, and the shape is a guess */
    double blocks; /* attention, recurrent and feed-forward: most layers have two */
    bool tied;     /* the output layer is the embedding */

    double dense_parameters; /* all but the routed experts' */
    double expert_parameters;

    double attention_width; /* of the queries, where they see the whole sequence */
    double key_value_width; /* of the keys there, or of the values */
    double windowed_width;  /* of the other queries */
    double window;
    double inner_width; /* what the blocks keep for the backward pass, beside their inputs */

    double experts, experts_per_token, expert_layers;
    double expert_hidden;                   /* of a token on its way to one expert */
    double expert_groups, groups_per_token; /* where routing is limited to a few groups; else 0 */
} np_model;

/* Biases and norms, a few parts in ten thousand, are not counted. Nor are vision towers, or layers
 * for multi-token prediction. */
NP_CHECKED np_status np_model_parse(const char *text, np_model *out, np_error *err);

/* A dense transformer of the usual proportions. */
np_model np_model_of_size(double parameters);

static inline double np_model_parameters(const np_model *model)
{
    return model->dense_parameters + model->expert_parameters;
}
