/* Turns a request's constraints into rules over host numbers. */
#include "base/hostlist.h"
#include "matrix/listed.h"
#include "matrix/merge.h"
#include "placer/search/scope.h"
#include <string.h>

const char *const np_bar_reasons[] = {
    [NP_ALLOWED] = "not needed",
    [NP_BARRED_SLOW] = "slow",
    [NP_BARRED_UNLISTED] = "not in --hosts",
    [NP_BARRED_HEALTH] = "unhealthy or unreachable",
    [NP_BARRED_BUSY] = "busy or held for another job",
    [NP_BARRED_EXCLUDED] = "excluded",
    [NP_BARRED_POOL] = "outside --pool",
    [NP_BARRED_SELECTOR] = "not matched by --select",
    [NP_BARRED_GPU_COUNT] = "with fewer GPUs than --gpus-per-node",
    [NP_BARRED_GPU_MODEL] = "without the GPUs of --gpu-model",
    [NP_BARRED_GPU_MEMORY] = "not known to have --gpu-memory",
    [NP_BARRED_NO_ZONE] = "in no NVLink domain or group of --spread",
    [NP_BARRED_NO_GPUS] = "with no known GPU, unlike the others",
    [NP_BARRED_DATA_HOST] = "named by --near, and not by --require",
};

static np_status find_host(const np_snapshot *snapshot, const char *name, const char *flag,
                           uint32_t *host, np_error *err)
{
    *host = np_snapshot_find_host(snapshot, name);
    if (*host == NP_NONE) {
        g_autofree uint32_t *match = np_listed_match(snapshot, (char *const *)&name, 1);
        *host = *match;
    }
    if (*host == NP_NONE)
        return np_error_set(err, NP_EINVAL, "%s: this snapshot has no host \"%.255s\"", flag, name);
    return NP_OK;
}

static np_status mark_hosts(const np_snapshot *snapshot, const char *const *lists, const char *flag,
                            bool *marked, np_error *err)
{
    /* Into one array, so that the limit on a host list bounds them all together. */
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    for (; lists != NULL && *lists != NULL; lists++)
        if (np_hostlist_expand(*lists, names, err) != NP_OK)
            return np_error_prefix(err, "%s", flag);
    g_autofree uint32_t *hosts = np_listed_match(snapshot, (char *const *)names->pdata, names->len);
    for (uint32_t i = 0; i < names->len; i++) {
        if (hosts[i] == NP_NONE)
            NP_TRY(find_host(snapshot, names->pdata[i], flag, &hosts[i], err));
        marked[hosts[i]] = true;
    }
    return NP_OK;
}

static np_status pin(np_rules *rules, const np_snapshot *snapshot, const np_job *job,
                     const char *text, np_error *err)
{
    g_auto(GStrv) parts = g_strsplit(text, "=", 2);
    guint64 rank = 0;
    if (g_strv_length(parts) != 2 ||
        !g_ascii_string_to_unsigned(parts[0], 10, 0, job->rank_count - 1, &rank, NULL))
        return np_error_set(err, NP_EINVAL,
                            "--pin: \"%.80s\" is not RANK=HOST with a rank from 0 to %u", text,
                            job->rank_count - 1);
    uint32_t host = 0;
    NP_TRY(find_host(snapshot, parts[1], "--pin", &host, err));
    uint32_t *pinned = &rules->pinned[rank / job->gpus_per_host];
    if (*pinned != host && (*pinned != NP_NONE || rules->required[host]))
        return np_error_set(err, NP_ENOFIT, "--pin %s contradicts an earlier --pin", text);
    *pinned = host;
    rules->required[host] = true;
    return NP_OK;
}

typedef struct {
    char *key, *value; /* no value: the label need only be there */
    bool negated;
} selector;

static void clear_selector(void *data)
{
    g_free(((selector *)data)->key);
}

static np_status parse_selectors(const char *const *texts, GArray *selectors, np_error *err)
{
    for (; texts != NULL && *texts != NULL; texts++) {
        g_auto(GStrv) terms = g_strsplit(*texts, ",", -1);
        for (char **term = terms; *term != NULL; term++) {
            bool absent = *g_strstrip(*term) == '!';
            selector parsed = {g_strdup(*term + absent), NULL, absent};
            char *sign = strchr(parsed.key, '=');
            if (sign != NULL) {
                parsed.value = g_strstrip(sign + 1 + (sign[1] == '='));
                parsed.negated = sign > parsed.key && sign[-1] == '!';
                sign[parsed.negated ? -1 : 0] = '\0';
            }
            g_array_append_val(selectors, parsed);
            if (*g_strchomp(parsed.key) == '\0' || (absent && sign != NULL))
                return np_error_set(err, NP_EINVAL,
                                    "--select: \"%.80s\" is not KEY=VALUE, KEY!=VALUE, KEY or !KEY",
                                    *term);
        }
    }
    return NP_OK;
}

static bool is_selected(const np_host *host, const GArray *selectors)
{
    for (uint32_t i = 0; i < selectors->len; i++) {
        const selector *term = &g_array_index(selectors, selector, i);
        const char *value = np_pairs_get(&host->labels, term->key);
        bool matches = value != NULL && (term->value == NULL || strcmp(value, term->value) == 0);
        if (matches == term->negated)
            return false;
    }
    return true;
}

static np_bar gpu_bar(const np_host *host, const np_place_request *request)
{
    const np_constraints *wanted = &request->constraints;
    uint32_t needed = request->job->gpus_per_host, of_model = 0, large_enough = 0;
    if (host->gpu_count > 0 && host->gpu_count < needed)
        return NP_BARRED_GPU_COUNT;
    for (uint32_t i = 0; i < host->gpu_count; i++) {
        const np_gpu *gpu = &host->gpus[i];
        of_model += wanted->gpu_model && gpu->model && strcasestr(gpu->model, wanted->gpu_model);
        large_enough += gpu->memory_bytes >= wanted->gpu_memory_bytes;
    }
    if (wanted->gpu_model != NULL && of_model < needed)
        return NP_BARRED_GPU_MODEL;
    return wanted->gpu_memory_bytes > 0 && large_enough < needed ? NP_BARRED_GPU_MEMORY
                                                                 : NP_ALLOWED;
}

/* What keeps a host out even when it is free and well. */
static np_bar choice_bar(const np_place_request *request, const np_host *host,
                         const GArray *selectors)
{
    const char *pool = request->constraints.pool;
    if (pool != NULL && g_strcmp0(np_pairs_get(&host->labels, "pool"), pool) != 0)
        return NP_BARRED_POOL;
    return is_selected(host, selectors) ? NP_ALLOWED : NP_BARRED_SELECTOR;
}

static np_bar bar_of(const np_rules *rules, const np_place_request *request, const np_host *host,
                     uint32_t number, np_bar by_choice)
{
    if (host->busy || (request->unavailable != NULL && request->unavailable[number]))
        return NP_BARRED_BUSY;
    if (!np_host_usable(host))
        return NP_BARRED_HEALTH;
    if (by_choice != NP_ALLOWED)
        return by_choice;
    if (np_rules_zones(rules) != NULL && np_rules_zones(rules)[number] == NP_NONE)
        return NP_BARRED_NO_ZONE;
    np_bar bar = gpu_bar(host, request);
    bool shunned = host->health == NP_SLOW && !rules->required[number];
    return bar == NP_ALLOWED && shunned ? NP_BARRED_SLOW : bar;
}

static bool is_open(const np_rules *rules, uint32_t host)
{
    return rules->bar[host] == NP_ALLOWED || rules->bar[host] == NP_BARRED_SLOW;
}

/* Among GPU hosts, one that lists none is storage, a login host, or has lost its driver. Where few
 * hosts list any, the others' are only unknown, unless Kubernetes has counted them. `with` counts
 * the GPU hosts that the user asked for, free or not. */
static void bar_hosts_without_gpus(np_rules *rules, const np_snapshot *snapshot, uint32_t with,
                                   uint32_t job_size)
{
    uint32_t without = 0;
    for (uint32_t i = 0; i < snapshot->hosts->len; i++)
        without += is_open(rules, i) && np_snapshot_host(snapshot, i)->gpu_count == 0;
    for (uint32_t i = 0; i < snapshot->hosts->len; i++) {
        const np_host *host = np_snapshot_host(snapshot, i);
        if (!is_open(rules, i) || rules->required[i] || host->gpu_count > 0)
            continue;
        bool counted = np_pairs_get(&host->aliases, NP_KUBERNETES_ALIAS) != NULL;
        if (i == rules->near)
            rules->bar[i] = NP_BARRED_DATA_HOST;
        else if (with >= (counted ? 1 : MIN(job_size, without)))
            rules->bar[i] = NP_BARRED_NO_GPUS;
    }
}

static np_status bar_hosts(np_rules *rules, const np_snapshot *snapshot,
                           const np_place_request *request, np_error *err)
{
    uint32_t count = snapshot->hosts->len;
    g_autoptr(GArray) selectors = g_array_new(false, false, sizeof(selector));
    g_array_set_clear_func(selectors, clear_selector);
    NP_TRY(parse_selectors(request->constraints.selectors, selectors, err));
    g_autofree bool *excluded = g_new0(bool, count + 1);
    NP_TRY(mark_hosts(snapshot, request->constraints.excluded, "--exclude", excluded, err));

    uint32_t with_gpus = 0;
    memset(rules->bar, NP_BARRED_UNLISTED, count);
    for (uint32_t i = 0; i < (request->offered != NULL ? request->offered_count : count); i++) {
        uint32_t host = request->offered != NULL ? request->offered[i] : i;
        const np_host *facts = np_snapshot_host(snapshot, host);
        np_bar by_choice = choice_bar(request, facts, selectors);
        rules->bar[host] =
            excluded[host] ? NP_BARRED_EXCLUDED : bar_of(rules, request, facts, host, by_choice);
        with_gpus += !excluded[host] && by_choice == NP_ALLOWED && facts->gpu_count > 0;
    }
    bar_hosts_without_gpus(rules, snapshot, with_gpus, request->job->host_count);
    for (uint32_t host = 0; host < count; host++) {
        rules->required_count += rules->required[host];
        if (rules->required[host] && rules->bar[host] != NP_ALLOWED)
            return np_error_set(
                err, NP_ENOFIT, "--require or --pin asks for %s, a host %s%s",
                np_snapshot_host(snapshot, host)->name,
                g_str_has_prefix(np_bar_reasons[rules->bar[host]], "with") ? "" : "that is ",
                np_bar_reasons[rules->bar[host]]);
    }
    if (rules->required_count > request->job->host_count)
        return np_error_set(err, NP_ENOFIT, "--require and --pin name %u hosts, and the job has %u",
                            rules->required_count, request->job->host_count);
    return NP_OK;
}

np_status np_rules_new(const np_network *network, const np_place_request *request, np_rules **out,
                       np_error *err)
{
    const np_snapshot *snapshot = np_network_snapshot(network);
    const np_constraints *constraints = &request->constraints;
    g_autoptr(np_rules) rules = g_new0(np_rules, 1);
    rules->bar = g_new0(uint8_t, network->host_count + 1);
    rules->required = g_new0(bool, network->host_count + 1);
    rules->pinned = g_new(uint32_t, request->job->host_count);
    memset(rules->pinned, 0xff, request->job->host_count * sizeof *rules->pinned);
    for (const char *const *text = constraints->pins; text != NULL && *text != NULL; text++)
        NP_TRY(pin(rules, snapshot, request->job, *text, err));
    NP_TRY(mark_hosts(snapshot, constraints->required, "--require", rules->required, err));
    rules->near = NP_NONE;
    if (constraints->near != NULL)
        NP_TRY(find_host(snapshot, constraints->near, "--near", &rules->near, err));
    NP_TRY(np_rules_set_blocks(rules, network, request, err));
    NP_TRY(bar_hosts(rules, snapshot, request, err));
    *out = g_steal_pointer(&rules);
    return NP_OK;
}

void np_rules_free(np_rules *rules)
{
    if (rules == NULL)
        return;
    g_free(rules->bar);
    g_free(rules->required);
    g_free(rules->pinned);
    np_groups_clear(&rules->spread.zones);
    np_groups_clear(&rules->nvlink.zones);
    g_free(rules->spread.block_of);
    g_free(rules->nvlink.block_of);
    g_free(rules);
}

np_status np_rules_explain_shortage(const np_rules *rules, const np_network *network,
                                    uint32_t needed, np_error *err)
{
    uint32_t counts[NP_BAR_COUNT] = {0};
    for (uint32_t host = 0; host < network->host_count; host++)
        counts[rules->bar[host]]++;
    g_autoptr(GString) causes = g_string_new(NULL);
    for (np_bar bar = NP_BARRED_SLOW + 1; bar < NP_BAR_COUNT; bar++)
        if (counts[bar] > 0)
            g_string_append_printf(causes, "%s%u %s", causes->len > 0 ? ", " : ": ", counts[bar],
                                   np_bar_reasons[bar]);
    return np_error_set(err, NP_ENOFIT, "%u hosts are needed, and %u of the %u can be used%s",
                        needed, counts[NP_ALLOWED] + counts[NP_BARRED_SLOW], network->host_count,
                        causes->str);
}

void np_rules_list_left_out(const np_rules *rules, np_placement *placement)
{
    const np_snapshot *snapshot = np_network_snapshot(placement->network);
    g_autofree bool *used = g_new0(bool, placement->network->host_count);
    for (uint32_t i = 0; i < placement->host_count; i++)
        used[placement->hosts[i]] = true;
    for (uint32_t i = 0; i < placement->spare_count; i++)
        used[placement->spares[i]] = true;
    for (uint32_t host = 0; host < placement->network->host_count; host++) {
        np_bar bar = rules->bar[host];
        const char *detail = np_snapshot_host(snapshot, host)->health_reason;
        bool by_health = bar == NP_BARRED_SLOW || bar == NP_BARRED_HEALTH;
        np_left_out left = {host, by_health && detail != NULL ? detail : np_bar_reasons[bar]};
        if (used[host] || bar == NP_BARRED_UNLISTED)
            continue;
        if (bar == NP_ALLOWED)
            placement->unneeded_count++;
        else
            g_array_append_val(placement->left_out, left);
    }
}
