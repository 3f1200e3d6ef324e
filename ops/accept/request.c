#include "ops/accept/request.h"

#define MOST_SHORTFALL_PERCENT 45 /* so that twice as much still leaves a ring something */

const np_option_group np_accept_options = {
    "The promise",
    (const np_option[]){
        {"hosts", NP_OPTION_TEXT, "FILE|LIST", NULL,
         "the hosts to test; by default the Slurm allocation", .local = true},
        {"nic-rate", NP_OPTION_RATE, "RATE", NULL,
         "the line rate of each NIC; by default what most of them state",
         NP_INTO(np_accept_request, nic_gbit)},
        {"oversubscription", NP_OPTION_NUMBER, "N", NULL,
         "hosts can send at most N times what their uplinks carry; 1 is non-blocking",
         NP_INTO(np_accept_request, oversubscription)},
        {"nics-per-node", NP_OPTION_COUNT, "N", NULL, "the rails of each host",
         NP_INTO(np_accept_request, nics)},
        {"gpus-per-node", NP_OPTION_COUNT, "N", NULL,
         "the GPUs of each host; by default as many as most have",
         NP_INTO(np_accept_request, gpus)},
        {"gpu", NP_OPTION_TEXT, "NAME", NULL, "a part of their model's name, such as h100",
         NP_INTO(np_accept_request, gpu)},
        {"shortfall", NP_OPTION_NUMBER, "PERCENT", "10",
         "how far below the promise, less headers, a NIC may be",
         NP_INTO(np_accept_request, shortfall_percent)},
        {"soak", NP_OPTION_DURATION, "TIME", NULL,
         "first load every NIC this long, to bring out flaps and outlast burst credits",
         NP_INTO(np_accept_request, soak_s)},
        {"despite-reservations", NP_OPTION_FLAG, NULL, NULL,
         "also load reserved hosts and their links, which slows their jobs", .local = true,
         NP_INTO(np_accept_request, despite_reservations)},
        {0},
    },
};

np_status np_accept_request_read(const np_options *options, np_accept_request *out, np_error *err)
{
    *out = (np_accept_request){.probe = np_probe_request_read(options)};
    np_options_bind(options, &np_accept_options, out);
    if (out->nic_gbit <= 0)
        return np_error_set(err, NP_EINVAL, "--nic-rate must be above 0");
    if (out->oversubscription < 1)
        return np_error_set(err, NP_EINVAL, "--oversubscription is at least 1; give 3 for 3:1");
    if (out->shortfall_percent < 1 || out->shortfall_percent > MOST_SHORTFALL_PERCENT)
        return np_error_set(err, NP_EINVAL, "--shortfall is a percentage from 1 to %d",
                            MOST_SHORTFALL_PERCENT);
    return NP_OK;
}
