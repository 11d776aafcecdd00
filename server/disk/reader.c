#include "server/disk/reader.h"

#include <errno.h>
#include <poll.h>

#include "server/base/fault.h"
#include "server/base/log.h"

enum {
    READ_PATIENCE_MS = 2000,
    SLOWEST_BYTES_PER_MS = 4000, /* a large value is given longer */
    /* For a slot or for memory: time enough to shed the stalled clients that hold it. */
    WAIT_PATIENCE_MS = 20 * 1000,
    STOP_WAITS = 20,
    STOP_WAIT_MS = 50,
};

static struct fetch *first_of(const struct list *queue)
{
    return list_is_empty(queue) ? nullptr : container_of(queue->next, struct fetch, in_reader);
}

/* ---- A fetch ---- */

struct fetch *fetch_create(struct flash *flash, const struct key *key, uint64_t place,
                           uint32_t value_len)
{
    struct fetch *fetch = fallible_malloc(sizeof *fetch);
    if (fetch) {
        *fetch = (struct fetch){.what = flash_read_begin(flash, key, place),
                                .key = key,
                                .value_len = value_len,
                                .flash = flash};
        list_init(&fetch->in_reader);
    }
    return fetch;
}

void fetch_start(struct fetch *fetch, struct reader *reader, void (*done)(void *context),
                 void *context)
{
    fetch->state = FETCH_WAITING;
    fetch->reader = reader;
    fetch->done = done;
    fetch->context = context;
    fetch->since_ms = reader->loop->now_ms;
    list_append(fetch_is_large(fetch) ? &reader->waiting_large : &reader->waiting,
                &fetch->in_reader);
    reader->large_bytes += fetch_is_large(fetch) ? fetch->value_len : 0;
    counter_add(&reader->counters.started, 1);
}

static void leave_reader(struct fetch *fetch)
{
    struct reader *reader = fetch->reader;
    reader->reading_count -= fetch->state == FETCH_READING;
    list_remove(&fetch->in_reader);
    counter_add(&reader->counters.ended, 1);
}

static void end(struct fetch *fetch, enum fetch_state state)
{
    struct reader_counters *counters = &fetch->reader->counters;
    leave_reader(fetch);
    fetch->state = state;
    if (fetch->done) {
        counter_add(&counters->missed, state != FETCH_READ);
        counter_add(&counters->lacked_memory, state == FETCH_NO_MEMORY);
        fetch->done(fetch->context);
    }
}

static void release(struct fetch *fetch)
{
    flash_read_end(fetch->flash, &fetch->what);
    if (fetch->blob) {
        blob_release(fetch->blob);
    } else {
        free(fetch->buffer);
    }
    free(fetch);
}

void fetch_destroy(struct fetch *fetch)
{
    if (fetch->state != FETCH_IDLE && fetch_is_large(fetch)) {
        fetch->reader->large_bytes -= fetch->value_len;
    }
    if (fetch->state == FETCH_WAITING || fetch->state == FETCH_READING) {
        counter_add(&fetch->reader->counters.abandoned, 1);
    }
    if (fetch->state == FETCH_WAITING) {
        leave_reader(fetch);
    }
    if (fetch->is_in_kernel) {
        fetch->done = nullptr;
        fetch->reader->budget->fixed += fetch_size(fetch);
    } else {
        release(fetch);
    }
}

/* ---- Results ---- */

static void take_result(struct fetch *fetch, long result)
{
    struct reader *reader = fetch->reader;
    fetch->is_in_kernel = false;
    reader->in_kernel--;
    reader->overdue[fetch->what.file] -= fetch->is_overdue;
    if (!fetch->done) {
        if (fetch->state == FETCH_READING) {
            leave_reader(fetch);
        }
        reader->budget->fixed -= fetch_size(fetch);
        release(fetch);
    } else if (result == -EAGAIN && !fetch->is_overdue) {
        end(fetch, FETCH_NO_MEMORY); /* the kernel's, which is no reason to lose the item */
    } else if (!fetch->is_overdue) {
        fetch->value = flash_read_finish(reader->thread, &fetch->what, fetch->key, fetch->buffer,
                                         MAX(result, 0));
        if (!fetch->value) {
            log_seldom("a value could not be read from ext_path: %s",
                       result < 0 ? strerror((int)-result) : "it is damaged or cut short");
        }
        end(fetch, fetch->value ? FETCH_READ : FETCH_LOST);
    }
}

static void hear_result(struct disk_read *read, long result)
{
    struct fetch *fetch = container_of(read, struct fetch, read);
    if (fault_is_on(FAULT_STUCK_DISK)) {
        list_init(&read->in_queue);
        list_append(&fetch->reader->withheld, &read->in_queue);
    } else {
        take_result(fetch, fault_strikes(FAULT_READ_ERROR) ? -EIO : result);
    }
}

static void give_withheld(struct reader *reader)
{
    list_for_each (node, &reader->withheld) {
        struct fetch *fetch = container_of(node, struct fetch, read.in_queue);
        list_remove(node);
        take_result(fetch, fetch->what.len);
    }
}

static void reap(struct event_source *source)
{
    struct read_queue *queue = container_of(source, struct reader, source)->queue;
    queue->type->reap(queue);
}

/* ---- Submitting ---- */

static enum cache_status find_buffer(struct reader *reader, struct fetch *fetch)
{
    if (fetch_is_large(fetch)) {
        enum cache_status status = flash_read_blob(reader->thread, &fetch->what, &fetch->blob);
        fetch->buffer = status == CACHE_OK ? blob_bytes(fetch->blob) : nullptr;
        return status;
    }
    fetch->buffer = fallible_malloc(fetch->what.buffer_size);
    return fetch->buffer ? CACHE_OK : CACHE_NO_MEMORY;
}

static void time_out(struct fetch *fetch)
{
    counter_add(&fetch->reader->counters.timed_out, fetch->done != nullptr);
    end(fetch, FETCH_LOST);
}

/* False if it has to wait. */
static bool begin_reading(struct reader *reader, struct fetch *fetch)
{
    if (reader->overdue[fetch->what.file] > 0) {
        time_out(fetch);
        return true;
    }
    bool has_slot = reader->reading_count < READS_AT_ONCE;
    enum cache_status status = has_slot ? find_buffer(reader, fetch) : CACHE_RETRY;
    if (status == CACHE_RETRY && reader->loop->now_ms < fetch->since_ms + WAIT_PATIENCE_MS) {
        if (has_slot) {
            reader->seek_memory(reader, fetch->since_ms);
        }
        return false;
    }
    if (!has_slot) {
        time_out(fetch);
    } else if (status != CACHE_OK) {
        log_seldom("a value on disk was missed for want of memory, which slow clients may hold");
        end(fetch, FETCH_NO_MEMORY);
    } else {
        list_remove(&fetch->in_reader);
        list_append(&reader->reading, &fetch->in_reader);
        reader->reading_count++;
        reader->in_kernel++;
        fetch->state = FETCH_READING;
        fetch->is_in_kernel = true;
        fetch->since_ms = reader->loop->now_ms;
        fetch->read.what = &fetch->what;
        fetch->read.target = flash_read_target(reader->flash, &fetch->what, fetch->buffer);
        fetch->read.ended = hear_result;
        reader->queue->type->add(reader->queue, &fetch->read);
    }
    return true;
}

/* Takes from the two queues in turn, so that neither starves the other of slots. */
static void submit(struct job *job)
{
    struct reader *reader = container_of(job, struct reader, end_of_turn);
    for (bool small = true, large = true; small || large;) {
        large = large && first_of(&reader->waiting_large) &&
                begin_reading(reader, first_of(&reader->waiting_large));
        small = small && first_of(&reader->waiting) &&
                begin_reading(reader, first_of(&reader->waiting));
    }
    reader->queue->type->submit(reader->queue);
}

static void review_deadlines(struct job *job)
{
    struct reader *reader = container_of(job, struct reader, each_tick);
    list_for_each (node, &reader->reading) {
        struct fetch *fetch = container_of(node, struct fetch, in_reader);
        if (reader->loop->now_ms - fetch->since_ms >=
            READ_PATIENCE_MS + fetch->what.len / SLOWEST_BYTES_PER_MS) {
            log_seldom("a read of ext_path has not ended in time; its file misses until it does");
            fetch->is_overdue = true;
            reader->overdue[fetch->what.file]++;
            time_out(fetch);
        }
    }
    if (!fault_is_on(FAULT_STUCK_DISK)) {
        give_withheld(reader);
    }
}

/* ---- Starting and stopping ---- */

void reader_init(struct reader *reader)
{
    list_init(&reader->waiting);
    list_init(&reader->waiting_large);
    list_init(&reader->reading);
    list_init(&reader->withheld);
}

const char *reader_start(struct reader *reader, unsigned file_count)
{
    struct loop *loop = reader->loop;
    bool has_ring = loop->backend->type == &ring_backend;
    reader->queue =
        (has_ring ? &ring_read_queue : &aio_read_queue)->create(reader->flash, file_count);
    if (!reader->queue) {
        return has_ring ? "a ring for ext_path" : "io_setup for ext_path, limited by fs.aio-max-nr";
    }
    loop_recur(loop, EACH_TICK, &reader->each_tick, review_deadlines);
    loop_recur(loop, END_OF_TURN, &reader->end_of_turn, submit);
    reader->source = (struct event_source){.fd = reader->queue->fd, .ready = reap};
    return loop_add_source(loop, &reader->source) ? nullptr : "polling for reads of ext_path";
}

void reader_stop(struct reader *reader)
{
    struct read_queue *queue = reader->queue;
    if (!queue) {
        return;
    }
    job_cancel(&reader->each_tick);
    job_cancel(&reader->end_of_turn);
    for (unsigned waits = 0; reader->in_kernel > 0 && waits < STOP_WAITS;) {
        waits += poll(&(struct pollfd){queue->fd, POLLIN, 0}, 1, STOP_WAIT_MS) <= 0;
        queue->type->reap(queue);
        give_withheld(reader);
    }
    if (reader->in_kernel == 0) {
        queue->type->destroy(queue);
    }
    reader->queue = nullptr;
}
