/* The lines that watchers receive, in memcached's formats. For the worker that saw the event. */
#pragma once

#include "server/net/connection.h"

void event_request(const struct session *session, const struct operation *operation);
void event_eviction(const struct worker *worker, const struct item *item);
void event_opened(const struct connection *connection);
void event_closed(const struct connection *connection, enum close_reason reason);
