/* Operations on one key that are pending. Each call copies the operation. For its session. */
#pragma once

#include "server/session/session.h"

/* For a write that cannot go ahead here. Its partition's owner tries it until it can. */
[[gnu::noinline]] void forward_write(struct session *session, const struct operation *operation);

/* For one that was just executed, and needs its value from the disk. */
[[gnu::noinline]] void forward_fetch(struct session *session, const struct operation *operation);

/* For tests, through FAULT_LATE_REPLY: an operation that is done goes by another worker before it
 * is answered. */
void forward_result(struct session *session, const struct operation *operation);
