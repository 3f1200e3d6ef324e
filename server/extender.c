/* A kube-scheduler extender. The first pod of a job reserves hosts for all of it, and each pod may
 * then go only to the host of its rank. */
#include "matrix/formats/tiers.h"
#include "ops/kubernetes/pods.h"
#include "server/handlers.h"
#include <string.h>

#define TOP_SCORE 10

/* The scheduler's question, and our answer for the pod. */
typedef struct {
    cJSON *body;
    cJSON *candidates; /* the body's names, or its whole nodes */
    bool whole_nodes;
    GPtrArray *names; /* ends with NULL */
    bool ours;
    char *host; /* NULL if the pod is not ours, or if `refusal` says why it has none */
    np_error refusal;
} question;

static void question_clear(question *q)
{
    cJSON_Delete(q->body);
    g_clear_pointer(&q->names, g_ptr_array_unref);
    g_free(q->host);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(question, question_clear)

static const char *name_of(const question *q, const cJSON *candidate)
{
    return q->whole_nodes ? np_object_name(candidate) : cJSON_GetStringValue(candidate);
}

/* Go's decoder takes keys in any case, so callers may send them in any. */
static np_status read_candidates(question *q, np_error *err)
{
    q->candidates = cJSON_GetObjectItem(q->body, "NodeNames");
    q->whole_nodes = !cJSON_IsArray(q->candidates);
    if (q->whole_nodes)
        q->candidates = cJSON_GetObjectItem(cJSON_GetObjectItem(q->body, "Nodes"), "items");
    if (!cJSON_IsArray(q->candidates) || !cJSON_IsObject(cJSON_GetObjectItem(q->body, "Pod")))
        return np_error_set(err, NP_EINVAL, "expected a Pod, with NodeNames or Nodes");
    q->names = g_ptr_array_new();
    for (const cJSON *item = q->candidates->child; item != NULL; item = item->next) {
        if (name_of(q, item) == NULL)
            return np_error_set(err, NP_EINVAL, "a node has no name");
        g_ptr_array_add(q->names, (char *)name_of(q, item));
    }
    g_ptr_array_add(q->names, NULL);
    return NP_OK;
}

static np_status find_host(np_request *request, const cJSON *json, question *q, np_error *err)
{
    g_auto(np_pod) pod = {0};
    NP_TRY(np_pod_read(json, &pod, err));
    return np_op_seat_pod(request->context, &pod, (const char *const *)q->names->pdata, &q->host,
                          err);
}

/* The scheduler shows a user nothing of a failed call, so a pod's trouble goes into the reply. */
static np_status ask(np_request *request, question *q, np_error *err)
{
    NP_TRY(np_request_json(request, &q->body, err));
    NP_TRY(read_candidates(q, err));
    const cJSON *pod = cJSON_GetObjectItem(q->body, "Pod");
    q->ours = np_pod_wants_placing(pod);
    if (q->ours && find_host(request, pod, q, &q->refusal) != NP_OK)
        request->status = 200;
    return NP_OK;
}

np_status np_post_extender_filter(np_request *request, np_error *err)
{
    g_auto(question) q = {0};
    NP_TRY(ask(request, &q, err));
    cJSON *reply = cJSON_CreateObject();
    cJSON *kept = q.whole_nodes
                      ? cJSON_AddArrayToObject(cJSON_AddObjectToObject(reply, "Nodes"), "items")
                      : cJSON_AddArrayToObject(reply, "NodeNames");
    /* Unresolvable, since preempting a pod there would not change the answer. */
    cJSON *failed = cJSON_AddObjectToObject(reply, "FailedAndUnresolvableNodes");
    g_autofree char *reason = g_strdup_printf(
        "netplace: %.200s", q.host != NULL ? "not the host of this pod's rank" : q.refusal.message);
    for (cJSON *item = q.candidates->child, *next = NULL; item != NULL; item = next) {
        next = item->next;
        if (!q.ours || g_strcmp0(name_of(&q, item), q.host) == 0)
            cJSON_AddItemToArray(kept, cJSON_DetachItemViaPointer(q.candidates, item));
        else
            np_json_add_text(failed, name_of(&q, item), reason);
    }
    /* An error is tried again within seconds; an unschedulable pod may wait for minutes. */
    if (q.ours && q.host == NULL && q.refusal.status != NP_EINVAL)
        np_json_add_text(reply, "Error", reason);
    return np_reply_json(request, reply);
}

np_status np_post_extender_prioritize(np_request *request, np_error *err)
{
    g_auto(question) q = {0};
    NP_TRY(ask(request, &q, err));
    cJSON *scores = cJSON_CreateArray();
    for (char **name = (char **)q.names->pdata; *name != NULL; name++) {
        cJSON *score = np_json_append_object(scores);
        np_json_add_text(score, "Host", *name);
        cJSON_AddNumberToObject(score, "Score", g_strcmp0(*name, q.host) == 0 ? TOP_SCORE : 0);
    }
    return np_reply_json(request, scores);
}
