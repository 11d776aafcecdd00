/*
 * Accepts connections on the main thread, and hands each to the worker that has fewest. Listeners
 * never enter a ring, so their ports are free as soon as the process dies.
 */
#pragma once

#include "server/server.h"

/* Accepts until `interrupt_fd` is readable. False, with errno set, if it cannot. */
bool acceptor_run(struct server *server, int interrupt_fd);
