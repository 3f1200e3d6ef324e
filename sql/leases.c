#include "sql/leases.h"

#include "sql/parts.h"
#include <math.h>

#define COLUMNS                                                                                    \
    "id, provider, scope, settings, created, state, settled, deadline, round, token, "             \
    "least_count, most_count, count_before, launch_deadline, launched_at, confirmed, timed, "      \
    "expected_count, snapshot, gpus_per_host, spare_seconds, probe_seconds, "                      \
    "given_step_seconds, placed_step_seconds"

const char *const np_lease_state_names[] = {"acquiring", "keeping", "kept", "released", NULL};
const char *const np_fate_names[] = {"job", "spare", "dropped", NULL};

static void leased_clear(void *element)
{
    np_leased *leased = element;
    g_free(leased->id);
    g_free(leased->host);
}

np_lease *np_lease_new(const char *id)
{
    np_lease *lease = g_new0(np_lease, 1);
    lease->id = g_strdup(id);
    lease->given_step_seconds = lease->placed_step_seconds = NAN;
    lease->instances = g_array_new(false, false, sizeof(np_leased));
    g_array_set_clear_func(lease->instances, leased_clear);
    return lease;
}

void np_lease_free(np_lease *lease)
{
    if (lease == NULL)
        return;
    g_free(lease->id);
    g_free(lease->provider);
    g_free(lease->scope);
    g_free(lease->settings);
    g_free(lease->token);
    g_array_unref(lease->instances);
    g_free(lease);
}

void np_lease_add(np_lease *lease, const char *id, const char *host, np_fate fate)
{
    np_leased leased = {g_strdup(id), g_strdup(host), fate};
    g_array_append_val(lease->instances, leased);
}

GHashTable *np_lease_ids(const np_lease *lease, bool dropped)
{
    GHashTable *ids = g_hash_table_new(g_str_hash, g_str_equal);
    for (guint i = 0; i < lease->instances->len; i++) {
        const np_leased *leased = &g_array_index(lease->instances, np_leased, i);
        if ((leased->fate == NP_FATE_DROPPED) == dropped)
            g_hash_table_add(ids, leased->id);
    }
    return ids;
}

static np_status insert_instances(np_store *store, const np_lease *lease, np_error *err)
{
    g_autoptr(np_bulk) bulk = NULL;
    NP_TRY(np_bulk_begin(store, "np_lease_instances (lease, ordinal, instance, host, fate)", &bulk,
                         err));
    for (guint i = 0; i < lease->instances->len; i++) {
        const np_leased *leased = &g_array_index(lease->instances, np_leased, i);
        NP_TRY(np_bulk_add(bulk,
                           NP_VALUES(NP_TEXT(lease->id), NP_INT(i), NP_TEXT(leased->id),
                                     NP_TEXT(leased->host), NP_TEXT(np_fate_names[leased->fate])),
                           err));
    }
    return np_bulk_end(bulk, err);
}

np_status np_store_save_lease(np_store *store, const np_lease *lease, np_error *err)
{
    g_auto(np_transaction) transaction = {0};
    NP_TRY(np_db_begin(store, "leases", &transaction, err));
    NP_TRY(np_db_run(store, "DELETE FROM np_lease_instances WHERE lease = $1",
                     NP_VALUES(NP_TEXT(lease->id)), err));
    NP_TRY(np_db_run(store, "DELETE FROM np_leases WHERE id = $1", NP_VALUES(NP_TEXT(lease->id)),
                     err));
    NP_TRY(np_db_run(
        store,
        "INSERT INTO np_leases (" COLUMNS ") VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, "
        "$12, $13, $14, $15, $16, $17, $18, $19, $20, $21, $22, $23, $24)",
        NP_VALUES(NP_TEXT(lease->id), NP_TEXT(lease->provider), NP_TEXT(lease->scope),
                  NP_TEXT(lease->settings), NP_INT(lease->created),
                  NP_TEXT(np_lease_state_names[lease->state]), NP_INT(lease->settled),
                  NP_INT(lease->deadline), NP_INT(lease->round), NP_TEXT(lease->token),
                  NP_INT(lease->least), NP_INT(lease->most), NP_INT(lease->before),
                  NP_INT(lease->launch_deadline), NP_REAL(lease->launched_at),
                  NP_INT(lease->confirmed), NP_INT(lease->timed), NP_INT(lease->expected),
                  NP_ID(lease->snapshot), NP_INT(lease->gpus_per_host),
                  NP_REAL(lease->spare_seconds), NP_REAL(lease->probe_seconds),
                  NP_REAL(lease->given_step_seconds), NP_REAL(lease->placed_step_seconds)),
        err));
    NP_TRY(insert_instances(store, lease, err));
    return np_db_commit(&transaction, err);
}

/* `fallback` is whatever releases nothing. */
static int position_of(const char *const *names, const char *name, int fallback)
{
    int position = np_name_position(names, name);
    return position >= 0 ? position : fallback;
}

static np_lease *read_lease(const np_rows *rows, size_t row)
{
    int column = 0;
    np_lease *lease = np_lease_new(np_rows_text(rows, row, column++));
    lease->provider = g_strdup(np_rows_text(rows, row, column++));
    lease->scope = g_strdup(np_rows_text(rows, row, column++));
    lease->settings = g_strdup(np_rows_text(rows, row, column++));
    lease->created = np_rows_int(rows, row, column++);
    lease->state =
        position_of(np_lease_state_names, np_rows_text(rows, row, column++), NP_LEASE_KEPT);
    lease->settled = np_rows_int(rows, row, column++) != 0;
    lease->deadline = np_rows_int(rows, row, column++);
    lease->round = (uint32_t)np_rows_int(rows, row, column++);
    lease->token = g_strdup(np_rows_text(rows, row, column++));
    lease->least = (uint32_t)np_rows_int(rows, row, column++);
    lease->most = (uint32_t)np_rows_int(rows, row, column++);
    lease->before = (uint32_t)np_rows_int(rows, row, column++);
    lease->launch_deadline = np_rows_int(rows, row, column++);
    lease->launched_at = np_rows_real(rows, row, column++);
    lease->confirmed = np_rows_int(rows, row, column++) != 0;
    lease->timed = np_rows_int(rows, row, column++) != 0;
    lease->expected = (uint32_t)np_rows_int(rows, row, column++);
    lease->snapshot = np_rows_int(rows, row, column++);
    lease->gpus_per_host = (uint32_t)np_rows_int(rows, row, column++);
    lease->spare_seconds = np_rows_real(rows, row, column++);
    lease->probe_seconds = np_rows_real(rows, row, column++);
    lease->given_step_seconds = np_rows_real(rows, row, column++);
    lease->placed_step_seconds = np_rows_real(rows, row, column);
    return lease;
}

static np_status load_instances(np_store *store, np_lease *lease, np_error *err)
{
    g_autoptr(np_rows) rows = NULL;
    NP_TRY(np_db_query(
        store,
        "SELECT instance, host, fate FROM np_lease_instances WHERE lease = $1 ORDER BY ordinal",
        NP_VALUES(NP_TEXT(lease->id)), &rows, err));
    NP_TRY(np_rows_need_text(store, rows, 1, "a lease", err));
    for (size_t row = 0; row < np_rows_count(rows); row++)
        np_lease_add(lease, np_rows_text(rows, row, 0), np_rows_text(rows, row, 1),
                     position_of(np_fate_names, np_rows_text(rows, row, 2), NP_FATE_SPARE));
    return NP_OK;
}

static np_status load(np_store *store, const char *sql, const np_value *values, GPtrArray **out,
                      np_error *err)
{
    g_auto(np_transaction) transaction = {0};
    g_autoptr(np_rows) rows = NULL;
    g_autoptr(GPtrArray) leases = g_ptr_array_new_with_free_func((GDestroyNotify)np_lease_free);
    NP_TRY(np_db_begin(store, NULL, &transaction, err));
    NP_TRY(np_db_query(store, sql, values, &rows, err));
    NP_TRY(np_rows_need_text(store, rows, 4, "a lease", err));
    for (size_t row = 0; row < np_rows_count(rows); row++) {
        g_ptr_array_add(leases, read_lease(rows, row));
        NP_TRY(load_instances(store, leases->pdata[row], err));
    }
    *out = g_steal_pointer(&leases);
    return NP_OK;
}

np_status np_store_load_lease(np_store *store, const char *id, np_lease **out, np_error *err)
{
    g_autoptr(GPtrArray) leases = NULL;
    NP_TRY(load(store, "SELECT " COLUMNS " FROM np_leases WHERE id = $1", NP_VALUES(NP_TEXT(id)),
                &leases, err));
    if (leases->len == 0)
        return np_error_set(err, NP_ENOTFOUND, "%s has no lease %.80s", np_store_name(store), id);
    *out = g_ptr_array_steal_index(leases, 0);
    return NP_OK;
}

np_status np_store_leases(np_store *store, GPtrArray **out, np_error *err)
{
    return load(store,
                "SELECT " COLUMNS " FROM np_leases WHERE state <> 'released' OR settled = 0 "
                "ORDER BY created, launched_at, id",
                NULL, out, err);
}

np_status np_store_lock_lease(np_store *store, const char *id, double wait_s, np_lock **out,
                              np_error *err)
{
    np_status status = np_store_lock(store, id, "lease", wait_s, NULL, out, err);
    if (status == NP_ECONFLICT)
        return np_error_set(err, status, "another netplace is still working on the lease %s", id);
    return status;
}
