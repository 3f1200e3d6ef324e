/* libnetplace: measure a cluster, place jobs on it, hold their hosts and mend them, from C.
 *
 * Options are a JSON object of the command line's flags, such as {"nodes": 16, "effort": "fast"};
 * NULL is none. They are trusted like flags, and may name files and commands. Outputs are set only
 * on success, unless a call says otherwise. Nothing here prints or exits. Functions that free
 * accept NULL. */
#ifndef NETPLACE_NETPLACE_H
#define NETPLACE_NETPLACE_H

#include <netplace/status.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

const char *np_version(void);

/* For all text that this library hands over. */
void np_text_free(char *text);

/* A connection to a store. One thread uses it at a time; any number may be open at once. */
typedef struct np_session np_session;

/* A snapshot, ready to place on. It never changes, does not depend on its session, and any number
 * of threads may use it at once. */
typedef struct np_map np_map;

/* A job's hosts in rank order. It depends on no session or map, and concurrent readers are safe. */
typedef struct np_ranking np_ranking;

/* Sessions */

/* `db` and `cluster` are --db and --cluster, and each may be NULL. With no cluster, each call
 * chooses one as a new command would. */
NP_CHECKED np_status np_session_open(const char *db, const char *cluster, np_session **out,
                                     np_error *err);
void np_session_close(np_session *session);

/* From now on, calls tell `on_step` how far their stage has come (0 to 1, or NaN), and `on_note`
 * each line that a user should read. Either may be NULL. They may run on another thread, and
 * of this session's functions may call only np_session_cancel. */
void np_session_observe(np_session *session,
                        void (*on_step)(void *user, const char *stage, double fraction),
                        void (*on_note)(void *user, const char *line), void *user);

/* Safe from any thread, and from a signal handler. The call that is running, or else the next one,
 * ends early if it can: a measurement with NP_EINTERRUPTED, a search with the best so far. */
void np_session_cancel(np_session *session);

/* Any operation of the HTTP API, by the name that docs/api.md gives it, such as "diff" or
 * "host list". `operands` ends with NULL, and may be NULL: an id or a name where the operation
 * works on one, or the files of an import. `result` may be NULL. */
NP_CHECKED np_status np_session_call(np_session *session, const char *operation,
                                     const char *const *operands, const char *options,
                                     char **result, np_error *err);

/* Each does what the command of its name does, and gives what that prints with --format json, or
 * for an export the chosen format. `paths` ends with NULL. `result` may be NULL. */
NP_CHECKED np_status np_session_import(np_session *session, const char *const *paths,
                                       const char *options, char **result, np_error *err);
NP_CHECKED np_status np_session_probe(np_session *session, const char *options, char **result,
                                      np_error *err);
NP_CHECKED np_status np_session_verify(np_session *session, const char *options, char **result,
                                       np_error *err);
NP_CHECKED np_status np_session_export(np_session *session, const char *options, char **result,
                                       np_error *err);
NP_CHECKED np_status np_session_diagnose(np_session *session, const char *options, char **result,
                                         np_error *err);

/* The same, but `result` is set whenever the check ran, so with NP_EDEGRADED too. */
NP_CHECKED np_status np_session_check(np_session *session, const char *options, char **result,
                                      np_error *err);

/* Placing around other jobs. Reservations are those of the command line and the service. */

/* As netplace place: {"probe": true} measures first, and {"reserve": true} holds all of the hosts
 * or none. NP_ENOFIT names the constraint that blocks the job. NP_ECONFLICT is a quota that is used
 * up, or an idempotency key whose hold has ended; the error's `reason` says which. */
NP_CHECKED np_status np_session_place(np_session *session, const char *options, np_ranking **out,
                                      np_error *err);

/* As netplace repair. `id` is a recorded placement, whose hold passes to the result; or 0, for a
 * job that the options give as "order_list". */
NP_CHECKED np_status np_session_repair(np_session *session, int64_t id, const char *options,
                                       np_ranking **out, np_error *err);

/* Holds on from now, for "ttl" or else as long as first asked. NP_ECONFLICT if the hold has ended,
 * so that others may have the hosts. */
NP_CHECKED np_status np_session_renew(np_session *session, int64_t id, const char *options,
                                      np_error *err);
NP_CHECKED np_status np_session_release(np_session *session, int64_t id, np_error *err);

/* What netplace reservation list --format json prints. */
NP_CHECKED np_status np_session_reservations(np_session *session, char **result, np_error *err);

/* Maps */

/* The cluster's newest snapshot. */
NP_CHECKED np_status np_session_load(np_session *session, np_map **out, np_error *err);
void np_map_free(np_map *map);

size_t np_map_host_count(const np_map *map);

/* Borrowed until the map is freed; NULL past the last host. */
const char *np_map_host_name(const np_map *map, size_t host);

/* What a lone pair gets, and its round trip. NaN where unknown, unreachable or out of range. */
double np_map_bandwidth_gbit(const np_map *map, size_t from, size_t to);
double np_map_latency_us(const np_map *map, size_t from, size_t to);

/* For a caller that keeps its own books: it reads no store and knows of no reservation, so give
 * the free hosts as "hosts". Takes the other options of netplace place that describe a job. */
NP_CHECKED np_status np_map_place(const np_map *map, const char *options, np_ranking **out,
                                  np_error *err);

/* Rankings */

void np_ranking_free(np_ranking *ranking);

/* Of its record in the store; 0 if it has none. */
int64_t np_ranking_id(const np_ranking *ranking);

size_t np_ranking_host_count(const np_ranking *ranking);
size_t np_ranking_ranks_per_host(const np_ranking *ranking);

/* Borrowed until the ranking is freed; NULL past the last position. */
const char *np_ranking_host_name(const np_ranking *ranking, size_t position);

/* The predicted time of one step's communication; NaN on a torus, which has none. */
double np_ranking_step_seconds(const np_ranking *ranking);

/* What the command prints with --format json. */
char *np_ranking_json(const np_ranking *ranking);

/* What it prints otherwise: a hostfile, unless the options are such as {"format": "torchrun"}. */
NP_CHECKED np_status np_ranking_launch_file(const np_ranking *ranking, const char *options,
                                            char **result, np_error *err);

#ifdef __cplusplus
}
#endif

#endif
