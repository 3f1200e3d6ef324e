#include "placer/launch/command.h"

#include "base/text.h"
#include <string.h>

#define MAX_SCRIPT_BYTES (1 << 20)
#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* Flags are spelled with hyphens here; all three also take underscores. */
typedef struct {
    const char *name;
    const char *const *programs; /* or Python modules */
    const char *const *switches; /* its flags that take no value */
    const char *const *replaced;
    const char *before, *flags; /* shell text, before the command and after the user's flags */
    const char *count_flag;     /* also replaced, unless the hosts' GPUs are unknown */
    const char *count;
} launcher;

static const launcher launchers[] = {
    {"torchrun", WORDS("torchrun", "torch.distributed.run", "torch.distributed.launch"),
     WORDS("--standalone", "--module", "-m", "--no-python", "--run-path", "--use-env",
           "--virtual-local-rank"),
     WORDS("--standalone", "--rdzv-backend", "--rdzv-endpoint", "--nnodes", "--node-rank",
           "--master-addr", "--master-port"),
     "",
     "--rdzv_backend=static --nnodes=$NNODES --node_rank=$NODE_RANK --master_addr=$MASTER_ADDR "
     "--master_port=$MASTER_PORT"},
    /* With one process on each host, it leaves the ranks' numbers to the environment. */
    {"Accelerate", WORDS("accelerate", "accelerate-launch", "accelerate.commands.launch"),
     WORDS("--quiet", "-q", "--cpu", "--multi-gpu", "--tpu", "--ipex", "--enable-cpu-affinity",
           "--dynamo-use-fullgraph", "--dynamo-use-dynamic", "--dynamo-use-regional-compilation",
           "--use-deepspeed", "--use-fsdp", "--use-parallelism-config", "--use-megatron-lm",
           "--same-network", "--module", "-m", "--no-python", "--downcast-bf16",
           "--fp8-use-autocast-during-eval", "--debug"),
     WORDS("--num-machines", "--machine-rank", "--main-process-ip", "--main-process-port",
           "--rdzv-backend", "--deepspeed-multinode-launcher", "--deepspeed-hostfile"),
     "[ $LOCAL_WORLD_SIZE != 1 ] || export RANK=$NODE_RANK LOCAL_RANK=0\n",
     "--rdzv_backend=static --same_network --num_machines=$NNODES --machine_rank=$NODE_RANK "
     "--main_process_ip=$MASTER_ADDR --main_process_port=$MASTER_PORT "
     "--deepspeed_multinode_launcher=standard",
     "--num-processes", "--num_processes=$WORLD_SIZE"},
    /* Without ssh it takes only the counts from its hostfile, which must be a regular file. */
    {"DeepSpeed", WORDS("deepspeed", "deepspeed.launcher.runner"),
     WORDS("--no-ssh", "--module", "--no-python", "--no-local-rank", "--no-ssh-check",
           "--force-multi", "--save-pid", "--elastic-training", "--bind-cores-to-rank", "--quiet",
           "-q"),
     WORDS("--hostfile", "-H", "--include", "-i", "--exclude", "-e", "--num-nodes", "--node-rank",
           "--master-addr", "--master-port", "--launcher"),
     "file=$(mktemp) && seq -f \"node%.0f slots=$LOCAL_WORLD_SIZE\" $NNODES >\"$file\" && "
     "exec 7<\"$file\" && rm \"$file\" || exit\n",
     "--no_ssh --hostfile=/proc/$$/fd/7 --node_rank=$NODE_RANK --master_addr=$MASTER_ADDR "
     "--master_port=$MASTER_PORT"},
};

void np_shell_append(GString *text, const char *word)
{
    static const char plain[] = G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_-+=.,:/@%";
    g_autofree char *quoted = g_shell_quote(word);
    g_string_append(text, *word != '\0' && word[strspn(word, plain)] == '\0' ? word : quoted);
}

static void append_word(GString *text, const char *word)
{
    np_shell_append(g_string_append_c(text, ' '), word);
}

/* The launcher that this word starts. Its name may also be that of a package or an environment. */
static const launcher *launcher_at(const char *const *words, size_t at)
{
    g_autofree char *program = g_path_get_basename(words[at]);
    if (words[at + 1] == NULL || strchr(words[at], '=') != NULL ||
        (strcmp(program, "accelerate") == 0 && strcmp(words[at + 1], "launch") != 0) ||
        (at > 0 && g_strv_contains(WORDS("-n", "--name", "-p", "--prefix", "--with", "--extra",
                                         "--group", "-e", "install"),
                                   words[at - 1])))
        return NULL;
    for (size_t i = 0; i < G_N_ELEMENTS(launchers); i++)
        if (g_strv_contains(launchers[i].programs, program))
            return &launchers[i];
    return NULL;
}

/* What follows the user's own program is that program's arguments. */
static bool is_users_program(const char *const *words, size_t at)
{
    return g_str_has_suffix(words[at], ".py") || g_str_has_suffix(words[at], ".sh") ||
           (at > 1 && strcmp(words[at - 1], "-m") == 0 && strstr(words[at - 2], "python") != NULL);
}

/* Appends the launcher's flags, and returns the words from the user's program on. */
static const char *const *rewrite_flags(const launcher *known, const char *const *word,
                                        uint32_t gpus_per_host, GString *shell, GString *replaced)
{
    bool counted = known->count == NULL;
    while (*word != NULL && **word == '-' && strcmp(*word, "--") != 0) {
        g_autofree char *flag = g_strdelimit(g_strndup(*word, strcspn(*word, "=")), "_", '-');
        bool has_value = strchr(*word, '=') == NULL && !g_strv_contains(known->switches, flag) &&
                         word[1] != NULL;
        bool is_count = g_strcmp0(flag, known->count_flag) == 0;
        bool stays = is_count ? gpus_per_host == 1 : !g_strv_contains(known->replaced, flag);
        counted |= is_count && stays;
        for (int i = 0; i <= has_value; i++)
            append_word(stays ? shell : replaced, *word++);
    }
    g_string_append_printf(shell, " %s%s%s", known->flags, counted ? "" : " ",
                           counted ? "" : known->count);
    return word;
}

/* A launcher inside a script, or after sh -c, cannot be given other flags. torchrun still takes
 * its defaults from the environment. */
static void look_inside(const char *word, np_user_command *command)
{
    g_autofree char *script = NULL;
    np_error unread;
    if (!g_str_has_suffix(word, ".sh") || !g_file_test(word, G_FILE_TEST_IS_REGULAR) ||
        np_text_read(word, NULL, MAX_SCRIPT_BYTES, &script, &unread) != NP_OK)
        script = g_strdup(word);
    if (!g_regex_match_simple("^[^#\n]*(\\btorchrun|torch\\.distributed\\.(run|launch))\\s", script,
                              G_REGEX_MULTILINE | G_REGEX_RAW, 0))
        return;
    command->launcher = launchers[0].name;
    g_autoptr(GRegex) discards =
        g_regex_new("^[^#\n]*?(--standalone|--rdzv[-_]backend[= ]+[\"']?(c10d|etcd))",
                    G_REGEX_MULTILINE | G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    if (g_regex_match(discards, script, 0, &match))
        command->unreachable = g_match_info_fetch(match, 1);
}

np_user_command np_user_command_read(const char *const *words, uint32_t gpus_per_host)
{
    np_user_command command = {0};
    const launcher *known = NULL;
    size_t at = 0;
    /* A shell would take a first word such as NAME=VALUE for a setting. */
    GString *shell = g_string_new(strchr(words[0], '=') != NULL ? " env" : "");
    for (bool looking = true; looking && words[at] != NULL; at++) {
        known = launcher_at(words, at);
        if (known == NULL)
            look_inside(words[at], &command);
        looking = known == NULL && command.launcher == NULL && !is_users_program(words, at);
        append_word(shell, words[at]);
    }
    const char *const *rest = words + at;
    if (known != NULL) {
        if (strcmp(*rest, "launch") == 0 && g_str_has_suffix(rest[-1], "accelerate"))
            append_word(shell, *rest++);
        GString *replaced = g_string_new(NULL);
        rest = rewrite_flags(known, rest, gpus_per_host, shell, replaced);
        command.launcher = known->name;
        command.replaced = g_string_free(replaced, replaced->len == 0);
        command.before = known->before;
    }
    while (*rest != NULL)
        append_word(shell, *rest++);
    command.shell = g_string_free(shell, false);
    return command;
}

void np_user_command_clear(np_user_command *command)
{
    g_free(command->shell);
    g_free(command->replaced);
    g_free(command->unreachable);
    *command = (np_user_command){0};
}
