#include "ops/place/shape.h"

#include <math.h>

typedef struct {
    const char *shape;
    bool scatter;
} shape_settings;

const np_option_group np_shape_options = {
    "On a torus",
    (const np_option[]){
        {"shape", NP_OPTION_TEXT, "AxBxC", NULL,
         "the job's nodes, counted along A first; by default its parallel degrees",
         NP_INTO(shape_settings, shape)},
        {"scatter", NP_OPTION_FLAG, NULL, NULL,
         "if no fold fits, take any connected nodes, however much that slows the job",
         NP_INTO(shape_settings, scatter)},
        {NULL},
    },
};

np_status np_torus_request_read(const np_options *options, const np_wait_request *wait,
                                np_torus_request *torus, np_error *err)
{
    shape_settings settings;
    np_options_bind(options, &np_shape_options, &settings);
    *torus = (np_torus_request){
        .scatter = settings.scatter,
        .wait_s = wait->wait_s,
        .duration_s = wait->job_s,
        .compute_share = wait->compute_share,
    };
    if (isnan(torus->wait_s) != isnan(torus->duration_s))
        return np_error_set(err, NP_EINVAL, "--expected-wait and --job-length go together");
    if (torus->compute_share >= 1)
        return np_error_set(err, NP_EINVAL, "--compute-share must be below 1, such as 0.7");
    if (settings.shape != NULL && np_torus_shape_parse(settings.shape, torus->shape, err) != NP_OK)
        return np_error_prefix(err, "--shape");
    return NP_OK;
}

/* No layout depends on sizes, and every axis of a torus job crosses the network. */
static void relax(np_job_spec *spec, const np_torus_request *torus)
{
    if (torus->shape[0] != 0 && spec->hosts == 0)
        spec->hosts = np_torus_volume(torus->shape);
    spec->stated[NP_AXIS_DATA].given |= spec->model.layers == 0;
    spec->split_tensor_groups = true;
}

np_status np_job_fit_fabric(const np_fabric *fabric, const np_torus_request *torus,
                            np_job_spec *spec, np_error *err)
{
    if (fabric != NULL && fabric->kind == NP_FABRIC_TORUS)
        relax(spec, torus);
    else if (torus->shape[0] != 0 || torus->scatter)
        return np_error_set(err, NP_EINVAL,
                            "--shape and --scatter are for a torus, and this cluster is none");
    return NP_OK;
}
