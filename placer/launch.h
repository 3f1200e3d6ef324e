/* Files and commands that start a job with its ranks in the chosen order. */
#pragma once

#include "base/options.h"
#include "base/progress.h"
#include "matrix/snapshot.h"
#include "placer/seats.h"

/* Open MPI 5's daemons start ranks from a pool of threads. They can then miss the end of a rank
 * that exits at once, such as one with a typo, and mpirun waits for ever. */
#define NP_OPEN_MPI_5_FLAGS "--prtemca odls_base_max_threads 0"

/* For a --format option. */
#define NP_LAUNCH_FORMATS "hostfile|openmpi|rankfile|slurm|torchrun|deepspeed|env"

/* --gpu-topology, --master-addr, --master-port and --nccl-interfaces. */
extern const np_option_group np_roster_options;

/* Those, after a --format of NP_LAUNCH_FORMATS. Ends with NULL. */
extern const np_option_group *const np_launch_file_groups[];

typedef struct {
    const np_host *host;
    const np_seating *seating; /* NULL where the wiring inside is unknown */
    char *socket_interfaces;   /* NCCL_SOCKET_IFNAME and NCCL_IB_HCA, on request; else NULL */
    char *rdma_devices;
} np_roster_host;

/* Who runs where: all that a launcher needs. It borrows the snapshot's hosts. */
typedef struct {
    np_roster_host *hosts; /* in rank order */
    uint32_t host_count, gpus_per_host;
    char *master_address;
    uint32_t master_port;
    GHashTable *seatings; /* by the text that they were read from */
} np_roster;

/* `order` holds `host_count` of the snapshot's hosts. What cannot be known is noted. */
NP_CHECKED np_status np_roster_new(const np_snapshot *snapshot, const uint32_t *order,
                                   uint32_t host_count, uint32_t gpus_per_host,
                                   const np_options *options, np_progress *progress,
                                   np_roster **out, np_error *err);
void np_roster_free(np_roster *roster);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(np_roster, np_roster_free)

bool np_roster_knows_cores(const np_roster *roster);

/* These append " NAME=VALUE" words that need no quoting: what is the same for the whole job, what
 * depends on the host, and what depends on the seat as well. None holds a rank's number. */
void np_roster_job_variables(const np_roster *roster, GString *words);
void np_roster_host_variables(const np_roster_host *host, GString *words);
void np_roster_seat_variables(const np_roster_host *host, uint32_t local_rank, GString *words);

/* `format` is one of NP_LAUNCH_FORMATS. Free these with g_free. */
char *np_launch_file(const np_roster *roster, const char *format);

/* The commands that start that file's job in its order, as lines for the user. */
char *np_launch_advice(const np_roster *roster, const char *format);
