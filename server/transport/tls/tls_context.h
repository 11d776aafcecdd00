/* What a TLS link needs of its context. Private to this folder; any thread may call these. */
#pragma once

#include <openssl/ssl.h>

#include "server/transport/tls/tls.h"

/* A server-side session with the newest certificates, or nullptr. */
SSL *tls_context_new_session(struct tls_context *context, enum tls_mode mode);

/* Counts and logs the failure of a session, and empties this thread's queue of OpenSSL errors. */
void tls_context_note_failure(struct tls_context *context, bool in_handshake);

/* Lets links know their size. It must come before any other use of OpenSSL. */
void tls_link_count_allocations(void);

/* How links read and write. It lives as long as the context. */
BIO *tls_context_new_bio(const struct tls_context *context);
BIO_METHOD *tls_link_bio_method(void);
