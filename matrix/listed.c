#include "matrix/listed.h"

#include "base/statistics.h"
#include "matrix/merge.h"

uint32_t *np_listed_match(const np_snapshot *snapshot, char *const *names, uint32_t count)
{
    uint32_t *hosts = g_new(uint32_t, count + 1);
    bool all_found = true;
    for (uint32_t i = 0; i < count; i++) {
        hosts[i] = np_snapshot_find_host(snapshot, names[i]);
        all_found &= hosts[i] != NP_NONE;
    }
    if (all_found)
        return hosts;
    g_autoptr(np_snapshot) named = np_snapshot_new(0);
    for (uint32_t i = 0; i < count; i++)
        hosts[i] = np_snapshot_add_host(named, names[i]);
    g_autofree uint32_t *matches = np_snapshot_match_hosts(snapshot, named);
    for (uint32_t i = 0; i < count; i++)
        hosts[i] = matches[hosts[i]];
    return hosts;
}

char **np_listed_respell(const np_snapshot *snapshot, char *const *names)
{
    uint32_t count = g_strv_length((char **)names);
    g_autofree uint32_t *hosts = np_listed_match(snapshot, names, count);
    char **spelt = g_new0(char *, count + 1);
    for (uint32_t i = 0; i < count; i++)
        spelt[i] =
            g_strdup(hosts[i] != NP_NONE ? np_snapshot_host(snapshot, hosts[i])->name : names[i]);
    return spelt;
}

uint32_t np_listed_share_slots(const uint32_t *slots, uint32_t nodes, uint32_t gpus,
                               uint32_t *hosts, uint32_t *count, np_progress *progress)
{
    g_autofree double *stated = g_new(double, *count + 1);
    uint32_t known = 0;
    for (uint32_t i = 0; i < *count; i++)
        if (slots[hosts[i]] > 0)
            stated[known++] = slots[hosts[i]];

    /* One host that was named twice by accident does not make a file of a line a rank. */
    if (known == 0 || 2 * known <= *count)
        return 0;

    /* The most that half of the hosts have, and that enough of them have for the job. */
    np_sort(stated, known);
    uint32_t ranks = (uint32_t)stated[known - CLAMP(nodes, (known + 1) / 2, known)];
    ranks = MIN(ranks, gpus > 0 ? gpus : NP_MAX_GPUS_PER_HOST);
    uint32_t kept = 0;
    for (uint32_t i = 0; i < *count; i++)
        if (slots[hosts[i]] == 0 || slots[hosts[i]] >= ranks)
            hosts[kept++] = hosts[i];
    if (kept < *count)
        np_progress_note(progress,
                         "Left out for having fewer than %u slots: %u of the listed hosts.", ranks,
                         *count - kept);
    else if (stated[0] != stated[known - 1] && ranks != gpus)
        np_progress_note(progress, "The listed hosts differ in their slots, so each gets %u.",
                         ranks);
    *count = kept;
    return ranks;
}
