/* The program that takes frames from an interface before the kernel sees them. */
#pragma once

#include "server/transport/xdp/interface.h"
#include "server/transport/xdp/queue.h"

/*
 * These are for the main thread, while it is still privileged, and log the cause of a failure. The
 * program passes on what a queue has no socket for yet, and is attached first, as some drivers
 * want.
 */
struct program *program_attach(const struct interface *interface, unsigned flows_max);
struct queue *program_open_queue(struct program *program, unsigned index, unsigned capacity,
                                 struct queue_counters *counters);
/* The kernel also does this when the process dies. Takes nullptr too. */
void program_detach(struct program *program);

/* ---- TCP, from any thread and with no privilege ---- */

/* Takes one connection's segments from now on, and notes whose they are. False if it cannot. */
bool program_divert(const struct program *program, const struct flow_key *key, unsigned worker);
void program_stop_diverting(const struct program *program, const struct flow_key *key);
bool program_find_worker(const struct program *program, const struct flow_key *key,
                         unsigned *worker);
