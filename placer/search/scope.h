/* The hosts that one search may use, and the rules that its order must keep. */
#pragma once

#include "placer/search/problem.h"

/* Hosts sorted into groups: the switches of a level, or the values of a label. */
typedef struct {
    uint32_t *group_of; /* by host; NP_NONE for one in no group */
    uint32_t count;
} np_groups;

/* `level` is as in np_constraints, and `flag` names it in a refusal. */
NP_CHECKED np_status np_groups_init(np_groups *groups, const np_network *network, const char *level,
                                    const char *flag, np_error *err);
void np_groups_clear(np_groups *groups);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(np_groups, np_groups_clear)

/* Why a host cannot be used. */
typedef enum {
    NP_ALLOWED,
    NP_BARRED_SLOW, /* unless nothing else fits */
    NP_BARRED_UNLISTED,
    NP_BARRED_HEALTH,
    NP_BARRED_BUSY,
    NP_BARRED_EXCLUDED,
    NP_BARRED_POOL,
    NP_BARRED_SELECTOR,
    NP_BARRED_GPU_COUNT,
    NP_BARRED_GPU_MODEL,
    NP_BARRED_GPU_MEMORY,
    NP_BARRED_NO_ZONE,
    NP_BARRED_NO_GPUS,
    NP_BARRED_DATA_HOST,
    NP_BAR_COUNT,
} np_bar;

/* Indexed by np_bar. */
extern const char *const np_bar_reasons[];

/* Each block of positions stays inside one zone. Zeroed is no such rule. */
typedef struct {
    np_groups zones;
    uint32_t *block_of; /* by position */
    uint32_t block_count;
} np_blocks;

/* A request's constraints, with names resolved. */
typedef struct {
    uint8_t *bar;     /* by host: np_bar */
    bool *required;   /* by host; pinned hosts are too */
    uint32_t *pinned; /* by position: a host, or NP_NONE */
    uint32_t required_count;
    uint32_t near; /* a host, or NP_NONE */

    /* Replicas, of which the groups of --spread get even shares; and runs of --nvlink-hosts. With
     * both, replicas that share a run are one block, and each domain lies within one group. */
    np_blocks spread, nvlink;
} np_rules;

/* By host, its narrowest zone, or NP_NONE; NULL where there are no zones. */
static inline const uint32_t *np_rules_zones(const np_rules *rules)
{
    return rules->nvlink.zones.group_of ?: rules->spread.zones.group_of;
}

/* Fills `spread` and `nvlink`. */
NP_CHECKED np_status np_rules_set_blocks(np_rules *rules, const np_network *network,
                                         const np_place_request *request, np_error *err);

NP_CHECKED np_status np_rules_new(const np_network *network, const np_place_request *request,
                                  np_rules **out, np_error *err);
void np_rules_free(np_rules *rules);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(np_rules, np_rules_free)

/* Fills the placement's `left_out` and `unneeded_count`. */
void np_rules_list_left_out(const np_rules *rules, np_placement *placement);

/* Says what keeps the hosts that are not allowed out. Always NP_ENOFIT. */
np_status np_rules_explain_shortage(const np_rules *rules, const np_network *network,
                                    uint32_t needed, np_error *err);

typedef struct {
    const np_problem *problem;
    const np_rules *rules;
    const uint32_t *hosts; /* largest group first; every required host is there */
    uint32_t host_count;
} np_scope;

/* Where each host of an order stands in the scope's list. */
void np_scope_places(const np_scope *scope, const uint32_t *order, uint32_t *places);

/* Changes an order of the scope's hosts, as little as it can, until it keeps the rules. Whether
 * that is possible does not depend on the order. */
NP_CHECKED np_status np_scope_enforce(const np_scope *scope, uint32_t *order, np_error *err);
