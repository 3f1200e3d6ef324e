/* What every database must do. */
#include "sql/db.h"
#include "sql/placements.h"
#include "sql/pool.h"
#include "tests/support/racks.h"
#include "tests/support/stores.h"
#include <math.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static const np_method lone = {NP_BANDWIDTH};

static int64_t count(const char *sql)
{
    int64_t number = 0;
    assert_ok(np_db_int(test_store, sql, NULL, &number, &test_error));
    return number;
}

static void save(np_snapshot *snapshot)
{
    assert_ok(np_store_save(test_store, "lab", snapshot, false, &test_error));
}

static np_snapshot *load(int64_t id)
{
    np_snapshot *snapshot = NULL;
    assert_ok(np_store_load(test_store, "lab", id, &snapshot, &test_error));
    return snapshot;
}

static void describe_pairs(GString *out, const np_pairs *pairs)
{
    for (size_t i = 0; i < pairs->count; i++)
        g_string_append_printf(out, " %s=%s", pairs->items[i].key, pairs->items[i].value);
    g_string_append_c(out, ';');
}

#define SAY(...) g_string_append_printf(out, __VA_ARGS__)
#define OR_NULL(text) ((text) != NULL ? (text) : "(null)")

static void describe_host(GString *out, const np_host *host)
{
    SAY("\n%s %s %d %s %d", host->name, OR_NULL(host->identity), host->health,
        OR_NULL(host->health_reason), host->busy);
    describe_pairs(out, &host->aliases);
    describe_pairs(out, &host->labels);
    describe_pairs(out, &host->facts);
    for (const np_nic *nic = host->nics; nic != NULL && nic < host->nics + host->nic_count; nic++)
        SAY(" %s %s %a", OR_NULL(nic->device), OR_NULL(nic->address), nic->line_gbit);
    for (const np_gpu *gpu = host->gpus; gpu != NULL && gpu < host->gpus + host->gpu_count; gpu++)
        SAY(" %s %s %a", OR_NULL(gpu->uuid), OR_NULL(gpu->model), gpu->memory_bytes);
}

static void describe_fabric(GString *out, const np_fabric *fabric)
{
    const np_torus *torus = &fabric->torus;
    SAY("\n%d %u %a %u %a", fabric->kind, fabric->rail_count, fabric->residual, torus->cube,
        torus->link_gbit);
    for (uint32_t i = 0; i < torus->size[0] * torus->size[1] * torus->size[2]; i++)
        SAY(" %u:%u", torus->size[i % 3], torus->host_at[i]);
    for (uint32_t i = 0; i < fabric->switch_count; i++)
        SAY(" %s", fabric->switches[i].name);
    for (uint32_t i = 0; i < np_fabric_link_count(fabric); i++) {
        const np_link *link = np_fabric_link(fabric, i);
        SAY("\n%u %a %a %a %a %d %ld %u", link->parent, link->gbit[0], link->gbit[1],
            link->latency_us, link->confidence, link->origin, (long)link->measured_at,
            link->members);
    }
}

static void describe_series(GString *out, const np_series *series, uint32_t hosts)
{
    const np_method *how = &series->method;
    SAY("\n%d %d %u %u %lu %u %u", how->metric, how->loaded, how->from_rail, how->to_rail,
        (unsigned long)how->message_bytes, how->streams, how->gpus);
    for (uint32_t from = 0; from < hosts; from++) {
        for (guint i = 0; i < series->samples->len; i++) {
            const np_sample *at = &g_array_index(series->samples, np_sample, i);
            if (at->from == from)
                SAY(" %u>%u %a %a %u %u", from, at->to, at->value, at->spread, at->round,
                    at->flags);
        }
    }
}

static void describe_run(GString *out, const np_run *run)
{
    SAY("\n%ld %d %s %s %ld", (long)run->id, run->kind, run->engine, run->transport,
        (long)run->started);
    describe_pairs(out, &run->facts);
    for (guint i = 0; i < run->hosts->len; i++) {
        const np_run_host *host = &g_array_index(run->hosts, np_run_host, i);
        SAY(" %s/%s", host->name, OR_NULL(host->identity));
    }
    for (guint i = 0; i < run->series->len; i++)
        describe_series(out, run->series->pdata[i], run->hosts->len);
    for (guint i = 0; i < run->groups->len; i++) {
        const np_group_sample *group = &g_array_index(run->groups, np_group_sample, i);
        SAY("\n%s %u %lu %a %s", group->collective, group->gpus,
            (unsigned long)group->message_bytes, group->bus_gbit, OR_NULL(group->failure));
        for (guint j = 0; j < group->hosts->len; j++)
            SAY(" %u", g_array_index(group->hosts, uint32_t, j));
    }
    for (guint i = 0; i < run->readings->len; i++) {
        const np_reading *at = &g_array_index(run->readings, np_reading, i);
        SAY("\n%u %s %s %a %a", at->host, OR_NULL(at->device), at->name, at->value, at->at);
    }
}

/* Every member, with numbers in hexadecimal so that no bit hides. */
static char *describe(const np_snapshot *snapshot)
{
    GString *out = g_string_new(NULL);
    SAY("%ld %ld %ld", (long)snapshot->id, (long)snapshot->parent, (long)snapshot->created);
    const np_evidence *how = &snapshot->evidence;
    SAY("\n%d %d %d %d %d %d %u %a", how->loaded, how->cut_short, how->unexplained, how->cpu_bound,
        how->one_machine, how->burst_credits, how->held_out_flows, how->held_out_error);
    for (guint i = 0; i < snapshot->notes->len; i++)
        SAY("\n%s", (char *)snapshot->notes->pdata[i]);
    for (guint i = 0; i < snapshot->hosts->len; i++)
        describe_host(out, np_snapshot_host(snapshot, i));
    if (snapshot->fabric != NULL)
        describe_fabric(out, snapshot->fabric);
    for (guint i = 0; i < snapshot->runs->len; i++)
        describe_run(out, snapshot->runs->pdata[i]);
    return g_string_free(out, false);
}

static void assert_stored(const np_snapshot *snapshot)
{
    g_autoptr(np_snapshot) loaded = load(snapshot->id);
    g_autofree char *expected = describe(snapshot);
    g_autofree char *found = describe(loaded);
    assert_string_equal(found, expected);
}

static np_snapshot *full_snapshot(void)
{
    np_snapshot *snapshot = test_racks(5, 2, 100.1, 1.0 / 3);
    np_host *host = np_snapshot_host(snapshot, 1);
    host->identity = g_strdup("machine-1");
    host->busy = true;
    np_pairs_set(&host->aliases, "instance-id", "i-1");
    np_pairs_set(&host->labels, "zone", "é'); DROP TABLE np_runs; --\t\\\n$1");
    np_pairs_set(&host->facts, "mtu", "");
    np_host_add_nic(host, "eth0", NULL, 0.1 + 0.2);
    np_host_add_nic(host, NULL, "::1", NAN);
    np_host_add_gpu(host, "GPU-1", "H100", 85520809984);
    np_host_set_health(np_snapshot_host(snapshot, 4), NP_UNREACHABLE, "no route");
    np_snapshot_note(snapshot, "100%% \"sure\"");
    snapshot->fabric->residual = 0.03;
    snapshot->fabric->ports[2] =
        (np_link){1, {1.5, NAN}, 2.25, 0.5, NP_LINK_AT_LEAST, 4102444800, 8};
    snapshot->evidence = (np_evidence){true, false, true, false, true, true, 512, 0.1 + 0.2};
    snapshot->fabric->ports[4].parent = NP_NONE;

    np_run *run = test_add_run(snapshot, "rdma", 1700000000);
    np_pairs_set(&run->facts, "nccl", "2.21");
    for (uint32_t pair = 0; pair < 25; pair++)
        if (pair % 6 != 0)
            test_add_sample(run, lone, pair / 5, pair % 5, 90 + pair / 10.0);
    np_series *odd = np_run_series(run, &(np_method){NP_LATENCY_P99, true, 1, 2, 1ULL << 63, 4, 8});
    np_series_add(odd, (np_sample){3, 1, NAN, 0, 7, NP_SAMPLE_UNREACHABLE});
    np_series_add(odd, (np_sample){0, 4, 1e-40F, 0.25F, UINT32_MAX, NP_SAMPLE_UNSTEADY});
    np_series_add(odd, (np_sample){3, 1, -2.5F});
    np_series_add(odd, (np_sample){2, 2, 0});
    np_run_series(run, &(np_method){NP_RETRANSMITS});
    np_run_add_group(run, "all-reduce", (uint32_t[]){4, 0, 2}, 3, 8, 1 << 30, 370.5, NULL);
    np_run_add_group(run, "all-gather", (uint32_t[]){1}, 1, 0, 0, NAN, "hung");
    np_run_add_reading(run, 3, NULL, "errors", 9007199254740991, 1700000000.25);
    return snapshot;
}

TEST(everything_comes_back_bit_for_bit)
{
    g_autoptr(np_snapshot) snapshot = full_snapshot();
    save(snapshot);
    assert_int_equal(snapshot->id, 1);
    assert_stored(snapshot);

    g_autoptr(np_snapshot) torus = test_racks(3, 1, 1, 1);
    np_snapshot_set_fabric(torus, np_fabric_new(NP_FABRIC_TORUS, 3, 2));
    torus->fabric->torus = (np_torus){{2, 1, 2}, 4, 400, g_memdup2((int[]){2, -1, 0, 1}, 16)};
    save(torus);
    assert_stored(torus);

    g_autoptr(np_snapshot) empty = np_snapshot_new(5);
    save(empty);
    assert_stored(empty);
}

TEST(views_give_a_row_a_pair)
{
    g_autoptr(np_snapshot) snapshot = full_snapshot();
    save(snapshot);
    assert_int_equal(count("SELECT count(*) FROM newest_samples"), 24);
    assert_int_equal(count("SELECT count(*) FROM samples WHERE from_host = 'h2' AND to_host = 'h3'"
                           " AND value = 91.3 AND unit = 'Gbit/s' AND NOT loaded AND spread = 0"),
                     1);
    assert_int_equal(count("SELECT round FROM samples WHERE value IS NULL AND unreachable"), 7);
    assert_int_equal(count("SELECT round FROM samples WHERE to_host = 'h4' AND spread = 0.25"
                           " AND value BETWEEN 0.99e-40 AND 1.01e-40 AND unsteady AND NOT failed"),
                     UINT32_MAX);
    assert_int_equal(count("SELECT count(*) FROM samples WHERE value IN (-2.5, 0)"), 2);
    assert_int_equal(count("SELECT count(*) FROM hosts WHERE health = 'healthy' AND NOT busy"), 3);
    assert_int_equal(count("SELECT count(*) FROM links WHERE parent = 'rack1' AND rail = 0"), 2);
    assert_int_equal(count("SELECT rank FROM group_samples WHERE host = 'h2'"), 2);
    assert_int_equal(count("SELECT count(*) FROM readings WHERE host = 'h3'"), 1);
    assert_int_equal(count("SELECT snapshot FROM snapshots WHERE newest AND NOT baseline"), 1);
}

TEST(text_that_is_not_utf8_is_repaired)
{
    g_autoptr(np_snapshot) snapshot = test_racks(1, 1, 1, 1);
    np_pairs_set(&np_snapshot_host(snapshot, 0)->facts, "cpu", "caf\xe9");
    np_host_set_health(np_snapshot_host(snapshot, 0), NP_SLOW, "\xff");
    save(snapshot);
    g_autoptr(np_snapshot) loaded = load(0);
    assert_string_equal(np_pairs_get(&np_snapshot_host(loaded, 0)->facts, "cpu"), "caf\uFFFD");
}

TEST(a_failed_save_leaves_nothing)
{
    g_autoptr(np_snapshot) snapshot = full_snapshot();
    np_series_add(np_run_series(test_add_run(snapshot, "tcp", 9), &lone), (np_sample){0, 99});
    assert_refused(np_store_save(test_store, "lab", snapshot, false, &test_error), NP_EINVAL,
                   "a host that its run lacks");
    assert_int_equal(((np_run *)snapshot->runs->pdata[0])->id, 0);
    assert_int_equal(count("SELECT count(*) FROM np_sample_rows"), 0);
    assert_int_equal(count("SELECT count(*) FROM np_clusters"), 0);
    g_ptr_array_remove_index(snapshot->runs, 1);
    save(snapshot);
    assert_stored(snapshot);
}

TEST(what_is_unchanged_is_stored_once_and_freed_with_its_last_user)
{
    g_autoptr(np_snapshot) first = full_snapshot();
    save(first);
    g_autoptr(np_snapshot) second = np_snapshot_extend(first, 20);
    np_host_set_health(np_snapshot_host(second, 1), NP_SLOW, "half speed");
    test_add_sample(test_add_run(second, "tcp", 20), lone, 0, 1, 50);
    save(second);
    assert_stored(second);
    assert_int_equal(count("SELECT count(*) FROM np_runs"), 2);
    assert_int_equal(count("SELECT count(*) FROM np_documents"), 2);
    assert_int_equal(count("SELECT count(*) FROM np_fabrics"), 1);
    g_autoptr(np_snapshot) third = test_racks(2, 1, 1, 1);
    save(third);

    size_t deleted = 0;
    const int64_t all[] = {1, 2, 3, 4};
    assert_ok(np_store_pin_baseline(test_store, "lab", 2, &test_error));
    assert_ok(np_store_delete(test_store, "lab", all, 4, &deleted, &test_error));
    assert_int_equal(deleted, 1);
    assert_stored(second);
    assert_ok(np_store_pin_baseline(test_store, "lab", 0, &test_error));
    assert_ok(np_store_delete(test_store, "lab", all, 4, &deleted, &test_error));
    assert_stored(third);
    assert_int_equal(count("SELECT count(*) FROM np_roster_hosts"), 2);
    assert_int_equal(
        count("SELECT count(*) FROM (SELECT run FROM np_sample_rows UNION ALL SELECT"
              " run FROM np_readings UNION ALL SELECT id FROM np_documents) AS left_over"),
        0);

    g_autoptr(np_snapshot) revived = np_snapshot_extend(second, 30);
    assert_refused(np_store_save(test_store, "lab", revived, false, &test_error), NP_ECONFLICT,
                   "gained snapshot 3");
    assert_ok(np_store_save(test_store, "lab", revived, true, &test_error));
    assert_stored(revived);
}

TEST(lists_page_and_clusters_keep_apart)
{
    for (int i = 0; i < 4; i++) {
        g_autoptr(np_snapshot) snapshot = test_racks(2 + i, 1, 1, 1);
        assert_ok(np_store_save(test_store, i == 1 ? "b" : "lab", snapshot, false, &test_error));
    }
    g_autoptr(GArray) clusters = NULL;
    assert_ok(np_store_clusters(test_store, &clusters, &test_error));
    assert_int_equal(clusters->len, 2);
    assert_string_equal(g_array_index(clusters, np_cluster_entry, 0).name, "lab");
    g_autoptr(GArray) page = NULL;
    assert_ok(np_store_snapshots(test_store, "lab", 4, 1, &page, &test_error));
    assert_int_equal(page->len, 1);
    assert_int_equal(g_array_index(page, np_snapshot_entry, 0).host_count, 4);
    g_autoptr(np_snapshot) none = NULL;
    assert_refused(np_store_load(test_store, "lab", 2, &none, &test_error), NP_ENOTFOUND,
                   "no snapshot 2");
}

TEST(an_unfinished_run_is_kept_until_it_is_dropped)
{
    g_autoptr(np_snapshot) snapshot = full_snapshot();
    np_run *run = snapshot->runs->pdata[0];
    for (int times = 0; times < 2; times++)
        assert_ok(np_store_keep_unfinished(test_store, "lab", run, &test_error));
    assert_int_equal(count("SELECT count(*) FROM np_runs"), 1);
    g_autoptr(np_run) kept = NULL;
    assert_ok(np_store_load_unfinished(test_store, "lab", &kept, &test_error));
    g_autoptr(GString) expected = g_string_new(NULL);
    g_autoptr(GString) found = g_string_new(NULL);
    describe_run(expected, run);
    describe_run(found, kept);
    assert_string_equal(found->str, expected->str);
    assert_ok(np_store_keep_unfinished(test_store, "lab", NULL, &test_error));
    assert_ok(np_store_load_unfinished(test_store, "lab", &run, &test_error));
    assert_null(run);
}

static void hold_lock_and_write(int ready)
{
    np_store *store = NULL;
    np_lock *lock = NULL;
    np_transaction transaction;
    if (np_store_open(test_store_location, &store, &test_error) == NP_OK &&
        np_store_lock(store, "lab", "probe", 0, NULL, &lock, &test_error) == NP_OK &&
        np_db_begin(store, "snapshots", &transaction, &test_error) == NP_OK &&
        np_db_run(store, "INSERT INTO np_clusters (name) VALUES ('half')", NULL, &test_error) ==
            0 &&
        write(ready, "", 1) == 1)
        sleep(300);
    _exit(1);
}

TEST(a_killed_process_leaves_no_lock_and_no_rows)
{
    int ready[2];
    assert_int_equal(pipe(ready), 0);
    pid_t holder = fork();
    if (holder == 0)
        hold_lock_and_write(ready[1]);
    close(ready[1]);
    assert_int_equal(read(ready[0], &(char){0}, 1), 1);
    close(ready[0]);
    g_autoptr(np_lock) lock = NULL;
    g_autoptr(np_lock) other = NULL;
    np_status refusal = np_store_lock(test_store, "lab", "check", 0.1, NULL, &lock, &test_error);
    kill(holder, SIGKILL);
    waitpid(holder, NULL, 0);
    assert_refused(refusal, NP_ECONFLICT, "cluster lab is in use by probe (process");

    assert_ok(np_store_lock(test_store, "lab", "check", 60, NULL, &lock, &test_error));
    assert_ok(np_store_lock(test_store, "other", "check", 0, NULL, &other, &test_error));
    g_clear_pointer(&other, np_lock_release);
    assert_ok(np_store_lock(test_store, "other", "check", 0, NULL, &other, &test_error));
    g_autoptr(np_snapshot) snapshot = test_racks(2, 1, 1, 1);
    save(snapshot);
    assert_int_equal(count("SELECT count(*) FROM np_clusters"), 1);
}

static int64_t newest(void)
{
    np_cluster_entry entry = {0};
    assert_ok(np_store_cluster(test_store, "lab", &entry, &test_error));
    return entry.newest;
}

static np_pool *pool;

TEST(what_was_read_ahead_is_given_once_and_never_after_a_write)
{
    g_autoptr(np_snapshot) first = test_racks(2, 1, 1, 1);
    g_autoptr(np_snapshot) second = test_racks(2, 1, 1, 1);
    g_autoptr(np_snapshot) third = test_racks(2, 1, 1, 1);
    np_store *other = test_store;
    assert_ok(np_pool_open(test_store_location, 1, &pool, &test_error));
    test_store = np_pool_store(pool);
    save(first);
    np_store_read_ahead(test_store, "lab", NULL, 0);
    save(second);
    assert_int_equal(newest(), 2);
    np_store_read_ahead(test_store, "lab", "digest", 0);
    assert_ok(np_store_save(other, "lab", third, false, &test_error));
    assert_int_equal(newest(), g_str_has_prefix(test_store_location, "postgres") ? 2 : 3);
    assert_int_equal(newest(), 3);

    /* A query that fails there leaves the connection fit for use. */
    assert_ok(np_db_run(other, "DROP TABLE np_tenants", NULL, &test_error));
    np_store_read_ahead(test_store, "lab", NULL, 0);
    np_store_read_ahead(test_store, "lab", "digest", 0);
    assert_int_equal(newest(), 3);
    np_pool_close_store(test_store);
    np_pool_close(pool);
    test_store = other;
}

enum { WRITERS = 6, RECORDS_EACH = 40 };

/* Gives how many records came back as they were written, with the cluster read ahead of each. */
static void *advise(void *name)
{
    np_error err;
    unsigned good = 0;
    for (int i = 0; i < RECORDS_EACH; i++) {
        np_store *store = np_pool_store(pool);
        g_autoptr(np_record) record = np_record_new();
        g_autoptr(np_record) stored = NULL;
        record->cluster = g_strdup("lab");
        record->tenant = g_strdup(name);
        record->snapshot = i;
        record->options = cJSON_CreateObject();
        record->answer = cJSON_CreateObject();
        g_ptr_array_add(record->hosts, g_strdup("h"));
        const char *cluster = i % 2 ? "lab" : "none";
        np_store_read_ahead(store, cluster, NULL, 0);
        good +=
            (np_store_cluster(store, cluster, &(np_cluster_entry){0}, &err) == NP_OK) == i % 2 &&
            np_store_add_record(store, record, &err) == NP_OK &&
            np_store_record(store, name, record->id, &stored, &err) == NP_OK &&
            stored->snapshot == i && np_store_try_write(store, &err) == NP_OK;
        np_pool_close_store(store);
    }
    return GUINT_TO_POINTER(good);
}

TEST(threads_that_share_two_connections_each_get_their_own_answer)
{
    g_autoptr(np_snapshot) snapshot = test_racks(2, 1, 1, 1);
    save(snapshot);
    static char names[WRITERS][2] = {"a", "b", "c", "d", "e", "f"};
    GThread *writers[WRITERS];
    assert_ok(np_pool_open(test_store_location, 2, &pool, &test_error));
    for (int i = 0; i < WRITERS; i++)
        writers[i] = g_thread_new(NULL, advise, names[i]);
    for (int i = 0; i < WRITERS; i++)
        assert_int_equal(GPOINTER_TO_UINT(g_thread_join(writers[i])), RECORDS_EACH);
    np_pool_close(pool);
    assert_int_equal(count("SELECT count(*) FROM np_placements"), WRITERS * RECORDS_EACH);
}

TEST(a_newer_schema_is_refused_by_name)
{
    assert_ok(np_db_run(test_store,
                        "INSERT INTO np_migrations VALUES (900, '900_future.sql', '9.0', 0)", NULL,
                        &test_error));
    g_autoptr(np_store) store = NULL;
    assert_refused(np_store_open(test_store_location, &store, &test_error), NP_ESTORE,
                   "newer schema, version 900 (900_future.sql, from netplace 9.0)");
}

TEST(damaged_rows_are_reported)
{
    g_autoptr(np_snapshot) snapshot = full_snapshot();
    save(snapshot);
    assert_ok(
        np_db_run(test_store, "UPDATE np_sample_rows SET sample_count = 9", NULL, &test_error));
    g_autoptr(np_snapshot) loaded = NULL;
    assert_refused(np_store_load(test_store, "lab", 0, &loaded, &test_error), NP_ESTORE, "damaged");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORE_TEST(everything_comes_back_bit_for_bit),
        STORE_TEST(views_give_a_row_a_pair),
        STORE_TEST(text_that_is_not_utf8_is_repaired),
        STORE_TEST(a_failed_save_leaves_nothing),
        STORE_TEST(what_is_unchanged_is_stored_once_and_freed_with_its_last_user),
        STORE_TEST(lists_page_and_clusters_keep_apart),
        STORE_TEST(an_unfinished_run_is_kept_until_it_is_dropped),
        STORE_TEST(a_killed_process_leaves_no_lock_and_no_rows),
        STORE_TEST(what_was_read_ahead_is_given_once_and_never_after_a_write),
        STORE_TEST(threads_that_share_two_connections_each_get_their_own_answer),
        STORE_TEST(a_newer_schema_is_refused_by_name),
        STORE_TEST(damaged_rows_are_reported),
    };
    return run_store_tests(tests);
}
