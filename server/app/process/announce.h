/*
 * The ways in which others learn where and when the server runs. Private to this folder, and for
 * the main thread alone. None is needed for serving, so a failure is only logged.
 */
#pragma once

#include "server/base/identity.h"
#include "server/transport/listen.h"

void announce_in_log(const struct config *config, const struct listeners *listeners,
                     const char *backend);
/* Writes it as `user`, who can then remove it, or else as root. Returns it open, or -1. */
int announce_pid(const char *path, struct identity user);
/* Lists the ports in the file that MEMCACHED_PORT_FILENAME names, if it is set. */
void announce_ports(const struct listeners *listeners);
/* Sends a state such as "READY=1" as sd_notify(3) describes, if NOTIFY_SOCKET is set. */
void announce_to_service_manager(const char *state);
