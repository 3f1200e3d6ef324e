#include "matrix/formats/wiring.h"

#include "base/hostlist.h"
#include <math.h>
#include <string.h>

typedef struct {
    const char *name, *parent;
    np_link uplink;
    uint32_t index; /* in the fabric; NP_NONE until it is there */
} named_switch;

typedef struct {
    uint32_t host, rail;
    const char *parent;
    np_link link;
} named_port;

struct np_wiring {
    GStringChunk *names;
    GHashTable *switches; /* named_switch, by name */
    GArray *ports;
    uint32_t rail_count;
    uint32_t top;
    const char *top_names[2]; /* the first two of the parents that stand for it */
};

np_wiring *np_wiring_new(void)
{
    np_wiring *wiring = g_new(np_wiring, 1);
    *wiring = (np_wiring){g_string_chunk_new(1 << 12),
                          g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free),
                          g_array_new(false, false, sizeof(named_port)), 1, NP_NONE};
    return wiring;
}

void np_wiring_free(np_wiring *wiring)
{
    if (wiring == NULL)
        return;
    g_string_chunk_free(wiring->names);
    g_hash_table_unref(wiring->switches);
    g_array_unref(wiring->ports);
    g_free(wiring);
}

np_link np_link_unstated(void)
{
    return np_link_to(NP_NONE, NAN, NP_LINK_ASSUMED);
}

static np_status keep_name(np_wiring *wiring, const char **name, np_error *err)
{
    if (*name == NULL)
        return NP_OK;
    bool sound = strlen(*name) <= NP_MAX_NAME_BYTES && g_utf8_validate(*name, -1, NULL);
    for (const char *at = *name; sound && *at != '\0'; at = g_utf8_next_char(at))
        sound = !g_unichar_iscntrl(g_utf8_get_char(at));
    if (!sound)
        return np_error_set(err, NP_EINVAL,
                            "\"%.80s\" is not a switch name: it takes up to %d printable bytes",
                            *name, NP_MAX_NAME_BYTES);
    *name = g_string_chunk_insert_const(wiring->names, *name);
    return NP_OK;
}

np_status np_wiring_add_switch(np_wiring *wiring, const char *name, const char *parent,
                               np_link uplink, np_error *err)
{
    if (*name == '\0')
        return np_error_set(err, NP_EINVAL, "a switch has no name");
    NP_TRY(keep_name(wiring, &name, err));
    NP_TRY(keep_name(wiring, &parent, err));
    const named_switch *known = g_hash_table_lookup(wiring->switches, name);
    if (known != NULL && known->parent != parent)
        return np_error_set(err, NP_EINVAL, "switch %s has two parents", name);
    if (known != NULL)
        return NP_OK;
    if (g_hash_table_size(wiring->switches) == NP_MAX_SWITCHES)
        return np_error_set(err, NP_ETOOBIG, "more than %d switches", NP_MAX_SWITCHES);
    named_switch added = {name, parent, uplink, NP_NONE};
    g_hash_table_insert(wiring->switches, (void *)name, g_memdup2(&added, sizeof added));
    return NP_OK;
}

np_status np_wiring_add_port(np_wiring *wiring, uint32_t host, uint32_t rail, const char *parent,
                             np_link link, np_error *err)
{
    if (rail >= NP_MAX_RAILS)
        return np_error_set(err, NP_ETOOBIG, "more than %d rails", NP_MAX_RAILS);
    NP_TRY(keep_name(wiring, &parent, err));
    named_port port = {host, rail, parent, link};
    g_array_append_val(wiring->ports, port);
    wiring->rail_count = MAX(wiring->rail_count, rail + 1);
    return NP_OK;
}

np_status np_wiring_add_path(np_wiring *wiring, uint32_t host, const char *top,
                             const char *const *path, size_t length, np_error *err)
{
    g_autofree char *parent = g_strdup(top);
    for (size_t i = 0; i < length; i++) {
        const named_switch *known = g_hash_table_lookup(wiring->switches, path[i]);
        bool taken = known != NULL && g_strcmp0(known->parent, parent) != 0;
        g_autofree char *name =
            taken ? g_strconcat(parent ?: "", ".", path[i], NULL) : g_strdup(path[i]);
        NP_TRY(np_wiring_add_switch(wiring, name, parent, np_link_unstated(), err));
        g_free(parent);
        parent = g_steal_pointer(&name);
    }
    return np_wiring_add_port(wiring, host, 0, parent, np_link_unstated(), err);
}

/* Puts a switch into the fabric, after its ancestors. */
static np_status settle(np_wiring *wiring, np_fabric *fabric, const char *name, int depth,
                        uint32_t *index, np_error *err)
{
    *index = NP_NONE;
    if (name == NULL)
        return NP_OK;
    named_switch *found = g_hash_table_lookup(wiring->switches, name);
    if (found == NULL && wiring->top == NP_NONE) {
        wiring->top = np_fabric_add_switch(fabric, *name ? name : "root", np_link_unstated());
        wiring->top_names[0] = name;
    }
    if (found == NULL && name != wiring->top_names[0] && wiring->top_names[1] == NULL)
        wiring->top_names[1] = name;
    if (found != NULL && found->index == NP_NONE) {
        if (depth > NP_MAX_DEPTH)
            return np_error_set(
                err, NP_EINVAL,
                "switch %s is its own ancestor, or has more than %d levels below it", name,
                NP_MAX_DEPTH);
        NP_TRY(settle(wiring, fabric, found->parent, depth + 1, &found->uplink.parent, err));
        found->index = np_fabric_add_switch(fabric, name, found->uplink);
    }
    *index = found != NULL ? found->index : wiring->top;
    return NP_OK;
}

np_status np_wiring_build(np_wiring *wiring, np_snapshot *snapshot, np_error *err)
{
    if (wiring->ports->len == 0)
        return NP_OK;
    g_autoptr(np_fabric) fabric =
        np_fabric_new(NP_FABRIC_TREE, snapshot->hosts->len, wiring->rail_count);
    for (guint i = 0; i < wiring->ports->len; i++) {
        named_port *port = &g_array_index(wiring->ports, named_port, i);
        NP_TRY(settle(wiring, fabric, port->parent, 1, &port->link.parent, err));
        fabric->ports[np_fabric_port(fabric, port->host, port->rail)] = port->link;
    }
    NP_TRY(np_fabric_check(fabric, err));
    if (wiring->top_names[1] != NULL)
        np_snapshot_note(snapshot,
                         "Neither \"%s\" nor \"%s\" is listed as a switch, so both were taken for "
                         "the root. One may be misspelt.",
                         wiring->top_names[0], wiring->top_names[1]);
    np_snapshot_set_fabric(snapshot, g_steal_pointer(&fabric));
    return NP_OK;
}
