/*
 * Writes that cannot go ahead where they arrived. They travel to their partition's owner, are
 * tried there until they succeed, and come back for their reply. For the session's thread.
 */
#pragma once

#include "server/command/session.h"

/* Copies the operation, and makes the session wait for it. */
__attribute__((noinline)) void forward_operation(struct session *session,
                                                 const struct operation *operation);
