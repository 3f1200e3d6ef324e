#include "ops/snapshots/export.h"

#include "matrix/choice.h"
#include "matrix/formats/formats.h"
#include "matrix/formats/recording.h"
#include "matrix/formats/tiers.h"
#include "report/heatmap.h"

static np_status write_heat_map(const np_matrix *matrix, const np_export_settings *settings,
                                GString *out, np_error *err)
{
    np_metric metric = NP_BANDWIDTH;
    NP_TRY(np_export_metric(matrix, settings, &metric, err));
    np_heatmap_draw(out, NULL, matrix, metric);
    return NP_OK;
}

/* A format's name, media type and np_export_writer. Its options go into np_export_groups. */
#define FORMATS(ROW)                                                                               \
    ROW("json", "application/json", np_snapshot_write)                                             \
    ROW("csv", "text/csv", np_csv_write)                                                           \
    ROW("svg", "image/svg+xml", write_heat_map)                                                    \
    ROW("topology", "application/json", np_topology_write)                                         \
    ROW("recording", "application/json", np_recording_write)                                       \
    ROW("slurm", "text/plain", np_slurm_tree_write)                                                \
    ROW("slurm-block", "text/plain", np_slurm_block_write)                                         \
    ROW("slurm-yaml", "application/yaml", np_slurm_yaml_write)                                     \
    ROW("kubernetes", "application/json", np_kubernetes_write)                                     \
    ROW("volcano", "application/json", np_volcano_write)                                           \
    ROW("kueue", "application/json", np_kueue_write)

#define AS_ROW(name, media_type, writer) {media_type, writer},
#define AS_CHOICE(name, media_type, writer) "|" name

static const struct {
    const char *media_type;
    np_export_writer *write;
} formats[] = {FORMATS(AS_ROW)};

static const char choices[] = FORMATS(AS_CHOICE);

static const np_option_group format_options = {
    "Output",
    (const np_option[]){
        {"format", NP_OPTION_CHOICE, &choices[1], "json", "what to write",
         NP_INTO(np_export_settings, format)},
        {0},
    },
};

const np_option_group *const np_export_groups[] = {
    &format_options,   &np_csv_options,       &np_tier_options,   &np_previous_nodes_options,
    &np_slurm_options, &np_recording_options, &np_choice_options, NULL,
};

static np_export_settings read_settings(const np_options *options)
{
    np_export_settings settings = {.encoding = np_options_encoding(options)};
    for (const np_option_group *const *group = np_export_groups; *group != &np_choice_options;
         group++)
        np_options_bind(options, *group, &settings);
    return settings;
}

/* The labels of the cluster's oldest snapshot, whose names for groups later ones keep. */
static np_status label_oldest(np_context *context, const np_snapshot *snapshot,
                              const np_export_settings *settings, GString *out, np_error *err)
{
    g_autoptr(GArray) entries = NULL;
    g_autoptr(np_snapshot) oldest = NULL;
    NP_TRY(np_store_snapshots(context->store, context->cluster, 0, 0, &entries, err));
    int64_t id =
        entries->len > 0 ? g_array_index(entries, np_snapshot_entry, entries->len - 1).id : 0;
    NP_TRY(np_store_load_beside(context->store, context->cluster, id, snapshot, &oldest, err));
    g_autoptr(np_matrix) matrix = np_matrix_new(oldest, NULL);
    return np_kubernetes_write(matrix, settings, out, err);
}

np_status np_op_export(np_context *context, np_snapshot *snapshot, const np_options *options,
                       GString *out, const char **media_type, np_error *err)
{
    np_export_settings settings = read_settings(options);
    np_matrix_choice choice;
    NP_TRY(np_choice_read(options, snapshot, &choice, err));
    np_export_writer *write = formats[settings.format].write;
    g_autoptr(GString) labels = g_string_new(NULL);
    if (context != NULL && (write == np_kubernetes_write || write == np_volcano_write) &&
        settings.previous == NULL && settings.previous_json == NULL) {
        NP_TRY(label_oldest(context, snapshot, &settings, labels, err));
        settings.previous_json = labels->str;
    }
    if (settings.hide_names && write != np_recording_write)
        return np_error_set(err, NP_EINVAL, "only --format recording can --hide-names");
    if (media_type != NULL)
        *media_type = formats[settings.format].media_type;
    g_autoptr(np_matrix) matrix = np_matrix_new(snapshot, &choice);
    return write(matrix, &settings, out, err);
}
