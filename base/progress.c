#include "base/progress.h"

#include "base/units.h"
#include <math.h>
#include <stdarg.h>

void np_progress_step(np_progress *progress, const char *stage, double fraction)
{
    if (progress != NULL && progress->step != NULL)
        progress->step(progress->self, stage, fraction);
}

void np_progress_note(np_progress *progress, const char *format, ...)
{
    if (progress == NULL || progress->note == NULL)
        return;
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *line = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    progress->note(progress->self, line);
}

bool np_progress_cancelled(const np_progress *progress)
{
    return progress != NULL && progress->cancelled;
}

np_status np_pause(double seconds, const np_progress *progress, np_error *err)
{
    for (double end = np_clock() + seconds; !np_progress_cancelled(progress);) {
        double left = end - np_clock();
        if (left <= 0)
            return NP_OK;
        g_usleep((gulong)(fmin(left, NP_CANCEL_CHECK_S) * G_USEC_PER_SEC));
    }
    return np_error_set(err, NP_EINTERRUPTED, "interrupted");
}
