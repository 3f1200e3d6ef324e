/* Clouds behind one interface. Calls are never cancelled half way: one that was abandoned could
 * launch something that nobody waits for. */
#pragma once

#include "base/options.h"
#include "base/progress.h"
#include "cloud/instance.h"

/* Which cloud and where in it: --provider, --region, ... */
extern const np_option_group np_cloud_options;

/* What to launch: --instance-type, --template, ... Only np_cloud_launch reads these. */
extern const np_option_group np_instance_options;

enum { NP_PRIVATE_ADDRESS, NP_PUBLIC_ADDRESS };

/* The values of both groups. */
typedef struct {
    int provider;
    const char *provider_command;
    const char *region;
    const char *zone;
    const char *profile;
    const char *project;
    const char *subscription;
    const char *resource_group;
    int host_address;
    const char *endpoint;
    const char *endpoint_ca;
    const char *token_command;
    const char *instance_type;
    const char *image;
    const char *template;
    const char *instance_subnet;
    const char *const *security_group;
    const char *key_name;
    const char *placement_group;
    const char *capacity_reservation;
    bool capacity_block;
    const char *user_data;
    const char *launch_spec;
    bool no_timer;
} np_cloud_settings;

#define NP_MAX_LEASE_INSTANCES 4096

typedef struct {
    const char *lease;
    const char *token; /* a UUID; repeating a launch with it launches nothing more */
    uint32_t round;
    uint32_t least, most;
    uint32_t before; /* the lease's live instances before this launch was first tried */
    int64_t deadline;
    bool again;   /* an earlier process may have sent it */
    bool dry_run; /* check as much as can be checked, and launch nothing */
} np_launch_order;

typedef struct {
    uint32_t count; /* they may not be listed yet */
    bool timed;     /* they stop costing by themselves at the deadline */
    bool unseen;    /* after a failure: the cloud may have taken the order all the same */
} np_launched;

typedef struct {
    const char *lease;    /* NULL: every lease */
    const np_pairs *tags; /* if set, in place of that: whatever carries all of them */
    bool leftovers;       /* also disks, NICs and groups */
    bool hints;           /* also the hints that cost further calls */
} np_cloud_query;

typedef struct np_cloud np_cloud;

typedef struct {
    const char *name;
    size_t size;       /* of the provider's own struct, which starts with an np_cloud */
    const char *reads; /* the options of the two groups that it takes, with a space around each */
    np_status (*open)(np_cloud *cloud, np_error *err);
    void (*close)(np_cloud *cloud);
    np_status (*credentials)(np_cloud *cloud, const char **source, np_error *err);
    np_status (*launch)(np_cloud *cloud, const np_launch_order *order, np_launched *out,
                        np_error *err);
    np_status (*list)(np_cloud *cloud, const np_cloud_query *query, GPtrArray *out, np_error *err);
    np_status (*release)(np_cloud *cloud, const GPtrArray *instances, np_error *err);
    /* NULL, both, where there are no tags. */
    np_status (*keep)(np_cloud *cloud, const GPtrArray *instances, np_keep keep, np_error *err);
    np_status (*extend)(np_cloud *cloud, const GPtrArray *instances, int64_t deadline,
                        np_error *err);
} np_provider;

/* One thread at a time. */
struct np_cloud {
    const np_provider *provider;
    np_options *options; /* a copy, in which `open` sets what it took from the environment */
    np_progress *progress;
    np_cloud_settings settings; /* of those options */
    char *scope; /* names the place where instances are looked for; holds no secret */
};

/* Reads settings and files, and sends nothing. */
NP_CHECKED np_status np_cloud_open(const np_options *options, np_progress *progress, np_cloud **out,
                                   np_error *err);
void np_cloud_close(np_cloud *cloud);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(np_cloud, np_cloud_close)

/* Sets one of the cloud's options, and so its settings. */
NP_CHECKED np_status np_cloud_set(np_cloud *cloud, const char *option, const char *value,
                                  np_error *err);

/* Whether credentials for --provider can be found: where from (free with g_free), or an error that
 * says how to give some. It may ask a token or metadata service, but never the compute service. */
NP_CHECKED np_status np_cloud_find_credentials(const np_options *options, char **source,
                                               np_error *err);

/* Without tags, what is listed says nothing of its deadline or of being kept. */
bool np_cloud_has_tags(const np_cloud *cloud);

/* NP_ENOFIT: fewer than `least` are to be had. After any failure, some may exist. */
NP_CHECKED np_status np_cloud_launch(np_cloud *cloud, const np_launch_order *order,
                                     np_launched *out, np_error *err);

/* np_instance elements, each once. Something new may be missing, and something gone still there. */
NP_CHECKED np_status np_cloud_list(np_cloud *cloud, const np_cloud_query *query, GPtrArray **out,
                                   np_error *err);

/* How many of an order's instances are listed, and have not failed. */
NP_CHECKED np_status np_cloud_count_launched(np_cloud *cloud, const np_launch_order *order,
                                             uint32_t *out, np_error *err);

/* These three take what np_cloud_list gave for one lease. Releasing goes on past a failure, and
 * what is gone already is none. */
NP_CHECKED np_status np_cloud_release(np_cloud *cloud, const GPtrArray *instances, np_error *err);

/* For NP_CHOSEN and NP_KEPT, pass all that are to be kept. */
NP_CHECKED np_status np_cloud_keep(np_cloud *cloud, const GPtrArray *instances, np_keep keep,
                                   np_error *err);
NP_CHECKED np_status np_cloud_extend(np_cloud *cloud, const GPtrArray *instances, int64_t deadline,
                                     np_error *err);
