/* Errands that any thread may hand to one worker, and the eventfd that wakes it for them. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

struct worker;

/*
 * Embed one in whatever the errand needs. `run` is called inside the cache's epoch, and returns
 * false to be called again shortly. Once it returns true the errand is its own to free or send on.
 * An errand that is under way at shutdown still runs, on the main thread, after every worker has
 * closed its sessions and stopped.
 */
struct errand {
    struct errand *next;
    bool (*run)(struct errand *errand, struct worker *worker);
};

struct mailbox {
    _Atomic(struct errand *) newest;
    int bell;
};

bool mailbox_open(struct mailbox *mailbox);
void mailbox_close(struct mailbox *mailbox);

/* Any thread. */
void mailbox_post(struct mailbox *mailbox, struct errand *errand);
void mailbox_ring(const struct mailbox *mailbox);

/* The receiver alone: everything posted so far, oldest first. */
struct errand *mailbox_collect(struct mailbox *mailbox);
