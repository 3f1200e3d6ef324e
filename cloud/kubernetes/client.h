/* A client of the Kubernetes API server. */
#pragma once

#include "base/http.h"
#include "base/options.h"

/* --kubeconfig and --context. */
extern const np_option_group np_kubeconfig_options;

typedef struct {
    char *server;
    char *token; /* these may be NULL */
    char *ca_pem, *certificate_pem, *key_pem;
    bool in_cluster;
    np_http *http;
} np_kube;

/* Finds the cluster as kubectl does: --kubeconfig, KUBECONFIG, ~/.kube/config, and then the
 * service account of the pod that this runs in. Sends nothing yet. */
NP_CHECKED np_status np_kube_open(const np_options *options, np_progress *progress, np_kube **out,
                                  np_error *err);
void np_kube_free(np_kube *kube);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(np_kube, np_kube_free)

NP_CHECKED np_status np_kube_get(np_kube *kube, const char *path, cJSON **out, np_error *err);

typedef struct {
    const char *labels, *fields; /* either may be NULL */
} np_kube_selector;

/* Every page of a list, as one array. */
NP_CHECKED np_status np_kube_list(np_kube *kube, const char *path, np_kube_selector selector,
                                  cJSON **out, np_error *err);

/* Adds a request on the object `name` to a batch from np_http_batch_new. It must be safe to repeat.
 * `body` may be NULL. */
void np_kube_add(const np_kube *kube, GPtrArray *batch, const char *method, const char *path,
                 const char *name, const char *content_type, const cJSON *body);

/* Tries them all, and fails as the first that the server refused. */
NP_CHECKED np_status np_kube_send(np_kube *kube, GPtrArray *batch, np_error *err);

/* Fills in all but `http`. Private to this folder. */
NP_CHECKED np_status np_kube_configure(np_kube *kube, const np_options *options, np_error *err);

#define NP_KUBE_MERGE "application/merge-patch+json"
#define NP_KUBE_APPLY "application/apply-patch+yaml" /* creates the object, or takes it over */
