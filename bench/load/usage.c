#include "bench/load/usage.h"

#include "bench/load/clock.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The columns of the first line of /proc/stat. */
enum {
    IDLE = 3,
    IOWAIT = 4,
    STEAL = 7,
};

/* The kernel times idleness exactly but only samples work, so busy time is what idleness leaves. */
static double machine_idle(void)
{
    char line[256];
    FILE *file = fopen("/proc/stat", "r");
    if (!file || !fgets(line, sizeof line, file)) {
        err(EXIT_FAILURE, "cannot read /proc/stat");
    }
    fclose(file);
    double ticks = 0;
    char *next = line + strlen("cpu");
    for (int column = 0; column <= STEAL; column++) {
        double value = strtod(next, &next);
        ticks += column == IDLE || column == IOWAIT || column == STEAL ? value : 0;
    }
    return ticks * 1e9 / (double)sysconf(_SC_CLK_TCK);
}

static double cpu_time_of(pid_t process)
{
    clockid_t clock;
    int error = process ? clock_getcpuclockid(process, &clock) : 0;
    if (error) {
        errx(EXIT_FAILURE, "cannot measure process %d: %s", process, strerror(error));
    }
    return process ? (double)clock_read(clock) : 0;
}

struct usage usage_now(struct server_pids server)
{
    struct usage usage = {
        .wall = (double)clock_now(),
        .client_cpu = (double)clock_read(CLOCK_PROCESS_CPUTIME_ID),
    };
    usage.machine_cpu = usage.wall * (double)sysconf(_SC_NPROCESSORS_ONLN) - machine_idle();
    usage.server_cpu = cpu_time_of(server.main) + cpu_time_of(server.helper);
    return usage;
}

struct usage usage_since(const struct usage *before, struct server_pids server)
{
    struct usage now = usage_now(server);
    return (struct usage){
        .wall = now.wall - before->wall,
        .client_cpu = now.client_cpu - before->client_cpu,
        .server_cpu = now.server_cpu - before->server_cpu,
        .machine_cpu = now.machine_cpu - before->machine_cpu,
    };
}
