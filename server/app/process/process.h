/*
 * The life of the process: limits, daemonizing, identity, and telling others that it is ready.
 * For the main thread alone. A call that returns false has logged the cause. main() goes:
 *
 *   config_parse()
 *   process_start()            may fork, so before any thread or ring
 *   listeners_open()           and whatever else needs root: TLS keys, XDP
 *   process_drop_privileges()  before any ring, since a ring keeps its creator's credentials
 *   ...                        block signals, create and load the cache, start the workers
 *   listeners_admit()
 *   process_ready()
 *   ...                        serve until told to stop
 *   process_stopping()
 *   ...                        listeners_refuse(), stop the workers, save the cache
 *   listeners_close()
 *   process_finish()
 *   config_free()
 *
 * To give up before process_ready(), just exit: under -d the parent then exits with that status.
 */
#pragma once

#include "server/config/config.h"
#include "server/transport/listen.h"

/*
 * Sets the log's verbosity, ignores SIGPIPE and SIGXFSZ, looks up -u and raises the limits for -c,
 * -r and -k. Lowers `max_connections`, with a warning, if the file limit cannot be raised to fit
 * it. Under -d only the child returns.
 */
bool process_start(struct config *config);

/*
 * Writes the file of -P. Then root becomes the user of -u, or nobody, and anyone gives up gaining
 * privileges by exec. Under --xdp, only the capabilities that are still needed are kept.
 */
bool process_drop_privileges(const struct config *config, const struct listeners *listeners);

/*
 * Locks memory for -k, writes the file of MEMCACHED_PORT_FILENAME, logs the start-up line, and
 * tells the service manager and the parent of -d. `backend` is the name of the one in use.
 */
void process_ready(const struct config *config, const struct listeners *listeners,
                   const char *backend);

/* Tells the service manager that shutdown has begun. */
void process_stopping(void);
/* Removes the file of -P, or else empties it. */
void process_finish(const struct config *config);
