/* Which connections a worker gives up on, and when. For that worker's thread. */
#pragma once

#include "server/worker/worker.h"

/* Each turn: brings the budget back within its limit, whatever that takes. */
void shed_over_budget(struct worker *worker);

/* Each tick: closes what has stalled for too long, or briefly while others need its memory. */
void shed_stalled(struct worker *worker);

/* Each second: applies idle_timeout. */
void shed_idle(struct worker *worker);
