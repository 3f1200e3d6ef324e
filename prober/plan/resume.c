/* An unfinished survey as a run. The pings that found its groups are too many to keep, so one fact
 * has the tree instead: the parent of each switch and then of each port, with -1 for none. */
#include "prober/plan/state.h"

#define TREE_FACT "unfinished-tree"

np_run *np_survey_unfinished(const np_survey *survey, const np_snapshot *hosts)
{
    const np_fabric *fabric = survey->found.tree->fabric;
    g_autoptr(GString) parents = g_string_new(NULL);
    for (uint32_t i = 0; i < fabric->switch_count; i++)
        g_string_append_printf(parents, "%d ", (int32_t)fabric->switches[i].uplink.parent);
    for (uint32_t port = 0; port < np_fabric_uplink(fabric, 0); port++)
        g_string_append_printf(parents, "%d ", (int32_t)fabric->ports[port].parent);
    np_run *run = np_findings_run(&survey->found, survey->engine, hosts);
    np_pairs_set(&run->facts, TREE_FACT, g_strchomp(parents->str));
    return run;
}

/* Over the run's hosts; NULL if the fact does not hold such a tree. */
static np_fabric *read_tree(const np_run *run, uint32_t rails)
{
    const char *text = np_pairs_get(&run->facts, TREE_FACT);
    g_auto(GStrv) words = g_strsplit(text != NULL ? text : "", " ", -1);
    g_autoptr(np_fabric) fabric = np_fabric_new(NP_FABRIC_TREE, run->hosts->len, rails);
    uint32_t ports = np_fabric_uplink(fabric, 0);
    if (g_strv_length(words) <= ports)
        return NULL;
    uint32_t switches = g_strv_length(words) - ports;
    for (uint32_t i = 0; i < switches + ports; i++) {
        uint32_t parent = (uint32_t)g_ascii_strtoll(words[i], NULL, 10);
        if (i < switches)
            np_fabric_add_switch(fabric, "", np_link_to(parent, 1, NP_LINK_ASSUMED));
        else
            fabric->ports[i - switches].parent = parent;
    }
    np_error unsound;
    return np_fabric_check(fabric, &unsound) == NP_OK ? g_steal_pointer(&fabric) : NULL;
}

void np_survey_resume(np_survey *survey, const np_run *run, const np_snapshot *hosts)
{
    np_findings_replay(&survey->found, run, hosts);
    g_autoptr(np_fabric) then = read_tree(run, survey->engine->rail_count);
    if (then == NULL)
        return;
    g_autofree uint32_t *host_now = np_snapshot_map_hosts(hosts, run);
    g_autofree uint32_t *host_then = g_new(uint32_t, hosts->hosts->len);
    for (uint32_t host = 0; host < hosts->hosts->len; host++)
        host_then[host] = NP_NONE;
    for (uint32_t host = 0; host < run->hosts->len; host++)
        if (host_now[host] != NP_NONE)
            host_then[host_now[host]] = host;
    g_autoptr(np_fabric) now = np_fabric_remap(then, host_then, hosts->hosts->len);
    np_sketch_plant(&survey->sketch, now);
}
