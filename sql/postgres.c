#include "sql/postgres.h"

#include <libpq-fe.h>
#include <string.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(PGresult, PQclear)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(PQconninfoOption, PQconninfoFree)

enum { BOOL = 16, BYTEA = 17, INT8 = 20, INT2 = 21, INT4 = 23, TEXT = 25, FLOAT8 = 701 };

#define COPY_CHUNK_BYTES (1 << 18)
#define UNIQUE_VIOLATION "23505"

/* The server must notice a client's machine dying, since that is what frees its locks. A scan
 * that was planned for a small table would be kept as it grows. */
static const char session_settings[] =
    "SET client_min_messages = error; SET default_transaction_isolation = 'read committed';"
    "SET tcp_keepalives_idle = 15; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3;"
    "SET lock_timeout = '120s'; SET idle_in_transaction_session_timeout = '60s'; SET jit = off;"
    "SET enable_seqscan = off";

typedef struct {
    PGconn *link;
    GHashTable *statements; /* from their text to their names */
    GString *copy;          /* what a COPY has yet to send */
} connection;

static np_status failure(const connection *self, const PGresult *result, np_error *err)
{
    const char *primary = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
    const char *message = primary != NULL ? primary : PQerrorMessage(self->link);
    bool repeated = g_strcmp0(PQresultErrorField(result, PG_DIAG_SQLSTATE), UNIQUE_VIOLATION) == 0;
    return np_error_set(err, repeated ? NP_ECONFLICT : NP_ESTORE, "%.*s",
                        (int)strcspn(message, "\n"), message);
}

/* Takes the result over. */
static np_status expect(const connection *self, PGresult *result, ExecStatusType wanted,
                        np_error *err)
{
    g_autoptr(PGresult) owned = result;
    ExecStatusType status = PQresultStatus(owned);
    return status == wanted || status == PGRES_TUPLES_OK ? NP_OK : failure(self, owned, err);
}

static void ignore_notice(void *self G_GNUC_UNUSED, const char *message G_GNUC_UNUSED)
{
}

/* What the URL says overrides the keywords that stand before it. */
static np_status connect_to(connection *self, const char *url, np_error *err)
{
    const char *const keywords[] = {
        "fallback_application_name", "connect_timeout", "keepalives_idle", "keepalives_interval",
        "tcp_user_timeout",          "dbname",          "client_encoding", NULL};
    const char *const values[] = {"netplace", "10", "15", "5", "30000", url, "UTF8", NULL};
    PQfinish(self->link);
    g_hash_table_remove_all(self->statements);
    self->link = PQconnectdbParams(keywords, values, true);
    if (PQstatus(self->link) != CONNECTION_OK)
        return failure(self, NULL, err);
    PQsetNoticeProcessor(self->link, ignore_notice, NULL);
    return expect(self, PQexec(self->link, session_settings), PGRES_COMMAND_OK, err);
}

static void disconnect(void *handle)
{
    connection *self = handle;
    PQfinish(self->link);
    g_hash_table_unref(self->statements);
    g_string_free(self->copy, true);
    g_free(self);
}

static const char *url_part(const PQconninfoOption *parts, const char *keyword)
{
    for (; parts->keyword != NULL; parts++)
        if (strcmp(parts->keyword, keyword) == 0 && parts->val != NULL)
            return parts->val;
    return "";
}

/* libpq quotes what it cannot parse, and reads part of a password that holds "@" or "/" as a host
 * or a port, which it then quotes too. So neither reaches it. */
static np_status open_url(np_store *store, bool may_create G_GNUC_UNUSED, np_error *err)
{
    connection *self = store->connection = g_new0(connection, 1);
    self->statements = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    self->copy = g_string_new(NULL);
    const char *rest = strstr(store->location, "://") + 3;
    const char *last_at = strrchr(rest, '@');
    g_autoptr(PQconninfoOption) parts = PQconninfoParse(store->location, NULL);
    if (parts == NULL || (last_at != NULL && last_at != rest + strcspn(rest, "@/"))) {
        store->name = g_strdup("the PostgreSQL URL");
        return np_error_set(err, NP_EINVAL,
                            "expected postgresql://USER:PASSWORD@HOST:PORT/DATABASE?KEY=VALUE, "
                            "with %%40, %%2F and %%25 for @, / and %% inside any part");
    }
    const char *user = url_part(parts, "user");
    const char *port = url_part(parts, "port");
    store->name =
        g_strconcat("postgresql://", user, *user != '\0' ? "@" : "", url_part(parts, "host"),
                    *port != '\0' ? ":" : "", port, "/", url_part(parts, "dbname"), NULL);
    return connect_to(self, store->location, err);
}

/* A server that went away left a farewell and an end of file to be read. Finding them before a
 * statement is sent means that no statement is ever sent twice. */
static np_status revive(np_store *store, np_error *err)
{
    connection *self = store->connection;
    if (store->in_transaction)
        return NP_OK;
    bool alive = true;
    for (int reads = 0; alive && reads < 2; reads++)
        alive = PQconsumeInput(self->link);
    if (alive && PQtransactionStatus(self->link) == PQTRANS_IDLE &&
        PQpipelineStatus(self->link) == PQ_PIPELINE_OFF)
        return NP_OK;
    return connect_to(self, store->location, err);
}

static np_status run_script(np_store *store, const char *sql, np_error *err)
{
    connection *self = store->connection;
    NP_TRY(revive(store, err));
    g_autoptr(PGresult) result = PQexec(self->link, sql);

    /* COMMIT of a transaction in which a statement failed "succeeds" by rolling back. */
    if (strcmp(sql, "COMMIT") == 0 && g_strcmp0(PQcmdStatus(result), "ROLLBACK") == 0)
        return np_error_set(err, NP_ESTORE, "the transaction was rolled back");
    return expect(self, g_steal_pointer(&result), PGRES_COMMAND_OK, err);
}

/* A value in the binary form of its type. `number` holds the bytes of one. */
static const char *encode(const np_value *value, uint64_t *number, int *length)
{
    if (value->type == NP_DB_INT || value->type == NP_DB_REAL) {
        *number = GUINT64_TO_BE((uint64_t)value->integer);
        *length = sizeof *number;
        return (const char *)number;
    }
    if (value->type == NP_DB_NULL) {
        *length = -1;
        return NULL;
    }
    *length = (int)(value->type == NP_DB_TEXT ? strlen(value->bytes) : value->length);
    return value->bytes;
}

static np_value decode(const PGresult *result, int row, int column)
{
    if (PQgetisnull(result, row, column))
        return (np_value){NP_DB_NULL};
    const char *bytes = PQgetvalue(result, row, column);
    int length = PQgetlength(result, row, column);
    Oid type = PQftype(result, column);
    if (type == BYTEA)
        return NP_BLOB(bytes, length);
    if (type != INT8 && type != FLOAT8 && type != INT4 && type != INT2 && type != BOOL)
        return NP_TEXT(bytes);
    uint64_t bits = (bytes[0] & 0x80) != 0 ? UINT64_MAX : 0;
    for (int i = 0; i < length; i++)
        bits = bits << 8 | (uint8_t)bytes[i];
    return (np_value){type == FLOAT8 ? NP_DB_REAL : NP_DB_INT, .integer = (int64_t)bits};
}

/* A NULL leaves its type to be inferred, so a statement is prepared for each set of types. */
static np_status prepare(connection *self, const char *sql, const np_value *values,
                         const char **out, np_error *err)
{
    static const Oid oids[] = {
        [NP_DB_INT] = INT8, [NP_DB_REAL] = FLOAT8, [NP_DB_TEXT] = TEXT, [NP_DB_BLOB] = BYTEA};
    Oid types[NP_MAX_VALUES];
    g_autoptr(GString) key = g_string_new(sql);
    int count = 0;
    for (; values[count].type != NP_DB_END; count++) {
        types[count] = oids[values[count].type];
        g_string_append_c(key, (char)('0' + values[count].type));
    }
    *out = g_hash_table_lookup(self->statements, key->str);
    if (*out != NULL)
        return NP_OK;
    g_autofree char *name = g_strdup_printf("np%u", g_hash_table_size(self->statements));
    NP_TRY(expect(self, PQprepare(self->link, name, sql, count, types), PGRES_COMMAND_OK, err));
    *out = name;
    g_hash_table_insert(self->statements, g_strdup(key->str), g_steal_pointer(&name));
    return NP_OK;
}

/* Sends a prepared statement, and waits for no answer. */
static bool send_query(connection *self, const char *name, const np_value *values)
{
    uint64_t numbers[NP_MAX_VALUES];
    const char *bytes[NP_MAX_VALUES];
    int lengths[NP_MAX_VALUES];
    int binary[NP_MAX_VALUES];
    int count = 0;
    for (; values[count].type != NP_DB_END; count++) {
        bytes[count] = encode(&values[count], &numbers[count], &lengths[count]);
        binary[count] = true;
    }
    return PQsendQueryPrepared(self->link, name, count, bytes, lengths, binary, true);
}

/* Waits for the whole answer to the next statement that was sent. */
static np_status receive_rows(connection *self, np_rows *rows, np_error *err)
{
    PGresult *result = PQgetResult(self->link);
    for (PGresult *later; result != NULL && PQstatus(self->link) == CONNECTION_OK &&
                          (later = PQgetResult(self->link)) != NULL;
         result = later)
        PQclear(result); /* as when the commit fails, after the rows were sent */
    rows->memory = result;
    rows->free_memory = (GDestroyNotify)PQclear;
    if (PQresultStatus(result) != PGRES_TUPLES_OK && PQresultStatus(result) != PGRES_COMMAND_OK)
        return failure(self, result, err);
    rows->count = PQntuples(result);
    rows->columns = PQnfields(result);
    g_array_set_size(rows->cells, rows->count * rows->columns);
    np_value *cell = (np_value *)rows->cells->data;
    for (size_t row = 0; row < rows->count; row++)
        for (int column = 0; column < rows->columns; column++)
            *cell++ = decode(result, (int)row, column);
    return NP_OK;
}

static np_status query(np_store *store, const char *sql, const np_value *values, np_rows *rows,
                       np_error *err)
{
    connection *self = store->connection;
    const char *name = NULL;
    NP_TRY(revive(store, err));
    NP_TRY(prepare(self, sql, values, &name, err));
    return send_query(self, name, values) ? receive_rows(self, rows, err)
                                          : failure(self, NULL, err);
}

/* A pipeline that fails is not drained: its next user finds the connection in it, and makes a new
 * one. */
static bool query_many(np_store *store, const np_statement *queries, size_t count,
                       np_rows *const *rows)
{
    connection *self = store->connection;
    np_error err;
    g_autofree const char **names = g_new(const char *, count);
    bool good = (PQstatus(self->link) == CONNECTION_OK &&
                 PQpipelineStatus(self->link) == PQ_PIPELINE_OFF) ||
                revive(store, &err) == NP_OK;
    for (size_t i = 0; good && i < count; i++)
        good = prepare(self, queries[i].sql, queries[i].values, &names[i], &err) == NP_OK;
    good = good && PQenterPipelineMode(self->link);
    for (size_t i = 0; good && i < count; i++)
        good = send_query(self, names[i], queries[i].values);
    good = good && PQpipelineSync(self->link);
    for (size_t i = 0; good && i < count; i++)
        good = receive_rows(self, rows[i], &err) == NP_OK;
    g_autoptr(PGresult) sync = good ? PQgetResult(self->link) : NULL;
    return good && PQresultStatus(sync) == PGRES_PIPELINE_SYNC && PQexitPipelineMode(self->link);
}

uint64_t np_postgres_lock_number(const char *kind, const char *name)
{
    g_autofree char *text = g_strconcat("netplace ", kind, " ", name, NULL);
    g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, text, -1);
    digest[15] = '\0';
    return g_ascii_strtoull(digest, NULL, 16);
}

static np_status begin(np_store *store, const char *scope, np_error *err)
{
    if (scope == NULL)
        return run_script(store, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", err);
    g_autofree char *sql =
        g_strdup_printf("BEGIN; SELECT pg_advisory_xact_lock(%" G_GUINT64_FORMAT ")",
                        np_postgres_lock_number("scope", scope));
    return run_script(store, sql, err);
}

static np_status bulk_begin(np_store *store, const char *target, np_error *err)
{
    /* The signature of binary COPY, then no flags and no extension. */
    static const char header[19] = "PGCOPY\n\377\r\n";
    connection *self = store->connection;
    g_autofree char *sql = g_strdup_printf("COPY %s FROM STDIN (FORMAT binary)", target);
    g_string_append_len(g_string_truncate(self->copy, 0), header, sizeof header);
    return expect(self, PQexec(self->link, sql), PGRES_COPY_IN, err);
}

static void append_field_count(GString *copy, int count)
{
    uint16_t bytes = GUINT16_TO_BE((uint16_t)count);
    g_string_append_len(copy, (const char *)&bytes, sizeof bytes);
}

static bool send_copy(connection *self)
{
    bool sent = PQputCopyData(self->link, self->copy->str, (int)self->copy->len) == 1;
    g_string_truncate(self->copy, 0);
    return sent;
}

static np_status bulk_add(np_store *store, const np_value *values, np_error *err)
{
    connection *self = store->connection;
    int count = 0;
    while (values[count].type != NP_DB_END)
        count++;
    append_field_count(self->copy, count);
    for (int i = 0; i < count; i++) {
        uint64_t number;
        int length;
        const char *bytes = encode(&values[i], &number, &length);
        uint32_t prefix = GUINT32_TO_BE((uint32_t)length);
        g_string_append_len(self->copy, (const char *)&prefix, sizeof prefix);
        if (length > 0)
            g_string_append_len(self->copy, bytes, length);
    }
    return self->copy->len < COPY_CHUNK_BYTES || send_copy(self) ? NP_OK : failure(self, NULL, err);
}

static np_status bulk_end(np_store *store, bool keep, np_error *err)
{
    connection *self = store->connection;
    append_field_count(self->copy, -1);
    if (PQputCopyEnd(self->link, keep && send_copy(self) ? NULL : "abandoned") != 1)
        return failure(self, NULL, err);
    np_status status = expect(self, PQgetResult(self->link), PGRES_COMMAND_OK, err);
    PQclear(PQgetResult(self->link));
    return status;
}

const np_backend np_postgres_backend = {
    .dialect = "postgres",
    .key_type = "BIGINT GENERATED BY DEFAULT AS IDENTITY PRIMARY KEY",
    .blob_type = "BYTEA",
    .clustered = "",
    .has_schema = "SELECT count(*) FROM pg_class"
                  " WHERE relname = 'np_migrations' AND pg_table_is_visible(oid)",
    .clock = "SELECT CAST(extract(epoch FROM clock_timestamp()) * 1e6 AS BIGINT)",
    .open = open_url,
    .close = disconnect,
    .script = run_script,
    .query = query,
    .query_many = query_many,
    .begin = begin,
    .bulk_begin = bulk_begin,
    .bulk_add = bulk_add,
    .bulk_end = bulk_end,
    .try_lock = np_postgres_try_lock,
};
