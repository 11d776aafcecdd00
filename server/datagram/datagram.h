/* memcached's UDP protocol, over sockets and over AF_XDP. Failures are logged. */
#pragma once

#include "server/worker/worker.h"

/* For the main thread, while it is still privileged. Sets `server->datagrams` if UDP is on. */
bool datagram_ports_open(struct server *server);
void datagram_ports_close(struct server *server);

/*
 * For each worker's own thread, before its first turn and after its last; they set and clear
 * `worker->datagrams`. A worker may be started again after a stop, on another backend.
 */
bool datagram_service_start(struct worker *worker);
void datagram_service_stop(struct worker *worker);

/* Any thread. Shows `visit` the UDP and AF_XDP rows of `stats`; none if UDP is off. */
void datagram_each_stat(const struct server *server,
                        void (*visit)(void *argument, const char *name, uint64_t value),
                        void *argument);
