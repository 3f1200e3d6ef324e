/* The hosts that a user lists. */
#pragma once

#include "base/pairs.h"

#define NP_MAX_HOSTFILE_BYTES (64 << 20)

typedef struct {
    char *name;
    unsigned slots;    /* 0: not stated */
    unsigned listings; /* how often it is named */
    bool scattered;    /* with other hosts between those times */
    np_pairs labels;   /* the other KEY=VALUE words of its line */
} np_listed_host;

/* Its ranks: its slots, or else its lines if it has several, as in a file for srun or from PBS. 0
 * where the file does not say. */
static inline unsigned np_listed_ranks(const np_listed_host *host)
{
    return host->slots > 0 || host->listings == 1 ? host->slots : host->listings;
}

/* A host file of any launcher or scheduler, an Ansible inventory in INI form, or a Slurm host list,
 * as np_listed_host elements in the order given. A host that is listed twice stands once. */
NP_CHECKED np_status np_hostfile_parse(const char *text, GArray **out, np_error *err);

/* What --hosts takes: the path of a host file, or else a host list. */
NP_CHECKED np_status np_hostfile_read(const char *file_or_list, const char *encoding, GArray **out,
                                      np_error *err);

/* The same, for a list that may well be empty. */
NP_CHECKED np_status np_hostfile_read_any(const char *file_or_list, const char *encoding,
                                          GArray **out, np_error *err);

/* Hosts as a request carries them: a host list, or an array of those and of {"name", "slots"}. It
 * opens no file. */
NP_CHECKED np_status np_listed_hosts_from_json(const cJSON *json, GArray **out, np_error *err);
cJSON *np_listed_hosts_to_json(const GArray *hosts);
