/* The rollback journal is used, since a write-ahead log corrupts a file that machines share over
 * NFS. */
#include "sql/backend.h"
#include <errno.h>
#include <fcntl.h>
#include <sqlite3.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define BUSY_TIMEOUT_MS 120000
#define HOLDER_BYTES 256
#define GONE "the file has been deleted or replaced"

typedef struct {
    char *path;
    sqlite3 *db;            /* NULL while the file is gone */
    GHashTable *statements; /* by their text */
    sqlite3_stmt *bulk;
} connection;

static np_status failure(const connection *self, np_error *err)
{
    int code = sqlite3_extended_errcode(self->db);
    bool repeated = code == SQLITE_CONSTRAINT_PRIMARYKEY || code == SQLITE_CONSTRAINT_UNIQUE;
    int cause = sqlite3_system_errno(self->db);
    if (cause != 0 && ((code & 0xff) == SQLITE_IOERR || (code & 0xff) == SQLITE_CANTOPEN))
        return np_error_set(err, NP_ESTORE, "%s (%s)", sqlite3_errmsg(self->db), g_strerror(cause));
    if (code == SQLITE_READONLY_DBMOVED)
        return np_error_set(err, NP_ESTORE, GONE);
    if ((code & 0xff) == SQLITE_CORRUPT)
        return np_error_set(
            err, NP_ESTORE,
            "the file is damaged or cut short; restore it from a backup, or salvage "
            "it with the sqlite3 shell's .recover");
    return np_error_set(err, repeated ? NP_ECONFLICT : NP_ESTORE, "%s", sqlite3_errmsg(self->db));
}

static void finalize(void *statement)
{
    sqlite3_finalize(statement);
}

static void disconnect(connection *self)
{
    g_hash_table_remove_all(self->statements);
    sqlite3_close(g_steal_pointer(&self->db));
}

static np_status connect_to(connection *self, bool may_create, np_error *err)
{
    static const char settings[] = "PRAGMA page_size = 8192; PRAGMA foreign_keys = ON;"
                                   "PRAGMA synchronous = FULL; PRAGMA secure_delete = OFF";
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX | (may_create ? SQLITE_OPEN_CREATE : 0);
    disconnect(self);
    if (!may_create && !g_file_test(self->path, G_FILE_TEST_EXISTS))
        return np_error_set(err, NP_ESTORE, GONE);
    if (sqlite3_open_v2(self->path, &self->db, flags, NULL) == SQLITE_OK &&
        sqlite3_busy_timeout(self->db, BUSY_TIMEOUT_MS) == SQLITE_OK &&
        sqlite3_exec(self->db, settings, NULL, NULL, NULL) == SQLITE_OK)
        return NP_OK;
    np_status status = failure(self, err);
    disconnect(self);
    return status;
}

/* SQLite would go on reading a file that has been deleted, or replaced by a backup. */
static np_status revive(np_store *store, np_error *err)
{
    connection *self = store->connection;
    int moved = self->db == NULL;
    if (!moved && !store->in_transaction)
        sqlite3_file_control(self->db, "main", SQLITE_FCNTL_HAS_MOVED, &moved);
    return moved ? connect_to(self, false, err) : NP_OK;
}

static np_status run_script(np_store *store, const char *sql, np_error *err)
{
    connection *self = store->connection;
    NP_TRY(revive(store, err));
    return sqlite3_exec(self->db, sql, NULL, NULL, NULL) == SQLITE_OK ? NP_OK : failure(self, err);
}

static np_status open_file(np_store *store, bool may_create, np_error *err)
{
    connection *self = store->connection = g_new0(connection, 1);
    self->statements = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, finalize);
    store->name = g_strdup(store->location);

    /* Absolute, so that SQLite takes no name for a URI or for a database in memory. */
    g_autofree char *folder = g_get_current_dir();
    self->path = g_path_is_absolute(store->location)
                     ? g_strdup(store->location)
                     : g_build_filename(folder, store->location, NULL);
    return connect_to(self, may_create, err);
}

static void close_file(void *handle)
{
    connection *self = handle;
    disconnect(self);
    g_hash_table_unref(self->statements);
    g_free(self->path);
    g_free(self);
}

static np_status prepare(connection *self, const char *sql, sqlite3_stmt **out, np_error *err)
{
    *out = g_hash_table_lookup(self->statements, sql);
    if (*out != NULL)
        return NP_OK;

    /* To SQLite "$2" is a name, numbered by where it first stands, and "?2" is a number. */
    g_autofree char *numbered = g_strdup(sql);
    for (char *at = numbered; (at = strchr(at, '$')) != NULL; at++)
        if (g_ascii_isdigit(at[1]))
            *at = '?';
    if (sqlite3_prepare_v3(self->db, numbered, -1, SQLITE_PREPARE_PERSISTENT, out, NULL))
        return failure(self, err);
    g_hash_table_insert(self->statements, g_strdup(sql), *out);
    return NP_OK;
}

static int bind_value(sqlite3_stmt *statement, int number, const np_value *value)
{
    switch (value->type) {
    case NP_DB_INT:
        return sqlite3_bind_int64(statement, number, value->integer);
    case NP_DB_REAL:
        return sqlite3_bind_double(statement, number, value->real);
    case NP_DB_TEXT:
        return sqlite3_bind_text(statement, number, value->bytes, -1, SQLITE_STATIC);
    case NP_DB_BLOB:
        return sqlite3_bind_blob64(statement, number, value->bytes, value->length, SQLITE_STATIC);
    default:
        return sqlite3_bind_null(statement, number);
    }
}

static np_value read_cell(sqlite3_value *cell, GStringChunk *memory)
{
    int type = sqlite3_value_type(cell);
    if (type == SQLITE_INTEGER)
        return NP_INT(sqlite3_value_int64(cell));
    if (type == SQLITE_FLOAT)
        return NP_REAL(sqlite3_value_double(cell));
    if (type == SQLITE_NULL)
        return (np_value){NP_DB_NULL};
    const char *bytes = sqlite3_value_blob(cell);
    int length = sqlite3_value_bytes(cell);
    const char *copy = g_string_chunk_insert_len(memory, length > 0 ? bytes : "", length);
    return type == SQLITE_TEXT ? NP_TEXT(copy) : NP_BLOB(copy, length);
}

static void read_row(sqlite3_stmt *statement, np_rows *rows)
{
    if (rows->memory == NULL) {
        rows->columns = sqlite3_column_count(statement);
        rows->memory = g_string_chunk_new(1 << 16);
        rows->free_memory = (GDestroyNotify)g_string_chunk_free;
    }
    size_t first = rows->count++ * rows->columns;
    g_array_set_size(rows->cells, first + rows->columns);
    for (int i = 0; i < rows->columns; i++)
        g_array_index(rows->cells, np_value, first + i) =
            read_cell(sqlite3_column_value(statement, i), rows->memory);
}

static np_status execute(connection *self, sqlite3_stmt *statement, const np_value *values,
                         np_rows *rows, np_error *err)
{
    int code = SQLITE_OK;
    for (int i = 0; code == SQLITE_OK && values[i].type != NP_DB_END; i++)
        code = bind_value(statement, i + 1, &values[i]);
    if (code == SQLITE_OK)
        while ((code = sqlite3_step(statement)) == SQLITE_ROW && rows != NULL)
            read_row(statement, rows);
    np_status status = code == SQLITE_DONE ? NP_OK : failure(self, err);
    sqlite3_reset(statement);
    return status;
}

static np_status query(np_store *store, const char *sql, const np_value *values, np_rows *rows,
                       np_error *err)
{
    sqlite3_stmt *statement = NULL;
    NP_TRY(revive(store, err));
    NP_TRY(prepare(store->connection, sql, &statement, err));
    return execute(store->connection, statement, values, rows, err);
}

static np_status begin(np_store *store, const char *scope, np_error *err)
{
    return run_script(store, scope != NULL ? "BEGIN IMMEDIATE" : "BEGIN", err);
}

static np_status bulk_begin(np_store *store, const char *target, np_error *err)
{
    connection *self = store->connection;
    g_autoptr(GString) sql = g_string_new(NULL);
    g_string_printf(sql, "INSERT INTO %s VALUES (?", target);
    for (const char *at = target; (at = strchr(at, ',')) != NULL; at++)
        g_string_append(sql, ", ?");
    g_string_append_c(sql, ')');
    return prepare(self, sql->str, &self->bulk, err);
}

static np_status bulk_add(np_store *store, const np_value *values, np_error *err)
{
    connection *self = store->connection;
    return execute(self, self->bulk, values, NULL, err);
}

static np_status bulk_end(np_store *store, bool keep G_GNUC_UNUSED, np_error *err G_GNUC_UNUSED)
{
    connection *self = store->connection;
    self->bulk = NULL;
    return NP_OK;
}

static void unlock_file(void *handle)
{
    close(*(int *)handle);
    g_free(handle);
}

static np_status open_lock_file(const connection *self, const char *cluster, np_lock *lock,
                                np_error *err)
{
    g_autofree char *folder = g_strconcat(sqlite3_db_filename(self->db, "main"), "-locks", NULL);
    g_autofree char *path = g_build_filename(folder, cluster, NULL);
    int fd = g_mkdir_with_parents(folder, 0777) == 0
                 ? open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666)
                 : -1;
    if (fd < 0)
        return np_error_set(err, NP_ESTORE, "cannot open %s: %s", path, g_strerror(errno));
    lock->handle = g_memdup2(&fd, sizeof fd);
    lock->release = unlock_file;
    return NP_OK;
}

/* A lock on the open file, not the process's, so that it also excludes other threads. */
static np_status try_lock(np_store *store, const char *cluster, const char *holder, np_lock *lock,
                          np_error *err)
{
    if (revive(store, err) != NP_OK)
        return np_error_prefix(err, "%s", store->name);
    if (lock->handle == NULL)
        NP_TRY(open_lock_file(store->connection, cluster, lock, err));
    int fd = *(int *)lock->handle;
    char words[HOLDER_BYTES] = "";
    if (fcntl(fd, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK}) == 0) {
        g_strlcpy(words, holder, sizeof words);
        ssize_t a_full_disk_leaves_it_nameless G_GNUC_UNUSED = pwrite(fd, words, sizeof words, 0);
        return NP_OK;
    }
    if ((errno == EAGAIN || errno == EACCES) && pread(fd, words, sizeof words - 1, 0) >= 0)
        return np_error_set(err, NP_ECONFLICT, "%s", words);
    return np_error_set(err, NP_ESTORE, "%s: cannot lock cluster %s: %s", store->name, cluster,
                        g_strerror(errno));
}

const np_backend np_sqlite_backend = {
    .dialect = "sqlite",
    .key_type = "INTEGER PRIMARY KEY AUTOINCREMENT",
    .blob_type = "BLOB",
    .clustered = "WITHOUT ROWID",
    .has_schema = "SELECT count(*) FROM sqlite_master WHERE name = 'np_migrations'",
    .open = open_file,
    .close = close_file,
    .script = run_script,
    .query = query,
    .begin = begin,
    .bulk_begin = bulk_begin,
    .bulk_add = bulk_add,
    .bulk_end = bulk_end,
    .try_lock = try_lock,
};
