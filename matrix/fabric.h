/* The shared links between hosts.
 *
 * Switches form a forest, and each host has one port a rail. That one shape is a tree (one rail),
 * a rail-optimised fabric (each rail has its own leaves under common spines) and a rail-only
 * fabric (each rail has its own root). A torus has coordinates and no switches. */
#pragma once

#include "matrix/host.h"

#define NP_MAX_DEPTH 16 /* switches from a root down to a host */
#define NP_MAX_RAILS 64
#define NP_MAX_PATH (2 * NP_MAX_DEPTH)

typedef enum { NP_FABRIC_NONE, NP_FABRIC_TREE, NP_FABRIC_TORUS } np_fabric_kind;
typedef enum { NP_UP, NP_DOWN } np_direction;

typedef enum {
    NP_LINK_MEASURED,
    NP_LINK_AT_LEAST, /* never filled: it carried this much, and may carry more */
    NP_LINK_DECLARED, /* a file or a provider said so */
    NP_LINK_ASSUMED,  /* nobody said; a stated default */
} np_link_origin;

/* Indexed by their enums; each ends with NULL. */
extern const char *const np_fabric_kind_names[];
extern const char *const np_link_origin_names[];

/* The full-duplex link from a port or a switch up to its parent. */
typedef struct {
    uint32_t parent;   /* a switch; NP_NONE for a root, or a port that is not attached */
    double gbit[2];    /* payload, by np_direction; NaN where unknown */
    double latency_us; /* its share of a round trip; NaN where unknown */
    double confidence; /* 0 to 1, that what is below really shares it, and gets these rates */
    np_link_origin origin;
    int64_t measured_at; /* 0 where it never was */

    /* The equal parallel links that a hash of each stream chooses among. 1: a single link, or one
     * that sprays packets over its members. 0: nobody knows. */
    uint32_t members;
} np_link;

typedef struct {
    char *name;
    np_link uplink;
} np_switch;

typedef struct {
    uint32_t size[3];
    uint32_t cube;     /* the edge of a reconfigurable cube; 0 for a fixed torus */
    double link_gbit;  /* NaN where unknown */
    uint32_t *host_at; /* at x + X * (y + Y * z); NP_NONE for a hole */
} np_torus;

static inline uint32_t np_torus_volume(const uint32_t length[3])
{
    return length[0] * length[1] * length[2];
}

typedef struct {
    np_fabric_kind kind;
    uint32_t host_count, rail_count, switch_count;
    np_link *ports;      /* at host * rail_count + rail */
    np_switch *switches; /* a parent stands before its children */
    np_torus torus;
    double residual; /* its median relative error against the samples; NaN where untested */
} np_fabric;

/* Ports start unattached and unknown. */
np_fabric *np_fabric_new(np_fabric_kind kind, uint32_t host_count, uint32_t rail_count);
np_fabric *np_fabric_copy(const np_fabric *fabric);

/* The same switches over other hosts: new host i is old host `old_host[i]`, or unattached for
 * NP_NONE. Switches left with no host below them are dropped. */
np_fabric *np_fabric_remap(const np_fabric *fabric, const uint32_t *old_host, uint32_t host_count);
void np_fabric_free(np_fabric *fabric);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(np_fabric, np_fabric_free)

/* Not so a rate that was only seen under a job, nor a group that is in doubt. */
static inline bool np_link_is_sure(const np_link *link)
{
    return link->confidence >= 0.75;
}

/* The same capacity both ways, no latency, full confidence. */
np_link np_link_to(uint32_t parent, double gbit, np_link_origin origin);

/* The parent must exist already. Returns the new switch. */
uint32_t np_fabric_add_switch(np_fabric *fabric, const char *name, np_link uplink);

/* For a fabric from outside: parents in range and in order, depth and capacities within limits. */
NP_CHECKED np_status np_fabric_check(const np_fabric *fabric, np_error *err);

/* Links are numbered ports first, then switches' uplinks. A directed link is one direction of a
 * link, numbered 2 * link + direction. */
static inline uint32_t np_fabric_port(const np_fabric *fabric, uint32_t host, uint32_t rail)
{
    return host * fabric->rail_count + rail;
}

static inline uint32_t np_fabric_uplink(const np_fabric *fabric, uint32_t switch_index)
{
    return fabric->host_count * fabric->rail_count + switch_index;
}

static inline uint32_t np_fabric_link_count(const np_fabric *fabric)
{
    return np_fabric_uplink(fabric, fabric->switch_count);
}

static inline np_link *np_fabric_link(const np_fabric *fabric, uint32_t link)
{
    uint32_t port_count = np_fabric_uplink(fabric, 0);
    return link < port_count ? &fabric->ports[link] : &fabric->switches[link - port_count].uplink;
}

static inline double np_fabric_directed_link_gbit(const np_fabric *fabric, uint32_t directed_link)
{
    return np_fabric_link(fabric, directed_link / 2)->gbit[directed_link % 2];
}

/* The directed links from one port to another, in no set order. Returns how many; 0 if there is no
 * way. */
uint32_t np_fabric_path(const np_fabric *fabric, uint32_t from_port, uint32_t to_port,
                        uint32_t directed_links[NP_MAX_PATH]);

/* Whether a port is somewhere below a switch. */
bool np_fabric_below(const np_fabric *fabric, uint32_t port, uint32_t switch_index);

/* Each switch's level: 1 directly above hosts, and one more than its highest child otherwise.
 * Free with g_free. */
uint32_t *np_fabric_levels(const np_fabric *fabric);

/* All hosts in depth-first order of rail 0, the largest group first, then the unattached: what a
 * topology-aware scheduler hands out, and what pictures are ordered by. Free with g_free. */
uint32_t *np_fabric_sorted_hosts(const np_fabric *fabric);
