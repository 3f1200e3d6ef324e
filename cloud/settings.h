/*  What providers share in reading their settings. */
#pragma once

#include "base/http.h"
#include "base/process.h"
#include "cloud/cloud.h"

/* A required option that becomes part of URLs. Unless given, it is set to `found`; `where` says
 * how else a user could have set that. */
NP_CHECKED np_status np_cloud_settle(np_cloud *cloud, const char *option, const char *found,
                                     const char *where, np_error *err);

/* Refuses a URL that credentials must not be sent to. `what` names it. */
NP_CHECKED np_status np_endpoint_check(const char *url, const char *what, np_error *err);

/* --endpoint, or else `usual`, checked, and without a final "/". Free with g_free. */
NP_CHECKED np_status np_cloud_endpoint(const np_cloud *cloud, const char *usual, char **out,
                                       np_error *err);

/* For the calls to a cloud's API, with `ca_file` standing in for --endpoint-ca. */
np_http_settings np_cloud_http_settings(const np_cloud *cloud, const char *ca_file);

/* The object in --launch-spec, or an empty one. */
NP_CHECKED np_status np_cloud_launch_spec(const np_cloud *cloud, cJSON **out, np_error *err);

/* The bytes of --user-data, which may be compressed; NULL without it. */
NP_CHECKED np_status np_cloud_user_data(const np_cloud *cloud, GBytes **out, np_error *err);

/* Sets "SECTION/KEY" for each setting of an INI file as the AWS and Google tools write them, and
 * "SECTION/KEY/INNER" for those indented under a key. A missing file has none. */
NP_CHECKED np_status np_ini_read(const char *path, np_pairs *settings, np_error *err);

/* Whether the service said no, so that the request has had no effect. */
bool np_cloud_refused(const np_http_request *request);

/* A reply of a provider, for a message: services quote requests, secrets included. */
void np_error_redact(np_error *err, const char *secret);

/* Keeps the first failure of several in `first`, which starts zeroed. */
void np_error_keep_first(np_error *first, np_status status, const np_error *latest);

/* Copies `first` to `err` if it is a failure, and returns its status. */
NP_CHECKED np_status np_error_pass(const np_error *first, np_error *err);
