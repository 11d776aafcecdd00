/* The workers' threads, which start and stop together. For the main thread. */
#pragma once

#include "server/app/server.h"

/*
 * Returns once every worker serves on the backend that the settings ask for, or on epoll if they
 * leave it open and io_uring is refused; tells the admin which. Logs the cause of a failure.
 */
struct threads *threads_start(struct server *server);

/* Returns once no worker has a connection or a request left. */
void threads_stop(struct threads *threads);
