/* Time spent, by the clock on the wall and by the CPUs. Main thread. */
#pragma once

#include <sys/types.h>

/* All in nanoseconds, and meaningful only as differences. */
struct usage {
    double wall;
    double client_cpu;
    double server_cpu;  /* every thread of the process, in user space and in the kernel */
    double machine_cpu; /* every core's busy time, in steps of a clock tick */
};

/* Either may be 0. */
struct server_pids {
    pid_t main;
    pid_t helper;
};

/* Ends the program if there is no such process. */
struct usage usage_now(struct server_pids server);
struct usage usage_since(const struct usage *before, struct server_pids server);
