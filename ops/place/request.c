#include "ops/place/request.h"

#include "base/hostfile.h"
#include "base/hostlist.h"
#include <math.h>
#include <string.h>

enum { MAX_KEY_BYTES = 255, MAX_TAGS = 64, MAX_TAG_BYTES = 8192, MAX_MIGRATIONS = 16 };

const np_option_group np_place_options_group = {
    "The search",
    (const np_option[]){
        {"hosts", NP_OPTION_TEXT, "FILE|LIST", NULL,
         "the hosts to choose from; by default the Slurm allocation, or else the whole cluster",
         .local = true},
        {"objective", NP_OPTION_CHOICE, "time|sum", "time",
         "minimise a step's time, or the total of bytes times each pair's weight"},
        {"effort", NP_OPTION_CHOICE, "fast|default|thorough", "default", "how hard to search"},
        {"seed", NP_OPTION_COUNT, "N", "1", "the same seed gives the same placement"},
        {"stale-after", NP_OPTION_DURATION, "TIME", "168h", "warn of a snapshot older than this"},
        {0},
    },
};

const np_option_group np_constraint_options = {
    "Constraints (a LEVEL is rack, pod, the number of a switch level, or a label's key)",
    (const np_option[]){
        {"require", NP_OPTION_LIST, "LIST", NULL, "hosts that the job must use",
         NP_INTO(np_job_request, search.constraints.required)},
        {"exclude", NP_OPTION_LIST, "LIST", NULL, "hosts that the job must not use",
         NP_INTO(np_job_request, search.constraints.excluded)},
        {"pin", NP_OPTION_LIST, "RANK=HOST", NULL, "run a rank on a host",
         NP_INTO(np_job_request, search.constraints.pins)},
        {"select", NP_OPTION_LIST, "SELECTOR", NULL,
         "only hosts whose labels match: KEY=VALUE, KEY!=VALUE, KEY or !KEY",
         NP_INTO(np_job_request, search.constraints.selectors)},
        {"pool", NP_OPTION_TEXT, "NAME", NULL, "only hosts with this value of the label pool",
         NP_INTO(np_job_request, search.constraints.pool)},
        {"gpu-model", NP_OPTION_TEXT, "TEXT", NULL, "only hosts whose GPUs' name holds this",
         NP_INTO(np_job_request, search.constraints.gpu_model)},
        {"gpu-memory", NP_OPTION_BYTES, "SIZE", NULL, "only hosts whose GPUs have this much",
         NP_INTO(np_job_request, search.constraints.gpu_memory_bytes)},
        {"within", NP_OPTION_TEXT, "LEVEL", NULL, "stay inside one group of this level",
         NP_INTO(np_job_request, search.constraints.within)},
        {"prefer-within", NP_OPTION_TEXT, "LEVEL", NULL,
         "stay inside one group of this level, if the job fits in one",
         NP_INTO(np_job_request, search.constraints.prefer_within)},
        {"spread", NP_OPTION_TEXT, "LEVEL", NULL,
         "spread whole data-parallel replicas evenly over the groups of this level",
         NP_INTO(np_job_request, search.constraints.spread)},
        {"near", NP_OPTION_TEXT, "HOST", NULL, "use the hosts nearest to this one, such as storage",
         NP_INTO(np_job_request, search.constraints.near)},
        {"tenant", NP_OPTION_TEXT, "NAME", NULL,
         "keep to this tenant's pools and quota; by default the token's, or else \"default\""},
        {"spares", NP_OPTION_COUNT, "N", "0", "also choose this many spare hosts close to the job",
         NP_INTO(np_job_request, search.constraints.spares)},
        {0},
    },
};

const np_option_group np_probe_first_options = {
    "Measuring first",
    (const np_option[]){
        {"probe", NP_OPTION_FLAG, NULL, NULL,
         "probe the hosts first, and confirm the placement's links afterwards", .local = true},
        {0},
    },
};

const np_option_group np_booking_options = {
    "Recording",
    (const np_option[]){
        {"reserve", NP_OPTION_FLAG, NULL, NULL, "hold the hosts, so that no other job gets them",
         NP_INTO(np_job_request, reserve)},
        {"idempotency-key", NP_OPTION_TEXT, "KEY", NULL,
         "asking again with this key gives the first answer, and holds nothing more"},
        {"tag", NP_OPTION_LIST, "KEY=VALUE", NULL, "kept with the placement"},
        {0},
    },
};

const np_option_group np_repair_options = {
    "Repair (--exclude names hosts to replace besides those found faulty)",
    (const np_option[]){
        {"migrations", NP_OPTION_COUNT, "N", "0",
         "also propose up to this many small moves that shorten a step",
         NP_INTO(np_job_request, migrations)},
        {"migrate", NP_OPTION_FLAG, NULL, NULL,
         "make the moves of --migrations in the printed order", NP_INTO(np_job_request, migrate)},
        {0},
    },
};

static np_status read_hosts(const np_options *options, const char *allocation, char ***names,
                            uint32_t **slots, np_error *err)
{
    g_autoptr(GArray) listed = NULL;
    NP_TRY(np_read_listed_hosts(options, allocation, &listed, err));
    *names = listed != NULL ? g_new0(char *, listed->len + 1) : NULL;
    *slots = listed != NULL ? g_new0(uint32_t, listed->len + 1) : NULL;
    for (guint i = 0; listed != NULL && i < listed->len; i++) {
        (*names)[i] = g_strdup(g_array_index(listed, np_listed_host, i).name);
        (*slots)[i] = np_listed_ranks(&g_array_index(listed, np_listed_host, i));
    }
    return NP_OK;
}

static np_status read_search(np_job_request *request, np_error *err)
{
    const np_options *options = request->options;
    request->search = (np_place_request){
        .objective = np_options_choice(options, "objective"),
        .effort = np_options_choice(options, "effort"),
        .seed = np_options_count(options, "seed"),
        .stale_after_s = np_options_number(options, "stale-after"),
    };
    np_options_bind(options, &np_constraint_options, request);
    np_options_bind(options, &np_wait_options, &request->wait);
    np_constraints *constraints = &request->search.constraints;
    constraints->gpu_memory_bytes = fmax(constraints->gpu_memory_bytes, 0); /* NaN if not given */
    NP_TRY(np_job_describe(options, &request->job, err));
    return np_torus_request_read(options, &request->wait, &request->search.torus, err);
}

static np_status read_tenant(const np_context *context, np_job_request *request, np_error *err)
{
    request->tenant = g_strdup(np_options_text(request->options, "tenant"));
    if (request->tenant == NULL)
        return NP_OK;
    if (np_cluster_name_check(request->tenant, err) != NP_OK)
        return np_error_prefix(err, "--tenant");
    if (context->confined && strcmp(request->tenant, context->tenant) != 0)
        return np_error_because(err, NP_EFAILED, NP_REASON_FORBIDDEN,
                                "only an administrator places for another tenant");
    return NP_OK;
}

static np_status read_probe(np_job_request *request, np_error *err)
{
    const np_options *options = request->options;
    if (np_options_flag(options, "probe"))
        return np_probe_listed_hosts(options, &request->probe, err);
    for (const np_option *option = np_probe_options.options; option->name != NULL; option++)
        if (strcmp(option->name, "hosts") != 0 && np_options_typed(options, option->name))
            return np_error_set(err, NP_EINVAL, "--%s needs --probe", option->name);
    return NP_OK;
}

static np_status read_migrations(np_job_request *request, np_error *err)
{
    np_options_bind(request->options, &np_repair_options, request);
    if (request->migrations > MAX_MIGRATIONS || (request->migrate && request->migrations == 0))
        return np_error_set(err, NP_EINVAL, "give --migrations from 1 to %d", MAX_MIGRATIONS);
    return NP_OK;
}

static np_status read_tags(const np_options *options, np_pairs *tags, np_error *err)
{
    size_t bytes = 0;
    for (const char *const *tag = np_options_list(options, "tag"); *tag != NULL; tag++) {
        g_auto(GStrv) parts = g_strsplit(*tag, "=", 2);
        if (parts[0] == NULL || parts[1] == NULL || *parts[0] == '\0')
            return np_error_set(err, NP_EINVAL, "--tag: \"%.80s\" is not KEY=VALUE", *tag);
        bytes += strlen(*tag);
        if (tags->count == MAX_TAGS || bytes > MAX_TAG_BYTES)
            return np_error_set(err, NP_ETOOBIG,
                                "a placement takes at most %d tags, of %d bytes in all", MAX_TAGS,
                                MAX_TAG_BYTES);
        np_pairs_set(tags, parts[0], parts[1]);
    }
    return NP_OK;
}

static np_status read_booking(np_job_request *request, np_error *err)
{
    const np_options *options = request->options;
    request->key = g_strdup(np_options_text(options, "idempotency-key"));
    if (request->key != NULL && (*request->key == '\0' || strlen(request->key) > MAX_KEY_BYTES))
        return np_error_set(err, NP_EINVAL, "an idempotency key has 1 to %d bytes", MAX_KEY_BYTES);
    NP_TRY(read_tags(options, &request->tags, err));
    np_options_bind(options, &np_booking_options, request);
    request->recorded = request->reserve || request->key != NULL || request->tags.count > 0;
    return np_ttl_read(options, &request->ttl_s, err);
}

np_status np_job_request_read(const np_context *context, const np_options *options,
                              np_job_request **out, np_error *err)
{
    g_autoptr(np_job_request) request = g_new0(np_job_request, 1);
    request->options = np_options_copy(options);
    NP_TRY(read_search(request, err));
    NP_TRY(read_tenant(context, request, err));
    NP_TRY(read_hosts(options, context->allocation, &request->hosts, &request->slots, err));
    if (np_options_find(options, "probe") != NULL)
        NP_TRY(read_probe(request, err));
    if (np_options_find(options, "migrations") != NULL)
        NP_TRY(read_migrations(request, err));
    if (np_options_find(options, "reserve") != NULL)
        NP_TRY(read_booking(request, err));
    *out = g_steal_pointer(&request);
    return NP_OK;
}

void np_job_request_free(np_job_request *request)
{
    if (request == NULL)
        return;
    np_options_free(request->options);
    np_described_job_clear(&request->job);
    g_free(request->tenant);
    g_strfreev(request->hosts);
    g_free(request->slots);
    g_clear_pointer(&request->network, np_network_unref);
    np_snapshot_unref(request->probe);
    g_strfreev(request->running);
    g_strfreev(request->spares);
    g_free(request->key);
    np_pairs_clear(&request->tags);
    g_free(request);
}

void np_job_request_offer(np_job_request *request, const char *const *hosts)
{
    g_strfreev(request->hosts);
    g_clear_pointer(&request->slots, g_free);
    request->hosts = g_strdupv((char **)hosts);
}

static char **copy_names(void *const *names, uint32_t count)
{
    char **copy = g_new0(char *, count + 1);
    for (uint32_t i = 0; i < count; i++)
        copy[i] = g_strdup(names[i]);
    return copy;
}

void np_job_request_follow(np_job_request *request, np_place_mode mode, const np_record *record)
{
    g_assert(request->running == NULL);
    uint32_t count = np_record_host_count(record);
    request->mode = mode;
    request->running = copy_names(record->hosts->pdata, count);
    if (record->spare_count > 0)
        request->spares = copy_names(record->hosts->pdata + count, record->spare_count);
}

const char *np_job_request_tenant(const np_context *context, const np_job_request *request)
{
    return request->tenant ?: context->tenant ?: NP_DEFAULT_TENANT;
}

np_status np_job_request_to_json(const np_job_request *request, cJSON **out, np_error *err)
{
    static const np_option_group *const groups[] = {NP_BOOKING_GROUPS, &np_repair_options, NULL};
    g_autoptr(np_options) whole = np_options_copy(request->options);
    NP_TRY(np_options_inline_job(whole, err));
    if (request->job.spec.flows != NULL)
        return np_error_set(err, NP_EINVAL,
                            "a job of --traffic cannot be recorded, since its repair would need "
                            "the file");
    g_autoptr(np_options) kept = np_options_new(groups);
    np_options_inherit(kept, whole);
    np_options_unset(kept, "hosts");
    np_options_unset(kept, "tenant");
    *out = np_options_to_json(kept);
    if (request->hosts != NULL) {
        g_autofree char *list = np_hostlist_compress((const char *const *)request->hosts,
                                                     g_strv_length(request->hosts));
        cJSON_AddStringToObject(*out, "hosts", list);
    }
    return NP_OK;
}
