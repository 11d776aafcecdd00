/* Everything for operators: statistics, dumps, watchers, metrics and the commands that tune. */
#pragma once

#include "server/command/session.h"

/*
 * For the main thread; each logs the cause of a failure. Create and start it once the cache
 * exists, call it serving only while the workers run, and destroy it after their last errand.
 */
struct admin *admin_create(struct server *server);
bool admin_start(struct admin *admin);
void admin_set_serving(struct admin *admin, bool serving);
void admin_destroy(struct admin *admin);

/* ---- For workers, inside the cache's epoch ---- */

/* These answer COMMAND_STATS and COMMAND_OPERATOR, at once or through a task. */
void admin_serve_stats(struct session *session, const struct request *request);
void admin_serve_operator(struct session *session, const struct request *request);

/* About ten times a second. */
void admin_tick(struct worker *worker);
