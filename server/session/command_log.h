/* The lines of -vv: what each client asks, and how it is answered. For the session's thread. */
#pragma once

#include "server/session/session.h"

/* `input` starts with a request that was parsed from this state. No value is ever logged. */
void log_request(const struct session *session, struct parser parser, struct span input);
/* Logs the reply, if any, that follows the first `offset` bytes of the output. */
void log_reply(const struct session *session, size_t offset);
