/*
 * io_submit() waits whenever the device's queue is full or the file system needs a lock, so a
 * thread makes that call. Results come straight to the worker.
 */
#include <errno.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "server/disk/queue.h"

enum {
    /* Reads that have outlasted their deadline still take a slot. */
    SLOTS = 2 * READS_AT_ONCE
};

struct aio_queue {
    struct read_queue queue;
    const struct flash *flash;
    io_context_t context;
    struct list added;

    pthread_t thread;
    pthread_mutex_t lock; /* for the rest */
    pthread_cond_t has_work;
    struct list handed_over;
    struct list refused;
    bool is_stopping;
};

static struct aio_queue *aio_of(struct read_queue *queue)
{
    return container_of(queue, struct aio_queue, queue);
}

/* ---- The thread ---- */

static void submit_all(struct aio_queue *aio, struct iocb **controls, int count)
{
    for (int done = 0; done < count;) {
        int taken = io_submit(aio->context, count - done, controls + done);
        if (taken <= 0) {
            pthread_mutex_lock(&aio->lock);
            list_append(&aio->refused,
                        &container_of(controls[done], struct disk_read, control)->in_queue);
            pthread_mutex_unlock(&aio->lock);
            eventfd_write(aio->queue.fd, 1);
        }
        done += taken > 0 ? taken : 1;
    }
}

static void *run_thread(void *argument)
{
    struct aio_queue *aio = argument;
    pthread_setname_np(pthread_self(), "flash-submit");
    pthread_mutex_lock(&aio->lock);
    while (!aio->is_stopping) {
        struct iocb *controls[READS_AT_ONCE];
        int count = 0;
        while (count < READS_AT_ONCE && !list_is_empty(&aio->handed_over)) {
            struct disk_read *read =
                container_of(aio->handed_over.next, struct disk_read, in_queue);
            list_remove(&read->in_queue);
            controls[count++] = &read->control;
        }
        if (count == 0) {
            pthread_cond_wait(&aio->has_work, &aio->lock);
            continue;
        }
        pthread_mutex_unlock(&aio->lock);
        submit_all(aio, controls, count);
        pthread_mutex_lock(&aio->lock);
    }
    pthread_mutex_unlock(&aio->lock);
    return nullptr;
}

/* ---- The worker ---- */

static void release(struct aio_queue *aio)
{
    if (aio->context) {
        io_destroy(aio->context);
    }
    close(aio->queue.fd);
    free(aio);
}

static struct read_queue *create(const struct flash *flash, [[maybe_unused]] unsigned file_count)
{
    struct aio_queue *aio = malloc(sizeof *aio);
    if (!aio) {
        return nullptr;
    }
    *aio = (struct aio_queue){.queue = {&aio_read_queue, eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)},
                              .flash = flash,
                              .lock = PTHREAD_MUTEX_INITIALIZER,
                              .has_work = PTHREAD_COND_INITIALIZER};
    list_init(&aio->added);
    list_init(&aio->handed_over);
    list_init(&aio->refused);
    int error = aio->queue.fd < 0 ? errno : -io_setup(SLOTS, &aio->context);
    error = error ? error : pthread_create(&aio->thread, nullptr, run_thread, aio);
    if (error) {
        release(aio);
        errno = error;
        return nullptr;
    }
    return &aio->queue;
}

static void destroy(struct read_queue *queue)
{
    struct aio_queue *aio = aio_of(queue);
    pthread_mutex_lock(&aio->lock);
    aio->is_stopping = true;
    pthread_mutex_unlock(&aio->lock);
    pthread_cond_signal(&aio->has_work);
    pthread_join(aio->thread, nullptr);
    release(aio);
}

static void add(struct read_queue *queue, struct disk_read *read)
{
    struct aio_queue *aio = aio_of(queue);
    const struct flash_read *what = read->what;
    io_prep_pread(&read->control, flash_descriptor(aio->flash, what->file), read->target, what->len,
                  (long long)what->offset);
    io_set_eventfd(&read->control, queue->fd);
    list_init(&read->in_queue);
    list_append(&aio->added, &read->in_queue);
}

static void submit(struct read_queue *queue)
{
    struct aio_queue *aio = aio_of(queue);
    if (list_is_empty(&aio->added)) {
        return;
    }
    pthread_mutex_lock(&aio->lock);
    list_for_each (node, &aio->added) {
        list_remove(node);
        list_append(&aio->handed_over, node);
    }
    pthread_mutex_unlock(&aio->lock);
    pthread_cond_signal(&aio->has_work);
}

static void reap(struct read_queue *queue)
{
    struct aio_queue *aio = aio_of(queue);
    eventfd_t signals;
    eventfd_read(queue->fd, &signals);
    struct io_event events[READS_AT_ONCE];
    for (int count = READS_AT_ONCE; count == READS_AT_ONCE;) {
        count = io_getevents(aio->context, 0, READS_AT_ONCE, events, &(struct timespec){});
        struct list refused;
        pthread_mutex_lock(&aio->lock); /* which also orders what the thread did to the others */
        list_take(&refused, &aio->refused);
        pthread_mutex_unlock(&aio->lock);

        for (int i = 0; i < count; i++) {
            struct disk_read *read = container_of(events[i].obj, struct disk_read, control);
            read->ended(read, (long)events[i].res);
        }
        list_for_each (node, &refused) {
            struct disk_read *read = container_of(node, struct disk_read, in_queue);
            read->ended(read, -EAGAIN);
        }
    }
}

const struct read_queue_type aio_read_queue = {create, destroy, add, submit, reap};
