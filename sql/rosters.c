/* Lists of hosts' names, which snapshots and runs share. */
#include "sql/parts.h"

np_status np_roster_save(np_store *store, const np_run_host *hosts, size_t count, int64_t *id,
                         np_error *err)
{
    g_autoptr(np_content) content = np_content_new();
    np_content_table(content, "np_roster_hosts (roster, host, name, identity)");
    for (size_t i = 0; i < count; i++)
        np_content_add(content,
                       NP_VALUES(NP_INT(i), NP_TEXT(hosts[i].name), NP_TEXT(hosts[i].identity)));
    return np_content_save(store, content, "np_rosters", id, err);
}

np_status np_roster_fetch(np_store *store, int64_t id, np_roster_cache *cache, np_error *err)
{
    if (cache->rows != NULL && cache->id == id)
        return NP_OK;
    np_roster_cache_clear(cache);
    cache->id = id;
    NP_TRY(np_db_query(store,
                       "SELECT name, identity FROM np_roster_hosts WHERE roster = $1 ORDER BY host",
                       NP_VALUES(NP_INT(id)), &cache->rows, err));
    return np_rows_need_text(store, cache->rows, 1, "a list of hosts", err);
}

void np_roster_cache_clear(np_roster_cache *cache)
{
    g_clear_pointer(&cache->rows, np_rows_free);
}
