#include "matrix/readings.h"
#include "report/diagnosis/layers.h"

static const np_finding_kind no_network = {NP_LAYER_NETWORK, NP_NO_DATA, "no-bandwidth",
                                           "Measure it with netplace probe."};
static const np_finding_kind unchecked = {NP_LAYER_NETWORK, NP_NO_DATA, "unchecked-links",
                                          "Run netplace check again, or once the job has ended."};
static const np_finding_kind network_fine = {NP_LAYER_NETWORK, NP_FINE, "network-fine"};

bool *np_case_involved(const np_case *facts)
{
    uint32_t host_count = np_matrix_snapshot(facts->matrix)->hosts->len;
    bool *involved = g_new0(bool, host_count);
    const np_placement *landed = facts->landed;
    for (uint32_t i = 0; i < (landed != NULL ? landed->host_count : host_count); i++)
        involved[landed != NULL ? landed->hosts[i] : i] = true;
    return involved;
}

uint32_t np_inquiry_unseen_hosts(const np_inquiry *inquiry)
{
    const GPtrArray *runs = inquiry->snapshot->runs;
    const np_run *run = runs->len > 0 ? runs->pdata[runs->len - 1] : NULL;
    if (run == NULL)
        return 0;
    g_autofree uint32_t *hosts = np_snapshot_map_hosts(inquiry->snapshot, run);
    uint32_t count = 0;
    for (guint i = 0; i < run->readings->len; i++) {
        const np_reading *reading = &g_array_index(run->readings, np_reading, i);
        count += g_str_equal(reading->name, NP_READING_UNSEEN_PORTS) &&
                 hosts[reading->host] != NP_NONE && inquiry->involved[hosts[reading->host]];
    }
    return count;
}

np_findings *np_diagnose(const np_case *facts)
{
    const np_snapshot *snapshot = np_matrix_snapshot(facts->matrix);
    g_autofree bool *involved = np_case_involved(facts);
    np_inquiry inquiry = {facts, snapshot, involved, np_findings_new()};

    np_diagnose_compute(&inquiry);
    np_diagnose_collectives(&inquiry);
    np_diagnose_links(&inquiry);
    np_diagnose_transport(&inquiry);
    np_diagnose_latency(&inquiry);
    if (np_matrix_chosen(facts->matrix, NP_BANDWIDTH).transport == NULL)
        np_findings_add(inquiry.findings, &no_network, NULL,
                        "No pair's bandwidth has been measured.");
    else if (np_inquiry_unseen_hosts(&inquiry) > 0)
        np_findings_add(inquiry.findings, &unchecked, NULL,
                        "The last check could not see the links of %u hosts.",
                        np_inquiry_unseen_hosts(&inquiry));
    else if (np_findings_verdict(inquiry.findings, NP_LAYER_NETWORK) > NP_NOTICE)
        np_findings_add(inquiry.findings, &network_fine, NULL,
                        "No host, pair or uplink stands out from its peers.");
    np_diagnose_placement(&inquiry);
    np_diagnose_application(&inquiry);
    return inquiry.findings;
}

static const char *fact_of(const np_inquiry *inquiry, uint32_t host, const char *fact)
{
    return inquiry->involved[host]
               ? np_pairs_get(&np_snapshot_host(inquiry->snapshot, host)->facts, fact)
               : NULL;
}

void np_diagnose_mixed_fact(const np_inquiry *inquiry, const char *fact,
                            const np_finding_kind *kind)
{
    g_autoptr(GHashTable) counts = g_hash_table_new(g_str_hash, g_str_equal);
    const char *commonest = "";
    guint most = 0;
    for (uint32_t host = 0; host < inquiry->snapshot->hosts->len; host++) {
        const char *value = fact_of(inquiry, host, fact);
        if (value == NULL)
            continue;
        guint count = GPOINTER_TO_UINT(g_hash_table_lookup(counts, value)) + 1;
        g_hash_table_insert(counts, (void *)value, GUINT_TO_POINTER(count));
        if (count > most) {
            most = count;
            commonest = value;
        }
    }
    for (uint32_t host = 0; host < inquiry->snapshot->hosts->len; host++) {
        const char *value = fact_of(inquiry, host, fact);
        const char *name = np_inquiry_name(inquiry, host);
        if (value != NULL && !g_str_equal(value, commonest))
            np_findings_add(inquiry->findings, kind, NP_HOSTS(name),
                            "%s has %s %s, where %u hosts have %s.", name, fact, value, most,
                            commonest);
    }
}
