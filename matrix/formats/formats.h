/* The formats of this folder that the two tables list. */
#pragma once

#include "matrix/formats/format.h"

#define NP_UNKNOWN_FORMAT                                                                          \
    "not a known format. netplace reads tables, topology JSON, and the output of nccl-tests, "     \
    "iperf3, perftest, OSU, mpiGraph, SuperBench, ibnetdiscover, Slurm, kubectl, aws and "         \
    "nvidia-smi --query-gpu"

extern const np_import_format np_format_aws;
extern const np_import_format np_format_gpu_csv;
extern const np_import_format np_format_ibnetdiscover;
extern const np_import_format np_format_iperf3;
extern const np_import_format np_format_kubernetes;
extern const np_import_format np_format_mpigraph;
extern const np_import_format np_format_nccl;
extern const np_import_format np_format_osu;
extern const np_import_format np_format_perftest;
extern const np_import_format np_format_slurm_conf;
extern const np_import_format np_format_slurm_yaml;
extern const np_import_format np_format_snapshot;
extern const np_import_format np_format_superbench;
extern const np_import_format np_format_table;
extern const np_import_format np_format_topology;
extern const np_import_format np_format_torus;

np_export_writer np_csv_write;
np_export_writer np_kubernetes_write;
np_export_writer np_kueue_write;
np_export_writer np_slurm_block_write;
np_export_writer np_slurm_tree_write;
np_export_writer np_slurm_yaml_write;
np_export_writer np_snapshot_write;
np_export_writer np_topology_write;
np_export_writer np_volcano_write;

extern const np_option_group np_csv_options;
extern const np_option_group np_previous_nodes_options;
extern const np_option_group np_slurm_options;

/* The --metric of np_csv_options, or else one that the snapshot has. */
NP_CHECKED np_status np_export_metric(const np_matrix *matrix, const np_export_settings *settings,
                                      np_metric *out, np_error *err);
