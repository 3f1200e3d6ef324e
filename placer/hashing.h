/* What a hash costs. Each stream keeps to one of a link's parallel members, so the link is as slow
 * as its fullest member, and a phase as slow as the fullest member of any link. */
#pragma once

#include <glib.h>
#include <stdint.h>

/* Equal streams on one direction of a hashed link. */
typedef struct {
    uint32_t members;
    double streams;        /* a fraction is one short stream, or the chance of one more */
    double stream_seconds; /* for one stream that has a member to itself */
} np_hashed_load;

/* The expected time until the last of these links is done, and `floor` has passed. Sorts them. */
double np_expected_finish(np_hashed_load *loads, size_t count, double floor);

/* For each count of streams, the count that would take as long if the link were balanced. */
typedef struct {
    uint32_t length;
    double values[]; /* at np_curve_streams(0), (1), ...; ascending */
} np_collision_curve;

/* Keeps the curves that were asked for. Threads may share it. */
typedef struct np_collision_curves np_collision_curves;

np_collision_curves *np_collision_curves_new(void);
void np_collision_curves_free(np_collision_curves *curves);

/* For the slowest of about so many `links` that are loaded alike, up to `most_streams`. The share
 * `balanced` of each value takes the streams to be spread as evenly as they can be. Borrowed. */
const np_collision_curve *np_collision_curves_get(np_collision_curves *curves, uint32_t members,
                                                  double links, double balanced,
                                                  double most_streams);

/* Every count up to 16, then eight for each doubling. */
static inline double np_curve_streams(uint32_t index)
{
    return index < 16 ? index : (double)((uint64_t)(8 + index % 8) << (index / 8 - 1));
}

static inline double np_collision_curve_at(const np_collision_curve *curve, double streams)
{
    uint32_t last = curve->length - 1, whole = (uint32_t)CLAMP(streams, 0, UINT32_MAX);
    uint32_t shift = g_bit_storage(whole | 8) - 4, index = 8 * shift + (whole >> shift);
    if (index >= last)
        return curve->values[last] * streams / np_curve_streams(last);
    double part = (streams - (whole >> shift << shift)) / (1U << shift);
    return curve->values[index] + part * (curve->values[index + 1] - curve->values[index]);
}

/* The bytes that would take as long on a balanced link. */
static inline double np_collided_bytes(const np_collision_curve *curve, double stream_bytes,
                                       double bytes)
{
    return stream_bytes * np_collision_curve_at(curve, bytes / stream_bytes);
}

/* The most streams whose value is at most this one. */
double np_collision_curve_inverse(const np_collision_curve *curve, double value);
