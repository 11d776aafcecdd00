#include "server/base/allocator.h"

#if RINGCACHE_JEMALLOC
#include <jemalloc/jemalloc.h>

#define SPELL(number) #number
#define PURGE(arena) "arena." SPELL(arena) ".purge"

/*
 * Freed pages count toward the memory bound until they are returned, so that happens within a
 * second, on the threads that allocate. Huge pages would multiply the cost of each arena.
 */
const char *malloc_conf = "dirty_decay_ms:500,muzzy_decay_ms:0,thp:never,lg_tcache_max:12";

void allocator_trim(void)
{
    mallctl(PURGE(MALLCTL_ARENAS_ALL), nullptr, nullptr, nullptr, 0);
}
#else
void allocator_trim(void)
{
}
#endif
