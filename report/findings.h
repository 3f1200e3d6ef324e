/* What a diagnosis says. */
#pragma once

#include "base/json.h"

#define NP_MOST_FINDINGS_OF_A_KIND 10

/* In the order in which they are cheapest to rule out. */
typedef enum {
    NP_LAYER_COMPUTE,
    NP_LAYER_NETWORK,
    NP_LAYER_PLACEMENT,
    NP_LAYER_APPLICATION,
    NP_LAYERS
} np_layer;

typedef enum { NP_PROBLEM, NP_NOTICE, NP_FINE, NP_NO_DATA, NP_VERDICTS } np_verdict;

/* One thing that can be found, and what to do about it. Static. */
typedef struct {
    np_layer layer;
    np_verdict verdict;
    const char *name;      /* for programs, such as "gpu-throttled" */
    const char *next_step; /* NULL where nothing needs doing */
} np_finding_kind;

typedef struct np_findings np_findings;

np_findings *np_findings_new(void);
void np_findings_free(np_findings *findings);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(np_findings, np_findings_free)

/* `hosts` ends with NULL, and may be NULL. The rest is the evidence, as for printf. Past the limit
 * for a kind, findings are only counted, and their evidence is not worked out. */
#define np_findings_add(findings, kind, hosts, ...)                                                \
    do {                                                                                           \
        GPtrArray *np_so_far = np_findings_count(findings, kind, hosts);                           \
        if (np_so_far->len < NP_MOST_FINDINGS_OF_A_KIND)                                           \
            g_ptr_array_add(np_so_far, g_strdup_printf(__VA_ARGS__));                              \
    } while (0)

/* Returns the kind's evidence so far. */
GPtrArray *np_findings_count(np_findings *findings, const np_finding_kind *kind,
                             const char *const *hosts);

#define NP_HOSTS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* The gravest in a layer; NP_NO_DATA if it has no finding. */
np_verdict np_findings_verdict(const np_findings *findings, np_layer layer);

cJSON *np_findings_to_json(const np_findings *findings);
void np_findings_to_text(const np_findings *findings, GString *out);
void np_findings_to_html(const np_findings *findings, GString *out);
