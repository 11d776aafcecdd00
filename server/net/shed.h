/*
 * Looks after the connections that are in mid-request or mid-reply, and gives up on those whose
 * client has stopped altogether. For their worker's thread.
 */
#pragma once

#include "server/worker/worker.h"

/* Each tick. */
void shed_stalled(struct worker *worker);

/* Each second: applies idle_timeout. */
void shed_idle(struct worker *worker);
