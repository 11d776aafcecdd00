/* Which of a worker's counters a completed operation moves. For that worker's thread. */
#pragma once

#include "server/command/execute.h"

void tally(struct worker *worker, const struct operation *operation);
