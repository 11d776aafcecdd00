/*
 * Preloaded, it adds to one process's wall clock the seconds that the symbolic link named by
 * WALL_CLOCK_OFFSET spells. libfaketime does this too, but deadlocks in jemalloc's start-up.
 */
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
int clock_gettime(clockid_t id, struct timespec *time)
{
    int result = (int)syscall(SYS_clock_gettime, id, time);
    const char *link = getenv("WALL_CLOCK_OFFSET");
    char offset[32] = "";
    if (result == 0 && id == CLOCK_REALTIME && link &&
        readlink(link, offset, sizeof offset - 1) > 0) {
        time->tv_sec += strtol(offset, nullptr, 10);
    }
    return result;
}
