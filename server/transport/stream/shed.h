/*
 * Looks after the connections that are in mid-request or mid-reply, and gives up on those whose
 * client has stopped altogether. For their worker's thread.
 */
#pragma once

#include "server/transport/stream/streams.h"

/* Each tick. */
void shed_stalled(struct streams *streams);

/* Each second: applies idle_timeout. */
void shed_idle(struct streams *streams);
