/* TLS, as a connection's cipher. */
#pragma once

#include "server/config/config.h"
#include "server/transport/stream/cipher.h"

/* Certificates and settings. Logs the cause of a failure. */
struct tls_context *tls_context_create(const struct tls_config *config);
void tls_context_destroy(struct tls_context *context);

enum {
    TLS_REPORT_SIZE = 256
};

/*
 * Any thread. Reads the files again for new sessions, and reports what changed. On failure it
 * reports the cause, and the old ones stay in use.
 */
bool tls_context_reload(struct tls_context *context, char report[TLS_REPORT_SIZE]);

/* Any thread. Shows `visit` the TLS rows of `stats`. */
void tls_each_stat(const struct tls_context *context,
                   void (*visit)(void *argument, const char *name, uint64_t value), void *argument);

/* One connection's session, for the thread that serves it. nullptr if there is no memory. */
struct cipher *tls_link_create(struct tls_context *context, enum tls_mode mode);
