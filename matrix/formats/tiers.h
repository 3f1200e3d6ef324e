/* The hierarchy as Kubernetes is told of it: each host is in one named group of every tier. */
#pragma once

#include "matrix/formats/settings.h"
#include "matrix/matrix.h"

/* --tier-labels, --health-label, --previous, ... */
extern const np_option_group np_tier_options;

typedef struct {
    const np_snapshot *snapshot;
    uint32_t count; /* of tiers */
    char **keys;    /* each tier's label, the nearest first; ends with NULL */
    const char *health_key;
    const char **groups; /* at host * count + tier */
    GStringChunk *names;
} np_tiers;

/* `nodes` holds, for each host, its Node object with the labels that it has now, or NULL; it may be
 * NULL itself. A group keeps the name that most of its nodes have there. Any other is named after
 * one of its hosts, and so not after the order or the numbering of one measurement. */
NP_CHECKED np_status np_tiers_new(const np_matrix *matrix, const np_export_settings *settings,
                                  const cJSON *const *nodes, np_tiers **out, np_error *err);
void np_tiers_free(np_tiers *tiers);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(np_tiers, np_tiers_free)

/* For each host, its item in a list of Node objects, or NULL. A node is known by its name, or else
 * by an address or a host name. Free the array with g_free. */
const cJSON **np_match_nodes(const np_snapshot *snapshot, const cJSON *items);

/* One host's labels, as an object. */
cJSON *np_tiers_labels(const np_tiers *tiers, uint32_t host);

/* Arrays of Kubernetes objects. `nodes` is from np_match_nodes, or NULL to use the hosts' names. */
cJSON *np_tiers_hypernodes(const np_tiers *tiers, const cJSON *const *nodes);
cJSON *np_tiers_kueue(const np_tiers *tiers, const np_export_settings *settings);

static inline const char *np_object_name(const cJSON *object)
{
    return np_json_text(np_json_get(object, "metadata"), "name");
}

static inline const cJSON *np_object_labels(const cJSON *object)
{
    return np_json_get(np_json_get(object, "metadata"), "labels");
}
