/* Each thread joins a queue. The first leads: it takes the whole queue, sends it, hands out the
 * results, and passes the lead to whoever has come meanwhile. Reads have a queue of their own, so
 * that they never wait for the disk. */
#include "sql/batch.h"

typedef struct {
    const np_statement *statements;
    size_t count;
    np_rows **rows;
    GCond called;
    enum { WAITING, LEADING, ANSWERED, FAILED } state;
} asker;

struct np_batches {
    GMutex mutex;
    struct {
        GQueue askers;
        bool led;
    } queues[2]; /* of reads, and of writes */
};

np_batches *np_batches_new(void)
{
    np_batches *batches = g_new0(np_batches, 1);
    g_mutex_init(&batches->mutex);
    return batches;
}

void np_batches_free(np_batches *batches)
{
    g_mutex_clear(&batches->mutex);
    g_free(batches);
}

static bool send_all(np_store *store, bool writes, const GList *askers)
{
    g_autoptr(GArray) sent = g_array_new(false, false, sizeof(np_statement));
    g_autoptr(GPtrArray) results = g_ptr_array_new_with_free_func((GDestroyNotify)np_rows_free);
    for (const GList *at = askers; at != NULL; at = at->next) {
        const asker *one = at->data;
        for (size_t i = 0; i < one->count; i++) {
            guint same = writes ? sent->len : 0;
            while (
                same < sent->len &&
                !np_statements_equal(&g_array_index(sent, np_statement, same), &one->statements[i]))
                same++;
            if (same == sent->len) {
                g_array_append_val(sent, one->statements[i]);
                g_ptr_array_add(results, np_rows_new());
            }
            one->rows[i] = g_atomic_rc_box_acquire(results->pdata[same]);
        }
    }
    bool answered = np_db_borrow(store, &(np_error){0}) == NP_OK &&
                    store->backend->query_many(store, (const np_statement *)sent->data, sent->len,
                                               (np_rows *const *)results->pdata);
    np_db_give_back(store);
    return answered;
}

static void call(asker *one, int state)
{
    one->state = state;
    g_cond_signal(&one->called);
}

bool np_batch_run(np_store *store, bool writes, const np_statement *statements, size_t count,
                  np_rows **rows)
{
    g_assert(!store->in_transaction);
    np_batches *batches = store->batches;
    GQueue *queue = &batches->queues[writes].askers;
    g_mutex_lock(&batches->mutex);
    asker self = {statements, count, rows,
                  .state = batches->queues[writes].led ? WAITING : LEADING};
    g_cond_init(&self.called);
    g_queue_push_tail(queue, &self);
    batches->queues[writes].led = true;
    while (self.state == WAITING)
        g_cond_wait(&self.called, &batches->mutex);
    if (self.state == LEADING) {
        g_autoptr(GList) taken = queue->head;
        g_queue_init(queue);
        g_mutex_unlock(&batches->mutex);
        bool answered = send_all(store, writes, taken);
        g_mutex_lock(&batches->mutex);
        batches->queues[writes].led = queue->head != NULL;
        if (queue->head != NULL)
            call(queue->head->data, LEADING);
        for (const GList *at = taken; at != NULL; at = at->next)
            call(at->data, answered ? ANSWERED : FAILED);
    }
    g_mutex_unlock(&batches->mutex);
    g_cond_clear(&self.called);
    for (size_t i = 0; self.state == FAILED && i < count; i++)
        g_clear_pointer(&rows[i], np_rows_free);
    return self.state == ANSWERED;
}
