#include "ops/place/current.h"

#include "base/hostfile.h"
#include "ops/place/memory.h"

const np_option_group np_current_options = {
    "A job that is placed already",
    (const np_option[]){
        {"order", NP_OPTION_TEXT, "FILE|LIST", NULL,
         "the hostfile of a job that is placed already, in rank order", .local = true},
        {"order-list", NP_OPTION_TEXT, "LIST", NULL,
         "--order as a host list that is never read as a file, for requests"},
        {NULL},
    },
};

bool np_current_given(const np_options *options)
{
    return np_options_given(options, "order") || np_options_given(options, "order-list");
}

np_status np_current_read_order(const np_options *options, np_current *out, np_error *err)
{
    if (!np_current_given(options))
        return np_error_set(err, NP_EINVAL, "give the job's hostfile with --order");
    const char *list = np_options_text(options, "order-list");
    const char *path = list != NULL ? "--order-list" : np_options_text(options, "order");
    g_autoptr(GArray) listed = NULL;
    NP_TRY(list != NULL ? np_hostfile_parse(list, &listed, err)
                        : np_hostfile_read(path, np_options_encoding(options), &listed, err));
    if (np_options_given(options, "nodes") && np_options_count(options, "nodes") != listed->len)
        return np_error_set(err, NP_EINVAL, "%s has %u hosts, but --nodes is %u", path, listed->len,
                            np_options_count(options, "nodes"));
    *out = (np_current){g_new0(char *, listed->len + 1), listed->len, np_options_copy(options)};
    const np_listed_host *hosts = (const np_listed_host *)listed->data;
    bool from_slots = !np_options_given(options, "gpus-per-node");
    for (uint32_t i = 0; i < listed->len; i++) {
        out->names[i] = g_strdup(hosts[i].name);
        if (hosts[i].scattered)
            return np_error_set(err, NP_EINVAL,
                                "%s: %s comes again after other hosts, but a host's ranks follow "
                                "one another",
                                path, hosts[i].name);
        if (from_slots && np_listed_ranks(&hosts[i]) != np_listed_ranks(hosts))
            return np_error_set(err, NP_EINVAL,
                                "%s: %s and %s differ in their slots; give --gpus-per-node", path,
                                hosts[0].name, hosts[i].name);
    }
    NP_TRY(np_options_set_count(out->options, "nodes", listed->len, err));
    if (from_slots && np_listed_ranks(hosts) > 0)
        NP_TRY(np_options_set_count(out->options, "gpus-per-node", np_listed_ranks(hosts), err));
    return list == NULL ? np_job_recall(out->options, out->names, err) : NP_OK;
}

np_status np_current_read(np_context *context, const np_options *options, np_current *out,
                          np_error *err)
{
    NP_TRY(np_current_read_order(options, out, err));
    return np_context_choose(context, (const char *const *)out->names, out->count, err);
}

np_status np_current_request(const np_context *context, const np_current *current,
                             np_job_request **out, np_error *err)
{
    NP_TRY(np_job_request_read(context, current->options, out, err));
    (*out)->running = g_strdupv(current->names);
    (*out)->owns_running = true;
    return NP_OK;
}

np_status np_current_load(np_context *context, const np_options *options, np_current *out,
                          np_error *err)
{
    if (np_current_given(options))
        NP_TRY(np_current_read(context, options, out, err));
    else
        *out = (np_current){.options = np_options_copy(options)};
    NP_TRY(np_current_request(context, out, &out->request, err));
    char **hosts = out->request->hosts;
    if (hosts != NULL)
        NP_TRY(np_context_choose(context, (const char *const *)hosts, g_strv_length(hosts), err));
    NP_TRY(np_place_load(context, options, &out->request->network, err));
    out->network = out->request->network;
    return out->names != NULL ? np_op_price(out->request, &out->priced, err) : NP_OK;
}

void np_current_clear(np_current *current)
{
    np_placed_job_free(current->priced);
    np_job_request_free(current->request);
    g_strfreev(current->names);
    np_options_free(current->options);
    *current = (np_current){0};
}
