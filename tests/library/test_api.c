#include "ops/context.h"
#include "tests/support/racks.h"
#include "tests/support/testing.h"
#include <math.h>
#include <netplace/netplace.h>
#include <unistd.h>

enum { THREADS = 4 };
#define TREE "tree"
#define JOB                                                                                        \
    "{\"nodes\": 16, \"pp\": 4, \"allreduce_bytes\": \"1GiB\", \"pipeline_bytes\": \"2GiB\", "     \
    "\"effort\": \"fast\"}"

static int store_racks(void **state)
{
    g_autofree char *folder = g_dir_make_tmp("netplace-test-XXXXXX", NULL);
    *state = g_build_filename(folder, "db", NULL);
    g_autoptr(np_context) context = NULL;
    g_autoptr(np_snapshot) snapshot = test_racks(48, 6, 100, 40);
    return np_context_open(*state, TREE, 0, NULL, &context, &test_error) ||
           np_context_save(context, snapshot, &test_error);
}

static int remove_store(void **state)
{
    g_autofree char *db = *state;
    g_autofree char *folder = g_path_get_dirname(db);
    return unlink(db) || rmdir(folder);
}

static np_session *open_cluster(const char *db, const char *cluster)
{
    np_session *session = NULL;
    np_error err;
    if (np_session_open(db, cluster, &session, &err) != NP_OK)
        g_error("%s", err.message);
    return session;
}

static np_map *load(const char *db, const char *cluster)
{
    np_error err;
    np_session *session = open_cluster(db, cluster);
    np_map *map = NULL;
    if (np_session_load(session, &map, &err) != NP_OK)
        g_error("%s", err.message);
    np_session_close(session);
    return map;
}

typedef struct {
    const char *db, *cluster, *job;
    np_map *map;
} task;

static void *place_often(void *self)
{
    const task *work = self;
    char *json = NULL;
    for (int i = 0; i < 5; i++) {
        np_error err;
        np_ranking *ranking = NULL;
        if (np_map_place(work->map, work->job, &ranking, &err) != NP_OK)
            g_error("%s", err.message);
        np_text_free(json);
        json = np_ranking_json(ranking);
        np_ranking_free(ranking);
    }
    return json;
}

static void *load_and_place(void *self)
{
    task own = *(task *)self;
    own.map = load(own.db, own.cluster);
    void *json = place_often(&own);
    np_map_free(own.map);
    return json;
}

/* The threads come first, so that they would meet in whatever a map works out on first use. */
static void assert_threads_agree(task work)
{
    work.map = load(work.db, work.cluster);
    GThread *threads[THREADS];
    char *answers[THREADS];
    for (int i = 0; i < THREADS; i++)
        threads[i] = g_thread_new(NULL, i % 2 ? place_often : load_and_place, &work);
    for (int i = 0; i < THREADS; i++)
        answers[i] = g_thread_join(threads[i]);
    g_autofree char *alone = place_often(&work);
    for (int i = 0; i < THREADS; i++) {
        assert_string_equal(answers[i], alone);
        np_text_free(answers[i]);
    }
    np_map_free(work.map);
}

static void import_text(const char *db, const char *cluster, const char *text, const char *options)
{
    g_autofree char *path = g_strconcat(db, ".txt", NULL);
    np_session *session = open_cluster(db, cluster);
    assert_true(g_file_set_contents(path, text, -1, NULL));
    assert_ok(np_session_import(session, (const char *[]){path, NULL}, options, NULL, &test_error));
    np_session_close(session);
    unlink(path);
}

TEST(threads_agree_with_a_shared_map_or_their_own)
{
    np_session *session = open_cluster(*state, TREE);
    g_autofree char *csv = NULL;
    assert_ok(np_session_export(session, "{\"format\": \"csv\"}", &csv, &test_error));
    np_session_close(session);
    import_text(*state, "pairs", csv, "{\"unit\": \"Gbit/s\", \"encoding\": \"latin1\"}");
    import_text(*state, "torus", "{\"torus\": {\"size\": [8, 8, 4], \"cube\": 4}}", NULL);
    assert_threads_agree((task){*state, TREE, JOB});
    assert_threads_agree((task){*state, "pairs", JOB});
    assert_threads_agree((task){*state, "pairs", "{\"nodes\": 8}"});
    assert_threads_agree((task){*state, "torus", "{\"shape\": \"4x6x2\"}"});
}

TEST(a_map_gives_cells_and_a_ranking_outlives_it)
{
    np_map *map = load(*state, TREE);
    assert_string_equal(np_map_host_name(map, 47), "h47");
    assert_null(np_map_host_name(map, 48));
    assert_near(np_map_bandwidth_gbit(map, 0, 6), 100, 0);
    assert_near(np_map_bandwidth_gbit(map, 0, 1), 40, 0);
    assert_true(isnan(np_map_latency_us(map, 0, 1)) && isnan(np_map_bandwidth_gbit(map, 0, 99)));
    np_ranking *ranking = NULL;
    assert_refused(np_map_place(map, "{\"nodes\": 49}", &ranking, &test_error), NP_ENOFIT, "49");
    assert_refused(np_map_place(map, "{\"gpus_per_node\": 0}", &ranking, &test_error), NP_EINVAL,
                   "gpus_per_node must be at least 1");
    assert_refused(np_map_place(map, "{nodes", &ranking, &test_error), NP_EINVAL, "options");
    assert_refused(
        np_map_place(map, "{\"nodes\": 2, \"sample_transport\": \"rdma\"}", &ranking, &test_error),
        NP_EINVAL, "no such samples");
    assert_ok(np_map_place(map,
                           "{\"nodes\": 2, \"allreduce_bytes\": \"12.5GB\", \"pin\": \"0=h9\"}",
                           &ranking, &test_error));
    np_map_free(map);
    assert_string_equal(np_ranking_host_name(ranking, 0), "h9");
    assert_near(np_ranking_step_seconds(ranking), 1, 1e-6);
    np_ranking_free(ranking);
}

TEST(a_session_exports_and_diagnoses)
{
    np_session *session = open_cluster(*state, TREE);
    g_autofree char *csv = NULL;
    g_autofree char *findings = NULL;
    assert_ok(np_session_export(session, "{\"format\": \"csv\"}", &csv, &test_error));
    assert_ok(np_session_diagnose(session, "{\"order_list\": \"h[0-3]\"}", &findings, &test_error));
    np_session_close(session);
    assert_contains(csv, "\nh0,,40,");
    assert_contains(findings, "takes 2.5 times as long");
}

static np_ranking *reserve(np_session *session, const char *options)
{
    np_ranking *ranking = NULL;
    np_error err;
    if (np_session_place(session, options, &ranking, &err) != NP_OK)
        g_error("%s", err.message);
    return ranking;
}

#define KEYED                                                                                      \
    "{\"nodes\": 3, \"gpus_per_node\": 8, \"hosts\": \"h[0-3]\", \"pin\": \"0=h1\", "              \
    "\"reserve\": true, \"idempotency_key\": \"run-1\"}"

TEST(a_job_is_held_renewed_mended_and_released)
{
    np_session *session = open_cluster(*state, TREE);
    np_ranking *first = reserve(session, KEYED), *again = reserve(session, KEYED), *mended = NULL;
    assert_int_equal(np_ranking_id(again), np_ranking_id(first));
    assert_int_equal(np_ranking_ranks_per_host(first), 8);
    assert_true(np_ranking_step_seconds(first) > 0);
    assert_refused(np_session_place(session, "{\"nodes\": 46}", &mended, &test_error), NP_ENOFIT,
                   "46");
    assert_ok(np_session_renew(session, np_ranking_id(first), "{\"ttl\": \"2h\"}", &test_error));

    g_autofree char *failed =
        g_strdup_printf("{\"exclude\": \"%s\"}", np_ranking_host_name(first, 2));
    assert_ok(np_session_repair(session, np_ranking_id(first), failed, &mended, &test_error));
    assert_string_equal(np_ranking_host_name(mended, 1), np_ranking_host_name(first, 1));
    assert_string_not_equal(np_ranking_host_name(mended, 2), np_ranking_host_name(first, 2));
    assert_true(g_regex_match_simple("^h[023]$", np_ranking_host_name(mended, 2), 0, 0));
    assert_refused(np_session_renew(session, np_ranking_id(first), NULL, &test_error), NP_ECONFLICT,
                   "");

    g_autofree char *held = NULL;
    g_autofree char *none = NULL;
    g_autofree char *hostfile = NULL;
    assert_ok(np_session_reservations(session, &held, &test_error));
    assert_contains(held, "\"h1\"");
    assert_ok(np_session_release(session, np_ranking_id(mended), &test_error));
    assert_ok(np_session_reservations(session, &none, &test_error));
    assert_string_equal(none, "[]\n");
    assert_refused(np_session_place(session, KEYED, &again, &test_error), NP_ECONFLICT, "ended");
    np_session_close(session);
    assert_ok(np_ranking_launch_file(mended, NULL, &hostfile, &test_error));
    assert_true(g_str_has_prefix(hostfile, "h1 slots=8\n"));
    np_ranking_free(first);
    np_ranking_free(again);
    np_ranking_free(mended);
}

static void *reserve_a_share(void *db)
{
    np_session *session = open_cluster(db, TREE);
    np_ranking *ranking = reserve(session, "{\"nodes\": 12, \"reserve\": true}");
    np_session_close(session);
    return ranking;
}

TEST(threads_that_reserve_at_once_share_no_host)
{
    GThread *threads[THREADS];
    np_ranking *rankings[THREADS];
    for (int i = 0; i < THREADS; i++)
        threads[i] = g_thread_new(NULL, reserve_a_share, *state);
    for (int i = 0; i < THREADS; i++)
        rankings[i] = g_thread_join(threads[i]);
    np_session *session = open_cluster(*state, TREE);
    g_autoptr(GHashTable) hosts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (int i = 0; i < THREADS; i++) {
        for (size_t position = 0; position < np_ranking_host_count(rankings[i]); position++)
            g_hash_table_add(hosts, g_strdup(np_ranking_host_name(rankings[i], position)));
        assert_ok(np_session_release(session, np_ranking_id(rankings[i]), &test_error));
        np_ranking_free(rankings[i]);
    }
    np_session_close(session);
    assert_int_equal(g_hash_table_size(hosts), 48);
}

static void keep_note(void *notes, const char *line)
{
    g_string_append(notes, line);
}

TEST(an_order_is_mended_and_notes_reach_the_observer)
{
    np_session *session = open_cluster(*state, TREE);
    g_autoptr(GString) notes = g_string_new(NULL);
    g_autofree char *file = NULL;
    np_ranking *mended = NULL;
    np_session_observe(session, NULL, keep_note, notes);
    assert_ok(np_session_repair(
        session, 0, "{\"order_list\": \"h0,h6\", \"exclude\": \"h6\", \"hosts\": \"h[0-12],new\"}",
        &mended, &test_error));
    np_session_close(session);
    assert_contains(notes->str, "never measured: new");
    assert_int_equal(np_ranking_id(mended), 0);
    assert_ok(np_ranking_launch_file(mended, "{\"format\": \"slurm\"}", &file, &test_error));
    assert_string_equal(file, "h0\nh12\n");
    np_ranking_free(mended);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(threads_agree_with_a_shared_map_or_their_own),
        cmocka_unit_test(a_map_gives_cells_and_a_ranking_outlives_it),
        cmocka_unit_test(a_session_exports_and_diagnoses),
        cmocka_unit_test(a_job_is_held_renewed_mended_and_released),
        cmocka_unit_test(threads_that_reserve_at_once_share_no_host),
        cmocka_unit_test(an_order_is_mended_and_notes_reach_the_observer),
    };
    return cmocka_run_group_tests(tests, store_racks, remove_store);
}
