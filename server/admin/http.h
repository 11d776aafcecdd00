/* The HTTP server behind --metrics, on a thread of its own. The main thread calls these. */
#pragma once

#include "server/server.h"

/* Serves on `server->listeners.metrics`, which stays the caller's. Logs the cause of a failure. */
struct http_server *http_start(struct server *server);
void http_stop(struct http_server *http);
