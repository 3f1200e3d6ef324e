#include "base/random.h"
#include "ops/place/job.h"
#include "placer/job/collectives.h"
#include "placer/job/listed.h"
#include "placer/job/model.h"
#include "tests/support/testing.h"
#include <string.h>

static np_status build(const char *flags, np_job **job)
{
    static const np_option_group *const groups[] = {&np_job_options, NULL};
    g_autoptr(np_options) options = np_options_new(groups);
    g_auto(GStrv) words = g_strsplit(flags, " ", -1);
    for (char **word = words; *word != NULL; word++) {
        g_auto(GStrv) pair = g_strsplit(*word, "=", 2);
        assert_ok(np_options_set(options, pair[0], pair[1] ? pair[1] : "true", &test_error));
    }
    return np_job_from_options(options, 0, job, &test_error);
}

static np_traffic *fold(const char *flags, uint32_t rails, uint32_t mesh_from)
{
    g_autoptr(np_job) job = NULL;
    np_traffic *traffic = NULL;
    assert_ok(build(flags, &job));
    assert_ok(np_traffic_new(job, rails, mesh_from, &traffic, &test_error));
    return traffic;
}

/* A phase as "FROM>TO:BYTES" words, with "/RAIL" where there are several. */
static void assert_flows(const np_traffic *traffic, uint32_t phase, uint32_t steps,
                         const char *expected)
{
    g_autoptr(GString) text = g_string_new(NULL);
    const np_traffic_phase *at = &traffic->phases[phase];
    for (const np_job_flow *flow = at->flows; flow < at->flows + at->flow_count; flow++) {
        g_string_append_printf(text, "%s%u>%u", text->len ? " " : "", flow->from, flow->to);
        if (traffic->rail_count > 1)
            g_string_append_printf(text, "/%u", flow->rail);
        g_string_append_printf(text, ":%g", flow->bytes);
    }
    assert_string_equal(text->str, expected);
    assert_int_equal(at->steps, steps);
}

TEST(the_three_sizes_give_their_phases)
{
    g_autoptr(np_traffic) traffic = fold(
        "nodes=8 pp=2 ep=2 allreduce-bytes=100 pipeline-bytes=7 alltoall-bytes=10", 1, NP_NONE);
    assert_int_equal(traffic->phase_count, 4);
    assert_flows(traffic, 0, 1, "0>4:7 1>5:7 2>6:7 3>7:7");
    assert_flows(traffic, 1, 1, "4>0:7 5>1:7 6>2:7 7>3:7");
    assert_flows(traffic, 2, 1, "0>1:5 1>0:5 2>3:5 3>2:5 4>5:5 5>4:5 6>7:5 7>6:5");
    assert_flows(traffic, 3, 6, "0>1:150 1>2:150 2>3:150 3>0:150 4>5:150 5>6:150 6>7:150 7>4:150");
}

TEST(a_ring_crosses_between_hosts_once_and_uses_every_rail)
{
    g_autoptr(np_traffic) one = fold("nodes=2 gpus-per-node=4 allreduce-bytes=800", 1, NP_NONE);
    assert_flows(one, 0, 2, "0>1:1400 1>0:1400");
    g_autoptr(np_traffic) two = fold("nodes=2 gpus-per-node=4 allreduce-bytes=800", 2, NP_NONE);
    assert_flows(two, 0, 2, "0>1/0:700 0>1/1:700 1>0/0:700 1>0/1:700");
    g_autoptr(np_traffic) rings =
        fold("nodes=2 gpus-per-node=4 tp=4 allreduce-bytes=800 tensor-bytes=9", 1, NP_NONE);
    assert_int_equal(rings->phase_count, 1);
    assert_flows(rings, 0, 2, "0>1:3200 1>0:3200");
}

TEST(an_nvlink_domain_is_one_node)
{
    g_autoptr(np_traffic) traffic = fold("nodes=4 nvlink-hosts=2 allreduce-bytes=400", 1, NP_NONE);
    assert_flows(traffic, 0, 2, "0>2:300 1>3:300 2>0:300 3>1:300");
    g_autoptr(np_traffic) inside =
        fold("nodes=4 nvlink-hosts=2 tp=2 ep=2 etp=1 alltoall-bytes=8 tensor-bytes=8", 1, 2);
    assert_int_equal(inside->phase_count, 0);
}

TEST(virtual_stages_and_other_orders_move_the_pipeline)
{
    g_autoptr(np_traffic) wrapped =
        fold("nodes=3 pp=3 virtual-stages=4 pipeline-bytes=8", 1, NP_NONE);
    assert_flows(wrapped, 0, 1, "0>1:8 1>2:8 2>0:6");
    assert_flows(wrapped, 1, 1, "0>2:6 1>0:8 2>1:8");
    g_autoptr(np_traffic) swapped = fold(
        "nodes=4 pp=2 rank-order=tp-cp-ep-pp-dp pipeline-bytes=8 allreduce-bytes=3", 1, NP_NONE);
    assert_flows(swapped, 0, 1, "0>1:8 2>3:8");
    assert_flows(swapped, 2, 2, "0>2:3 1>3:3 2>0:3 3>1:3");
}

TEST(experts_have_a_grid_of_their_own)
{
    g_autoptr(np_job) job = NULL;
    assert_ok(build(
        "nodes=32 gpus-per-node=8 tp=4 cp=2 pp=4 ep=32 etp=1 allreduce-bytes=1 alltoall-bytes=1",
        &job));
    assert_int_equal(np_grid_size(&job->dense, NP_AXIS_DATA), 8);
    assert_int_equal(np_grid_size(&job->expert, NP_AXIS_DATA), 2);
    assert_int_equal(job->phases[0].members[31], 31);
    assert_int_equal(job->phases[1].group_size, 16);
    assert_int_equal(job->phases[1].members[15], 60);
    assert_int_equal(job->phases[1].members[16], 1);
    const np_grid hosts = {3, {NP_AXIS_EXPERT, NP_AXIS_DATA, NP_AXIS_PIPELINE}, {4, 2, 4}};
    assert_memory_equal(&job->hosts, &hosts, sizeof hosts);
}

TEST(the_trees_are_nccls)
{
    const uint32_t none = NP_NONE;
    const uint32_t five[2][5] = {{none, 2, 4, 2, 0}, {1, none, 3, 0, 3}};
    const uint32_t eight[2][8] = {{none, 2, 4, 2, 0, 6, 4, 6}, {1, 3, 1, 7, 5, 3, 5, none}};
    for (uint32_t tree = 0; tree < 2; tree++) {
        for (uint32_t node = 0; node < 5; node++)
            assert_int_equal(np_nccl_tree_parent(tree, node, 5), five[tree][node]);
        for (uint32_t node = 0; node < 8; node++)
            assert_int_equal(np_nccl_tree_parent(tree, node, 8), eight[tree][node]);
    }
    g_autoptr(np_traffic) traffic = fold("nodes=4 collective=tree allreduce-bytes=2", 1, NP_NONE);
    assert_flows(traffic, 0, 4, "0>1:1 0>2:1 1>0:1 1>2:2 1>3:1 2>0:1 2>1:2 2>3:1 3>1:1 3>2:1");
}

TEST(halving_doubling_folds_the_odd_node_in)
{
    g_autoptr(np_traffic) traffic =
        fold("nodes=5 collective=halving-doubling allreduce-bytes=8", 1, NP_NONE);
    assert_int_equal(traffic->phase_count, 4);
    assert_flows(traffic, 0, 1, "0>1:8");
    assert_flows(traffic, 1, 2, "1>2:8 2>1:8 3>4:8 4>3:8");
    assert_flows(traffic, 2, 2, "1>3:4 2>4:4 3>1:4 4>2:4");
    assert_flows(traffic, 3, 1, "1>0:8");
}

TEST(hierarchical_rings_run_within_blocks_and_then_across)
{
    g_autoptr(np_traffic) traffic =
        fold("nodes=6 collective=hierarchical block-hosts=3 allreduce-bytes=9", 1, NP_NONE);
    assert_flows(traffic, 0, 4, "0>1:12 1>2:12 2>0:12 3>4:12 4>5:12 5>3:12");
    assert_flows(traffic, 1, 2, "0>3:3 1>4:3 2>5:3 3>0:3 4>1:3 5>2:3");
    g_autoptr(np_traffic) hosts =
        fold("nodes=3 gpus-per-node=8 collective=hierarchical allreduce-bytes=9", 1, NP_NONE);
    assert_int_equal(hosts->phase_count, 1);
    assert_flows(hosts, 0, 4, "0>1:12 1>2:12 2>0:12");
}

static void add_phase_bytes(const np_traffic_phase *phase, uint32_t hosts, double *bytes)
{
    for (const np_job_flow *flow = phase->flows; flow < phase->flows + phase->flow_count; flow++)
        bytes[flow->from * hosts + flow->to] += flow->bytes;
    for (size_t m = 0; m < phase->mesh_count; m++) {
        const np_mesh *mesh = &phase->meshes[m];
        for (uint32_t i = 0; i < mesh->count * mesh->count; i++)
            if (i / mesh->count != i % mesh->count)
                bytes[mesh->positions[i / mesh->count] * hosts +
                      mesh->positions[i % mesh->count]] += mesh->bytes;
    }
}

TEST(folded_all_to_alls_equal_the_sum_over_pairs_of_ranks)
{
    np_random random = np_random_seeded(7, 0);
    for (int trial = 0; trial < 200; trial++) {
        uint32_t gpus = 1 + np_random_below(&random, 6);
        uint32_t etp = 1 + np_random_below(&random, 2);
        uint32_t ep = 2 + np_random_below(&random, 6);
        uint32_t domain = 1 + np_random_below(&random, 2);
        uint32_t hosts = etp * ep * 2;
        g_autofree char *flags =
            g_strdup_printf("nodes=%u gpus-per-node=%u etp=%u ep=%u nvlink-hosts=%u "
                            "alltoall-bytes=%u split-tensor-groups",
                            hosts, gpus, etp, ep, domain, ep);
        g_autoptr(np_traffic) traffic =
            fold(flags, 1 + np_random_below(&random, 4), 2 + np_random_below(&random, 3));
        g_autofree double *folded = g_new0(double, hosts *hosts);
        g_autofree double *summed = g_new0(double, hosts *hosts);
        if (traffic->phase_count > 0)
            add_phase_bytes(traffic->phases, hosts, folded);
        for (uint32_t a = 0; a < hosts * gpus; a++)
            for (uint32_t b = 0; b < hosts * gpus; b++)
                summed[a / gpus * hosts + b / gpus] += a % etp == b % etp &&
                                                       a / (etp * ep) == b / (etp * ep) &&
                                                       a / gpus / domain != b / gpus / domain;
        for (uint32_t i = 0; i < hosts * hosts; i++)
            assert_near(folded[i], summed[i], 1e-9);
    }
}

TEST(a_huge_all_to_all_stays_one_mesh)
{
    g_autoptr(np_job) job = NULL;
    g_autoptr(np_traffic) traffic = NULL;
    assert_ok(build("nodes=16384 gpus-per-node=8 tp=8 collective=all-to-all allreduce-bytes=16384",
                    &job));
    assert_refused(np_traffic_new(job, 1, NP_NONE, &traffic, &test_error), NP_ETOOBIG, "flows");
    assert_ok(np_traffic_new(job, 1, 64, &traffic, &test_error));
    assert_int_equal(traffic->phases->mesh_count, 1);
    assert_near(traffic->phases->meshes->bytes, 16, 0);
}

#define LLAMA_3_8B                                                                                 \
    "{\"hidden_size\":4096,\"num_hidden_layers\":32,\"num_attention_heads\":32,"                   \
    "\"num_key_value_heads\":8,\"intermediate_size\":14336,\"vocab_size\":128256,"                 \
    "\"tie_word_embeddings\":false}"
#define MIXTRAL                                                                                    \
    "{\"hidden_size\":4096,\"num_hidden_layers\":32,\"num_attention_heads\":32,"                   \
    "\"num_key_value_heads\":8,\"intermediate_size\":14336,\"vocab_size\":32000,"                  \
    "\"num_local_experts\":8,\"num_experts_per_tok\":2,\"tie_word_embeddings\":false}"

static void assert_parameters(const char *config, double billions)
{
    g_autofree char *json = g_strdelimit(g_strdup(config), "'", '"');
    np_model model;
    assert_ok(np_model_parse(json, &model, &test_error));
    assert_near(model.dense_parameters + model.expert_parameters, billions * 1e9, 0.003);
}

TEST(models_have_their_published_sizes)
{
    assert_parameters(LLAMA_3_8B, 8.03);
    assert_parameters(MIXTRAL, 46.7);
    assert_parameters("{'model_type':'gpt2','n_embd':1600,'n_layer':48,'n_head':25,'n_inner':null,'"
                      "vocab_size':50257}",
                      1.558);
    assert_parameters("{'model_type':'falcon','hidden_size':4544,'num_hidden_layers':32,'num_"
                      "attention_heads':71,'multi_query':true,'vocab_size':65024}",
                      6.92);
    assert_parameters(
        "{'hidden_size':2048,'num_hidden_layers':24,'num_attention_heads':16,'intermediate_size':"
        "5632,"
        "'moe_intermediate_size':1408,'shared_expert_intermediate_size':5632,'num_experts':60,"
        "'num_experts_per_tok':4,'vocab_size':151936,'tie_word_embeddings':false}",
        14.32);
    assert_parameters(
        "{'hidden_size':7168,'num_hidden_layers':61,'num_attention_heads':128,'intermediate_size':"
        "18432,"
        "'moe_intermediate_size':2048,'n_routed_experts':256,'n_shared_experts':1,'num_experts_per_"
        "tok':8,"
        "'first_k_dense_replace':3,'q_lora_rank':1536,'kv_lora_rank':512,'qk_nope_head_dim':128,"
        "'qk_rope_head_dim':64,'v_head_dim':128,'vocab_size':129280,'tie_word_embeddings':false}",
        671);
    assert_parameters(
        "{'tie_word_embeddings':false,'text_config':{'model_type':'llama4_text','hidden_size':5120,"
        "'num_hidden_layers':48,'num_attention_heads':40,'num_key_value_heads':8,'head_dim':128,"
        "'intermediate_size':8192,'intermediate_size_mlp':16384,'num_local_experts':128,"
        "'num_experts_per_tok':1,'interleave_moe_layer_step':2,'vocab_size':202048}}",
        400.7);
}

static double bytes_of(const np_job *job, const char *name)
{
    for (uint32_t i = 0; i < job->phase_count; i++)
        if (strcmp(job->phases[i].name, name) == 0)
            return job->phases[i].bytes;
    return 0;
}

TEST(a_model_sizes_every_axis)
{
    g_autoptr(np_job) job = NULL;
    assert_ok(build("nodes=16 gpus-per-node=8 tp=2 cp=2 pp=4 ep=8 etp=1 virtual-stages=2 "
                    "global-batch=128 seq-length=4096 model-json=" MIXTRAL,
                    &job));
    const double activation = 4096.0 * 4096 * 2 / 2, passes = 128.0 / 8, layers = 8;
    assert_near(bytes_of(job, "tensor all-reduce"), 4 * passes * layers * activation, 0);
    assert_near(bytes_of(job, "pipeline forward"), passes * 2 * activation / 2, 0);
    assert_near(bytes_of(job, "all-to-all"), 4 * passes * layers * 2 * activation / 2, 0);
    assert_near(bytes_of(job, "context ring"), 6 * passes * layers * activation / 4 / 2, 0);
    assert_near(bytes_of(job, "expert all-reduce"), 4 * layers * 3 * 4096 * 14336, 0);
    assert_near(bytes_of(job, "all-reduce"), 4 * 1.605e9 / 8, 0.001);

    g_autoptr(np_job) sharded = NULL;
    assert_ok(build("nodes=4 pp=2 distributed-optimizer pipeline-bytes=5 global-batch=8 "
                    "seq-length=8 model-json=" LLAMA_3_8B,
                    &sharded));
    assert_near(bytes_of(sharded, "all-reduce"), 3 * 8.03e9 / 2, 0.001);
    assert_near(bytes_of(sharded, "pipeline forward"), 5, 0);
}

#define SMALL                                                                                      \
    "'hidden_size':1024,'num_attention_heads':8,'vocab_size':1000,'intermediate_size':512,"
#define ROUTED SMALL "'n_routed_experts':8,'num_experts_per_tok':2,"

static np_status parse(const char *config, np_model *model)
{
    g_autofree char *json = g_strdelimit(g_strdup(config), "'", '"');
    return np_model_parse(json, model, &test_error);
}

TEST(layers_may_differ_and_unknown_ones_are_refused)
{
    const struct {
        const char *config;
        double expert_layers, matrices;
    } cases[] = {
        {"{" ROUTED "'num_hidden_layers':5,'moe_layer_freq':[0,1,1,1,1]}", 4, 3},
        {"{" ROUTED "'num_hidden_layers':5,'time_step_limit':[0.0,Infinity]}", 5, 3},
        {"{" ROUTED "'model_type':'nemotron_h','hybrid_override_pattern':'MEM*E'}", 2, 2},
        {"{" ROUTED "'model_type':'nemotron_h','layers_block_type':['mamba','moe']}", 1, 2},
        {"{" SMALL "'num_hidden_layers':5,'num_experts':8,'top_k_experts':2}", 5, 3},
    };
    np_model model;
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        assert_ok(parse(cases[i].config, &model));
        assert_near(model.expert_parameters,
                    cases[i].expert_layers * cases[i].matrices * 8 * 1024 * 512, 0);
    }
    assert_parameters("{'model_type':'jamba','hidden_size':4096,'num_hidden_layers':32,"
                      "'num_attention_heads':32,'num_key_value_heads':8,'intermediate_size':14336,"
                      "'attn_layer_period':8,'attn_layer_offset':4,'expert_layer_period':2,"
                      "'expert_layer_offset':1,'num_experts':16,'num_experts_per_tok':2,"
                      "'mamba_d_state':16,'mamba_dt_rank':256,'vocab_size':65536,"
                      "'tie_word_embeddings':false}",
                      51.6);
    assert_refused(parse("{" SMALL "'layer_types':['conv']}", &model), NP_EINVAL, "\"conv\"");
    assert_refused(parse("{" SMALL "'n_layer':1,'block_configs':[]}", &model), NP_EINVAL,
                   "block_configs");
    assert_refused(parse("{" SMALL "'n_layer':1,'mamba_d_state':8}", &model), NP_EINVAL,
                   "mamba_d_state");
}

TEST(each_strategy_sends_what_its_framework_does)
{
    const struct {
        const char *flags;
        double shards, all_reduce; /* bytes for each parameter, in four microbatches */
    } cases[] = {
        {"strategy=ddp", 0, 4},    {"strategy=fsdp", 16, 0},
        {"strategy=hsdp", 16, 2},  {"strategy=zero1", 0, 2},
        {"strategy=zero2", 0, 5},  {"strategy=zero3", 12, 0},
        {"dp-replicate=8", 16, 4}, {"mesh=dp_replicate=2,dp_shard=-1", 16, 1},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *flags =
            g_strconcat("nodes=4 gpus-per-node=8 parameters=1B global-batch=128 seq-length=8 ",
                        cases[i].flags, NULL);
        g_autoptr(np_job) job = NULL;
        assert_ok(build(flags, &job));
        assert_near(bytes_of(job, "exchange of shards"), cases[i].shards * 1e9, 0);
        assert_near(bytes_of(job, "all-reduce"), cases[i].all_reduce * 1e9, 0);
    }
}

TEST(a_mesh_orders_the_ranks_and_counts_the_hosts)
{
    g_autoptr(np_traffic) usual = fold("mesh=dp_replicate=2,dp_shard=2 parameters=1K", 1, NP_NONE);
    assert_flows(usual, 0, 4, "0>1:4000 1>0:4000 2>3:4000 3>2:4000");
    assert_flows(usual, 1, 2, "0>2:2000 1>3:2000 2>0:2000 3>1:2000");
    g_autoptr(np_traffic) turned = fold("mesh=dp_shard=2,dp_replicate=2 parameters=1K", 1, NP_NONE);
    assert_flows(turned, 1, 2, "0>1:2000 1>0:2000 2>3:2000 3>2:2000");
}

TEST(nccl_takes_trees_for_small_buckets_only)
{
    g_autoptr(np_job) small = NULL;
    g_autoptr(np_job) large = NULL;
    assert_ok(build("nodes=64 gpus-per-node=8 gpu=h100 parameters=7B strategy=ddp", &small));
    assert_ok(build("nodes=64 gpus-per-node=8 gpu=h100 parameters=7B", &large));
    assert_int_equal(small->phases->pattern, NP_TREE);
    assert_int_equal(large->phases->pattern, NP_RING);
}

TEST(impossible_jobs_name_their_cause)
{
    const char *cases[][2] = {
        {"pp=1", "--nodes"},
        {"nodes=4 tp=0", "--tp must be at least 1"},
        {"nodes=4 pp=2", "need sizes"},
        {"nodes=4 pp=3 pipeline-bytes=1", "does not divide the 4 ranks"},
        {"nodes=4 ep=3 alltoall-bytes=1", "--ep"},
        {"nodes=4 pipeline-bytes=1", "needs --pp"},
        {"nodes=4 gpus-per-node=4 tp=8 allreduce-bytes=1", "would leave its host"},
        {"nodes=4 pp=2 pipeline-bytes=1 rank-order=tp-dp", "leaves out pp"},
        {"nodes=4 rank-order=dp-dp", "at most once"},
        {"nodes=8 pp=2 ep=2 alltoall-bytes=1 rank-order=ep-pp-dp", "put pp last"},
        {"nodes=4 pp=2 model-json=" MIXTRAL, "--global-batch"},
        {"nodes=4 global-batch=6 seq-length=8 model-json=" MIXTRAL,
         "does not divide --global-batch"},
        {"nodes=4 ep=2 global-batch=4 seq-length=8 model-json=" LLAMA_3_8B, "no experts"},
        {"nodes=4 global-batch=4 seq-length=8 model-json=[]", "hidden_size is missing"},
        {"nodes=4 strategy=fsdp", "need --model or --parameters"},
        {"nodes=4 parameters=7X", "such as 7B"},
        {"nodes=4 gpu=abacus", "h100"},
        {"mesh=dp=4 parameters=1B", "is not pp, dp_replicate"},
        {"nodes=3 mesh=dp_shard=4 parameters=1B", "has 4 ranks"},
        {"nodes=4 traffic=t.csv pp=2", "does not go with --pp"},
    };
    np_job *job = NULL;
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        assert_refused(build(cases[i][0], &job), NP_EINVAL, cases[i][1]);
    assert_refused(build("nodes=4000000000 gpus-per-node=8", &job), NP_ETOOBIG, "at most");
}

TEST(a_traffic_table_is_read_by_its_rank_numbers)
{
    g_autoptr(GArray) flows = g_array_new(false, false, sizeof(np_job_flow));
    uint32_t ranks = 0;
    assert_ok(np_traffic_table_parse("rank;2;0;1\r\n1;5;;9\r\n0;0;0;0\r\n2;;1,5\r\n", flows, &ranks,
                                     &test_error));
    const np_job_flow *read = (const np_job_flow *)flows->data;
    assert_int_equal(ranks, 3);
    assert_int_equal(flows->len, 2);
    assert_true(read[0].from == 1 && read[0].to == 2 && read[0].bytes == 5);
    assert_true(read[1].from == 2 && read[1].to == 0 && read[1].bytes == 1.5);
    assert_ok(np_traffic_table_parse(",,0,1\n,0,,\n,1,3,\n", flows, &ranks, &test_error));
    assert_true(ranks == 2 && flows->len == 3);
    const char *bad[][2] = {
        {",0,1\n0,0,1\n", "rank 1 has a column but no row"},
        {",1,2\n1,0,1\n2,1,0\n", "not a rank from 0 to 1"},
        {",0,1\n0,0,1\n0,1,0\n", "line 3: rank 0 comes twice"},
        {",0,1\n0,0,-1\n1,1,0\n", "line 2: -1"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(bad); i++)
        assert_refused(np_traffic_table_parse(bad[i][0], flows, &ranks, &test_error), NP_EINVAL,
                       bad[i][1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_three_sizes_give_their_phases),
        cmocka_unit_test(a_ring_crosses_between_hosts_once_and_uses_every_rail),
        cmocka_unit_test(an_nvlink_domain_is_one_node),
        cmocka_unit_test(virtual_stages_and_other_orders_move_the_pipeline),
        cmocka_unit_test(experts_have_a_grid_of_their_own),
        cmocka_unit_test(the_trees_are_nccls),
        cmocka_unit_test(halving_doubling_folds_the_odd_node_in),
        cmocka_unit_test(hierarchical_rings_run_within_blocks_and_then_across),
        cmocka_unit_test(folded_all_to_alls_equal_the_sum_over_pairs_of_ranks),
        cmocka_unit_test(a_huge_all_to_all_stays_one_mesh),
        cmocka_unit_test(models_have_their_published_sizes),
        cmocka_unit_test(a_model_sizes_every_axis),
        cmocka_unit_test(layers_may_differ_and_unknown_ones_are_refused),
        cmocka_unit_test(each_strategy_sends_what_its_framework_does),
        cmocka_unit_test(a_mesh_orders_the_ranks_and_counts_the_hosts),
        cmocka_unit_test(nccl_takes_trees_for_small_buckets_only),
        cmocka_unit_test(impossible_jobs_name_their_cause),
        cmocka_unit_test(a_traffic_table_is_read_by_its_rank_numbers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
