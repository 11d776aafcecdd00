/* Everything for operators: statistics, dumps, watchers, metrics and the commands that tune. */
#pragma once

#include "server/command/session.h"

/*
 * For the main thread; each logs the cause of a failure. The order is: create, once the cache
 * exists; start, once the workers run; stop, before they stop; destroy, after their last errand.
 */
struct admin *admin_create(struct server *server);
bool admin_start(struct admin *admin);
void admin_stop(struct admin *admin);
void admin_destroy(struct admin *admin);

/* ---- For workers, inside the cache's epoch ---- */

/* These answer COMMAND_STATS and COMMAND_OPERATOR, at once or through a task. */
void admin_serve_stats(struct session *session, const struct request *request);
void admin_serve_operator(struct session *session, const struct request *request);

/* About ten times a second. */
void admin_tick(struct worker *worker);
