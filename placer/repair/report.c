#include "placer/repair.h"

#include "base/units.h"
#include <math.h>

static const char *target_of(const np_repair *repair, const np_move *move)
{
    return np_snapshot_host(np_network_snapshot(repair->placement->network), move->to)->name;
}

static void add_moves(cJSON *parent, const char *key, const np_repair *repair, const GArray *moves)
{
    cJSON *list = cJSON_AddArrayToObject(parent, key);
    for (uint32_t i = 0; i < moves->len; i++) {
        const np_move *move = &g_array_index(moves, np_move, i);
        cJSON *json = np_json_append_object(list);
        cJSON_AddNumberToObject(json, "node_rank", move->position);
        np_json_add_text(json, "from", move->from);
        np_json_add_text(json, "to", target_of(repair, move));
        np_json_add_text(json, "reason", move->reason);
    }
}

cJSON *np_repair_to_json(const np_repair *repair)
{
    cJSON *json = np_placement_to_json(repair->placement);
    add_moves(json, "replacements", repair, repair->replacements);
    cJSON *migrations = cJSON_AddArrayToObject(json, "migrations");
    for (uint32_t i = 0; i < repair->migrations->len; i++) {
        const np_migration *migration = &g_array_index(repair->migrations, np_migration, i);
        cJSON *item = np_json_append_object(migrations);
        add_moves(item, "moves", repair, migration->moves);
        cJSON_AddNumberToObject(item, "gain", migration->gain);
    }
    cJSON_AddBoolToObject(json, "migrated", repair->migrated);
    np_json_add_known(json, "step_seconds_before_fault", repair->sound_seconds);
    if (isfinite(repair->faulty_seconds))
        cJSON_AddNumberToObject(json, "step_seconds_before_repair", repair->faulty_seconds);
    return json;
}

static void append_moves(GString *text, const np_repair *repair, const GArray *moves)
{
    for (uint32_t i = 0; i < moves->len; i++) {
        const np_move *move = &g_array_index(moves, np_move, i);
        g_string_append_printf(text, "  node rank %u: %s -> %s", move->position, move->from,
                               target_of(repair, move));
        if (move->reason != NULL)
            g_string_append_printf(text, " (%s)", move->reason);
        g_string_append_c(text, '\n');
    }
}

static void append_steps(GString *text, const np_repair *repair)
{
    g_string_append_printf(text, "Predicted step: %s",
                           np_quantity(repair->placement->price.seconds, NP_DURATION).text);
    if (isfinite(repair->faulty_seconds))
        g_string_append_printf(text, "; %s before the repair",
                               np_quantity(repair->faulty_seconds, NP_DURATION).text);
    if (isfinite(repair->sound_seconds))
        g_string_append_printf(text, "; %s before the fault",
                               np_quantity(repair->sound_seconds, NP_DURATION).text);
    g_string_append(text, ".\n");
}

char *np_repair_explain(const np_repair *repair)
{
    const np_placement *placement = repair->placement;
    GString *text = g_string_new(NULL);
    if (repair->replacements->len == 0)
        g_string_append(text, "No host is replaced.\n");
    else
        g_string_append_printf(text, "Replacing hosts moves %u of the %u ranks:\n",
                               repair->replacements->len * placement->gpus_per_host,
                               placement->host_count * placement->gpus_per_host);
    append_moves(text, repair, repair->replacements);
    for (uint32_t i = 0; i < repair->migrations->len; i++) {
        const np_migration *migration = &g_array_index(repair->migrations, np_migration, i);
        g_string_append_printf(text, "Migration %u %s %.1f%% of the communication%s:\n", i + 1,
                               repair->migrated ? "saves" : "would save", 100 * migration->gain,
                               i > 0 ? " that is left" : "");
        append_moves(text, repair, migration->moves);
    }
    if (repair->sought && repair->migrations->len == 0)
        g_string_append(text, "No small migration was found that saves 1% or more.\n");
    if (repair->migrations->len > 0 && !repair->migrated)
        g_string_append_printf(text, "--migrations %u --migrate makes these moves too.\n",
                               repair->migrations->len);
    if (!placement->relative && placement->price.seconds > 0)
        append_steps(text, repair);
    for (uint32_t i = 0; i < placement->notes->len; i++)
        g_string_append_printf(text, "%s\n", (const char *)placement->notes->pdata[i]);
    return g_string_free(text, false);
}
