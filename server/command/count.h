/* Which of a context's counters a completed operation moves. For that context's thread. */
#pragma once

#include "server/command/execute.h"

void count_operation(struct context *context, const struct operation *operation);
