/* --xdp: an interface's queues, dealt to the workers, as lanes for UDP and a fast path for TCP. */
#pragma once

#include "server/transport/socket/socket.h"
#include "server/transport/udp/udp.h"

/* For the main thread, while it is still privileged. `udp` may be nullptr. Logs why it fails. */
struct bypass *bypass_open(const struct config *config, const struct listeners *listeners,
                           struct udp *udp);
/* After `udp` is closed. Takes nullptr too. */
void bypass_close(struct bypass *bypass);

/* For each worker's thread, while its loop runs. Stop it even if this fails, which sets errno. */
bool bypass_start(struct bypass *bypass, struct streams *streams, struct socket_carrier *sockets);
void bypass_stop(struct bypass *bypass, unsigned worker);

/* Any thread. Shows `visit` its rows of `stats`, given all the workers' streams. */
void bypass_each_stat(const struct bypass *bypass, const struct streams *streams,
                      void (*visit)(void *argument, const char *name, uint64_t value),
                      void *argument);
