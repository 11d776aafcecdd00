/* TLS on memory buffers, so that it works under any backend. */
#pragma once

#include <sys/types.h>

#include "server/base/output.h"
#include "server/config/config.h"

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

/* ---- One connection's session, for the thread that serves it ---- */

struct tls_link *tls_link_create(struct tls_context *context, enum tls_mode mode);
void tls_link_destroy(struct tls_link *link);

/* The ciphertext to send. Every call below may add to it. */
struct output *tls_link_wire(struct tls_link *link);

enum {
    TLS_RECORD_MAX = 16 * 1024,
    TLS_CLOSED = -1, /* by the client, in good order */
    TLS_FAILED = -2,
};

/*
 * Takes from the front of `ciphertext`, and returns the length of what it put in `plain`. Call it
 * until it returns 0, when all the ciphertext is taken, or one of the codes above.
 */
ssize_t tls_decrypt(struct tls_link *link, struct span *ciphertext, char plain[TLS_RECORD_MAX]);

/* Moves bytes from `plain` to the wire, until that is full. False on failure. */
bool tls_encrypt(struct tls_link *link, struct output *plain);

/* Says goodbye. Calling it again adds nothing. */
void tls_finish(struct tls_link *link);

/* All that the library has allocated for the session. It is 0 until tls_decrypt() is first called.
 */
size_t tls_size(const struct tls_link *link);
/* Whether it is in mid-handshake or mid-record, and so a few times as large as when idle. */
bool tls_is_unfinished(const struct tls_link *link);
bool tls_is_handshaking(const struct tls_link *link);
/* Whether ciphertext that starts with a record also ends with one. */
bool tls_ends_with_record(struct span ciphertext);
