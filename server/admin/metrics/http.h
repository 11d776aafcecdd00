/* The HTTP server behind --metrics, on a thread of its own. The main thread calls these. */
#pragma once

#include "server/admin/admin.h"

/* Before the workers run. The listener stays the caller's. Logs the cause of a failure. */
struct http_server *http_start(struct admin *admin, const struct listener *listener);
/* While it is false, as it is at first, the answer is 503 and the cache is not read. */
void http_set_serving(struct http_server *http, bool serving);
void http_stop(struct http_server *http);
