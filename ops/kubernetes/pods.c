#include "ops/kubernetes/pods.h"

#include "base/hostlist.h"
#include "cloud/kubernetes/client.h"
#include "cloud/settings.h"
#include "cloud/tree.h"
#include "matrix/formats/tiers.h"
#include <string.h>

#define JOB_ANNOTATION "netplace/job"
#define COMPLETION_INDEX "batch.kubernetes.io/job-completion-index"
#define JOBSET "jobset.sigs.k8s.io/"
#define LEADER_WORKER_SET "leaderworkerset.sigs.k8s.io/"

/* A hold outlives three renewals that fail, at the manifest's pace, and a deleted job by no more.
 */
#define USUAL_TTL "2m"

const np_option_group np_pod_renewal_options = {
    "The jobs' pods",
    (const np_option[]){
        {"scheduler-name", NP_OPTION_TEXT, "NAME", "netplace", "the scheduler that they ask for"},
        {NULL},
    },
};

static const cJSON *annotations_of(const cJSON *pod)
{
    return np_json_get(np_json_get(pod, "metadata"), "annotations");
}

static bool has_kueue_key(const cJSON *object)
{
    const cJSON *member = NULL;
    cJSON_ArrayForEach (member, object)
        if (member->string != NULL && g_str_has_prefix(member->string, "kueue.x-k8s.io/"))
            return true;
    return false;
}

static bool has_replica_type(const cJSON *pod, const char *type)
{
    const char *own = np_json_text(np_object_labels(pod), "training.kubeflow.org/replica-type");
    const char *role = np_json_text(np_object_labels(pod), "training.kubeflow.org/job-role");
    return g_ascii_strcasecmp(own ? own : (role ? role : ""), type) == 0;
}

bool np_pod_wants_placing(const cJSON *pod)
{
    return np_json_text(annotations_of(pod), JOB_ANNOTATION) != NULL &&
           !has_kueue_key(annotations_of(pod)) && !has_kueue_key(np_object_labels(pod)) &&
           !has_replica_type(pod, "launcher");
}

static const char *variable_of(const cJSON *pod, const char *name)
{
    const cJSON *container = NULL;
    cJSON_ArrayForEach (container, np_json_get(np_json_get(pod, "spec"), "containers")) {
        const cJSON *variable = NULL;
        cJSON_ArrayForEach (variable, np_json_get(container, "env"))
            if (g_strcmp0(np_json_text(variable, "name"), name) == 0)
                return np_json_text(variable, "value");
    }
    return NULL;
}

/* Kubeflow counts each type of replica from 0, so a master and the first worker share an index.
 * Its PyTorchJob tells them apart in a variable. */
static const char *index_of(const cJSON *pod)
{
    const char *replica =
        np_json_text(np_object_labels(pod), "training.kubeflow.org/replica-index");
    const char *sources[] = {
        np_json_text(np_object_labels(pod), LEADER_WORKER_SET "worker-index"),
        replica != NULL ? variable_of(pod, "PET_NODE_RANK") : NULL,
        replica != NULL && variable_of(pod, "MASTER_ADDR") ? variable_of(pod, "RANK") : NULL,
        replica,
        np_json_text(annotations_of(pod), COMPLETION_INDEX),
        np_json_text(np_object_labels(pod), COMPLETION_INDEX),
        np_json_text(np_object_labels(pod), "apps.kubernetes.io/pod-index"),
    };
    for (size_t i = 0; i < G_N_ELEMENTS(sources); i++)
        if (sources[i] != NULL)
            return sources[i];
    return NULL;
}

static const cJSON *controller_of(const cJSON *pod)
{
    const cJSON *owner = NULL;
    cJSON_ArrayForEach (owner, np_json_get(np_json_get(pod, "metadata"), "ownerReferences"))
        if (np_json_flag(owner, "controller"))
            return owner;
    return NULL;
}

/* 0 for a label that is missing, or not a number of hosts. */
static uint32_t count_in(const cJSON *pod, const char *label)
{
    guint64 count = 0;
    g_ascii_string_to_unsigned(np_json_text(np_object_labels(pod), label) ?: "", 10, 0,
                               NP_MAX_HOSTS, &count, NULL);
    return (uint32_t)count;
}

/* A LeaderWorkerSet's leader and its workers have different controllers, and so have the Jobs that
 * a JobSet replicates or restarts. What they share may be made from a name, which a job of another
 * size can take later. NULL without a controller. */
static char *job_of(const cJSON *pod, uint32_t nodes)
{
    const cJSON *labels = np_object_labels(pod);
    const char *group = np_json_text(labels, LEADER_WORKER_SET "group-key");
    if (group != NULL)
        return g_strdup_printf("%s-%u", group, nodes);
    if (np_json_text(labels, JOBSET "replicatedjob-name") == NULL)
        return g_strdup(np_json_text(controller_of(pod), "uid"));
    return g_strdup_printf(
        "%s.%s.%s-%u", np_json_text(np_json_get(pod, "metadata"), "namespace") ?: "",
        np_json_text(labels, JOBSET "jobset-uid") ?: np_json_text(labels, JOBSET "jobset-name") ?: "",
        np_json_text(labels, JOBSET "replicatedjob-name"), nodes);
}

/* Each of a JobSet's replicas counts its pods from 0, and has an equal share of the ranks. */
static np_status read_rank(const cJSON *pod, const char *index, uint32_t nodes, uint32_t *out,
                           np_error *err)
{
    uint32_t replicas = MAX(count_in(pod, JOBSET "replicatedjob-replicas"), 1);
    uint32_t replica = replicas > 1 ? count_in(pod, JOBSET "job-index") : 0;
    guint64 own = 0;
    bool numbered = g_ascii_string_to_unsigned(index, 10, 0, NP_MAX_HOSTS, &own, NULL);
    if (numbered && nodes % replicas == 0 && own < nodes / replicas && replica < replicas) {
        *out = replica * (nodes / replicas) + (uint32_t)own;
        return NP_OK;
    }
    if (replicas > 1)
        return np_error_set(err, NP_EINVAL,
                            JOB_ANNOTATION
                            " has %u nodes, but must count the pods of all %u replicas",
                            nodes, replicas);
    return np_error_set(err, NP_EINVAL,
                        "the pod's index is %.20s, but " JOB_ANNOTATION " has %u nodes", index,
                        nodes);
}

static np_status read_options(const cJSON *pod, np_options *options, np_error *err)
{
    const char *text = np_json_text(annotations_of(pod), JOB_ANNOTATION);
    g_autoptr(cJSON) settings = NULL;
    NP_TRY(np_json_parse(text, strlen(text), &settings, err));
    NP_TRY(np_options_fill(options, settings, NP_FROM_REQUEST, err));
    /* Whoever may start a pod writes its annotation, and the scheduler's token says who that is. */
    if (np_options_given(options, "tenant"))
        return np_error_set(err, NP_EINVAL, "a pod cannot choose its tenant");
    if (!np_options_given(options, "ttl"))
        NP_TRY(np_options_set(options, "ttl", USUAL_TTL, err));
    const char *space = np_json_text(np_json_get(pod, "metadata"), "namespace");
    const char *name = np_json_text(controller_of(pod), "name");
    g_autofree char *tag =
        g_strdup_printf("kubernetes-job=%s/%s", space ? space : "", name ? name : "");
    NP_TRY(np_options_set(options, "tag", tag, err));
    return np_options_set(options, "reserve", "true", err);
}

np_status np_pod_read(const cJSON *pod, np_pod *out, np_error *err)
{
    static const np_option_group *const groups[] = {NP_BOOKING_GROUPS, NULL};
    g_autoptr(np_options) options = np_options_new(groups);
    if (read_options(pod, options, err) != NP_OK)
        return np_error_prefix(err, "the annotation " JOB_ANNOTATION);
    const char *index = index_of(pod);
    uint32_t nodes = np_options_count(options, "nodes");
    g_autofree char *job = job_of(pod, nodes);
    uint32_t rank = 0;
    if (job == NULL || index == NULL)
        return np_error_set(err, NP_EINVAL,
                            "the pod needs a controller that numbers it, such as a Job with "
                            "completionMode: Indexed");
    if (has_replica_type(pod, "chief") || has_replica_type(pod, "ps") ||
        has_replica_type(pod, "evaluator"))
        return np_error_set(err, NP_EINVAL,
                            "this replica would share a worker's rank; give " JOB_ANNOTATION
                            " to the workers alone");
    NP_TRY(read_rank(pod, index, nodes, &rank, err));
    *out = (np_pod){g_steal_pointer(&job), rank, g_steal_pointer(&options)};
    return NP_OK;
}

void np_pod_clear(np_pod *pod)
{
    g_clear_pointer(&pod->job, g_free);
    g_clear_pointer(&pod->options, np_options_free);
}

/* A job's placements have numbered keys, so servers that race to make the next one agree. Sets the
 * request's key to that of the next, and leaves `out` NULL if the job has none yet. */
static np_status find_latest(np_context *context, const np_pod *pod, np_job_request *request,
                             np_record **out, np_error *err)
{
    int64_t latest = 0;
    for (unsigned number = 1;; number++) {
        int64_t id = 0;
        g_free(request->key);
        request->key = g_strdup_printf("kubernetes/%.200s/%u", pod->job, number);
        NP_TRY(np_store_find_key(context->store, context->cluster,
                                 np_job_request_tenant(context, request), request->key, &id, err));
        if (id == 0)
            break;
        latest = id;
    }
    return latest != 0 ? np_op_record(context, latest, out, err) : NP_OK;
}

static void offer(const np_snapshot *snapshot, GPtrArray *offered, const char *name)
{
    if (np_snapshot_find_host(snapshot, name) != NP_NONE)
        g_ptr_array_add(offered, (char *)name);
}

/* The hosts of the job's other pods are not feasible for this one, but they are still the job's. */
static np_status reserve(np_context *context, const np_pod *pod, const char *const *feasible,
                         const np_record *latest, np_job_request *request, char **out,
                         np_error *err)
{
    NP_TRY(np_place_load(context, pod->options, &request->network, err));
    const np_snapshot *snapshot = np_network_snapshot(request->network);
    g_autoptr(GPtrArray) offered = g_ptr_array_new();
    for (const char *const *name = feasible; *name != NULL; name++)
        offer(snapshot, offered, *name);
    if (latest != NULL) {
        for (uint32_t rank = 0; rank < np_record_host_count(latest); rank++)
            if (rank != pod->rank && !g_strv_contains(feasible, latest->hosts->pdata[rank]))
                offer(snapshot, offered, latest->hosts->pdata[rank]);
        np_job_request_follow(request, NP_PLACE_AROUND, latest);
        request->replaces = latest->state == NP_RECORD_HELD ? latest->id : 0;
    }
    g_ptr_array_add(offered, NULL);
    np_job_request_offer(request, (const char *const *)offered->pdata);
    g_autoptr(np_placed_job) placed = NULL;
    NP_TRY(np_op_place(context, request, &placed, err));
    if (pod->rank >= np_record_host_count(placed->record))
        return np_error_set(err, NP_EINVAL, "the job's placement has no host for this pod's rank");
    *out = g_strdup(placed->record->hosts->pdata[pod->rank]);
    return NP_OK;
}

np_status np_op_seat_pod(np_context *context, const np_pod *pod, const char *const *feasible,
                         char **out, np_error *err)
{
    g_autoptr(np_job_request) request = NULL;
    g_autoptr(np_record) latest = NULL;
    g_autoptr(np_record) renewed = NULL;
    NP_TRY(np_job_request_read(context, pod->options, &request, err));
    NP_TRY(find_latest(context, pod, request, &latest, err));
    if (latest != NULL && np_record_host_count(latest) != np_options_count(pod->options, "nodes"))
        return np_error_set(err, NP_EINVAL,
                            "the job's pods differ in the nodes of " JOB_ANNOTATION);
    if (latest == NULL || latest->state != NP_RECORD_HELD ||
        !g_strv_contains(feasible, latest->hosts->pdata[pod->rank]))
        return reserve(context, pod, feasible, latest, request, out, err);
    NP_TRY(np_op_renew(context, pod->options, latest->id, &renewed, err));
    *out = g_strdup(latest->hosts->pdata[pod->rank]);
    return NP_OK;
}

typedef struct {
    np_pod pod; /* any one of them */
    bool runs;
    uint32_t succeeded;
} job_pods;

static void job_pods_free(void *job)
{
    np_pod_clear(&((job_pods *)job)->pod);
    g_free(job);
}

/* A pod that cannot be read was never given a host. */
static void add_pod(GHashTable *jobs, const cJSON *object)
{
    g_auto(np_pod) pod = {0};
    np_error ignored;
    if (!np_pod_wants_placing(object) || np_tree_text(object, "spec/nodeName") == NULL ||
        np_pod_read(object, &pod, &ignored) != NP_OK)
        return;
    job_pods *job = g_hash_table_lookup(jobs, pod.job);
    if (job == NULL) {
        job = g_memdup2(&(job_pods){pod}, sizeof *job);
        pod = (np_pod){0};
        g_hash_table_insert(jobs, job->pod.job, job);
    }
    bool succeeded = np_tree_is(object, "status/phase", "Succeeded");
    job->succeeded += succeeded;
    job->runs |= !succeeded && !np_tree_is(object, "status/phase", "Failed");
}

/* After an outage the pods still run, so they get the same hosts again, or an error. */
static np_status hold_again(np_context *context, const np_pod *pod, const np_record *expired,
                            np_job_request *request, np_error *err)
{
    g_autofree const char **own = g_new0(const char *, expired->hosts->len + 1);
    memcpy(own, expired->hosts->pdata, expired->hosts->len * sizeof *own);
    g_autofree char *seat = NULL;
    if (reserve(context, pod, own, expired, request, &seat, err) != NP_OK)
        return np_error_prefix(err, "placement %" G_GINT64_FORMAT " expired under its running pods",
                               expired->id);
    return NP_OK;
}

/* A failed pod may be replaced, so its job's hold is left to lapse. */
static np_status follow_job(np_context *context, const job_pods *job, cJSON *result, np_error *err)
{
    g_autoptr(np_job_request) request = NULL;
    g_autoptr(np_record) latest = NULL;
    g_autoptr(np_record) changed = NULL;
    NP_TRY(np_job_request_read(context, job->pod.options, &request, err));
    NP_TRY(find_latest(context, &job->pod, request, &latest, err));
    if (latest != NULL && latest->state == NP_RECORD_EXPIRED && job->runs) {
        NP_TRY(hold_again(context, &job->pod, latest, request, err));
        g_clear_pointer(&latest, np_record_free);
        NP_TRY(find_latest(context, &job->pod, request, &latest, err));
    }
    if (latest == NULL || latest->state != NP_RECORD_HELD ||
        (!job->runs && job->succeeded < np_record_host_count(latest)))
        return NP_OK;
    NP_TRY(job->runs ? np_op_renew(context, job->pod.options, latest->id, &changed, err)
                     : np_op_release(context, latest->id, &changed, err));
    cJSON_AddItemToArray(np_tree_at(result, job->runs ? "renewed" : "released"),
                         cJSON_CreateNumber((double)latest->id));
    return NP_OK;
}

np_status np_op_renew_pods(np_context *context, const np_options *options, cJSON **out,
                           np_error *err)
{
    g_autoptr(np_kube) kube = NULL;
    g_autoptr(cJSON) pods = NULL;
    g_autofree char *fields =
        g_strconcat("spec.schedulerName=", np_options_text(options, "scheduler-name"), NULL);
    NP_TRY(np_context_settle(context, err));
    NP_TRY(np_kube_open(options, context->progress, &kube, err));
    NP_TRY(np_kube_list(kube, "/api/v1/pods", (np_kube_selector){.fields = fields}, &pods, err));
    g_autoptr(GHashTable) jobs =
        g_hash_table_new_full(g_str_hash, g_str_equal, NULL, job_pods_free);
    for (const cJSON *pod = pods->child; pod != NULL; pod = pod->next)
        add_pod(jobs, pod);
    g_autoptr(cJSON) result = cJSON_CreateObject();
    cJSON_AddArrayToObject(result, "renewed");
    cJSON_AddArrayToObject(result, "released");
    np_error first = {0};
    g_autoptr(GList) all = g_hash_table_get_values(jobs);
    for (const GList *job = all; job != NULL; job = job->next)
        np_error_keep_first(&first, follow_job(context, job->data, result, err), err);
    NP_TRY(np_error_pass(&first, err));
    *out = g_steal_pointer(&result);
    return NP_OK;
}
