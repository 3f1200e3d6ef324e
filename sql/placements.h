/* The record of each placement, and the hosts that reserved ones hold. Times are by np_store_now.
 * Where a cluster or a tenant narrows a search, NULL stands for all of them. */
#pragma once

#include "sql/store.h"

typedef enum {
    NP_RECORD_ADVICE, /* it never held its hosts */
    NP_RECORD_HELD,
    NP_RECORD_RELEASED,
    NP_RECORD_EXPIRED,
    NP_RECORD_REPLACED,
} np_record_state;

/* Indexed by np_record_state; ends with NULL. */
extern const char *const np_record_state_names[];

/* What a job sends over a switch's uplink. The switch is named by a host below it and the steps up
 * from there, which still finds it after a new probe has renumbered the switches. */
typedef struct {
    uint32_t position, rail, steps;
    double up_gbit, down_gbit;
} np_uplink_load;

/* Owns its members. Arrays that a query leaves out are empty, and other members NULL. */
typedef struct {
    int64_t id, snapshot, created;
    int64_t expires;  /* when the hold ends or ended */
    int64_t replaces; /* the record that it mends, or 0 */
    char *cluster, *tenant;
    char *key; /* the idempotency key; never read back */
    np_record_state state;
    np_pairs tags;
    GPtrArray *hosts; /* names, in rank order, and then the spares */
    uint32_t spare_count;
    GPtrArray *identities; /* of the same hosts, each NULL where unknown; empty if all are */
    GArray *traffic;       /* np_uplink_load */
    cJSON *options;        /* what was asked, as a request would spell it */
    cJSON *answer;         /* what was answered, kept to be given again */
    char *printed_answer;  /* set by np_store_add_record */
} np_record;

np_record *np_record_new(void);
void np_record_free(np_record *record);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(np_record, np_record_free)

static inline uint32_t np_record_host_count(const np_record *record)
{
    return record->hosts->len - record->spare_count;
}

/* Runs `work` in a transaction, while no other process changes a hold, once the holds that have
 * ended are freed. Commits if it succeeds. Every renewal waits for it, so it must be brief. */
NP_CHECKED np_status np_store_with_holds(np_store *store,
                                         np_status (*work)(void *self, np_error *err), void *self,
                                         np_error *err);

/* Sets the id. One that holds hosts is added inside np_store_with_holds, and ends the hold that it
 * replaces. NP_ECONFLICT if a host or the key is taken. */
NP_CHECKED np_status np_store_add_record(np_store *store, np_record *record, np_error *err);

/* Each np_record that holds hosts, in any cluster, oldest first, with identities and traffic. */
NP_CHECKED np_status np_store_holders(np_store *store, GPtrArray **out, np_error *err);

/* How many hosts are held, in all clusters, apart from those of the record `except`. */
NP_CHECKED np_status np_store_count_held(np_store *store, const char *tenant, int64_t except,
                                         int64_t *out, np_error *err);

/* 0 if no record has the key. */
NP_CHECKED np_status np_store_find_key(np_store *store, const char *cluster, const char *tenant,
                                       const char *key, int64_t *id, np_error *err);

/* The record that has the hold of `replaced` now, after any number of repairs; 0 if none has. */
NP_CHECKED np_status np_store_find_successor(np_store *store, int64_t replaced, int64_t *id,
                                             np_error *err);

/* With its tags, options and answer. NP_ENOTFOUND also where it is another tenant's. */
NP_CHECKED np_status np_store_record(np_store *store, const char *tenant, int64_t id,
                                     np_record **out, np_error *err);

typedef struct {
    const char *cluster, *tenant;    /* only held ones can be listed without a cluster */
    const char *tag_key, *tag_value; /* NULL for any */
    bool only_held;
    int64_t before; /* only lower ids; 0 for all */
    uint32_t limit;
} np_record_query;

/* np_record elements with their tags, newest first. */
NP_CHECKED np_status np_store_records(np_store *store, const np_record_query *query,
                                      GPtrArray **out, np_error *err);

/* These two run inside np_store_with_holds, on a record that holds hosts, and update it. */
NP_CHECKED np_status np_store_renew(np_store *store, np_record *record, int64_t ttl_s,
                                    np_error *err);
NP_CHECKED np_status np_store_release(np_store *store, np_record *record, np_error *err);

/* Forgets a batch of the records that have held nothing for `age_s`. */
NP_CHECKED np_status np_store_forget_records(np_store *store, int64_t age_s, np_error *err);
