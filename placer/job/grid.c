#include "placer/job/grid.h"

#include <string.h>

const char *const np_axis_names[] = {"tp", "cp", "ep", "dp", "pp", "dp_shard", NULL};

uint32_t np_grid_size(const np_grid *grid, np_axis axis)
{
    for (uint32_t i = 0; i < grid->count; i++)
        if (grid->axis[i] == axis)
            return grid->size[i];
    return 1;
}

uint32_t np_grid_stride(const np_grid *grid, np_axis axis)
{
    uint32_t stride = 1;
    for (uint32_t i = 0; i < grid->count && grid->axis[i] != axis; i++)
        stride *= grid->size[i];
    return stride;
}

uint32_t np_grid_coordinate(const np_grid *grid, np_axis axis, uint32_t index)
{
    return index / np_grid_stride(grid, axis) % np_grid_size(grid, axis);
}

uint32_t *np_grid_groups(const np_grid *grid, unsigned axes, uint32_t *group_size)
{
    uint32_t *members = g_new0(uint32_t, np_grid_stride(grid, NP_AXIS_COUNT));
    uint32_t filled = 1;
    /* Counting along the group's own axes first makes each group a run. */
    for (int own = 1; own >= 0; own--) {
        for (uint32_t i = 0; i < grid->count; i++) {
            if ((int)(axes >> grid->axis[i] & 1) != own)
                continue;
            uint32_t stride = np_grid_stride(grid, grid->axis[i]);
            for (uint32_t at = filled; at < filled * grid->size[i]; at++)
                members[at] = members[at - filled] + stride;
            filled *= grid->size[i];
        }
        if (own)
            *group_size = filled;
    }
    return members;
}

static np_status parse_order(const char *text, np_grid *grid, np_error *err)
{
    g_autofree char *lower = g_ascii_strdown(text, -1);
    g_auto(GStrv) words = g_strsplit_set(lower, "-,", NP_AXIS_COUNT + 1);
    unsigned seen = 0;
    for (char **word = words; *word != NULL; word++) {
        np_axis axis = 0;
        while (axis < NP_AXIS_COUNT && strcmp(np_axis_names[axis], g_strstrip(*word)) != 0)
            axis++;
        if (axis == NP_AXIS_COUNT || (seen >> axis & 1))
            return np_error_set(err, NP_EINVAL,
                                "--rank-order: \"%.40s\" must name tp, cp, ep, dp and pp at most "
                                "once each, as in tp-cp-ep-dp-pp",
                                text);
        seen |= 1U << axis;
        if (axis == NP_AXIS_DATA && strstr(lower, np_axis_names[NP_AXIS_SHARD]) == NULL)
            grid->axis[grid->count++] = NP_AXIS_SHARD;
        grid->axis[grid->count++] = axis;
    }
    return NP_OK;
}

/* The data axis takes the ranks that the others leave. */
static np_status size_grid(np_grid *grid, uint32_t sizes[NP_AXIS_COUNT], const np_job *job,
                           const char *factors, np_error *err)
{
    double product = 1;
    for (np_axis axis = 0; axis < NP_AXIS_COUNT; axis++)
        product *= sizes[axis];
    if (product > job->rank_count || job->rank_count % (uint32_t)product != 0)
        return np_error_set(err, NP_EINVAL,
                            "%s is %.0f, which does not divide the %u ranks (--nodes %u x "
                            "--gpus-per-node %u)",
                            factors, product, job->rank_count, job->host_count, job->gpus_per_host);
    sizes[NP_AXIS_DATA] = job->rank_count / (uint32_t)product;
    for (uint32_t i = 0; i < grid->count; i++)
        grid->size[i] = sizes[grid->axis[i]];
    for (np_axis axis = 0; axis < NP_AXIS_COUNT; axis++)
        if (np_grid_size(grid, axis) != sizes[axis])
            return np_error_set(err, NP_EINVAL, "--rank-order leaves out %s, whose degree is %u",
                                np_axis_names[axis], sizes[axis]);
    return NP_OK;
}

/* An axis that a host's edge cuts unevenly is joined to the next. */
static np_grid grid_of_hosts(const np_grid *ranks, uint32_t gpus_per_host)
{
    np_grid hosts = {0};
    uint32_t inside = gpus_per_host;
    uint32_t size = 1;
    for (uint32_t i = 0; i < ranks->count; i++) {
        size *= ranks->size[i];
        if (size % inside != 0)
            continue;
        if (size > inside) {
            hosts.axis[hosts.count] = ranks->axis[i];
            hosts.size[hosts.count++] = size / inside;
        }
        inside = size = 1;
    }
    return hosts;
}

static np_status check_tensor_groups(const np_job *job, const np_grid *grid, const char *flag,
                                     np_error *err)
{
    uint32_t size = np_grid_size(grid, NP_AXIS_TENSOR);
    uint32_t domain = job->gpus_per_host * job->domain_hosts;
    if (size <= 1 || domain >= job->rank_count ||
        domain % (size * np_grid_stride(grid, NP_AXIS_TENSOR)) == 0)
        return NP_OK;
    return np_error_set(err, NP_EINVAL,
                        "with %s %u, a tensor group would leave its %s of %u GPU%s; check "
                        "--gpus-per-node, --nvlink-hosts and --rank-order, or allow it with "
                        "--split-tensor-groups",
                        flag, size, job->domain_hosts > 1 ? "NVLink domain" : "host", domain,
                        domain == 1 ? "" : "s");
}

/* HSDP shards within a host, unless a degree says otherwise. */
static uint32_t count_shards(const np_job *job, const np_job_spec *spec)
{
    uint64_t inner = (uint64_t)MAX(spec->tp, 1) * MAX(spec->cp, 1);
    if (spec->strategy != NP_HSDP || spec->dp_shard > 0)
        return spec->strategy == NP_HSDP ? spec->dp_shard : 1;
    double ranks = spec->dp_replicate > 0
                       ? (double)job->rank_count / MAX(spec->pp, 1) / spec->dp_replicate
                       : job->gpus_per_host;
    return MAX((uint32_t)(ranks / (double)inner), 1);
}

static np_status check_data_degree(const np_job *job, const np_job_spec *spec, np_error *err)
{
    uint32_t degree = np_job_data_degree(job);
    if (spec->dp_replicate == 0 ||
        (spec->dp_shard == 0 ? degree % spec->dp_replicate == 0
                             : degree == (uint64_t)spec->dp_shard * spec->dp_replicate))
        return NP_OK;
    return np_error_set(err, NP_EINVAL,
                        "dp_replicate x dp_shard is not %u, which the other degrees leave of the "
                        "%u ranks",
                        degree, job->rank_count);
}

np_status np_job_lay_out(np_job *job, const np_job_spec *spec, np_error *err)
{
    if (spec->trace != NULL) {
        job->dense = job->expert = spec->trace->mesh;
        job->hosts = grid_of_hosts(&job->dense, job->gpus_per_host);
        return NP_OK;
    }
    uint32_t tp = MAX(spec->tp, 1), cp = MAX(spec->cp, 1), pp = MAX(spec->pp, 1);
    uint32_t ep = MAX(spec->ep, 1), shards = count_shards(job, spec);
    /* torchtitan's experts have no tensor axis. */
    bool whole_experts = ep > 1 && (spec->strategy == NP_FSDP || spec->strategy == NP_HSDP);
    uint32_t etp = spec->etp ?: whole_experts ? 1 : tp;
    NP_TRY(parse_order(spec->rank_order ?: "tp-cp-ep-dp-pp", &job->dense, err));
    job->expert = job->dense;

    uint32_t dense[] = {tp, cp, 1, 1, pp, shards};
    NP_TRY(size_grid(&job->dense, dense, job,
                     shards > 1 ? "--tp x --cp x --pp x --dp-shard" : "--tp x --cp x --pp", err));
    NP_TRY(check_data_degree(job, spec, err));
    uint32_t expert[] = {etp, 1, ep, 1, pp, 1};
    if (spec->strategy == NP_HSDP) {
        uint32_t replica = tp * cp * shards;
        if (replica % ((uint64_t)etp * ep) != 0)
            return np_error_set(err, NP_EINVAL,
                                "--etp x --ep does not divide the %u ranks of one replica's stage",
                                replica);
        expert[NP_AXIS_SHARD] = replica / (etp * ep);
    }
    NP_TRY(size_grid(&job->expert, expert, job, "--etp x --ep x --pp", err));
    if ((ep > 1 || etp != tp) && pp > 1 &&
        np_grid_stride(&job->dense, NP_AXIS_PIPELINE) !=
            np_grid_stride(&job->expert, NP_AXIS_PIPELINE))
        return np_error_set(err, NP_EINVAL,
                            "this --rank-order would put a rank's experts in another pipeline "
                            "stage than its attention; put pp last");
    job->hosts = grid_of_hosts(ep > 1 ? &job->expert : &job->dense, job->gpus_per_host);
    if (spec->split_tensor_groups)
        return NP_OK;
    NP_TRY(check_tensor_groups(job, &job->dense, "--tp", err));
    return check_tensor_groups(job, &job->expert, "--etp", err);
}
