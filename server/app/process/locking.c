#include "server/app/process/locking.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "core/cache.h"
#include "server/base/log.h"

/* Returns their size, whether or not they could all be locked. */
static size_t lock_usable_mappings(void)
{
    size_t total = 0;
    char *line = nullptr;
    size_t line_size = 0;
    FILE *maps = fopen("/proc/self/maps", "re");
    while (maps && getline(&line, &line_size, maps) > 0) {
        /* START-END PERMISSIONS ... */
        char *rest;
        uintptr_t start = strtoumax(line, &rest, 16);
        uintptr_t end = strtoumax(rest + 1, &rest, 16);
        if (rest[1] == 'r') {
            mlock2((void *)start, end - start, MLOCK_ONFAULT);
            total += end - start;
        }
    }
    free(line);
    if (maps) {
        fclose(maps);
    }
    return total;
}

void lock_memory(size_t memory_limit)
{
    /* This counts even addresses that are only reserved, so it works only without a limit. */
    if (mlockall(MCL_CURRENT | MCL_FUTURE | MCL_ONFAULT) == 0) {
        return;
    }
    /* Not MCL_FUTURE, under which reaching the limit would make allocations fail. */
    cache_lock_commits();
    size_t needed = lock_usable_mappings() + memory_limit;
    struct rlimit limit = {};
    getrlimit(RLIMIT_MEMLOCK, &limit);
    if (limit.rlim_cur < needed) {
        log_warning("-k: cannot lock all memory; raise ulimit -l to %zu KiB", needed >> 10);
    }
}
