/* Makes an order keep its pins, required hosts and zones. */
#include "placer/search/scope.h"
#include <string.h>

typedef struct {
    uint32_t hosts;    /* in the scope */
    uint32_t required; /* of those */
    uint32_t taken;    /* positions, of the blocks that it has */
    uint32_t blocks;
    uint32_t kept;  /* hosts that stay, and are not required */
    uint32_t outer; /* the group of --spread that an NVLink domain is in */
} zone;

typedef struct {
    uint32_t size, zone;
    uint32_t outer; /* the group of --spread that a run of --nvlink-hosts must be in */
} block;

/* Gives each block of one rule a zone. With no rule, all is one block and one zone. */
typedef struct {
    const np_scope *scope;
    const np_blocks *rule;
    uint32_t *order;
    zone *zones;
    block *blocks;
    uint32_t zone_count, block_count;
    uint32_t share; /* the most blocks in one zone */
} fitting;

static void clear_fitting(fitting *f)
{
    g_free(f->zones);
    g_free(f->blocks);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(fitting, clear_fitting)

static uint32_t zone_of(const fitting *f, uint32_t host)
{
    return f->rule->block_of != NULL ? f->rule->zones.group_of[host] : 0;
}

static uint32_t block_of(const fitting *f, uint32_t position)
{
    return f->rule->block_of != NULL ? f->rule->block_of[position] : 0;
}

static fitting new_fitting(const np_scope *scope, const np_blocks *rule, uint32_t *order)
{
    uint32_t zones = MAX(rule->zones.count, 1), blocks = MAX(rule->block_count, 1);
    fitting f = {scope, rule,   order, g_new0(zone, zones), g_new0(block, blocks),
                 zones, blocks, blocks};
    for (uint32_t b = 0; b < blocks; b++)
        f.blocks[b].zone = NP_NONE;
    for (uint32_t position = 0; position < scope->problem->size; position++)
        f.blocks[block_of(&f, position)].size++;
    for (uint32_t i = 0; i < scope->host_count; i++) {
        f.zones[zone_of(&f, scope->hosts[i])].hosts++;
        f.zones[zone_of(&f, scope->hosts[i])].required += scope->rules->required[scope->hosts[i]];
    }
    return f;
}

static uint32_t *new_unset(uint32_t count)
{
    return memset(g_new(uint32_t, count + 1), 0xff, (count + 1) * sizeof(uint32_t));
}

static bool give(fitting *f, uint32_t block_number, uint32_t zone_number)
{
    block *b = &f->blocks[block_number];
    zone *z = &f->zones[zone_number];
    if (b->zone != NP_NONE)
        return b->zone == zone_number;
    if (z->blocks >= f->share || z->taken + b->size > z->hosts || z->outer != b->outer)
        return false;
    b->zone = zone_number;
    z->blocks++;
    z->taken += b->size;
    return true;
}

static uint32_t even_share(const fitting *f)
{
    for (uint32_t share = 1; share < f->block_count; share++) {
        uint32_t room = 0;
        for (uint32_t z = 0; z < f->zone_count; z++)
            room += MIN(share, f->zones[z].hosts / MAX(f->blocks[0].size, 1));
        if (room >= f->block_count)
            return share;
    }
    return f->block_count;
}

/* Zones with required hosts take the blocks that are there already, and then any others. */
static bool serve_required(fitting *f)
{
    for (uint32_t position = 0; position < f->scope->problem->size; position++) {
        uint32_t z = zone_of(f, f->order[position]);
        if (f->zones[z].taken < f->zones[z].required)
            give(f, block_of(f, position), z);
    }
    for (uint32_t z = 0; z < f->zone_count; z++) {
        for (uint32_t b = 0; b < f->block_count && f->zones[z].taken < f->zones[z].required; b++)
            give(f, b, z);
        if (f->zones[z].taken < f->zones[z].required)
            return false;
    }
    return true;
}

/* To those of these blocks that have none, the first zone with room. Each outer zone's hosts are
 * a list, from which those of full zones are dropped. */
static bool give_any_zones(fitting *f, uint32_t first, uint32_t end)
{
    const np_scope *scope = f->scope;
    g_autofree uint32_t *heads = new_unset(scope->rules->spread.zones.count);
    g_autofree uint32_t *next = g_new0(uint32_t, scope->host_count);
    for (uint32_t i = scope->host_count; i-- > 0;) {
        uint32_t *head = &heads[f->zones[zone_of(f, scope->hosts[i])].outer];
        next[i] = *head;
        *head = i;
    }
    for (uint32_t b = first; b < end; b++) {
        uint32_t *head = &heads[f->blocks[b].outer];
        while (f->blocks[b].zone == NP_NONE && *head != NP_NONE &&
               !give(f, b, zone_of(f, scope->hosts[*head])))
            *head = next[*head];
        if (f->blocks[b].zone == NP_NONE)
            return false;
    }
    return true;
}

static bool assign_blocks(fitting *f)
{
    const np_scope *scope = f->scope;
    for (uint32_t position = 0; position < scope->problem->size; position++) {
        uint32_t pinned = scope->rules->pinned[position];
        if (pinned != NP_NONE && !give(f, block_of(f, position), zone_of(f, pinned)))
            return false;
    }
    if (!serve_required(f))
        return false;
    /* Only the last block can be short. It waits, so that it never takes a whole block's room. */
    for (uint32_t last = 0; last <= 1; last++) {
        for (uint32_t position = 0; position < scope->problem->size; position++)
            if ((block_of(f, position) == f->block_count - 1) == last)
                give(f, block_of(f, position), zone_of(f, f->order[position]));
        if (!give_any_zones(f, last ? f->block_count - 1 : 0, f->block_count - 1 + last))
            return false;
    }
    return true;
}

/* Empties the positions that are in the wrong zone, and enough others for the required hosts. */
static void vacate(fitting *f, uint32_t *position_of)
{
    const np_rules *rules = f->scope->rules;
    uint32_t size = f->scope->problem->size;
    for (uint32_t position = 0; position < size; position++)
        position_of[f->order[position]] = position;
    for (uint32_t position = 0; position < size; position++) {
        uint32_t host = rules->pinned[position];
        if (host == NP_NONE)
            continue;
        uint32_t displaced = f->order[position], from = position_of[host];
        if (from != NP_NONE)
            f->order[from] = displaced;
        position_of[displaced] = from;
        f->order[position] = host;
        position_of[host] = position;
    }
    for (uint32_t position = 0; position < size; position++) {
        uint32_t host = f->order[position], z = f->blocks[block_of(f, position)].zone;
        bool optional = !rules->required[host];
        if (zone_of(f, host) == z &&
            (!optional || f->zones[z].kept < f->zones[z].taken - f->zones[z].required)) {
            f->zones[z].kept += optional;
            continue;
        }
        position_of[host] = NP_NONE;
        f->order[position] = NP_NONE;
    }
}

static void refill(fitting *f, const uint32_t *position_of)
{
    const np_scope *scope = f->scope;
    g_autofree uint32_t *first = new_unset(f->zone_count);
    g_autofree uint32_t *next = new_unset(scope->problem->size);
    for (uint32_t position = scope->problem->size; position-- > 0;) {
        if (f->order[position] == NP_NONE) {
            uint32_t z = f->blocks[block_of(f, position)].zone;
            next[position] = first[z];
            first[z] = position;
        }
    }
    for (int required = 1; required >= 0; required--) {
        for (uint32_t i = 0; i < scope->host_count; i++) {
            uint32_t host = scope->hosts[i], *vacancy = &first[zone_of(f, host)];
            if (scope->rules->required[host] != required || position_of[host] != NP_NONE ||
                *vacancy == NP_NONE)
                continue;
            f->order[*vacancy] = host;
            *vacancy = next[*vacancy];
        }
    }
}

static np_status refuse(const fitting *f, np_error *err)
{
    const np_rules *rules = f->scope->rules;
    const char *besides =
        rules->required_count > 0 ? ", around the hosts that are required, pinned or kept" : "";
    if (f->rule == &rules->spread)
        return np_error_set(err, NP_ENOFIT,
                            "--spread %s: its groups have no room for even shares of %u whole "
                            "%s of %u hosts%s",
                            f->scope->problem->request->constraints.spread, f->block_count,
                            rules->nvlink.block_of != NULL ? "sets of replicas and NVLink groups"
                                                           : "replicas",
                            f->blocks[0].size, besides);
    return np_error_set(
        err, NP_ENOFIT,
        "--nvlink-hosts: the NVLink domains have no room for %u groups of %u hosts%s",
        f->block_count, f->blocks[0].size, besides);
}

static np_status spread_replicas(fitting *groups, np_error *err)
{
    groups->share = even_share(groups);
    return assign_blocks(groups) ? NP_OK : refuse(groups, err);
}

static uint32_t round_up(uint32_t count, uint32_t unit)
{
    return (count + unit - 1) / unit * unit;
}

/* Gives each run its replicas' group. A group's room is counted in the runs that its domains hold.
 */
static np_status spread_runs(fitting *domains, np_error *err)
{
    const np_scope *scope = domains->scope;
    uint32_t run = scope->problem->request->job->domain_hosts;
    g_auto(fitting) groups = new_fitting(scope, &scope->rules->spread, domains->order);
    memset(groups.zones, 0, groups.zone_count * sizeof *groups.zones);
    for (uint32_t i = 0; i < scope->host_count; i++)
        domains->zones[zone_of(domains, scope->hosts[i])].outer = zone_of(&groups, scope->hosts[i]);
    for (const zone *z = domains->zones; z < domains->zones + domains->zone_count; z++) {
        groups.zones[z->outer].hosts += z->hosts / run * run;
        groups.zones[z->outer].required += round_up(z->required, run);
    }
    for (uint32_t b = 0; b < groups.block_count; b++)
        groups.blocks[b].size = round_up(groups.blocks[b].size, run);
    NP_TRY(spread_replicas(&groups, err));
    for (uint32_t b = 0; b < domains->block_count; b++)
        domains->blocks[b].outer = groups.blocks[block_of(&groups, b * run)].zone;
    return NP_OK;
}

static np_status choose_zones(fitting *f, np_error *err)
{
    const np_blocks *spread = &f->scope->rules->spread;
    if (f->rule == spread)
        return spread_replicas(f, err);
    if (spread->block_of != NULL)
        NP_TRY(spread_runs(f, err));
    return assign_blocks(f) ? NP_OK : refuse(f, err);
}

np_status np_scope_enforce(const np_scope *scope, uint32_t *order, np_error *err)
{
    const np_rules *rules = scope->rules;
    if (rules->required_count == 0 && np_rules_zones(rules) == NULL)
        return NP_OK;
    g_auto(fitting) f =
        new_fitting(scope, rules->nvlink.block_of != NULL ? &rules->nvlink : &rules->spread, order);
    NP_TRY(choose_zones(&f, err));
    g_autofree uint32_t *position_of = new_unset(scope->problem->network->host_count);
    vacate(&f, position_of);
    refill(&f, position_of);
    return NP_OK;
}
