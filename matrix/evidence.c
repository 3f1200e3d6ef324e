#include "matrix/evidence.h"

#include <math.h>

static const struct {
    const char *key;
    size_t offset;
    const char *doubt; /* NULL for a flag that is no doubt */
} flags[] = {
    {"loaded", offsetof(np_evidence, loaded), NULL},
    {"cut_short", offsetof(np_evidence, cut_short), "the probe was cut short"},
    {"unexplained", offsetof(np_evidence, unexplained), "some measurements are unexplained"},
    {"cpu_bound", offsetof(np_evidence, cpu_bound), "the hosts were CPU-bound"},
    {"one_machine", offsetof(np_evidence, one_machine), "all hosts are one machine"},
    {"burst_credits", offsetof(np_evidence, burst_credits), "burst credits may run out"},
};

static bool flag(const np_evidence *evidence, size_t row)
{
    return *(const bool *)((const char *)evidence + flags[row].offset);
}

cJSON *np_evidence_to_json(const np_evidence *evidence)
{
    cJSON *json = cJSON_CreateObject();
    for (size_t row = 0; row < G_N_ELEMENTS(flags); row++)
        cJSON_AddBoolToObject(json, flags[row].key, flag(evidence, row));
    cJSON_AddNumberToObject(json, "held_out_flows", evidence->held_out_flows);
    if (evidence->held_out_flows > 0)
        np_json_add_known(json, "held_out_error", evidence->held_out_error);
    return json;
}

np_status np_evidence_from_json(const cJSON *json, np_evidence *out, np_error *err)
{
    if (json != NULL && !cJSON_IsObject(json))
        return np_error_set(err, NP_EINVAL, "\"evidence\" is not an object");
    np_evidence evidence = {0};
    for (size_t row = 0; row < G_N_ELEMENTS(flags); row++) {
        const cJSON *member = np_json_get(json, flags[row].key);
        if (member != NULL && !cJSON_IsBool(member))
            return np_error_set(err, NP_EINVAL, "\"%s\" is not true or false", flags[row].key);
        *(bool *)((char *)&evidence + flags[row].offset) = cJSON_IsTrue(member);
    }
    const cJSON *stated = np_json_get(json, "held_out_flows");
    double flows = stated != NULL ? cJSON_GetNumberValue(stated) : 0;
    if (!(flows >= 0 && flows <= UINT32_MAX) || flows != floor(flows))
        return np_error_set(err, NP_EINVAL, "\"held_out_flows\" is not a count");
    evidence.held_out_flows = (uint32_t)flows;
    evidence.held_out_error = flows > 0 ? np_json_number(json, "held_out_error", NAN) : 0;
    if (evidence.held_out_error < 0)
        return np_error_set(err, NP_EINVAL, "\"held_out_error\" is negative");
    *out = evidence;
    return NP_OK;
}

bool np_evidence_is_empty(const np_evidence *evidence)
{
    for (size_t row = 0; row < G_N_ELEMENTS(flags); row++)
        if (flag(evidence, row))
            return false;
    return evidence->held_out_flows == 0;
}

char *np_evidence_describe(const np_evidence *evidence)
{
    GString *text = g_string_new(NULL);
    if (evidence->held_out_flows > 0 && isfinite(evidence->held_out_error))
        g_string_printf(text, "predicted %u unseen flows with a median error of %.1f%%",
                        evidence->held_out_flows, 100 * evidence->held_out_error);
    else
        g_string_assign(text, evidence->loaded ? "not tested on unseen flows"
                                               : "not measured under load");
    for (size_t row = 0; row < G_N_ELEMENTS(flags); row++)
        if (flags[row].doubt != NULL && flag(evidence, row))
            g_string_append_printf(text, "; %s", flags[row].doubt);
    return g_string_free(text, false);
}
