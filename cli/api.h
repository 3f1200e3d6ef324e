/* The HTTP API as commands use it: of the call's server, or else run in this process on the call's
 * database, with an administrator's rights. */
#pragma once

#include "cli/context.h"

typedef struct np_api np_api;

NP_CHECKED np_status np_api_open(const np_call *call, np_api **out, np_error *err);
void np_api_free(np_api *api);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(np_api, np_api_free)

/* In place of --cluster, from now on. */
void np_api_use_cluster(np_api *api, const char *cluster);

/* Zeroed members are left out. */
typedef struct {
    const char *method;

    /* As the route spells it. {cluster} is --cluster, or else the one last saved to. */
    const char *path;
    const char *name; /* for the path's other braces */

    /* Those that the route takes go in the body; in the query for a GET or an upload. */
    const np_options *options;
    const cJSON *members; /* join them */
    const char *upload;
    bool measures;    /* it adds a snapshot, so its cluster must be named */
    bool any_cluster; /* without --cluster, the server finds it by an id or by hosts */
} np_api_request;

/* A problem comes back as the failure that it stands for. Free with g_free. */
NP_CHECKED np_status np_api_text(np_api *api, const np_api_request *request, char **out,
                                 np_error *err);
NP_CHECKED np_status np_api_json(np_api *api, const np_api_request *request, cJSON **out,
                                 np_error *err);

/* A whole command: makes the request, for each page of a list, and prints JSON, or else
 * np_listing_table. */
NP_CHECKED np_status np_api_command(const np_call *call, np_api_request request,
                                    const char *columns, np_error *err);

/* Deletes what a command made and then could not hand to its user, and notes how that went, as in
 * "`noun` 7 is `participle` again". */
void np_api_take_back(const np_call *call, const char *path, double id, const char *noun,
                      const char *participle);
