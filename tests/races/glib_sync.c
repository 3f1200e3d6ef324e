/* Shows ThreadSanitizer the synchronisation inside GLib, which uses futexes and atomics of its own.
 * Each function here stands in front of GLib's in a program that is built to look for races. */
#include <dlfcn.h>
#include <glib.h>
#include <sanitizer/tsan_interface.h>

#define REAL(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

void g_mutex_lock(GMutex *mutex)
{
    REAL(g_mutex_lock)(mutex);
    __tsan_acquire(mutex);
}

void g_mutex_unlock(GMutex *mutex)
{
    __tsan_release(mutex);
    REAL(g_mutex_unlock)(mutex);
}

void g_cond_wait(GCond *cond, GMutex *mutex)
{
    __tsan_release(mutex);
    REAL(g_cond_wait)(cond, mutex);
    __tsan_acquire(mutex);
}

gboolean g_cond_wait_until(GCond *cond, GMutex *mutex, gint64 end_time)
{
    __tsan_release(mutex);
    gboolean signalled = REAL(g_cond_wait_until)(cond, mutex, end_time);
    __tsan_acquire(mutex);
    return signalled;
}

void g_async_queue_push(GAsyncQueue *queue, gpointer data)
{
    __tsan_release(queue);
    REAL(g_async_queue_push)(queue, data);
}

gpointer g_async_queue_timeout_pop(GAsyncQueue *queue, guint64 timeout)
{
    gpointer data = REAL(g_async_queue_timeout_pop)(queue, timeout);
    __tsan_acquire(queue);
    return data;
}

static _Thread_local GDestroyNotify clear_last;

static void clear_after_all_others(gpointer mem_block)
{
    __tsan_acquire(mem_block);
    if (clear_last != NULL)
        clear_last(mem_block);
}

/* Whoever drops the last reference comes after all that dropped theirs. */
void g_atomic_rc_box_release_full(gpointer mem_block, GDestroyNotify clear_func)
{
    __tsan_release(mem_block);
    clear_last = clear_func;
    REAL(g_atomic_rc_box_release_full)(mem_block, clear_after_all_others);
}

typedef struct {
    GFunc func;
    gpointer user_data;
} pool_work;

static void work_after_push(gpointer data, gpointer boxed)
{
    const pool_work *work = boxed;
    __tsan_acquire(data);
    work->func(data, work->user_data);
    __tsan_release(boxed);
}

/* GIO closes a child's pipes on a pool's thread. The box is never freed. */
GThreadPool *g_thread_pool_new(GFunc func, gpointer user_data, gint max_threads, gboolean exclusive,
                               GError **error)
{
    pool_work *work = g_memdup2(&(pool_work){func, user_data}, sizeof *work);
    return REAL(g_thread_pool_new)(work_after_push, work, max_threads, exclusive, error);
}

gboolean g_thread_pool_push(GThreadPool *pool, gpointer data, GError **error)
{
    __tsan_release(data);
    return REAL(g_thread_pool_push)(pool, data, error);
}

void g_thread_pool_free(GThreadPool *pool, gboolean immediate, gboolean wait_)
{
    gpointer boxed = pool->user_data;
    REAL(g_thread_pool_free)(pool, immediate, wait_);
    if (wait_)
        __tsan_acquire(boxed);
}
