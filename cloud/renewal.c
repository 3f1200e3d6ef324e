#include "cloud/renewal.h"

#include "base/http.h"
#include "base/units.h"
#include <math.h>

struct np_renewal {
    np_cloud *cloud;
    char *lease;
    double hold_s;
    _Atomic int64_t deadline;
    atomic_bool wanted;
    np_progress stop;
    GThread *thread;
};

int64_t np_deadline_after(double hold_s)
{
    return (int64_t)ceil(np_instant_now() + hold_s);
}

static np_status renew(np_renewal *renewal, int64_t deadline, np_error *err)
{
    g_autoptr(GPtrArray) listed = NULL;
    if (np_cloud_has_tags(renewal->cloud)) {
        NP_TRY(np_cloud_list(renewal->cloud, &(np_cloud_query){.lease = renewal->lease}, &listed,
                             err));
        g_autoptr(GPtrArray) behind = np_instances_live(listed);
        for (guint i = behind->len; i-- > 0;) {
            const np_instance *instance = behind->pdata[i];
            if (instance->keep == NP_KEPT || instance->deadline >= deadline)
                g_ptr_array_remove_index_fast(behind, i);
        }
        NP_TRY(np_cloud_extend(renewal->cloud, behind, deadline, err));
    }
    renewal->deadline = deadline;
    return NP_OK;
}

static bool due(const np_renewal *renewal)
{
    return (double)renewal->deadline - np_instant_now() < renewal->hold_s / 2;
}

static void *keep_renewing(void *self)
{
    np_renewal *renewal = self;
    np_error err;
    bool warned = false;
    while (np_pause(fmin(renewal->hold_s / 16, 5), &renewal->stop, &err) == NP_OK) {
        bool later = due(renewal);
        if (!atomic_exchange(&renewal->wanted, false) && !later)
            continue;
        int64_t deadline = later ? np_deadline_after(renewal->hold_s) : renewal->deadline;
        if (renew(renewal, deadline, &err) != NP_OK && !warned) {
            np_progress_note(renewal->cloud->progress, "cannot move the deadline on: %s",
                             err.message);
            warned = true;
        }
    }
    return NULL;
}

np_status np_renewal_start(const np_cloud *like, const char *lease, int64_t deadline, double hold_s,
                           np_renewal **out, np_error *err)
{
    np_renewal *renewal = g_new0(np_renewal, 1);
    renewal->lease = g_strdup(lease);
    renewal->hold_s = hold_s;
    renewal->deadline = deadline;
    np_status status = np_cloud_open(like->options, like->progress, &renewal->cloud, err);
    if (status == NP_OK && due(renewal))
        status = renew(renewal, np_deadline_after(hold_s), err);
    if (status != NP_OK) {
        np_renewal_stop(renewal);
        return status;
    }
    renewal->thread = g_thread_new("renewal", keep_renewing, renewal);
    *out = renewal;
    return NP_OK;
}

int64_t np_renewal_deadline(const np_renewal *renewal)
{
    return renewal->deadline;
}

void np_renewal_cover(np_renewal *renewal, const GPtrArray *instances)
{
    for (guint i = 0; i < instances->len; i++)
        if (((const np_instance *)instances->pdata[i])->deadline < renewal->deadline)
            renewal->wanted = true;
}

int64_t np_renewal_stop(np_renewal *renewal)
{
    renewal->stop.cancelled = true;
    if (renewal->thread != NULL)
        g_thread_join(renewal->thread);
    int64_t deadline = renewal->deadline;
    np_cloud_close(renewal->cloud);
    g_free(renewal->lease);
    g_free(renewal);
    return deadline;
}
