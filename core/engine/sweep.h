/* Removes expired items that nobody reads. For the partition's holder. */
#pragma once

#include "core/engine/engine.h"

/* Does one short slice. False if there was nothing to do. */
bool sweep_slice(struct cache_thread *thread, struct partition *partition);
void sweep_next_segment(struct partition *partition);
