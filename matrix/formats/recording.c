#include "matrix/formats/recording.h"

#include "matrix/formats/formats.h"

const np_option_group np_recording_options = {
    "Recordings",
    (const np_option[]){
        {"hide-names", NP_OPTION_FLAG, NULL, NULL,
         "call the hosts h1, h2, ..., and leave out all that could identify them",
         NP_INTO(np_export_settings, hide_names)},
        {0},
    },
};

/* The facts of a run that inference reads, and that are known to name nothing. */
static const char *const anonymous_facts[] = {"netplace", NP_SEED_FACT, "rounds",  "depths",
                                              "lost",     "rails",      "streams", "cut-short"};

/* Only a probe calls a host slow. Other faults may have come from its agent, so they stay. */
static void describe_host(np_host *host, const np_host *known)
{
    np_pairs_set_all(&host->aliases, &known->aliases);
    np_pairs_set_all(&host->labels, &known->labels);
    np_pairs_set_all(&host->facts, &known->facts);
    for (const np_nic *nic = known->nics; host->nic_count < known->nic_count; nic++)
        np_host_add_nic(host, nic->device, nic->address, nic->line_gbit);
    for (const np_gpu *gpu = known->gpus; host->gpu_count < known->gpu_count; gpu++)
        np_host_add_gpu(host, gpu->uuid, gpu->model, gpu->memory_bytes);
    if (known->health != NP_SLOW)
        np_host_set_health(host, known->health, known->health_reason);
}

np_status np_recording_of(const np_snapshot *snapshot, np_snapshot **hosts, np_run **run,
                          np_error *err)
{
    np_run *probe = NULL;
    for (guint i = 0; i < snapshot->runs->len; i++)
        if (((const np_run *)snapshot->runs->pdata[i])->kind == NP_RUN_PROBE)
            probe = snapshot->runs->pdata[i];
    if (probe == NULL || probe->hosts->len == 0)
        return np_error_set(err, NP_EINVAL, "the snapshot holds no probe, so it has no recording");
    if (np_pairs_get(&probe->facts, NP_SEED_FACT) == NULL)
        return np_error_set(err, NP_EINVAL,
                            "the probe was made by a netplace that kept no recording; probe again");
    g_autoptr(np_snapshot) bare = np_snapshot_new(probe->started);
    bare->evidence = (np_evidence){.one_machine = snapshot->evidence.one_machine,
                                   .burst_credits = snapshot->evidence.burst_credits};
    g_autofree uint32_t *known = np_snapshot_map_hosts(snapshot, probe);
    for (guint i = 0; i < probe->hosts->len; i++) {
        const np_run_host *then = &g_array_index(probe->hosts, np_run_host, i);
        if (np_snapshot_add_host(bare, then->name) != i)
            return np_error_set(err, NP_EINVAL, "the probe lists %s twice", then->name);
        np_snapshot_host(bare, i)->identity = g_strdup(then->identity);
        if (known[i] != NP_NONE)
            describe_host(np_snapshot_host(bare, i), np_snapshot_host(snapshot, known[i]));
    }
    *hosts = g_steal_pointer(&bare);
    *run = probe;
    return NP_OK;
}

/* Built up from numbers alone, so that a field which is added later cannot leak. */
static np_snapshot *anonymous_recording(const np_snapshot *hosts, const np_run *probe)
{
    np_snapshot *hidden = np_snapshot_new(hosts->created);
    hidden->evidence = hosts->evidence;
    g_autoptr(np_run) run =
        np_run_new(probe->kind, probe->engine, probe->transport, probe->started);
    np_snapshot_add_run(hidden, run);
    g_ptr_array_unref(run->series);
    run->series = g_ptr_array_ref(probe->series);
    for (size_t i = 0; i < G_N_ELEMENTS(anonymous_facts); i++)
        np_pairs_set(&run->facts, anonymous_facts[i],
                     np_pairs_get(&probe->facts, anonymous_facts[i]));
    for (uint32_t i = 0; i < hosts->hosts->len; i++) {
        const np_host *known = np_snapshot_host(hosts, i);
        g_autofree char *name = g_strdup_printf("h%u", i + 1);
        np_run_add_host(run, name, NULL);
        np_host *host = np_snapshot_host(hidden, np_snapshot_add_host(hidden, name));
        for (uint32_t rail = 0; rail < known->nic_count; rail++)
            np_host_add_nic(host, NULL, NULL, known->nics[rail].line_gbit);
        np_host_pad_gpus(host, known->gpu_count, NULL);
        if (known->health != NP_HEALTHY)
            np_host_set_health(host, known->health, "the recorded probe found it so");
    }
    return hidden;
}

np_status np_recording_write(const np_matrix *matrix, const np_export_settings *settings,
                             GString *out, np_error *err)
{
    g_autoptr(np_snapshot) hosts = NULL;
    np_run *run = NULL;
    NP_TRY(np_recording_of(np_matrix_snapshot(matrix), &hosts, &run, err));
    np_snapshot_add_run(hosts, run);
    g_autoptr(np_snapshot) recording =
        settings->hide_names ? anonymous_recording(hosts, run) : np_snapshot_ref(hosts);
    g_autoptr(np_matrix) its_matrix = np_matrix_new(recording, NULL);
    return np_snapshot_write(its_matrix, settings, out, err);
}
