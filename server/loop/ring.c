#include "server/loop/ring.h"

#include <errno.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "server/base/clock.h"
#include "server/base/fault.h"
#include "server/base/log.h"

/* Newer than the headers of liburing 2.3. The names are ours, so they cannot clash with later ones.
 */
enum {
    FEATURE_MIN_WAIT = 1 << 15,  /* Linux 6.12 */
    FEATURE_NO_IOWAIT = 1 << 17, /* Linux 6.15 */
    ENTER_NO_IOWAIT = 1 << 7,
    REGISTER_NAPI = 27, /* Linux 6.9 */
};

struct wait_argument {
    uint64_t sigmask;
    uint32_t sigmask_size;
    uint32_t min_wait_us;
    uint64_t timeout; /* a struct __kernel_timespec's address, or 0 */
};

struct napi_argument {
    uint32_t busy_poll_us;
    uint8_t prefer_busy_poll;
    uint8_t reserved[11];
};

enum {
    SUBMISSION_ENTRIES = 256,
    COMPLETION_ENTRIES = 2048,
    TINY_ENTRIES = 2,
    BUFFERS_AT_FIRST = 8,
    BUFFERS_ENOUGH = 128,
    BUFFERS_MOST_MAX = 1024,
    SQPOLL_IDLE_MS = 10,
    US_PER_SECOND = 1000 * 1000,
    FILE_SLOTS_MAX = 32 * 1024,
    /* In the low bits of user_data, which otherwise points to a completion. */
    SOURCE_TAG = 1,
    QUIET_TAG = 2,
};

/* ---- Set-up ---- */

static int register_raw(struct ring *ring, unsigned opcode, const void *argument, unsigned count)
{
    return io_uring_register(ring->uring.ring_fd, opcode, argument, count);
}

static int create_queues(struct ring *ring)
{
    bool tiny = fault_strikes(FAULT_TINY_RING);
    struct io_uring_params params = {
        .flags = IORING_SETUP_SINGLE_ISSUER | IORING_SETUP_SUBMIT_ALL | IORING_SETUP_CQSIZE |
                 IORING_SETUP_R_DISABLED,
        .cq_entries = tiny ? TINY_ENTRIES : COMPLETION_ENTRIES,
    };
    if (ring->config->sqpoll) {
        params.flags |= IORING_SETUP_SQPOLL;
        params.sq_thread_idle = SQPOLL_IDLE_MS;
    } else {
        params.flags |= IORING_SETUP_DEFER_TASKRUN;
        /* Lets a spinning worker see deferred work without a system call. */
        params.flags |= ring->config->busy_poll_usec > 0 ? IORING_SETUP_TASKRUN_FLAG : 0;
    }
    int error =
        io_uring_queue_init_params(tiny ? TINY_ENTRIES : SUBMISSION_ENTRIES, &ring->uring, &params);
    if (fault_strikes(FAULT_OLD_KERNEL)) {
        ring->uring.features &= ~(FEATURE_MIN_WAIT | FEATURE_NO_IOWAIT);
    }
    return error;
}

/* Over all workers, a thirty-second of a small -m and a sixty-fourth of a large one. */
static unsigned choose_buffer_max(const struct ring *ring, size_t memory_limit)
{
    size_t affordable = memory_limit / 64 / ring->config->threads / RING_BUFFER_SIZE;
    affordable = MAX(affordable, MIN(2 * affordable, BUFFERS_ENOUGH));
    unsigned count = RING_BUFFERS_FOR_FEW;
    while (count < BUFFERS_MOST_MAX && count * 2 <= affordable) {
        count *= 2;
    }
    return MIN(count, ring->buffer_slots);
}

/* The buffers, then the ring that lists the free ones, which must start on a page. */
static size_t buffers_size(const struct ring *ring)
{
    return roundup((size_t)ring->buffer_slots * RING_BUFFER_SIZE, (size_t)getpagesize());
}

static size_t mapping_size(const struct ring *ring)
{
    return buffers_size(ring) + ring->buffer_slots * sizeof(struct io_uring_buf);
}

static int create_buffers(struct ring *ring)
{
    ring->buffer_slots = fault_strikes(FAULT_TINY_RING) ? TINY_ENTRIES : BUFFERS_MOST_MAX;
    ring->buffer_slots = ring->buffer_max = choose_buffer_max(ring, ring->config->memory_limit);
    void *memory = mmap(nullptr, mapping_size(ring), PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) {
        return -errno;
    }
    madvise(memory, mapping_size(ring), MADV_NOHUGEPAGE); /* most of it is never touched */
    ring->buffers = memory;
    ring->free_buffers = (struct io_uring_buf_ring *)(ring->buffers + buffers_size(ring));
    ring_grow_buffers(ring, BUFFERS_AT_FIRST);

    struct io_uring_buf_reg registration = {
        .ring_addr = (uintptr_t)ring->free_buffers,
        .ring_entries = ring->buffer_slots,
        .bgid = RING_BUFFER_GROUP,
    };
    return io_uring_register_buf_ring(&ring->uring, &registration, 0);
}

static void register_napi(struct ring *ring)
{
    struct napi_argument napi = {.busy_poll_us = ring->config->busy_poll_usec};
    int error =
        fault_strikes(FAULT_OLD_KERNEL) ? -EINVAL : register_raw(ring, REGISTER_NAPI, &napi, 1);
    ring->has_napi = error == 0;
    if (!ring->has_napi) {
        log_verbose(1, "--busy-poll will spin without NAPI polling, which needs Linux 6.9");
    }
}

/* Before Linux 6.13, which has no feature bit, any older operation could delay a socket's close. */
static void create_file_slots(struct ring *ring)
{
    unsigned count = MIN(getdtablesize(), FILE_SLOTS_MAX);
    struct io_uring_rsrc_register table = {.nr = count, .flags = IORING_RSRC_REGISTER_SPARSE};
    if (ring->uring.features & FEATURE_NO_IOWAIT &&
        register_raw(ring, IORING_REGISTER_FILES2, &table, sizeof table) == 0) {
        ring->file_slots = count;
    }
}

/* Seccomp cannot see inside a ring, so the ring itself refuses all that we do not use. */
static int restrict_and_enable(struct ring *ring)
{
    const struct io_uring_restriction allowed[] = {
        {.opcode = IORING_RESTRICTION_SQE_OP, .sqe_op = IORING_OP_RECV},
        {.opcode = IORING_RESTRICTION_SQE_OP, .sqe_op = IORING_OP_SEND},
        {.opcode = IORING_RESTRICTION_SQE_OP, .sqe_op = IORING_OP_POLL_ADD},
        {.opcode = IORING_RESTRICTION_SQE_OP, .sqe_op = IORING_OP_ASYNC_CANCEL},
        {.opcode = IORING_RESTRICTION_SQE_FLAGS_ALLOWED,
         .sqe_flags = IOSQE_BUFFER_SELECT | IOSQE_CQE_SKIP_SUCCESS | IOSQE_FIXED_FILE},
        {.opcode = IORING_RESTRICTION_REGISTER_OP, .register_op = IORING_REGISTER_FILES_UPDATE},
        {.opcode = IORING_RESTRICTION_REGISTER_OP, .register_op = IORING_UNREGISTER_RING_FDS},
        {.opcode = IORING_RESTRICTION_SQE_OP, .sqe_op = IORING_OP_SEND_ZC}, /* keep it last */
    };
    unsigned count = sizeof allowed / sizeof *allowed - !ring->config->zero_copy;
    /* liburing 2.3 declares helpers for these two, but does not export them. */
    int error = register_raw(ring, IORING_REGISTER_RESTRICTIONS, allowed, count);
    return error < 0 ? error : register_raw(ring, IORING_REGISTER_ENABLE_RINGS, nullptr, 0);
}

static const char *equip(struct ring *ring, int *error)
{
    if (ring->config->min_wait_usec > 0 && !(ring->uring.features & FEATURE_MIN_WAIT)) {
        *error = -EOPNOTSUPP;
        return "--min-wait needs Linux 6.12";
    }
    *error = create_buffers(ring);
    if (*error < 0) {
        return "registering receive buffers";
    }
    if (ring->config->busy_poll_usec > 0) {
        register_napi(ring);
    }
    create_file_slots(ring);
    ring->enter_flags = IORING_ENTER_EXT_ARG;
    /* Without this, an idle worker shows as a core in iowait. */
    ring->enter_flags |= ring->uring.features & FEATURE_NO_IOWAIT ? ENTER_NO_IOWAIT : 0;
    if (io_uring_register_ring_fd(&ring->uring) == 1) {
        ring->enter_flags |= IORING_ENTER_REGISTERED_RING;
    }
    *error = restrict_and_enable(ring);
    if (*error < 0) {
        return "restricting the ring";
    }
    /* A sandbox may allow a ring to be made and not to be used. */
    *error = io_uring_enter(ring->uring.ring_fd, 0, 0, IORING_ENTER_GETEVENTS, nullptr);
    return *error < 0 ? "io_uring_enter" : nullptr;
}

static void destroy(struct backend *backend)
{
    struct ring *ring = ring_of(backend);
    io_uring_queue_exit(&ring->uring);
    if (ring->buffers) {
        munmap(ring->buffers, mapping_size(ring));
    }
    free(ring);
}

static struct backend *create(const struct config *config, struct ring_counters *counters,
                              const char **step)
{
    struct ring *ring = malloc(sizeof *ring);
    if (!ring) {
        *step = "malloc";
        return nullptr;
    }
    *ring = (struct ring){.backend = {&ring_backend}, .config = config, .counters = counters};
    list_init(&ring->quiet);
    int error = create_queues(ring);
    if (error < 0) {
        *step = error == -ENOMEM   ? "io_uring_setup, limited by RLIMIT_MEMLOCK"
                : error == -EINVAL ? "io_uring_setup, which needs Linux 6.1"
                                   : "io_uring_setup";
        free(ring);
    } else {
        *step = equip(ring, &error);
        if (!*step) {
            return &ring->backend;
        }
        destroy(&ring->backend);
    }
    errno = -error;
    return nullptr;
}

static void list_buffer(struct ring *ring, unsigned id)
{
    io_uring_buf_ring_add(ring->free_buffers, ring_buffer(ring, id), RING_BUFFER_SIZE, id,
                          io_uring_buf_ring_mask(ring->buffer_slots), 0);
    io_uring_buf_ring_advance(ring->free_buffers, 1);
}

static void list_new_buffers(struct ring *ring)
{
    while (ring->buffers_provided < ring->buffer_count) {
        list_buffer(ring, ring->buffers_provided++);
    }
}

void ring_provide_buffer(struct ring *ring, unsigned id)
{
    list_buffer(ring, id);
    /* Only here do new ones keep the list in the order of their addresses. */
    if (id + 1 == ring->buffers_provided) {
        list_new_buffers(ring);
    }
}

void ring_grow_buffers(struct ring *ring, unsigned count)
{
    ring->buffer_count = MAX(ring->buffer_count, MIN(count, ring->buffer_max));
    if (ring->buffers_provided == 0) {
        list_new_buffers(ring);
    }
}

bool ring_register_file(struct ring *ring, int fd)
{
    return (unsigned)fd < ring->file_slots &&
           io_uring_register_files_update(&ring->uring, fd, &fd, 1) == 1;
}

void ring_unregister_file(struct ring *ring, int fd)
{
    io_uring_register_files_update(&ring->uring, fd, &(int){-1}, 1);
}

/* ---- Submitting and waiting ---- */

static unsigned kernel_flags(const struct ring *ring)
{
    return IO_URING_READ_ONCE(*ring->uring.sq.kflags);
}

/* Makes queued entries visible to the kernel. Returns the flag that --sqpoll needs, if any. */
static unsigned publish(struct ring *ring)
{
    struct io_uring_sq *queue = &ring->uring.sq;
    unsigned count = queue->sqe_tail - queue->sqe_head;
    if (count == 0) {
        return 0;
    }
    counter_add(&ring->counters->submissions, count);
    queue->sqe_head = queue->sqe_tail;
    if (!ring->config->sqpoll) {
        IO_URING_WRITE_ONCE(*queue->ktail, queue->sqe_tail);
        return 0;
    }
    /* Both pair with the polling thread, which sets its flag and then reads the tail again. */
    __atomic_store_n(queue->ktail, queue->sqe_tail, __ATOMIC_SEQ_CST);
    bool asleep = __atomic_load_n(queue->kflags, __ATOMIC_SEQ_CST) & IORING_SQ_NEED_WAKEUP;
    return asleep ? IORING_ENTER_SQ_WAKEUP : 0;
}

/*
 * liburing 2.3 can pass neither a minimum wait nor NO_IOWAIT, so this does its submitting. Errors
 * need no handling: what was not submitted stays queued, and the caller looks at the completions.
 */
static void enter(struct ring *ring, unsigned flags, unsigned wait_for, struct wait_argument wait)
{
    flags |= ring->enter_flags | publish(ring);
    counter_add(&ring->counters->enters, 1);
    io_uring_enter2(ring->uring.enter_ring_fd, io_uring_sq_ready(&ring->uring), wait_for, flags,
                    (void *)&wait, sizeof wait);
}

struct io_uring_sqe *ring_next_sqe(struct ring *ring)
{
    struct io_uring_sqe *sqe;
    while (!(sqe = io_uring_get_sqe(&ring->uring))) {
        enter(ring, ring->config->sqpoll ? IORING_ENTER_SQ_WAIT : 0, 0, (struct wait_argument){});
    }
    return sqe;
}

void ring_complete_quietly(struct ring *ring, struct io_uring_sqe *sqe,
                           struct quiet_completion *completion)
{
    sqe->flags |= IOSQE_CQE_SKIP_SUCCESS;
    sqe->user_data = (uintptr_t)completion | QUIET_TAG;
    list_init(&completion->in_ring);
    list_append(&ring->quiet, &completion->in_ring);
}

void ring_cancel(struct ring *ring, struct completion *completion)
{
    struct io_uring_sqe *sqe = ring_next_sqe(ring);
    io_uring_prep_cancel(sqe, completion, 0);
    ring_complete_with(sqe, nullptr);
}

static bool has_news(const struct ring *ring)
{
    return io_uring_cq_ready(&ring->uring) > 0 ||
           kernel_flags(ring) & (IORING_SQ_TASKRUN | IORING_SQ_CQ_OVERFLOW);
}

void ring_fit_buffers(struct ring *ring, size_t memory_limit)
{
    ring->buffer_max = choose_buffer_max(ring, memory_limit);
    /* With no news every buffer is listed, and but for --sqpoll the kernel picks only when asked.
     */
    if (ring->buffer_count <= ring->buffer_max || has_news(ring) || ring->config->sqpoll) {
        return;
    }
    io_uring_buf_ring_advance(ring->free_buffers, -(int)ring->buffers_provided);
    ring->buffer_count = ring->buffers_provided = 0;
    madvise(ring->buffers, buffers_size(ring), MADV_DONTNEED);
    ring_grow_buffers(ring, BUFFERS_AT_FIRST);
}

static void spin(struct ring *ring, int timeout_us)
{
    if (io_uring_sq_ready(&ring->uring) > 0) {
        enter(ring, 0, 0, (struct wait_argument){});
    }
    if (has_news(ring)) {
        return;
    }
    uint64_t spin_us = MIN((unsigned)timeout_us, ring->config->busy_poll_usec);
    for (uint64_t end = steady_ns() + spin_us * NS_PER_US; steady_ns() < end;) {
        if (has_news(ring)) {
            counter_add(&ring->counters->busy_poll_hits, 1);
            return;
        }
    }
}

static void wait_for_events(struct backend *backend, int timeout_us)
{
    struct ring *ring = ring_of(backend);
    const struct config *config = ring->config;
    if (config->busy_poll_usec > 0 && !ring->polls_napi && timeout_us != 0) {
        spin(ring, timeout_us);
    }
    if (kernel_flags(ring) & IORING_SQ_CQ_OVERFLOW) {
        counter_add(&ring->counters->overflows, 1);
    }

    struct wait_argument wait = {};
    unsigned wait_for = timeout_us != 0;
    if (config->min_wait_usec > 0 && timeout_us == WAIT_FOREVER && ring->expected > 1) {
        wait.min_wait_us = config->min_wait_usec;
        wait_for = ring->expected;
        timeout_us = US_PER_SECOND; /* with none, the kernel wakes after every minimum wait */
    }
    struct __kernel_timespec timeout = {timeout_us / US_PER_SECOND,
                                        (long long)(timeout_us % US_PER_SECOND) * NS_PER_US};
    wait.timeout = timeout_us > 0 ? (uintptr_t)&timeout : 0;
    enter(ring, IORING_ENTER_GETEVENTS, wait_for, wait);
}

/* ---- Delivering results ---- */

static bool add_source(struct backend *backend, struct event_source *source)
{
    struct io_uring_sqe *sqe = ring_next_sqe(ring_of(backend));
    io_uring_prep_poll_add(sqe, source->fd, POLLIN);
    sqe->user_data = (uintptr_t)source | SOURCE_TAG;
    return true;
}

static const struct io_uring_cqe *result_at(const struct ring *ring, unsigned index)
{
    const struct io_uring_cq *queue = &ring->uring.cq;
    return &queue->cqes[(*queue->khead + index) & queue->ring_mask];
}

static void end_quietly(struct quiet_completion *quiet, const struct io_uring_cqe *cqe)
{
    list_remove(&quiet->in_ring);
    quiet->completion.done(&quiet->completion, cqe);
}

static void dispatch_quiet(struct ring *ring, unsigned count)
{
    for (unsigned i = 0; i < count; i++) {
        const struct io_uring_cqe *cqe = result_at(ring, i);
        if (cqe->user_data & QUIET_TAG) {
            end_quietly((struct quiet_completion *)(uintptr_t)(cqe->user_data - QUIET_TAG), cqe);
        }
    }
    /* Silence means success only if the kernel has tried them all, and holds no result back. */
    if (io_uring_sq_ready(&ring->uring) == 0 && !(kernel_flags(ring) & IORING_SQ_CQ_OVERFLOW)) {
        list_for_each (node, &ring->quiet) {
            end_quietly(container_of(node, struct quiet_completion, in_ring), nullptr);
        }
    }
}

static unsigned dispatch(struct backend *backend)
{
    struct ring *ring = ring_of(backend);
    unsigned count = io_uring_cq_ready(&ring->uring);
    dispatch_quiet(ring, count);
    for (unsigned i = 0; i < count; i++) {
        const struct io_uring_cqe *cqe = result_at(ring, i);
        if (cqe->user_data & SOURCE_TAG) {
            struct event_source *source =
                (struct event_source *)(uintptr_t)(cqe->user_data - SOURCE_TAG);
            source->ready(source);
            if (!source->muted) {
                add_source(backend, source);
            }
        } else if (cqe->user_data && !(cqe->user_data & QUIET_TAG)) {
            struct completion *completion = io_uring_cqe_get_data(cqe);
            completion->done(completion, cqe);
        }
    }
    io_uring_cq_advance(&ring->uring, count);
    counter_add(&ring->counters->completions, count);
    return count;
}

const struct backend_type ring_backend = {
    .name = "io_uring",
    .create = create,
    .destroy = destroy,
    .add_source = add_source,
    .wait = wait_for_events,
    .dispatch = dispatch,
};
