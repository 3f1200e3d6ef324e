#include "base/units.h"
#include "placer/search/scope.h"
#include "placer/torus/answer.h"
#include "placer/torus/place.h"
#include <math.h>
#include <string.h>

static np_status refuse_constraints(const np_place_request *request, const np_rules *rules,
                                    np_error *err)
{
    const np_constraints *wanted = &request->constraints;
    if (rules->required_count > 0 || np_rules_zones(rules) != NULL || wanted->within != NULL ||
        wanted->prefer_within != NULL || wanted->near != NULL || wanted->spares > 0)
        return np_error_set(err, NP_EINVAL,
                            "on a torus the shape decides which nodes go together, so --require, "
                            "--pin, --within, --prefer-within, --spread, --near, --spares and "
                            "--nvlink-hosts do not apply");
    return NP_OK;
}

static np_status choose_shape(const np_place_request *request, uint32_t shape[3], np_error *err)
{
    const np_grid *grid = &request->job->hosts;
    memcpy(shape, request->torus.shape, sizeof request->torus.shape);
    if (shape[0] != 0 && np_torus_volume(shape) != request->job->host_count)
        return np_error_set(err, NP_EINVAL, "--shape has %u nodes, and the job has %u",
                            np_torus_volume(shape), request->job->host_count);
    if (shape[0] != 0)
        return NP_OK;
    if (grid->count > 3)
        return np_error_set(
            err, NP_EINVAL,
            "the job's nodes span %u parallel axes, and a torus has 3; give --shape", grid->count);
    for (uint32_t axis = 0; axis < 3; axis++)
        shape[axis] = axis < grid->count ? grid->size[axis] : 1;
    return NP_OK;
}

/* Of the hosts whose bar is at most `worst`. */
static np_torus_space *space_of(const np_fabric *fabric, const np_rules *rules, np_bar worst)
{
    g_autofree bool *usable = g_new(bool, fabric->host_count);
    for (uint32_t host = 0; host < fabric->host_count; host++)
        usable[host] = rules->bar[host] <= worst;
    return np_torus_space_of(&fabric->torus, usable);
}

/* Once every job has ended. A wait does not mend a broken node. */
static bool could_ever_fit(const np_snapshot *snapshot, const uint32_t shape[3])
{
    g_autofree bool *healthy = g_new(bool, snapshot->hosts->len);
    for (uint32_t i = 0; i < snapshot->hosts->len; i++)
        healthy[i] = np_snapshot_host(snapshot, i)->health <= NP_SLOW;
    g_autoptr(np_torus_space) space = np_torus_space_of(&snapshot->fabric->torus, healthy);
    g_autoptr(np_torus_layout) layout =
        np_torus_place(space, shape, (np_torus_policy){.folding = true});
    return layout != NULL;
}

static np_status explain_no_room(const np_torus_space *space, const uint32_t shape[3],
                                 bool fits_later, const np_torus_layout *scattered, np_error *err)
{
    g_autofree char *cause =
        fits_later ? g_strdup_printf("the %u nodes that are free now", space->free_count)
                   : g_strdup("this torus, even when it is idle");
    g_autofree char *remedy =
        scattered == NULL
            ? g_strdup("nor are enough free nodes connected")
            : g_strdup_printf("--scatter starts it anyway, with communication %.1fx as slow",
                              np_torus_layout_slowdown(scattered, 0));
    return np_error_set(err, NP_ENOFIT, "found no fold of %ux%ux%u that fits %s; %s", shape[0],
                        shape[1], shape[2], cause, remedy);
}

static np_status scatter(const np_snapshot *snapshot, const np_torus_space *space,
                         const np_torus_request *request, const uint32_t shape[3],
                         np_torus_layout **out, np_error *err)
{
    g_autoptr(np_torus_layout) layout = np_torus_scatter(space, shape);
    if (layout == NULL || !(request->scatter || request->wait_s > 0))
        return explain_no_room(space, shape, could_ever_fit(snapshot, shape), layout, err);
    double delay = np_torus_layout_delay(layout, request->compute_share, request->duration_s);
    if (!request->scatter && delay >= request->wait_s && could_ever_fit(snapshot, shape))
        return np_error_set(err, NP_ENOFIT,
                            "no fold fits now, and it is better to wait %s: scattered, the job "
                            "would take %s longer",
                            np_quantity(request->wait_s, NP_DURATION).text,
                            np_quantity(delay, NP_DURATION).text);
    *out = g_steal_pointer(&layout);
    return NP_OK;
}

/* Takes slow hosts only where nothing fits without them. Leaves the last space tried in `space`. */
static np_torus_layout *fold(const np_fabric *fabric, const np_rules *rules,
                             const uint32_t shape[3], np_torus_policy policy,
                             np_torus_space **space)
{
    *space = space_of(fabric, rules, NP_ALLOWED);
    np_torus_layout *layout = np_torus_place(*space, shape, policy);
    if (layout != NULL)
        return layout;
    uint32_t fast_count = (*space)->free_count;
    np_torus_space_free(*space);
    *space = space_of(fabric, rules, NP_BARRED_SLOW);
    return (*space)->free_count > fast_count ? np_torus_place(*space, shape, policy) : NULL;
}

/* Whether each of the job's parallel axes is an axis of the shape, in the same order. */
static bool follows_degrees(const np_grid *grid, const uint32_t shape[3])
{
    uint32_t next = 0;
    for (int axis = 0; axis < 3; axis++)
        if (shape[axis] > 1 && (next == grid->count || shape[axis] != grid->size[next++]))
            return false;
    return true;
}

static np_placement *placement_of(np_network *network, const np_job *job, np_torus_layout *layout)
{
    const np_torus *torus = &np_network_snapshot(network)->fabric->torus;
    np_placement *placement = np_placement_new(network, job, layout->node_of_rank);
    for (uint32_t rank = 0; rank < layout->rank_count; rank++)
        placement->hosts[rank] = torus->host_at[layout->node_of_rank[rank]];
    placement->torus = layout;
    placement->price.seconds = placement->price.cost = NAN;
    if (job->hosts.count > 1 && !follows_degrees(&job->hosts, layout->shape))
        g_ptr_array_add(placement->notes,
                        g_strdup("The rings are those of --shape, and not the job's parallel "
                                 "groups, whose sizes differ."));
    return placement;
}

np_status np_place_on_torus(np_network *network, const np_place_request *request,
                            np_placement **out, np_error *err)
{
    const np_snapshot *snapshot = np_network_snapshot(network);
    g_autoptr(np_rules) rules = NULL;
    uint32_t shape[3];
    NP_TRY(np_rules_new(network, request, &rules, err));
    NP_TRY(refuse_constraints(request, rules, err));
    NP_TRY(choose_shape(request, shape, err));

    np_torus_policy policy = {true, true, .persistent = request->effort != NP_EFFORT_LEVEL_FAST};
    g_autoptr(np_torus_space) space = NULL;
    np_torus_layout *layout = fold(snapshot->fabric, rules, shape, policy, &space);
    if (layout == NULL && space->free_count < request->job->host_count)
        return np_rules_explain_shortage(rules, network, request->job->host_count, err);
    if (layout == NULL)
        NP_TRY(scatter(snapshot, space, &request->torus, shape, &layout, err));
    *out = placement_of(network, request->job, layout);
    if (!request->brief)
        np_rules_list_left_out(rules, *out);
    return NP_OK;
}
