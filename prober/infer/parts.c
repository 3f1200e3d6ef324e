#include "prober/infer/parts.h"

/* At a * landmarks + b, for b <= a: how many ports are near both. */
static uint32_t *count_common(const bool *near, uint32_t count, uint32_t landmarks)
{
    uint32_t *common = g_new0(uint32_t, (size_t)landmarks * landmarks);
    g_autofree uint32_t *seen = g_new0(uint32_t, landmarks);
    for (size_t i = 0; i < count; i++) {
        uint32_t found = 0;
        for (uint32_t a = 0; a < landmarks; a++) {
            if (!near[i * landmarks + a])
                continue;
            seen[found++] = a;
            for (uint32_t k = 0; k < found; k++)
                common[a * landmarks + seen[k]]++;
        }
    }
    return common;
}

/* Landmarks share a part if most of what is near one is near the other, so that one stray ping
 * joins nothing. A landmark that nothing is near has a queue of its own, and no part. */
static uint32_t group_landmarks(const uint32_t *common, uint32_t landmarks, uint32_t *part)
{
    uint32_t part_count = 0;
    for (uint32_t a = 0; a < landmarks; a++) {
        uint32_t size = common[a * landmarks + a];
        part[a] = NP_NONE;
        if (size < 2)
            continue;
        for (uint32_t b = 0; b < a && part[a] == NP_NONE; b++)
            if (2 * common[a * landmarks + b] > MIN(size, common[b * landmarks + b]))
                part[a] = part[b];
        if (part[a] == NP_NONE)
            part[a] = part_count++;
    }
    return part_count;
}

/* The part with the greatest share of its landmarks near, if that is a third. `votes` is zeroed
 * before and after. */
static uint32_t vote(const bool *near, const uint32_t *landmark_part, uint32_t landmarks,
                     const uint32_t *sizes, uint32_t *votes)
{
    for (uint32_t a = 0; a < landmarks; a++)
        if (near[a] && landmark_part[a] != NP_NONE)
            votes[landmark_part[a]]++;
    uint32_t leader = NP_NONE;
    double lead = 0;
    for (uint32_t a = 0; a < landmarks; a++) {
        uint32_t part = landmark_part[a];
        if (!near[a] || part == NP_NONE)
            continue;
        double score = (double)votes[part] / (sizes[part] + 1);
        if (3 * votes[part] >= sizes[part] && score > lead) {
            lead = score;
            leader = part;
        }
        votes[part] = 0;
    }
    return leader;
}

uint32_t np_parts_find(const bool *near, uint32_t count, uint32_t landmarks, uint32_t *part)
{
    g_autofree uint32_t *common = count_common(near, count, landmarks);
    g_autofree uint32_t *landmark_part = g_new0(uint32_t, landmarks);
    uint32_t part_count = group_landmarks(common, landmarks, landmark_part);
    g_autofree uint32_t *sizes = g_new0(uint32_t, part_count + 1);
    g_autofree uint32_t *votes = g_new0(uint32_t, part_count + 1);
    for (uint32_t a = 0; a < landmarks; a++)
        sizes[MIN(landmark_part[a], part_count)]++;
    for (size_t i = 0; i < count; i++)
        part[i] = vote(near + i * landmarks, landmark_part, landmarks, sizes, votes);
    return part_count;
}
