/*
 * Some reports gather hundreds of KiB before they answer. So a worker has only a few under way,
 * and the others wait in order. Only that worker's thread may call these.
 */
#pragma once

#include "server/command/session.h"

struct turnstile {
    struct list waiting;
    unsigned inside;
};

/* Start one zeroed. */
struct visitor {
    struct session *session;
    struct worker *worker;
    struct list in_queue;
    bool inside;
};

/* If it may not enter yet, its session is woken when it may; it then calls again. */
bool turnstile_enter(struct visitor *visitor, struct session *session);
/* Leaves the turnstile or its queue. Calling it again does nothing. */
void turnstile_leave(struct visitor *visitor);

/* Each tick: lets in those that had to wait for memory. */
void turnstile_review(struct worker *worker);
