/* What the files of the Compute Engine provider share. Its np_rest's base is the zone's URL. */
#pragma once

#include "cloud/rest.h"

NP_CHECKED np_status np_gcp_find_token(const np_cloud *cloud, np_token *out, np_error *err);

/* The project that the environment, the key file or gcloud names; or gcloud's zone. NULL where
 * there is none. Free with g_free. */
char *np_gcp_default_project(void);
char *np_gcp_default_zone(void);

typedef struct {
    np_error error;   /* zeroed if it went well */
    cJSON *operation; /* as it ended, or the refusal */
} np_gcp_outcome;

/* Sends requests that start operations, and waits for all to end. Gives an np_gcp_outcome for
 * each, in order. */
GArray *np_gcp_operate(np_rest *rest, GPtrArray *requests);

NP_CHECKED np_status np_gcp_launch(np_cloud *cloud, const np_launch_order *order, np_launched *out,
                                   np_error *err);

/* The name in a resource's URL, borrowed from it. NULL gives NULL. */
const char *np_gcp_last_segment(const char *url);
