/* What commands do in place of opening a store, when np_call_server names a server. */
#pragma once

#include "cli/api.h"
#include "ops/place/records.h"

/* These give the record of a new placement. */
NP_CHECKED np_status np_remote_place(const np_call *call, cJSON **out, np_error *err);
NP_CHECKED np_status np_remote_repair(const np_call *call, cJSON **out, np_error *err);

/* Such a record's hosts, in the snapshot that it was made on. */
NP_CHECKED np_status np_remote_ranks(const np_call *call, const cJSON *record, np_ranks *out,
                                     np_error *err);

NP_CHECKED np_status np_remote_diagnose(const np_call *call, np_error *err);
NP_CHECKED np_status np_remote_export(const np_call *call, np_error *err);

/* The chosen snapshot, and its cluster's name, which is freed with g_free. */
NP_CHECKED np_status np_remote_snapshot(const np_call *call, np_snapshot **out, char **cluster,
                                        np_error *err);

/* These give what the operation would. Ctrl-C cancels the server's probe. */
NP_CHECKED np_status np_remote_probe(const np_call *call, cJSON **out, np_error *err);
NP_CHECKED np_status np_remote_diff(const np_call *call, int64_t before, int64_t after, cJSON **out,
                                    np_error *err);
NP_CHECKED np_status np_remote_import(const np_call *call, cJSON **out, np_error *err);
NP_CHECKED np_status np_remote_history(const np_call *call, cJSON **out, np_error *err);
NP_CHECKED np_status np_remote_report(const np_call *call, GString *page, np_error *err);
