/* -k. For the main thread, once the workers run. */
#pragma once

#include <stddef.h>

/* Keeps memory from being swapped out, from when it is first touched. Warns if it cannot. */
void lock_memory(size_t memory_limit);
