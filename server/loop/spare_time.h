/*
 * Work that runs, a short step at a time, only in turns that have nothing else to do. Such a loop
 * may still share its core with a program that has, so past a small share it lets others go first.
 */
#pragma once

#include "server/loop/loop.h"

struct spare_time;

struct spare_work {
    bool (*step)(struct spare_time *spare_time);    /* true if there is more */
    void (*put_off)(struct spare_time *spare_time); /* it must be asked for again */
};

struct spare_time {
    struct job end_of_turn;
    struct loop *loop;
    struct spare_work work;
    bool has_yielded;
    uint64_t share_from_ns; /* it has used its share until then */
    uint64_t yield_from_ns; /* and another thread wants the core until then */
};

void spare_time_init(struct spare_time *spare_time, struct loop *loop, struct spare_work work);
void spare_time_ask(struct spare_time *spare_time);
