/* What the parts of an acceptance test share. */
#pragma once

#include "ops/accept/request.h"
#include "prober/accept/load_test.h"

/* The gravest last. A remark is a difference that breaks no promise. */
typedef enum { NP_PASS, NP_REMARK, NP_UNKNOWN, NP_FAIL } np_grade;

extern const char *const np_grade_names[];

typedef struct {
    np_grade grade;
    uint32_t host, rail; /* NP_NONE where it is not one host's or one rail's */
    char *text;
    char *reproduce; /* shell commands of stock tools; may be NULL */
} np_shortcoming;

typedef struct {
    const char *name;
    np_grade grade;
    bool required; /* nothing passes while it is unknown */
    char *text;
    double gbit, promised_gbit; /* NaN where there is none */
    GArray *faults;             /* np_shortcoming */
} np_criterion;

/* What agents read off their hosts at one time. */
typedef struct np_inspection np_inspection;

typedef struct {
    const np_accept_request *request;
    np_snapshot *snapshot; /* the probe's; hosts to hand back lose their health in it */
    const char *engine, *transport;
    double line_gbit;                     /* NaN if nothing was promised or stated */
    double payload_share;                 /* of that, which headers leave */
    np_load_test *test;                   /* whose engine is gone by the all-reduce */
    np_inspection *before, *after, *last; /* the first loads, and then a second one */
    np_inspection *heated;                /* under the last load of the GPUs */
    bool *returned;                       /* for each host */
    GPtrArray *criteria;                  /* np_criterion */
    double bisection_gbit, oversubscription;
} np_acceptance;

/* answer.c */

void np_criterion_free(np_criterion *criterion);

/* It starts as a pass. */
np_criterion *np_criterion_add(np_acceptance *self, const char *name, bool required);
void np_criterion_say(np_criterion *criterion, np_grade grade, const char *format, ...)
    G_GNUC_PRINTF(3, 4);

/* Takes the texts over. The criterion gets at least its grade, and a failure returns its host. */
void np_criterion_fault(np_acceptance *self, np_criterion *criterion, np_shortcoming fault,
                        np_health health);

cJSON *np_acceptance_to_json(const np_acceptance *self);

/* network.c */

/* Unknown too where no rate was promised. */
np_grade np_grade_of_rate(const np_acceptance *self, np_rate_verdict verdict);

/* The end of a sentence, from its semicolon; empty for a rate that can be judged. */
const char *np_why_unknown(const np_acceptance *self, const np_rate_result *result);
np_criterion *np_criterion_of_rate(np_acceptance *self, const char *name,
                                   const np_rate_result *result);

/* If it has failed, makes its own text a fault of no single host. `routes` may be NULL. */
void np_criterion_fails_by(np_acceptance *self, np_criterion *criterion, const GArray *routes);

void np_judge_ports(np_acceptance *self);
void np_judge_soak(np_acceptance *self, const np_rate_result *soak);
void np_judge_shared_links(np_acceptance *self, const np_rate_result *bisection);

/* reproduce.c: the routes at once, by iperf3 or perftest. Free with g_free. */
char *np_reproduce_routes(const np_acceptance *self, const GArray *routes);

/* The device of a port, as a word that is safe in a shell. Free with g_free. */
char *np_port_word(const np_acceptance *self, uint32_t port);

/* "ssh HOST 'COMMAND'". Free with g_free. */
char *np_reproduce_on(const np_acceptance *self, uint32_t host, const char *format, ...)
    G_GNUC_PRINTF(3, 4);

/* all_reduce.c: `engine` is the probe's, or NULL to start one that sends from GPUs as a job does.
 */
NP_CHECKED np_status np_judge_all_reduce(np_acceptance *self, np_engine *engine,
                                         const GArray *hosts, const np_rate_result *ring,
                                         np_error *err);

/* inspection.c */

NP_CHECKED np_status np_inspect(np_engine *engine, const np_snapshot *hosts, np_inspection **out,
                                np_error *err);
np_inspection *np_inspection_new(np_run *run, const np_snapshot *hosts);
void np_inspection_free(np_inspection *inspection);

/* NaN if there is none. A NULL device is the host itself, and "a+b" gives the sum of two. */
double np_inspected(const np_inspection *inspection, uint32_t host, const char *device,
                    const char *name);

double np_gpu_reading(const np_inspection *inspection, uint32_t host, uint32_t gpu,
                      const char *name);

/* NULL where it is unknown. */
const char *np_port_device(const np_acceptance *self, uint32_t port);
double np_rail_reading(const np_acceptance *self, const np_inspection *inspection, uint32_t port,
                       const char *name);

/* The upper median of those that are not NaN, so that of two the broken one sets no standard. It
 * reorders them. */
double np_usual_value(double *values, size_t count);

/* How much a counter of a rail grew from one inspection to another. */
double np_rail_growth(const np_acceptance *self, const np_inspection *from, const np_inspection *to,
                      uint32_t port, const char *name);

/* hosts.c */

void np_judge_hosts(np_acceptance *self);

/* gpus.c */

bool np_has_gpus(const np_snapshot *hosts);
void np_judge_gpus(np_acceptance *self);

/* compute.c: loads the GPUs, judges how they compute, and sets `heated`. It comes before the above,
 * and after the engine's last round. */
NP_CHECKED np_status np_judge_compute(np_acceptance *self, np_engine *engine, np_error *err);
