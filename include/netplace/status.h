/* How every netplace call reports success or failure. */
#ifndef NETPLACE_STATUS_H
#define NETPLACE_STATUS_H

#define NP_CHECKED __attribute__((warn_unused_result))

typedef enum {
    NP_OK,
    NP_EFAILED,      /* the work could not be done */
    NP_EINVAL,       /* bad usage or input */
    NP_ETOOBIG,      /* input past a stated limit */
    NP_ENOTFOUND,    /* no such cluster, snapshot, lease or other stored thing */
    NP_ENOFIT,       /* no placement satisfies the request */
    NP_ECONFLICT,    /* someone else holds what is needed */
    NP_ESTORE,       /* the database failed or cannot be reached */
    NP_ETIMEOUT,     /* a deadline passed */
    NP_EINTERRUPTED, /* the user cancelled */
    NP_EDEGRADED,    /* a check ran and found a degradation */
} np_status;

/* Tells apart failures of one status that call for different responses. */
typedef enum {
    NP_REASON_NONE,
    NP_REASON_NEVER_FITS, /* NP_ENOFIT or NP_ECONFLICT: it would fail with every host free */
    NP_REASON_QUOTA,      /* NP_ECONFLICT: the tenant must release hosts first */
    NP_REASON_HOLD_ENDED, /* NP_ECONFLICT: others may have the job's hosts */
    NP_REASON_REPLACED,   /* NP_ECONFLICT: a repair passed the hold on; the message has its id */
    NP_REASON_RESERVED,   /* NP_ECONFLICT: the traffic would slow a job that holds hosts */
    NP_REASON_LOCKED,     /* NP_ECONFLICT: another command is at work on the cluster */
    NP_REASON_FORBIDDEN,  /* NP_EFAILED: the caller may not act for that tenant */
} np_reason;

/* Owned by the caller, and written only on failure. Its size is fixed for good. */
typedef struct {
    np_status status;
    char message[1020];
    np_reason reason;
} np_error;

#endif
