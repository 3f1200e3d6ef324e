#include "sql/parts.h"
#include <string.h>

static size_t torus_bytes(const np_torus *torus)
{
    return (size_t)torus->size[0] * torus->size[1] * torus->size[2] * sizeof *torus->host_at;
}

/* A copy in little-endian order, or back from it. */
static uint32_t *swap_words(const void *bytes, size_t length)
{
    uint32_t *words = g_memdup2(bytes, length);
    for (size_t i = 0; words != NULL && i < length / sizeof *words; i++)
        words[i] = GUINT32_TO_LE(words[i]);
    return words;
}

np_status np_fabric_save(np_store *store, const np_fabric *fabric, int64_t *id, np_error *err)
{
    const np_torus *torus = &fabric->torus;
    g_autofree uint32_t *torus_hosts = swap_words(torus->host_at, torus_bytes(torus));
    g_autoptr(np_content) content = np_content_new();
    np_content_table(content, "np_fabric_shapes (fabric, kind, host_count, rail_count, residual,"
                              " torus_x, torus_y, torus_z, torus_cube, torus_gbit, torus_hosts)");
    np_content_add(content,
                   NP_VALUES(NP_TEXT(np_fabric_kind_names[fabric->kind]),
                             NP_INT(fabric->host_count), NP_INT(fabric->rail_count),
                             NP_REAL(fabric->residual), NP_INT(torus->size[0]),
                             NP_INT(torus->size[1]), NP_INT(torus->size[2]), NP_INT(torus->cube),
                             NP_REAL(torus->link_gbit), NP_BLOB(torus_hosts, torus_bytes(torus))));
    np_content_table(content, "np_fabric_links (fabric, link, switch, parent, up_gbit, down_gbit,"
                              " latency_us, confidence, origin, measured_at, members)");
    uint32_t ports = np_fabric_uplink(fabric, 0);
    for (uint32_t i = 0; i < np_fabric_link_count(fabric); i++) {
        const np_link *link = np_fabric_link(fabric, i);
        np_value parent = {link->parent != NP_NONE ? NP_DB_INT : NP_DB_NULL,
                           .integer = (int64_t)ports + link->parent};
        np_content_add(content,
                       NP_VALUES(NP_INT(i),
                                 NP_TEXT(i < ports ? NULL : fabric->switches[i - ports].name),
                                 parent, NP_REAL(link->gbit[NP_UP]), NP_REAL(link->gbit[NP_DOWN]),
                                 NP_REAL(link->latency_us), NP_REAL(link->confidence),
                                 NP_TEXT(np_link_origin_names[link->origin]),
                                 NP_ID(link->measured_at), NP_ID(link->members)));
    }
    return np_content_save(store, content, "np_fabrics", id, err);
}

static np_status load_shape(np_store *store, int64_t id, uint32_t host_count, np_fabric **out,
                            np_error *err)
{
    g_autoptr(np_rows) rows = NULL;
    NP_TRY(np_db_query(store,
                       "SELECT kind, rail_count, residual, torus_x, torus_y, torus_z, torus_cube,"
                       " torus_gbit, torus_hosts FROM np_fabric_shapes"
                       " WHERE fabric = $1 AND host_count = $2 AND rail_count BETWEEN 0 AND $3",
                       NP_VALUES(NP_INT(id), NP_INT(host_count), NP_INT(NP_MAX_RAILS)), &rows,
                       err));
    int kind = np_rows_count(rows) == 1
                   ? np_name_position(np_fabric_kind_names, np_rows_text(rows, 0, 0))
                   : -1;
    if (kind < 0)
        return np_damaged(store, "a fabric", err);
    g_autoptr(np_fabric) fabric = np_fabric_new(kind, host_count, np_rows_int(rows, 0, 1));
    fabric->residual = np_rows_real(rows, 0, 2);
    for (int axis = 0; axis < 3; axis++)
        fabric->torus.size[axis] = np_rows_int(rows, 0, 3 + axis);
    fabric->torus.cube = np_rows_int(rows, 0, 6);
    fabric->torus.link_gbit = np_rows_real(rows, 0, 7);
    size_t length = 0;
    const void *torus_hosts = np_rows_blob(rows, 0, 8, &length);
    if (length != torus_bytes(&fabric->torus))
        return np_damaged(store, "a torus", err);
    fabric->torus.host_at = swap_words(torus_hosts, length);
    *out = g_steal_pointer(&fabric);
    return NP_OK;
}

np_status np_fabric_load(np_store *store, int64_t id, np_snapshot *snapshot, np_error *err)
{
    g_autoptr(np_fabric) fabric = NULL;
    g_autoptr(np_rows) rows = NULL;
    NP_TRY(load_shape(store, id, snapshot->hosts->len, &fabric, err));
    uint32_t ports = np_fabric_uplink(fabric, 0);
    NP_TRY(np_db_query(store,
                       "SELECT switch, coalesce(parent - $2, -1), up_gbit, down_gbit, latency_us,"
                       " confidence, origin, measured_at, members FROM np_fabric_links"
                       " WHERE fabric = $1 ORDER BY link",
                       NP_VALUES(NP_INT(id), NP_INT(ports)), &rows, err));
    for (size_t row = 0; row < np_rows_count(rows); row++) {
        int origin = np_name_position(np_link_origin_names, np_rows_text(rows, row, 6));
        if (origin < 0)
            return np_damaged(store, "a link", err);
        np_link link = {.parent = (uint32_t)np_rows_int(rows, row, 1),
                        .gbit = {np_rows_real(rows, row, 2), np_rows_real(rows, row, 3)},
                        .latency_us = np_rows_real(rows, row, 4),
                        .confidence = np_rows_real(rows, row, 5),
                        .origin = origin,
                        .measured_at = np_rows_int(rows, row, 7),
                        .members = (uint32_t)np_rows_int(rows, row, 8)};
        if (row < ports)
            fabric->ports[row] = link;
        else
            np_fabric_add_switch(fabric, np_rows_text(rows, row, 0), link);
    }
    if (np_rows_count(rows) < ports || np_fabric_check(fabric, err) != NP_OK)
        return np_damaged(store, "a fabric", err);
    np_snapshot_set_fabric(snapshot, g_steal_pointer(&fabric));
    return NP_OK;
}
