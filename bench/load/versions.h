/*
 * For --check-stale: numbers the writes of each key, and knows which of them no read may still see.
 * A value carries its number in its flags, and its bytes derive from that too. Any thread.
 *
 * Writes that overlap may take effect in either order, so only one that is sent after all earlier
 * ones were answered makes them stale.
 */
#pragma once

#include "bench/load/command.h"

struct versions;

struct versions *versions_create(void);
void versions_destroy(struct versions *versions);

/* As it is sent. A write gets its version, and a read the lowest that it may see. */
void versions_begin(struct versions *versions, struct command *command);
/* As it is answered. A write that is never answered leaves its key unchecked from then on. */
void versions_end(struct versions *versions, const struct command *command, bool took_effect);
