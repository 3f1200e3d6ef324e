/* Adds a model up layer by layer. A layer mixes tokens, by attention or by a recurrence, and then
 * has a feed-forward block, dense or of experts. Any size may be a list with an entry for each
 * layer. What would change the count in a way that is not known here is refused. */
#include "placer/job/model.h"

#include <math.h>
#include <string.h>

#define MAX_FIELD 1e7
#define MAX_LAYERS 1000
#define USUAL_ASPECT 128 /* hidden size over layers, from GPT-3 6.7B to Llama 405B */

/* Families spell their fields differently. The first failure is kept, so that reading goes on. */
typedef struct {
    GHashTable *fields; /* those that are not null */
    uint32_t layer;
    bool one_block_layers; /* as Nemotron-H's, which mix or feed forward, but not both */
    bool has_recurrence;
    np_model model;
    np_error *err;
    bool failed;
} reader;

typedef enum { FULL, WINDOWED, DELTA_RULE, MAMBA, DENSE, EXPERTS } block_kind;

static double fail(reader *from, const char *name, const char *problem)
{
    if (!from->failed)
        np_error_write(from->err, NP_EINVAL, "%.60s %s", name, problem);
    from->failed = true;
    return 1;
}

/* The first of `names`, which spaces separate; NULL for none. */
static const cJSON *find(reader *from, const char *names)
{
    g_auto(GStrv) spellings = g_strsplit(names, " ", -1);
    for (char **name = spellings; *name != NULL; name++) {
        const cJSON *value = g_hash_table_lookup(from->fields, *name);
        if (value != NULL)
            return value;
    }
    return NULL;
}

/* With a fallback of NaN it is required. */
static double field(reader *from, const char *names, double fallback)
{
    const cJSON *value = find(from, names);
    if (value == NULL && isnan(fallback)) {
        g_autofree char *first = g_strndup(names, strcspn(names, " "));
        return fail(from, first, "is missing");
    }
    if (value == NULL)
        return fallback;
    double number = cJSON_GetNumberValue(
        cJSON_IsArray(value) ? cJSON_GetArrayItem(value, (int)from->layer) : value);
    if (!(number >= isnan(fallback) && number <= MAX_FIELD && number == floor(number)))
        return fail(from, value->string, "is not a whole number of a likely size");
    return number;
}

static bool is_set(reader *from, const char *names)
{
    return cJSON_IsTrue(find(from, names));
}

static bool is_one_of(reader *from, const char *names, const char *const *words)
{
    const char *word = cJSON_GetStringValue(find(from, names));
    return word != NULL && g_strv_contains(words, word);
}

#define IS_FAMILY(from, ...) is_one_of(from, "model_type", (const char *[]){__VA_ARGS__, NULL})

static bool lists(const cJSON *list, uint32_t number)
{
    const cJSON *item = cJSON_IsArray(list) ? list->child : NULL;
    for (int i = 0; item != NULL && i < MAX_LAYERS; i++, item = item->next)
        if (cJSON_GetNumberValue(item) == number)
            return true;
    return false;
}

/* A gated feed-forward block has three matrices, and the older kind two. */
static double feed_forward_matrices(reader *from)
{
    bool ungated =
        IS_FAMILY(from, "apertus", "bert", "bloom", "codegen", "falcon", "gpt2", "gpt_bigcode",
                  "gpt_neo", "gpt_neox", "gptj", "mpt", "opt", "persimmon", "phi", "roberta",
                  "xglm", "nemotron", "nemotron_h", "starcoder2") ||
        is_one_of(from, "mlp_hidden_act hidden_act", (const char *[]){"relu2", NULL});
    return ungated ? 2 : 3;
}

/* Over all heads. */
typedef struct {
    double queries, keys, values, outputs;
    double parameters;
} attention;

/* DeepSeek's attention, which passes queries, keys and values through narrow projections. */
static attention latent_attention(reader *from, double heads)
{
    double hidden = from->model.hidden, rotary = field(from, "qk_rope_head_dim", NAN);
    double plain = field(from, "qk_nope_head_dim", NAN), latent = field(from, "kv_lora_rank", NAN);
    double query_rank = field(from, "q_lora_rank", 0);
    double queries = heads * (plain + rotary), values = heads * field(from, "v_head_dim", NAN);
    return (attention){queries, queries, values, values,
                       (query_rank > 0 ? query_rank * (hidden + queries) : hidden * queries) +
                           hidden * (latent + rotary) + latent * (heads * plain + values) +
                           values * hidden};
}

static attention grouped_attention(reader *from, double heads, bool windowed)
{
    double head =
        field(from, "head_dim kv_channels attention_head_dim", from->model.hidden / heads);
    double groups = field(from,
                          "num_key_value_heads num_kv_heads n_head_kv kv_n_heads "
                          "multi_query_group_num num_attention_groups",
                          heads);
    if (is_set(from, "multi_query") && !is_set(from, "new_decoder_architecture"))
        groups = 1;
    head = field(from, windowed ? "swa_head_dim" : "global_head_dim", head);
    groups =
        field(from, windowed ? "swa_num_key_value_heads" : "num_global_key_value_heads", groups);
    double value = field(from, windowed ? "swa_v_head_dim v_head_dim" : "v_head_dim", head);
    attention a = {heads * head, groups * head, groups * value, heads * value};
    bool keys_are_values = !windowed && is_set(from, "attention_k_eq_v");
    a.parameters =
        from->model.hidden * (a.queries + a.keys + (keys_are_values ? 0 : a.values) + a.outputs);
    return a;
}

static void add_attention(reader *from, bool windowed)
{
    np_model *model = &from->model;
    double heads = field(from, "num_attention_heads_per_layer", model->heads);
    heads = fmax(windowed ? field(from, "swa_num_attention_heads", heads) : heads, 1);
    attention a = find(from, "kv_lora_rank") != NULL ? latent_attention(from, heads)
                                                     : grouped_attention(from, heads, windowed);
    bool gated = is_set(from, "attn_output_gate mla_use_output_gate") ||
                 IS_FAMILY(from, "qwen3_next", "afmoe");
    model->dense_parameters += a.parameters + (gated ? model->hidden * a.outputs : 0);
    *(windowed ? &model->windowed_width : &model->attention_width) += (a.queries + a.outputs) / 2;
    model->key_value_width += windowed ? 0 : (a.keys + a.values) / 2;
    model->inner_width += a.queries + a.keys + a.values + a.outputs;
}

/* A recurrence between a projection in and one out. */
static void add_recurrence(reader *from, double in, double out, double other_parameters)
{
    from->has_recurrence = true;
    from->model.dense_parameters += from->model.hidden * (in + out) + other_parameters;
    from->model.inner_width += in + out;
}

/* Kimi's delta attention, or Qwen's gated DeltaNet. */
static void add_delta_rule(reader *from)
{
    const cJSON *kimi = find(from, "linear_attn_config");
    if (kimi != NULL) {
        double head = np_json_number(kimi, "head_dim", 0);
        double width = head * np_json_number(kimi, "num_heads", 0);
        if (!(head >= 1 && width >= head && width <= MAX_FIELD))
            head = width = fail(from, kimi->string, "lacks a likely head_dim and num_heads");
        bool full_gate = np_json_flag(kimi, "use_full_rank_gate");
        add_recurrence(from, (3 + full_gate) * width, width,
                       (2 - full_gate) * head * (from->model.hidden + width));
        return;
    }
    double keys =
        field(from, "linear_num_key_heads", NAN) * field(from, "linear_key_head_dim", NAN);
    double heads = field(from, "linear_num_value_heads", NAN);
    double values = heads * field(from, "linear_value_head_dim", NAN);
    add_recurrence(from, 2 * (keys + values + heads), values, 0);
}

static void add_mamba(reader *from)
{
    double inner = from->model.hidden * field(from, "mamba_expand expand", 2);
    double state = field(from, "ssm_state_size mamba_d_state mamba_state_dim", 128);
    double step_rank = field(from, "mamba_dt_rank", 0); /* only the first Mamba has one */
    if (step_rank > 0) {
        add_recurrence(from, 2 * inner, inner, inner * (2 * step_rank + 3 * state));
        return;
    }
    double head = fmax(field(from, "mamba_head_dim mamba_d_head", 64), 1);
    double heads = field(from, "mamba_num_heads mamba_n_heads", inner / head);
    double groups = field(from, "mamba_n_groups mamba_num_groups n_groups", 1);
    add_recurrence(from, 2 * heads * head + 2 * groups * state + heads, heads * head, 0);
}

static double usual_width(reader *from)
{
    return field(from, "intermediate_size n_inner ffn_dim ffn_hidden_size", 4 * from->model.hidden);
}

static void add_dense(reader *from, double width)
{
    from->model.dense_parameters += feed_forward_matrices(from) * from->model.hidden * width;
    from->model.inner_width += feed_forward_matrices(from) * width;
}

static void add_experts(reader *from)
{
    np_model *model = &from->model;
    if (model->experts <= 1)
        fail(from, "num_experts", "is missing");
    model->experts_per_token = field(from,
                                     "num_experts_per_tok num_experts_per_token experts_per_token "
                                     "top_k_experts moe_top_k moe_topk moe_k",
                                     NAN);
    model->expert_hidden = field(from, "moe_latent_size routed_expert_hidden_size", model->hidden);
    double width = field(from, "moe_intermediate_size expert_intermediate_size", usual_width(from));
    double matrices = feed_forward_matrices(from);
    model->expert_layers++;
    model->expert_parameters += model->experts * matrices * model->expert_hidden * width;
    model->inner_width += model->experts_per_token * (matrices * width + model->expert_hidden);
    double projections = model->expert_hidden != model->hidden ? 2 * model->expert_hidden : 0;
    model->dense_parameters += model->hidden * (model->experts + projections);

    double shared =
        field(from, "n_shared_experts num_shared_experts num_shared_expert moe_num_shared_experts",
              IS_FAMILY(from, "llama4", "llama4_text"));
    /* Gemma keeps its dense block beside the experts. */
    add_dense(from, field(from,
                          "shared_expert_intermediate_size moe_shared_expert_intermediate_size "
                          "shared_intermediate_size",
                          is_set(from, "enable_moe_block") ? usual_width(from) : shared * width));
}

static void add_block(reader *from, block_kind kind)
{
    from->model.blocks++;
    if (kind == FULL || kind == WINDOWED)
        add_attention(from, kind == WINDOWED);
    else if (kind == DELTA_RULE)
        add_delta_rule(from);
    else if (kind == MAMBA)
        add_mamba(from);
    else if (kind == EXPERTS)
        add_experts(from);
    else
        add_dense(from,
                  field(from, "intermediate_size_mlp dense_intermediate_size", usual_width(from)));
}

/* This layer's entry in a list of names, or its letter in a pattern. */
static block_kind listed_kind(reader *from, const cJSON *list)
{
    static const char *const names[][4] = {
        [FULL] = {"full_attention", "attention", "*"},
        [WINDOWED] = {"sliding_attention", "chunked_attention"},
        [DELTA_RULE] = {"linear_attention"},
        [MAMBA] = {"mamba", "M"},
        [DENSE] = {"mlp", "dense", "-"},
        [EXPERTS] = {"moe", "sparse", "E"},
    };
    char letter[2] = {0};
    if (cJSON_IsString(list) && strnlen(list->valuestring, MAX_LAYERS) > from->layer)
        letter[0] = list->valuestring[from->layer];
    const char *name = cJSON_GetStringValue(cJSON_GetArrayItem(list, (int)from->layer)) ?: letter;
    for (block_kind kind = FULL; kind <= EXPERTS; kind++)
        if (g_strv_contains(names[kind], name))
            return kind;
    g_autofree char *problem =
        g_strdup_printf("gives layer %u the unknown kind \"%.40s\"", from->layer, name);
    fail(from, list->string, problem);
    return FULL;
}

static const cJSON *layer_list(reader *from)
{
    return find(from, "hybrid_override_pattern layers_block_type layer_types");
}

static bool ends_period(const reader *from, double period)
{
    return fmod(from->layer + 1, fmax(period, 1)) == 0;
}

static bool is_at_offset(reader *from, const char *period, const char *offset)
{
    return fmod(from->layer, fmax(field(from, period, 1), 1)) == field(from, offset, 0);
}

static block_kind first_block(reader *from)
{
    if (layer_list(from) != NULL)
        return listed_kind(from, layer_list(from));
    if (lists(np_json_get(find(from, "linear_attn_config"), "kda_layers"), from->layer + 1) ||
        !ends_period(from, field(from, "full_attention_interval", 1)))
        return DELTA_RULE;
    if (!is_at_offset(from, "attn_layer_period", "attn_layer_offset"))
        return MAMBA;
    if (field(from, "attn_type_list", 1) == 0)
        fail(from, "attn_type_list", "has lightning attention, whose size is not known here");
    if (find(from, "hybrid_layer_pattern") != NULL)
        return field(from, "hybrid_layer_pattern", 0) > 0 ? WINDOWED : FULL;
    if (from->model.window == 0)
        return FULL;
    double usual = IS_FAMILY(from, "gemma2") ? 2 : IS_FAMILY(from, "gemma3_text") ? 6 : MAX_FIELD;
    return ends_period(from, field(from, "sliding_window_pattern", usual)) ? FULL : WINDOWED;
}

static bool has_experts(reader *from)
{
    if (from->model.experts <= 1)
        return false;
    if (find(from, "mlp_layer_types") != NULL)
        return listed_kind(from, find(from, "mlp_layer_types")) == EXPERTS;
    if (cJSON_IsArray(find(from, "moe_layers")))
        return lists(find(from, "moe_layers"), from->layer);
    if (cJSON_IsArray(find(from, "moe_layer_freq")))
        return field(from, "moe_layer_freq", 0) > 0;
    return from->layer >=
               field(from, "first_k_dense_replace moe_layer_start_index num_dense_layers", 0) &&
           ends_period(from, field(from, "decoder_sparse_step interleave_moe_layer_step", 1)) &&
           is_at_offset(from, "moe_layer_freq expert_layer_period", "expert_layer_offset") &&
           !lists(find(from, "mlp_only_layers"), from->layer);
}

/* Fields that show blocks which the count has missed. */
static void refuse_unknown_blocks(reader *from)
{
    const cJSON *sign = find(from, "block_configs block_types cross_attention_layers o_lora_rank "
                                   "attention_other_setting moe_layers_enum hybrid_layer_ids "
                                   "zero_expert_num layer_group_size");
    if (sign == NULL && field(from, "hidden_size_per_layer_input", 0) > 0)
        sign = find(from, "hidden_size_per_layer_input");
    if (sign == NULL && !from->has_recurrence)
        sign = find(from, "mamba_d_state ssm_state_size state_size ssm_cfg linear_attn_config "
                          "linear_key_head_dim conv_L_cache");
    if (sign == NULL && from->model.experts == 0)
        sign = field(from, "num_experts_per_tok moe_top_k moe_topk", 0) > 1
                   ? find(from, "num_experts_per_tok moe_top_k moe_topk")
                   : NULL;
    if (sign != NULL)
        fail(from, sign->string, "describes blocks whose size is not known here");
}

static void read_shape(reader *from)
{
    np_model *model = &from->model;
    const cJSON *list = layer_list(from);
    double listed = list == NULL           ? NAN
                    : cJSON_IsString(list) ? (double)strlen(list->valuestring)
                                           : cJSON_GetArraySize(list);
    model->hidden = field(from, "hidden_size n_embd n_embed d_model", NAN);
    model->layers = field(from, "num_hidden_layers n_layer n_layers num_layers", listed);
    model->heads = field(from, "num_attention_heads n_head n_heads num_heads", NAN);
    if (model->layers < 1 || model->layers > MAX_LAYERS)
        model->layers =
            fail(from, "num_hidden_layers", "is not from 1 to " G_STRINGIFY(MAX_LAYERS));
    model->vocabulary = field(from, "vocab_size padded_vocab_size", NAN);
    model->dense_parameters = (model->tied ? 1 : 2) * model->vocabulary * model->hidden;
    model->experts =
        field(from, "num_local_experts n_routed_experts num_experts moe_num_experts", 0);
    if (field(from, "n_group", 1) > 1) {
        model->expert_groups = field(from, "n_group", 1);
        model->groups_per_token = fmax(field(from, "topk_group", model->expert_groups), 1);
    }
    if (!cJSON_IsFalse(find(from, "use_sliding_window")))
        model->window = field(from, "sliding_window attention_chunk_size", 0);
    from->one_block_layers =
        IS_FAMILY(from, "nemotron_h") || find(from, "hybrid_override_pattern") != NULL;
}

static void read_model(reader *from)
{
    read_shape(from);
    for (; from->layer < from->model.layers && !from->failed; from->layer++) {
        add_block(from, first_block(from));
        if (!from->one_block_layers)
            add_block(from, has_experts(from) ? EXPERTS : DENSE);
    }
    from->layer = 0;
    refuse_unknown_blocks(from);
}

static void index_fields(GHashTable *fields, const cJSON *section)
{
    for (cJSON *at = cJSON_IsObject(section) ? section->child : NULL; at != NULL; at = at->next)
        if (!cJSON_IsNull(at) && !g_hash_table_contains(fields, at->string))
            g_hash_table_insert(fields, at->string, at);
}

/* Python writes infinities and NaN as words that JSON lacks. No size is one of them. */
static np_status parse_pythons_json(const char *text, cJSON **out, np_error *err)
{
    g_autoptr(GRegex) words = g_regex_new("-?\\b(Infinity|NaN)(?=\\s*[],}])", G_REGEX_RAW, 0, NULL);
    g_autofree char *plain = g_regex_replace_literal(words, text, -1, 0, "null", 0, NULL);
    return np_json_parse(plain ?: text, strlen(plain ?: text), out, err);
}

np_status np_model_parse(const char *text, np_model *out, np_error *err)
{
    g_autoptr(cJSON) whole = NULL;
    NP_TRY(parse_pythons_json(text, &whole, err));
    if (np_json_flag(whole, "is_encoder_decoder"))
        return np_error_set(err, NP_EINVAL,
                            "an encoder-decoder model is not supported; give --parameters instead");
    const cJSON *config = whole;
    const char *sections[] = {"text_config", "llm_config", "language_config"};
    for (size_t i = 0; i < G_N_ELEMENTS(sections); i++)
        if (cJSON_IsObject(np_json_get(whole, sections[i])))
            config = np_json_get(whole, sections[i]);
    g_autoptr(GHashTable) fields = g_hash_table_new(g_str_hash, g_str_equal);
    index_fields(fields, config);
    index_fields(fields, np_json_get(config, "attn_config"));
    index_fields(fields, np_json_get(config, "ffn_config"));
    reader from = {fields, .err = err};

    /* Transformers leaves this field out when it is true, but for Llama 4. */
    const cJSON *tied = find(&from, "tie_word_embeddings");
    from.model.tied = !cJSON_IsFalse(np_json_get(whole, "tie_word_embeddings")) &&
                      (tied != NULL ? cJSON_IsTrue(tied) : !IS_FAMILY(&from, "llama4_text"));
    read_model(&from);
    if (from.failed)
        return np_error_set(err, NP_EINVAL,
                            "this model cannot be sized: %s; give --parameters or "
                            "sizes in bytes instead",
                            err->message);
    *out = from.model;
    return NP_OK;
}

np_model np_model_of_size(double parameters)
{
    /* A layer has 12 hidden^2 parameters. */
    double layers = ceil(cbrt(parameters / (12 * USUAL_ASPECT * USUAL_ASPECT)));
    double hidden = round(sqrt(parameters / (12 * layers))), width = layers * hidden;
    return (np_model){.hidden = hidden,
                      .layers = layers,
                      .blocks = 2 * layers,
                      .dense_parameters = parameters,
                      .attention_width = width,
                      .key_value_width = width,
                      .inner_width = 12 * width};
}
