/* The workers' threads, which start and stop together. For the main thread. */
#pragma once

#include "server/server.h"

/*
 * Returns once every worker serves on the backend that the settings ask for, or on epoll if they
 * leave it open and io_uring is refused; sets `server->backend`. Logs the cause of a failure.
 */
struct crew *crew_start(struct server *server);

/* Returns once no worker has a connection or an errand left. */
void crew_stop(struct crew *crew);
