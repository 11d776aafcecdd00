/*
 * Warm restart through the file of -e; without that option these do nothing. For the main thread,
 * while no worker runs. A call that returns false has logged the cause.
 */
#pragma once

#include "server/app/server.h"

/* Also fails if the cache could not be saved there later. */
bool restart_load(const struct server *server);
/* The cache cannot be used afterwards. */
bool restart_save(const struct server *server);
