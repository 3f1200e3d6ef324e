/* What Megatron-LM exchanges in a step of a model, with balanced experts and stages, and with no
 * recomputation. */
#include "base/text.h"
#include "placer/job/model.h"
#include "placer/job/sizes.h"
#include <math.h>

#define ELEMENT_BYTES 2 /* activations and weights are bf16 or fp16 */

np_status np_job_read_model(const char *path, const char *encoding, char **out, np_error *err)
{
    g_autofree char *file = g_file_test(path, G_FILE_TEST_IS_DIR)
                                ? g_build_filename(path, "config.json", NULL)
                                : g_strdup(path);
    return np_text_read(file, encoding, NP_MAX_JOB_FILE_BYTES, out, err);
}

static np_status load_model(const np_options *options, const char *encoding, np_model *model,
                            np_error *err)
{
    const char *path = np_options_text(options, "model");
    if (path == NULL) {
        np_status status = np_model_parse(np_options_text(options, "model-json"), model, err);
        return status != NP_OK ? np_error_prefix(err, "--model-json") : NP_OK;
    }
    if (np_options_given(options, "model-json"))
        return np_error_set(err, NP_EINVAL, "give --model or --model-json, not both");
    g_autofree char *text = NULL;
    NP_TRY(np_job_read_model(path, encoding, &text, err));
    return np_model_parse(text, model, err) != NP_OK ? np_error_prefix(err, "%s", path) : NP_OK;
}

static np_status check_divides(const char *degree, double size, double count, const char *what,
                               np_error *err)
{
    if (fmod(count, size) != 0)
        return np_error_set(err, NP_EINVAL, "%s is %.0f, which does not divide %s, %.0f", degree,
                            size, what, count);
    return NP_OK;
}

static np_status check_fit(const np_job *job, const np_options *options, const np_model *model,
                           np_error *err)
{
    double ep = np_grid_size(&job->expert, NP_AXIS_EXPERT);
    double chunks = (double)np_grid_size(&job->dense, NP_AXIS_PIPELINE) * job->virtual_stages;
    if (!np_options_given(options, "global-batch") || !np_options_given(options, "seq-length"))
        return np_error_set(err, NP_EINVAL, "a model needs --global-batch and --seq-length");
    if (ep > 1 && model->expert_layers == 0)
        return np_error_set(err, NP_EINVAL, "--ep is %.0f, but the model has no experts", ep);
    /* The embedding and the loss may each have a chunk to themselves. */
    if (chunks > model->layers + 2)
        return np_error_set(err, NP_EINVAL,
                            "--pp x --virtual-stages is %.0f, but the model has %.0f layers",
                            chunks, model->layers);
    NP_TRY(check_divides("--ep", ep, model->experts, "the model's experts", err));
    NP_TRY(check_divides("--tp", np_grid_size(&job->dense, NP_AXIS_TENSOR), model->heads,
                         "the model's attention heads", err));
    return check_divides("--micro-batch x the data-parallel degree",
                         np_options_number(options, "micro-batch") *
                             np_grid_size(&job->dense, NP_AXIS_DATA),
                         np_options_number(options, "global-batch"), "--global-batch", err);
}

static void size_activations(const np_job *job, const np_options *options, const np_model *model,
                             np_job_sizes *sizes)
{
    double tp = np_grid_size(&job->dense, NP_AXIS_TENSOR);
    double cp = np_grid_size(&job->dense, NP_AXIS_CONTEXT);
    double pp = np_grid_size(&job->dense, NP_AXIS_PIPELINE);
    double batch = np_options_number(options, "micro-batch");
    double passes = np_options_number(options, "global-batch") /
                    (batch * np_grid_size(&job->dense, NP_AXIS_DATA));
    double activation =
        batch * np_options_number(options, "seq-length") * model->hidden * ELEMENT_BYTES / cp;
    double layers = passes * model->layers / pp;
    double expert_layers = passes * model->expert_layers / pp;
    double routed = model->experts_per_token * activation / tp;
    /* Megatron-LM trains experts under tensor parallelism only with sequence parallelism. */
    bool sharded = np_options_flag(options, "sequence-parallel") || model->expert_layers > 0;
    double crossings = passes * job->virtual_stages;

    sizes->tensor = (np_exchange){4 * layers * activation, 4 * layers};
    sizes->expert_tensor = (np_exchange){
        2 * expert_layers * routed * np_grid_size(&job->expert, NP_AXIS_TENSOR), 2 * expert_layers};
    sizes->context = (np_exchange){6 * layers * (cp - 1) * activation * model->key_value_width /
                                       model->hidden / tp,
                                   2 * layers * (cp - 1)};
    sizes->pipeline = (np_exchange){crossings * activation / (sharded ? tp : 1), crossings};
    sizes->alltoall = (np_exchange){4 * expert_layers * routed, 4 * expert_layers};
}

static void size_gradients(const np_job *job, const np_options *options, const np_model *model,
                           np_job_sizes *sizes)
{
    double tp = np_grid_size(&job->dense, NP_AXIS_TENSOR);
    double pp = np_grid_size(&job->dense, NP_AXIS_PIPELINE);
    double etp = np_grid_size(&job->expert, NP_AXIS_TENSOR);
    double ep = np_grid_size(&job->expert, NP_AXIS_EXPERT);
    double each = np_options_flag(options, "bf16-gradients") ? ELEMENT_BYTES : 4;
    /* A reduce-scatter of gradients and an all-gather of weights are half an all-reduce each. */
    if (np_options_flag(options, "distributed-optimizer"))
        each = (each + ELEMENT_BYTES) / 2;
    double dense = each * model->dense_parameters / (tp * pp);
    double experts = each * model->expert_parameters / (etp * ep * pp);
    bool same_groups = ep == 1 && etp == tp;
    sizes->gradients = (np_exchange){same_groups ? dense + experts : dense, 1};
    sizes->expert_gradients = (np_exchange){same_groups ? 0 : experts, 1};
}

np_status np_job_size_model(const np_job *job, const np_options *options, const char *encoding,
                            np_job_sizes *sizes, np_error *err)
{
    np_model model = {0};
    NP_TRY(load_model(options, encoding, &model, err));
    NP_TRY(check_fit(job, options, &model, err));
    size_activations(job, options, &model, sizes);
    size_gradients(job, options, &model, sizes);
    return NP_OK;
}
