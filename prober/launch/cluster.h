/* The engine over real agents, as the files of prober/launch share it. */
#pragma once

#include "prober/launch/fleet.h"
#include "prober/launch/launch.h"
#include "prober/launch/neighbours.h"

typedef struct {
    uint32_t port;
    char **addresses; /* one for each TCP rail; NULL for a host that has none */
    char **devices;
    uint32_t answered_in; /* the last round in which something reached it or came from it */
    uint32_t first_rank;  /* among all of the engine's */
    bool spared;
    char **ports;     /* its compute RDMA ports, by rail */
    char *port_fault; /* why it has fewer than its peers, or NULL */
    char **echoes;    /* the RDMA engine's ticket for a ping, by rail */
    bool engine_died; /* one of its engine's processes has, since they were started */
} np_station_view;

/* In the order of --engine. */
typedef enum { NP_AUTO, NP_TCP, NP_MPI, NP_NCCL, NP_RDMA, NP_EXEC } np_library;

typedef struct {
    np_engine engine;
    np_fleet *fleet;
    np_snapshot *snapshot;
    np_launch_settings settings;
    np_station_view *stations;
    uint32_t tcp_rails;
    np_child launcher; /* srun or mpirun, if one started the agents */

    bool one_machine;

    np_sparer *spare; /* may be NULL */
    void *sparer;

    uint32_t port_count; /* compute RDMA ports of most hosts */
    bool verbs, roce;    /* they are InfiniBand or RoCE; they are RoCE */
    bool as_job, needs_collectives;
    bool gpus_unconfirmed; /* auto chose the RDMA engine on hosts with GPUs */

    np_library library;
    bool computing; /* its processes are those of a compute test, one for each GPU */
    np_child mpirun;
    uint32_t rank_count, restarts;
    uint64_t message_bytes; /* of endless flows; 0 until it has been found */
    char *library_failure;  /* set once its processes can no longer be trusted */
    GBytes *kept_hosts;     /* the group of the last collective */
    char *kept_ticket;

    np_neighbours *neighbours;
    uint32_t round_number;
    bool pings_over_tcp, told_of_stall;
    double rtt_seconds; /* the longest idle round trip seen */
    double quiet_at;    /* when the last round's queues have drained */
    bool overflowed;    /* some of them dropped packets */
} np_cluster;

/* Launchers. Each returns when every host of the fleet has said hello or is lost. */
NP_CHECKED np_status np_launch_by_ssh(np_cluster *cluster, np_error *err);
NP_CHECKED np_status np_launch_standing(np_cluster *cluster, np_error *err);
NP_CHECKED np_status np_launch_by_srun(np_cluster *cluster, np_error *err);
NP_CHECKED np_status np_launch_by_mpirun(np_cluster *cluster, np_error *err);

/* Adds the snapshot's hosts to the fleet, once. */
NP_CHECKED np_status np_cluster_enlist(np_cluster *cluster, np_error *err);

/* Calls agents that are listening. A port of 0 skips the host. */
NP_CHECKED np_status np_cluster_dial(np_cluster *cluster, const np_key *token,
                                     const uint32_t *ports, np_error *err);

/* Adds --mpirun and the flags that every use of it here needs. */
NP_CHECKED np_status np_mpirun_words(const np_launch_settings *settings, GStrvBuilder *words,
                                     np_error *err);

/* Starts the MPI engine's ranks behind the words of `wrap`, and waits until all have joined. */
NP_CHECKED np_status np_cluster_start_mpirun(np_cluster *cluster, char **wrap, np_error *err);

/* Also reads what it has printed, so that it never blocks. */
bool np_mpirun_has_ended(np_child *mpirun);

/* Whether NAME=VALUE is one of the user's settings that the NCCL engine is given. */
bool np_is_engine_setting(const char *entry);

/* Fills in identities, aliases and facts. Returns whether all hosts are one machine. */
bool np_cluster_identify(np_cluster *cluster);

/* Sets `tcp_rails`, and so checks --interface and --subnet before anything is started. */
NP_CHECKED np_status np_cluster_count_rails(np_cluster *cluster, np_error *err);

/* Chooses each host's address on each TCP rail, and gives it its NICs. */
NP_CHECKED np_status np_cluster_choose_addresses(np_cluster *cluster, bool one_machine,
                                                 np_error *err);

/* Fills in GPUs, and marks hosts whose GPUs have a fault. */
NP_CHECKED np_status np_cluster_find_gpus(np_cluster *cluster, np_error *err);

/* Keeps the drivers and the firmware of each host's rails as its facts. */
void np_cluster_describe_nics(np_cluster *cluster);

/* An error, with a cause, if every host is lost. */
NP_CHECKED np_status np_cluster_require_hosts(const np_cluster *cluster, np_error *err);

/* Loses a host, and marks it unhealthy. */
void np_cluster_condemn(np_cluster *cluster, uint32_t host, const char *format, ...)
    G_GNUC_PRINTF(3, 4);

/* Before a host's rails become RDMA ports: keeps the interface on which TCP reached it. */
void np_cluster_forget_tcp_rails(np_cluster *cluster, uint32_t index);

/* Notes it if hosts with GPUs have fast NICs that TCP does not measure. */
void np_cluster_note_other_nics(np_cluster *cluster);

/* Also those that the agent cannot use, as in a pod that was given none. */
bool np_cluster_has_pci_gpus(const np_cluster *cluster, uint32_t host);

/* The upper median, so that of two hosts the broken one does not set the standard. It sorts. */
uint32_t np_usual_count(double *counts, size_t hosts);

/* Tells compute RDMA ports from those for storage and management. It loses nobody. */
void np_cluster_choose_ports(np_cluster *cluster);
double np_cluster_port_gbit(const np_cluster *cluster, uint32_t host, const char *name);

/* Starts the chosen library's processes, and loses the hosts where that fails. */
NP_CHECKED np_status np_cluster_ship_engine(np_cluster *cluster, const GArray *hosts,
                                            np_error *err);

/* After that, with the fleet keeping failures. NULL if they started. Free it. */
char *np_cluster_why_not_started(np_cluster *cluster, uint32_t host);

/* Condemns each host that has a cause, and frees the causes. But a fault that most hosts share lies
 * in how they were set up: then none is lost, and `refusal`, to be freed, says why. */
void np_cluster_blame(np_cluster *cluster, char **causes, char **refusal);

/* Starts the chosen library's processes, and blames the hosts where that fails. */
NP_CHECKED np_status np_cluster_try_engine(np_cluster *cluster, const GArray *hosts, char **refusal,
                                           np_error *err);

/* What the engine's process for a rail said, or NULL. */
const char *np_rail_fact(const np_message *answer, uint32_t rail, const char *name);

/* The first also tests each port and gives hosts their rails. Both refuse as above. */
NP_CHECKED np_status np_cluster_start_rdma(np_cluster *cluster, char **refusal, np_error *err);
NP_CHECKED np_status np_cluster_start_rdma_processes(np_cluster *cluster, char **refusal,
                                                     np_error *err);

/* Whether most hosts have GPUs and RDMA devices. */
bool np_cluster_wants_nccl(const np_cluster *cluster);

/* Sets NCCL's number of rails, and loses the hosts with fewer GPUs or ports than most. */
void np_cluster_count_gpu_rails(np_cluster *cluster);

/* Also gives hosts those rails. */
void np_cluster_lay_rails(np_cluster *cluster);

/* Loses the hosts whose own all-reduce is bad, or where NCCL fell back to sockets, or refuses. */
NP_CHECKED np_status np_cluster_vet_gpu_hosts(np_cluster *cluster, char **refusal, np_error *err);

/* Loses the hosts with a GPU that reaches no other host. With `naming`, it renames each rail after
 * the NICs that NCCL uses for it. */
NP_CHECKED np_status np_cluster_test_gpu_rails(np_cluster *cluster, bool naming, np_error *err);

/* Settles --engine auto, and starts the processes of any engine but TCP. */
NP_CHECKED np_status np_cluster_start_library(np_cluster *cluster, np_error *err);

/* Starts them again, without the lost hosts, if one has failed or gone. */
NP_CHECKED np_status np_cluster_mend_library(np_cluster *cluster, np_error *err);

/* Keeps the library's version and transport as facts of each host. */
NP_CHECKED np_status np_cluster_describe_library(np_cluster *cluster, np_error *err);

/* Once flows have run, notes it if MPI sent them over TCP though the hosts have RDMA ports. */
NP_CHECKED np_status np_cluster_check_mpi_network(np_cluster *cluster, np_error *err);
void np_cluster_forget_group(np_cluster *cluster);

/* Makes the group of all ranks. */
NP_CHECKED np_status np_cluster_join_all(np_cluster *cluster, np_error *err);

/* An all-reduce among each host's own GPUs. `tests` is by host, and starts zeroed. */
typedef struct {
    double seconds;
    char *failure;
} np_own_test;
NP_CHECKED np_status np_cluster_all_reduce_within(np_cluster *cluster, np_own_test *tests,
                                                  np_error *err);

/* The engine's `run`. */
NP_CHECKED np_status np_cluster_dispatch(np_engine *engine, np_round *round, np_error *err);

NP_CHECKED np_status np_cluster_check_routes(const np_cluster *cluster, const np_round *round,
                                             uint32_t rails, np_error *err);

/* Runs a round as it is. `faults` gets an np_fault for each flow and then each ping. */
typedef enum { NP_BY_ENGINE, NP_BY_TCP, NP_BY_UDP } np_carrier;
NP_CHECKED np_status np_cluster_run(np_cluster *cluster, np_round *round, np_carrier carrier,
                                    uint8_t *faults, np_error *err);

/* Runs flows on the engine, each in a group of its own. `causes` gets, for each, what its sender's
 * engine said of a failure, or NULL. Free them. */
NP_CHECKED np_status np_cluster_run_apart(np_cluster *cluster, np_round *round, char **causes,
                                          np_error *err);

/* Tests that hosts reach each other, both ways, and loses those that do not. */
NP_CHECKED np_status np_cluster_test_reach(np_cluster *cluster, np_error *err);

/* After a round, looks into the hosts for which nothing worked, and loses the dead ones. */
NP_CHECKED np_status np_cluster_triage(np_cluster *cluster, const np_round *round,
                                       const uint8_t *faults, np_error *err);

static inline np_route np_round_route(const np_round *round, size_t item)
{
    return item < round->flow_count ? round->flows[item].route
                                    : round->pings[item - round->flow_count].route;
}

static inline bool np_cluster_has(const np_cluster *cluster, uint32_t host)
{
    return cluster->fleet->agents[host].lost == NULL;
}

/* What an agent said of its host at the start, or `fallback`. */
static inline const char *np_cluster_fact(const np_cluster *cluster, uint32_t host,
                                          const char *device, const char *name,
                                          const char *fallback)
{
    const char *value = np_message_fact(&cluster->fleet->agents[host].hello, device, name);
    return value != NULL ? value : fallback;
}
