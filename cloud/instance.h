/* Something rented, as its provider lists it, and what its tags mean. */
#pragma once

#include "base/pairs.h"
#include <stdint.h>

#define NP_TAG_LEASE "netplace-lease"
#define NP_TAG_DEADLINE "netplace-deadline"
#define NP_TAG_KEPT "netplace-kept"

typedef enum {
    NP_CLOUD_INSTANCE,
    /* These are listed only once they serve no instance. */
    NP_CLOUD_DISK,
    NP_CLOUD_NIC,
    NP_CLOUD_GROUP,
} np_instance_kind;

typedef enum {
    NP_STARTING,
    NP_RUNNING,
    NP_STOPPED, /* or failed; it still has to be released */
    NP_ENDING, /* an instance that is on its way out, or a disk or NIC that is about to come free */
} np_instance_state;

/* No cloud tags many instances atomically, so keeping takes two steps: all become NP_CHOSEN, then
 * all NP_KEPT. The first NP_KEPT commits the lease, and from then on NP_CHOSEN counts as kept. */
typedef enum { NP_CANDIDATE, NP_CHOSEN, NP_KEPT } np_keep;

/* Indexed by those three. The last are the values of NP_TAG_KEPT. */
extern const char *const np_instance_kind_names[];
extern const char *const np_instance_state_names[];
extern const char *const np_keep_names[];

typedef struct {
    char *id;
    char *host;  /* NULL until it has an address */
    char *lease; /* NULL if it is not ours */
    np_instance_kind kind;
    np_instance_state state;
    np_keep keep;
    int64_t deadline; /* INT64_MAX where the tag cannot be read, so that it never passes */
    bool prepaid;
    bool timer_unaware; /* it is kept, but what its timer reads still says that it is not */
    np_pairs hints; /* "zone", "instance-type", and "topology-1" (the widest), "topology-2", ... */
    cJSON *detail;  /* the provider's own */
} np_instance;

/* An empty array that frees the instances put in it. */
GPtrArray *np_instances_new(void);

/* `tags` is an object of strings, or NULL. */
np_instance *np_instances_add(GPtrArray *instances, const char *id, const cJSON *tags);

/* Takes an address or a name, unless it could not stand in a launch file. */
void np_instance_set_host(np_instance *instance, const char *host);
void np_instance_add_tier(np_instance *instance, const char *name);

/* An instance proper, and not on its way out. */
bool np_instance_live(const np_instance *instance);

/* A borrowing array of the live ones. */
GPtrArray *np_instances_live(const GPtrArray *instances);

/* From id to np_instance, both borrowed. */
GHashTable *np_instances_by_id(const GPtrArray *instances);

/* Whether any of them is NP_KEPT. */
bool np_instances_committed(const GPtrArray *instances);

/* An object with the three tags of a candidate. */
cJSON *np_candidate_tags(const char *lease, int64_t deadline);

/* An object with only that tag. */
cJSON *np_keep_tag(np_keep keep);
cJSON *np_deadline_tag(int64_t deadline);
