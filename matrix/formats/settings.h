/* What a user says of files to read, and of those to write. The tables of options give each
 * member's meaning; np_options_bind says what stands for none. All text is borrowed. */
#pragma once

#include "base/options.h"

typedef struct {
    int metric;
    const char *unit;
    const char *columns;
    const char *const *where;
    bool one_way;
    const char *names;
    const char *transport;
    uint32_t gpus;
    const char *collective;
    const char *levels;
    double date;
    double nic_rate;
    double uplink_rate;
    double oversubscription;
    bool merge; /* what is read joins a snapshot that is stored */
    bool replace;
} np_import_settings;

typedef struct {
    int format; /* among those of netplace export */
    int metric;
    const char *previous;
    const char *previous_json;
    const char *slurm_nodes;
    bool hide_names;
    const char *tier_labels;
    const char *health_label;
    const char *kueue_version;
    const char *encoding; /* of `previous` */
} np_export_settings;
