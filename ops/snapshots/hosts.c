#include "ops/snapshots/hosts.h"

#include "matrix/formats/snapshot_json.h"
#include "ops/place/occupancy.h"
#include <math.h>
#include <string.h>

#define MAX_LABELS 256
#define MAX_LABEL_BYTES 1024
#define LABEL_WAIT_S 10

/* The switch of the first rail, and the rate of all rails together in the slower direction. */
static void add_wiring(cJSON *json, const np_fabric *fabric, uint32_t host)
{
    if (fabric == NULL || fabric->kind != NP_FABRIC_TREE)
        return;
    uint32_t parent = fabric->ports[np_fabric_port(fabric, host, 0)].parent;
    if (parent != NP_NONE)
        np_json_add_text(json, "switch", fabric->switches[parent].name);
    double gbit = 0;
    for (uint32_t rail = 0; rail < fabric->rail_count; rail++) {
        const np_link *port = &fabric->ports[np_fabric_port(fabric, host, rail)];
        gbit +=
            port->origin == NP_LINK_ASSUMED ? NAN : fmin(port->gbit[NP_UP], port->gbit[NP_DOWN]);
    }
    np_json_add_known(json, "gbit", gbit);
}

static void add_holder(cJSON *json, const np_record *holder, const char *confinement)
{
    cJSON_AddBoolToObject(json, "held", holder != NULL);
    if (holder == NULL || (confinement != NULL && strcmp(confinement, holder->tenant) != 0))
        return;
    cJSON_AddNumberToObject(json, "placement", (double)holder->id);
    np_json_add_text(json, "tenant", holder->tenant);
}

np_status np_op_hosts(np_context *context, const np_snapshot *snapshot, uint32_t first,
                      uint32_t count, cJSON **out, np_error *err)
{
    g_autoptr(GPtrArray) holders = NULL;
    NP_TRY(np_store_holders(context->store, &holders, err));
    g_autofree const np_record **holder_of = np_holders_by_host(context, snapshot, holders);
    *out = cJSON_CreateArray();
    for (uint32_t host = first; host < snapshot->hosts->len && host - first < count; host++) {
        cJSON *json = np_host_to_json(np_snapshot_host(snapshot, host));
        add_wiring(json, snapshot->fabric, host);
        add_holder(json, holder_of[host], np_context_confinement(context));
        cJSON_AddItemToArray(*out, json);
    }
    return NP_OK;
}

static np_status check_labels(const cJSON *labels, np_error *err)
{
    if (!cJSON_IsObject(labels))
        return np_error_set(err, NP_EINVAL, "expected a JSON object of labels");
    if (cJSON_GetArraySize(labels) > MAX_LABELS)
        return np_error_set(err, NP_ETOOBIG, "more than %d labels", MAX_LABELS);
    for (const cJSON *label = labels->child; label != NULL; label = label->next) {
        const char *value = cJSON_IsNull(label) ? "" : cJSON_GetStringValue(label);
        if (value == NULL || *label->string == '\0')
            return np_error_set(err, NP_EINVAL, "the label \"%.80s\" needs a key, and text or null",
                                label->string);
        if (strlen(label->string) + strlen(value) > MAX_LABEL_BYTES)
            return np_error_set(err, NP_ETOOBIG, "the label \"%.80s\" is over %d bytes",
                                label->string, MAX_LABEL_BYTES);
    }
    return NP_OK;
}

np_status np_op_label(np_context *context, const char *host, const cJSON *labels, np_snapshot **out,
                      np_error *err)
{
    NP_TRY(check_labels(labels, err));
    g_autoptr(np_lock) lock = NULL;
    g_autoptr(np_snapshot) last = NULL;
    NP_TRY(np_context_lock(context, "label", LABEL_WAIT_S, &lock, err));
    NP_TRY(np_context_load(context, &last, err));
    uint32_t found = np_snapshot_find_host(last, host);
    if (found == NP_NONE)
        return np_error_set(err, NP_ENOTFOUND, "cluster %s has no host %.255s", context->cluster,
                            host);

    /* Nothing was measured, so the snapshot is as old as the last. */
    g_autoptr(np_snapshot) labelled = np_snapshot_extend(last, last->created);
    for (guint i = 0; i < last->notes->len; i++)
        np_snapshot_note(labelled, "%s", (const char *)last->notes->pdata[i]);
    np_host *changed = np_snapshot_host(labelled, found);
    for (const cJSON *label = labels->child; label != NULL; label = label->next)
        np_pairs_set(&changed->labels, label->string, cJSON_GetStringValue(label));
    np_apply_drains(labelled);
    NP_TRY(np_store_save_labelled(context->store, context->cluster, labelled, changed->name, labels,
                                  err));
    *out = g_steal_pointer(&labelled);
    return NP_OK;
}
