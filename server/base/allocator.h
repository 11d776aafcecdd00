/* jemalloc holds connections and their buffers; the cache maps its own memory. */
#pragma once

/* Any thread. Returns freed pages to the kernel now, where otherwise they would linger. */
void allocator_trim(void);
