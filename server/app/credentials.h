/*
 * The server's certificates and logins together: `server->tls` and `server->realm`. For the main
 * thread. A call that returns false has logged the cause.
 */
#pragma once

#include "server/app/server.h"

/* May run as root. Forget them whether or not it succeeds. */
bool credentials_load(struct server *server);
void credentials_forget(const struct server *server);

/* After a change of user. A file that only reloads need draws a warning, not a failure. */
bool credentials_check_access(const struct config *config);

/* For SIGHUP. Logs what changed, and keeps whatever it cannot replace. */
void credentials_reload(const struct server *server);
