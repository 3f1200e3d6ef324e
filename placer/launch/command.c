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

    /* Regular expressions for a script: what starts it, and what it must be given there. */
    const char *called, *needed, *need;
} launcher;

static const launcher launchers[] = {
    {"torchrun", WORDS("torchrun", "torch.distributed.run", "torch.distributed.launch"),
     WORDS("--standalone", "--module", "-m", "--no-python", "--run-path", "--use-env",
           "--virtual-local-rank"),
     WORDS("--standalone", "--rdzv-backend", "--rdzv-endpoint", "--nnodes", "--node-rank",
           "--master-addr", "--master-port"),
     "",
     "--rdzv_backend=static --nnodes=$NNODES --node_rank=$NODE_RANK --master_addr=$MASTER_ADDR "
     "--master_port=$MASTER_PORT",
     .called = "(\\btorchrun|torch\\.distributed\\.(run|launch))\\s"},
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
     "--num-processes", "--num_processes=$WORLD_SIZE", "\\baccelerate[ .-](commands\\.)?launch\\s",
     "--machine[-_]rank", "--machine_rank $NODE_RANK"},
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
     "--master_port=$MASTER_PORT",
     .called =
         "(?<!\\S)(\\S*/)?deepspeed\\s+(--(num_|hostfile|include|master_|no_ssh)|\\S+\\.py|\\\\$)",
     "--no_ssh\\b", "--no_ssh --node_rank $NODE_RANK"},
};

/* In a script, each of these numbers the hosts in a way of its own. */
#define DISCARDS                                                                                   \
    "^[^#\n]*?\\K(--standalone|--rdzv[-_]backend[= ]+[\"']?(c10d|etcd)|"                           \
    "--((node|machine)[-_]rank|master[-_]addr|rdzv[-_]endpoint)[= ]+[\"']?[\\w.:]+)|"              \
    "^(export )?\\K(NODE_RANK|MASTER_ADDR)=[\"']?[\\w.]+"

/* As the shell splits them, with their quotes and substitutions left in. */
#define SHELL_WORD                                                                                 \
    "(?:\\$(\\((?:[^()]|(?-1))*+\\))|`[^`]*`|'[^']*'|\"(?:[^\"\\\\]|\\\\[\\s\\S])*+\"|\\\\.|"      \
    "[^\\s'\"`\\\\;&|()<>])++"
#define SHELL_COMMAND SHELL_WORD "(?:(?:[ \t]|\\\\\n)++" SHELL_WORD ")*+"

typedef struct {
    np_user_command command;
    uint32_t gpus_per_host;
    GString *replaced;
    bool in_text; /* the words are shell text already */
} reading;

void np_shell_append(GString *text, const char *word)
{
    static const char plain[] = G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_-+=.,:/@%";
    g_autofree char *quoted = g_shell_quote(word);
    g_string_append(text, *word != '\0' && word[strspn(word, plain)] == '\0' ? word : quoted);
}

static void append_word(const reading *r, GString *text, const char *word)
{
    g_string_append_c(text, ' ');
    if (r->in_text)
        g_string_append(text, word);
    else
        np_shell_append(text, word);
}

/* The launcher that this word starts. Its name may also be that of a package or an environment. */
static const launcher *launcher_at(const char *const *words, size_t at)
{
    g_autofree char *program = g_path_get_basename(words[at]);
    if (words[at + 1] == NULL || strchr(words[at], '=') != NULL ||
        (strcmp(program, "accelerate") == 0 && strcmp(words[at + 1], "launch") != 0) ||
        (strcmp(program, "deepspeed") == 0 && strpbrk(words[at + 1], "-$./") == NULL) ||
        (at > 0 && g_strv_contains(WORDS("-n", "--name", "-p", "--prefix", "--with", "--extra",
                                         "--group", "-e"),
                                   words[at - 1])))
        return NULL;
    for (size_t i = 0; i < G_N_ELEMENTS(launchers); i++)
        if (g_strv_contains(launchers[i].programs, program))
            return &launchers[i];
    return NULL;
}

/* What follows the user's own program is that program's arguments, as an installer's are. */
static bool is_users_program(const char *const *words, size_t at)
{
    return g_str_has_suffix(words[at], ".py") || g_str_has_suffix(words[at], ".sh") ||
           strcmp(words[at], "install") == 0 ||
           (at > 1 && strcmp(words[at - 1], "-m") == 0 && strstr(words[at - 2], "python") != NULL);
}

/* Appends the launcher's flags, and returns the words from the user's program on. */
static const char *const *rewrite_flags(const reading *r, const launcher *known,
                                        const char *const *word, GString *shell)
{
    bool counted = known->count == NULL;
    while (*word != NULL && **word == '-' && strcmp(*word, "--") != 0) {
        g_autofree char *flag = g_strdelimit(g_strndup(*word, strcspn(*word, "=")), "_", '-');
        bool has_value = strchr(*word, '=') == NULL && !g_strv_contains(known->switches, flag) &&
                         word[1] != NULL;
        bool is_count = g_strcmp0(flag, known->count_flag) == 0;
        bool stays = is_count ? r->gpus_per_host == 1 : !g_strv_contains(known->replaced, flag);
        counted |= is_count && stays;
        for (int i = 0; i <= has_value; i++)
            append_word(r, stays ? shell : r->replaced, *word++);
    }
    g_string_append_printf(shell, " %s%s%s", known->flags, counted ? "" : " ",
                           counted ? "" : known->count);
    return word;
}

/* The first match, or NULL. Free with g_free. */
static char *find(const char *pattern, const char *text)
{
    g_autoptr(GRegex) regex = g_regex_new(pattern, G_REGEX_MULTILINE | G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    return g_regex_match(regex, text, 0, &match) ? g_match_info_fetch(match, 0) : NULL;
}

/* A launcher inside a script cannot be given other flags. torchrun still takes its defaults from
 * the environment. */
static void check_script(const char *script, np_user_command *command)
{
    for (const launcher *known = launchers; known < launchers + G_N_ELEMENTS(launchers); known++) {
        g_autofree char *outside_comments = g_strconcat("^[^#\n]*", known->called, NULL);
        g_autofree char *called = find(outside_comments, script);
        if (called == NULL || command->unreachable != NULL)
            continue;
        g_autofree char *discards = find(DISCARDS, script);
        g_autofree char *needed = find(known->needed ?: "", script);
        command->launcher = known->name;
        if (discards != NULL)
            command->unreachable = g_strdup_printf("gives %s %s", known->name, discards);
        else if (needed == NULL)
            command->unreachable =
                g_strdup_printf("starts %s without %s", known->name, known->need);
    }
}

static void look_inside(const char *word, np_user_command *command)
{
    g_autofree char *script = NULL;
    np_error unread;
    if (g_file_test(word, G_FILE_TEST_IS_REGULAR) &&
        np_text_read(word, NULL, MAX_SCRIPT_BYTES, &script, &unread) == NP_OK &&
        (g_str_has_suffix(word, ".sh") ||
         g_regex_match_simple("^#![^\n]*sh\\b", script, G_REGEX_RAW, 0)))
        check_script(script, command);
}

static char *rewrite_text(reading *r, const char *text);

/* Appends each word after a space, and says whether a launcher's flags were among them. */
static bool read_words(reading *r, const char *const *words, GString *shell)
{
    const launcher *known = NULL;
    size_t at = 0;
    for (bool looking = true, after_shell = false; looking && words[at] != NULL; at++) {
        known = launcher_at(words, at);
        bool is_text =
            after_shell && g_regex_match_simple("^-[a-z]*c$", words[at - 1], G_REGEX_RAW, 0);
        after_shell |= !r->in_text &&
                       g_regex_match_simple("(^|/)(a|ba|da|k|z)?sh$", words[at], G_REGEX_RAW, 0);
        g_autofree char *text = known == NULL && is_text ? rewrite_text(r, words[at]) : NULL;
        if (known == NULL && !is_text)
            look_inside(words[at], &r->command);
        looking = known == NULL && (r->in_text || r->command.launcher == NULL) &&
                  !is_users_program(words, at);
        append_word(r, shell, text ?: words[at]);
    }
    const char *const *rest = words + at;
    if (known != NULL) {
        if (strcmp(*rest, "launch") == 0 && g_str_has_suffix(rest[-1], "accelerate"))
            append_word(r, shell, *rest++);
        rest = rewrite_flags(r, known, rest, shell);
        r->command.launcher = known->name;
        r->command.before = known->before;
    }
    while (*rest != NULL)
        append_word(r, shell, *rest++);
    return known != NULL;
}

static gboolean rewrite_command(const GMatchInfo *command, GString *text, void *self)
{
    g_autofree char *typed = g_match_info_fetch(command, 0);
    g_autoptr(GRegex) word = g_regex_new(SHELL_WORD, G_REGEX_RAW, 0, NULL);
    g_autoptr(GPtrArray) words = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GMatchInfo) match = NULL;
    for (g_regex_match(word, typed, 0, &match); g_match_info_matches(match);
         g_match_info_next(match, NULL))
        g_ptr_array_add(words, g_match_info_fetch(match, 0));
    g_ptr_array_add(words, NULL);
    g_autoptr(GString) rewritten = g_string_new(NULL);
    bool launches = !g_str_has_prefix(typed, "echo ") &&
                    read_words(self, (const char *const *)words->pdata, rewritten);
    g_string_append(text, launches ? rewritten->str + 1 : typed);
    return false;
}

/* What follows sh -c. Only the commands that start a launcher change. Flags may still hide in a
 * variable. */
static char *rewrite_text(reading *r, const char *text)
{
    g_autoptr(GRegex) commands = g_regex_new(SHELL_COMMAND, G_REGEX_RAW, 0, NULL);
    r->in_text = true;
    char *rewritten = g_regex_replace_eval(commands, text, -1, 0, 0, rewrite_command, r, NULL);
    r->in_text = false;
    check_script(rewritten ?: text, &r->command);
    return rewritten;
}

np_user_command np_user_command_read(const char *const *words, uint32_t gpus_per_host)
{
    reading r = {.gpus_per_host = gpus_per_host, .replaced = g_string_new(NULL)};
    /* A shell would take a first word such as NAME=VALUE for a setting. */
    GString *shell = g_string_new(strchr(words[0], '=') != NULL ? " env" : "");
    read_words(&r, words, shell);
    r.command.shell = g_string_free(shell, false);
    r.command.replaced = g_string_free(r.replaced, r.replaced->len == 0);
    return r.command;
}

void np_user_command_clear(np_user_command *command)
{
    g_free(command->shell);
    g_free(command->replaced);
    g_free(command->unreachable);
    *command = (np_user_command){0};
}
