/* jemalloc's settings. It holds connections and their buffers; the cache maps its own memory. */
#include <jemalloc/jemalloc.h>

/*
 * Freed pages count toward the memory bound until they are returned, so that happens within a
 * second, on the threads that allocate. Huge pages would multiply the cost of each arena.
 */
const char *malloc_conf = "dirty_decay_ms:500,muzzy_decay_ms:0,thp:never,lg_tcache_max:14";
