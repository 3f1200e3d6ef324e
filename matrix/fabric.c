#include "matrix/fabric.h"

#include <math.h>

const char *const np_fabric_kind_names[] = {"none", "tree", "torus", NULL};
const char *const np_link_origin_names[] = {"measured", "at-least", "declared", "assumed", NULL};

np_link np_link_to(uint32_t parent, double gbit, np_link_origin origin)
{
    return (np_link){.parent = parent,
                     .gbit = {gbit, gbit},
                     .latency_us = NAN,
                     .confidence = 1,
                     .origin = origin};
}

np_fabric *np_fabric_new(np_fabric_kind kind, uint32_t host_count, uint32_t rail_count)
{
    np_fabric *fabric = g_new(np_fabric, 1);
    *fabric = (np_fabric){
        .kind = kind,
        .host_count = host_count,
        .rail_count = rail_count,
        .ports = g_new(np_link, (size_t)host_count * rail_count),
        .torus.link_gbit = NAN,
        .residual = NAN,
    };
    for (uint32_t port = 0; port < host_count * rail_count; port++)
        fabric->ports[port] = np_link_to(NP_NONE, NAN, NP_LINK_ASSUMED);
    return fabric;
}

static np_fabric *copy_without_links(const np_fabric *fabric, uint32_t host_count)
{
    np_fabric *copy = np_fabric_new(fabric->kind, host_count, fabric->rail_count);
    copy->residual = fabric->residual;
    copy->torus = fabric->torus;
    copy->torus.host_at =
        g_memdup2(fabric->torus.host_at, np_torus_volume(fabric->torus.size) * sizeof(uint32_t));
    return copy;
}

np_fabric *np_fabric_copy(const np_fabric *fabric)
{
    np_fabric *copy = copy_without_links(fabric, fabric->host_count);
    for (uint32_t port = 0; port < fabric->host_count * fabric->rail_count; port++)
        copy->ports[port] = fabric->ports[port];
    for (uint32_t i = 0; i < fabric->switch_count; i++)
        np_fabric_add_switch(copy, fabric->switches[i].name, fabric->switches[i].uplink);
    return copy;
}

static void remap_torus(np_fabric *copy, const uint32_t *old_host, uint32_t old_count)
{
    g_autofree uint32_t *new_host = g_new(uint32_t, old_count);
    for (uint32_t host = 0; host < old_count; host++)
        new_host[host] = NP_NONE;
    for (uint32_t host = 0; host < copy->host_count; host++)
        if (old_host[host] != NP_NONE)
            new_host[old_host[host]] = host;
    for (size_t at = 0; at < np_torus_volume(copy->torus.size); at++)
        if (copy->torus.host_at[at] != NP_NONE)
            copy->torus.host_at[at] = new_host[copy->torus.host_at[at]];
}

np_fabric *np_fabric_remap(const np_fabric *fabric, const uint32_t *old_host, uint32_t host_count)
{
    np_fabric *copy = copy_without_links(fabric, host_count);
    remap_torus(copy, old_host, fabric->host_count);
    uint32_t rails = fabric->rail_count;
    g_autofree bool *used = g_new0(bool, fabric->switch_count);
    for (uint32_t port = 0; port < host_count * rails; port++) {
        if (old_host[port / rails] != NP_NONE)
            copy->ports[port] = fabric->ports[old_host[port / rails] * rails + port % rails];
        for (uint32_t at = copy->ports[port].parent; at != NP_NONE;
             at = fabric->switches[at].uplink.parent)
            used[at] = true;
    }
    g_autofree uint32_t *new_switch = g_new0(uint32_t, fabric->switch_count);
    for (uint32_t i = 0; i < fabric->switch_count; i++) {
        np_link uplink = fabric->switches[i].uplink;
        if (uplink.parent != NP_NONE)
            uplink.parent = new_switch[uplink.parent];
        if (used[i])
            new_switch[i] = np_fabric_add_switch(copy, fabric->switches[i].name, uplink);
    }
    for (uint32_t port = 0; port < host_count * rails; port++)
        if (copy->ports[port].parent != NP_NONE)
            copy->ports[port].parent = new_switch[copy->ports[port].parent];
    return copy;
}

void np_fabric_free(np_fabric *fabric)
{
    if (fabric == NULL)
        return;
    for (uint32_t i = 0; i < fabric->switch_count; i++)
        g_free(fabric->switches[i].name);
    g_free(fabric->switches);
    g_free(fabric->ports);
    g_free(fabric->torus.host_at);
    g_free(fabric);
}

uint32_t np_fabric_add_switch(np_fabric *fabric, const char *name, np_link uplink)
{
    uint32_t count = fabric->switch_count++;
    if ((count & (count - 1)) == 0)
        fabric->switches = g_renew(np_switch, fabric->switches, MAX(2 * (size_t)count, 1));
    fabric->switches[count] = (np_switch){g_strdup(name), uplink};
    return count;
}

static bool link_is_sound(const np_link *link, uint32_t parents)
{
    return (link->parent == NP_NONE || link->parent < parents) && !(link->latency_us < 0) &&
           !(link->gbit[NP_UP] <= 0) && !(link->gbit[NP_DOWN] <= 0) && !isinf(link->gbit[NP_UP]) &&
           !isinf(link->gbit[NP_DOWN]);
}

np_status np_fabric_check(const np_fabric *fabric, np_error *err)
{
    if (fabric->rail_count < 1 || fabric->rail_count > NP_MAX_RAILS)
        return np_error_set(err, NP_EINVAL, "a fabric has 1 to %d rails", NP_MAX_RAILS);
    g_autofree uint32_t *depth = g_new0(uint32_t, fabric->switch_count);
    for (uint32_t i = 0; i < fabric->switch_count; i++) {
        const np_switch *at = &fabric->switches[i];
        if (!link_is_sound(&at->uplink, i))
            return np_error_set(err, NP_EINVAL, "switch %s has a bad parent or capacity", at->name);
        depth[i] = at->uplink.parent == NP_NONE ? 1 : depth[at->uplink.parent] + 1;
        if (depth[i] > NP_MAX_DEPTH)
            return np_error_set(err, NP_ETOOBIG, "switch %s is more than %d levels deep", at->name,
                                NP_MAX_DEPTH);
    }
    for (uint32_t port = 0; port < fabric->host_count * fabric->rail_count; port++)
        if (!link_is_sound(&fabric->ports[port], fabric->switch_count))
            return np_error_set(err, NP_EINVAL, "host number %u has a bad parent or capacity",
                                port / fabric->rail_count + 1);
    for (size_t at = 0; at < np_torus_volume(fabric->torus.size); at++)
        if (fabric->torus.host_at[at] != NP_NONE && fabric->torus.host_at[at] >= fabric->host_count)
            return np_error_set(err, NP_EINVAL, "the torus names a host that is not there");
    return NP_OK;
}

uint32_t np_fabric_path(const np_fabric *fabric, uint32_t from_port, uint32_t to_port,
                        uint32_t directed_links[NP_MAX_PATH])
{
    uint32_t at[2] = {fabric->ports[from_port].parent, fabric->ports[to_port].parent};
    uint32_t count = 0;
    directed_links[count++] = 2 * from_port + NP_UP;
    directed_links[count++] = 2 * to_port + NP_DOWN;
    while (at[NP_UP] != NP_NONE && at[NP_DOWN] != NP_NONE) {
        if (at[NP_UP] == at[NP_DOWN])
            return count;
        /* Parents come first, so the later switch cannot be the common one. */
        np_direction side = at[NP_UP] > at[NP_DOWN] ? NP_UP : NP_DOWN;
        uint32_t parent = fabric->switches[at[side]].uplink.parent;
        if (parent != NP_NONE)
            directed_links[count++] = 2 * np_fabric_uplink(fabric, at[side]) + side;
        at[side] = parent;
    }
    return 0;
}

bool np_fabric_below(const np_fabric *fabric, uint32_t port, uint32_t switch_index)
{
    uint32_t at = fabric->ports[port].parent;
    while (at != NP_NONE && at != switch_index)
        at = fabric->switches[at].uplink.parent;
    return at != NP_NONE;
}

uint32_t *np_fabric_levels(const np_fabric *fabric)
{
    uint32_t *levels = g_new0(uint32_t, fabric->switch_count);
    for (uint32_t i = fabric->switch_count; i-- > 0;) {
        uint32_t parent = fabric->switches[i].uplink.parent;
        levels[i]++;
        if (parent != NP_NONE)
            levels[parent] = MAX(levels[parent], levels[i]);
    }
    return levels;
}

static int larger_first(const void *a, const void *b, void *sizes)
{
    const uint32_t *size = sizes;
    return (int)size[*(const uint32_t *)b] - (int)size[*(const uint32_t *)a];
}

uint32_t *np_fabric_sorted_hosts(const np_fabric *fabric)
{
    /* One more entry stands for everything that has no parent. */
    uint32_t top = fabric->switch_count;
    g_autofree uint32_t *size = g_new0(uint32_t, top + 1);
    g_autofree uint32_t *order = g_new(uint32_t, top + 1);
    g_autofree uint32_t *next = g_new0(uint32_t, top + 1);
    for (uint32_t host = 0; host < fabric->host_count; host++)
        size[MIN(fabric->ports[np_fabric_port(fabric, host, 0)].parent, top)]++;
    for (uint32_t i = top; i-- > 0;) {
        size[MIN(fabric->switches[i].uplink.parent, top)] += size[i];
        order[i] = i;
    }

    /* The sort is stable and no child outgrows its parent, so parents still come first. */
    g_qsort_with_data(order, (int)top, sizeof *order, larger_first, size);
    for (uint32_t i = 0; i < top; i++) {
        uint32_t parent = MIN(fabric->switches[order[i]].uplink.parent, top);
        next[order[i]] = next[parent];
        next[parent] += size[order[i]];
    }
    uint32_t *hosts = g_new(uint32_t, fabric->host_count);
    for (uint32_t host = 0; host < fabric->host_count; host++)
        hosts[next[MIN(fabric->ports[np_fabric_port(fabric, host, 0)].parent, top)]++] = host;
    return hosts;
}
