/*
 * Faults that tests can inject, in builds with test_hooks; elsewhere all this compiles to nothing.
 * They are set for the whole process, by RINGCACHE_FAULTS=name=N,... or `debugfault name N`, and
 * then strike once in N chances. Any thread may call these.
 */
#pragma once

#include <stdlib.h>

#define FAULTS(X)                                                                          \
    X(ALLOCATION, "allocation") /* a worker's malloc fails */                              \
    X(SHORT_SEND, "short_send") /* a send offers only part of its bytes */                 \
    X(FALSE_ROOM, "false_room") /* a socket claims room that it lacks, as under tcp_mem */ \
    X(PAUSE, "pause")           /* a worker sleeps while it holds a partition */           \
    X(LATE_REPLY, "late_reply") /* a reply is pending, and later requests run meanwhile */ \
    X(HAND_BACK, "hand_back")   /* a segment sends its flow back to the kernel */          \
    X(READ_ERROR, "read_error") /* a read of the disk fails */                             \
    X(STUCK_DISK, "stuck_disk") /* while it is on, no read or write of the disk ends */    \
    X(TINY_RING, "tiny_ring")   /* at start-up: two buffers, and queues that overflow */   \
    X(OLD_KERNEL, "old_kernel") /* at start-up: use nothing newer than Linux 6.1 */

enum fault {
#define X(id, name) FAULT_##id,
    FAULTS(X)
#undef X
    FAULT_COUNT
};

#if RINGCACHE_TEST_HOOKS
/* Takes "name=N,..."; N of 0 turns a fault off. False if a name is unknown. */
bool fault_configure(const char *settings);
bool fault_strikes(enum fault fault);
bool fault_is_on(enum fault fault);
#else
static inline bool fault_is_on([[maybe_unused]] enum fault fault)
{
    return false;
}

static inline bool fault_strikes([[maybe_unused]] enum fault fault)
{
    return false;
}
#endif

/* malloc(), for what a client causes a worker to allocate. */
static inline void *fallible_malloc(size_t size)
{
    return fault_strikes(FAULT_ALLOCATION) ? nullptr : malloc(size);
}
