#include "ops/probe/replay.h"

#include "base/text.h"
#include "base/units.h"
#include "matrix/formats/import.h"
#include "matrix/formats/recording.h"
#include "prober/plan/survey.h"

static np_status read_snapshot(const char *path, np_snapshot **out, np_error *err)
{

    g_autoptr(np_importer) importer = NULL;
    g_autofree char *text = NULL;
    NP_TRY(np_text_read(path, NULL, NP_MAX_INPUT_BYTES, &text, err));
    NP_TRY(np_importer_new(NULL, np_date_now(), &importer, err));
    NP_TRY(np_importer_read(importer, path, text, false, err));
    return np_importer_finish(importer, out, err);
}

np_status np_op_replay(np_context *context, const char *path, np_snapshot **out, np_error *err)
{
    if (context->snapshot_id != 0)
        return np_error_set(err, NP_EINVAL,
                            "a replay makes a new snapshot, so leave out --snapshot");
    g_autoptr(np_snapshot) recording = NULL;
    g_autoptr(np_snapshot) snapshot = NULL;
    np_run *run = NULL;
    NP_TRY(read_snapshot(path, &recording, err));
    if (np_recording_of(recording, &snapshot, &run, err) != NP_OK ||
        np_survey_replay(run, snapshot, err) != NP_OK)
        return np_error_prefix(err, "%s", path);
    NP_TRY(np_context_save(context, snapshot, err));
    *out = g_steal_pointer(&snapshot);
    return NP_OK;
}
