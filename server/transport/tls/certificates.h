/*
 * Facts about the certificates that an SSL_CTX has loaded. Private to server/security/; any thread
 * may call these.
 */
#pragma once

#include <openssl/ssl.h>

enum {
    CERTIFICATE_DATE_SIZE = sizeof "2000-01-01 00:00:00 UTC",
    CERTIFICATE_FAULT_SIZE = 72,
};

/* Enough to tell an operator what a reload changed. */
struct certificate_summary {
    uint64_t chain_hash;
    uint64_t authorities_hash;
    char valid_until[CERTIFICATE_DATE_SIZE]; /* of the server's own certificate */
};

struct certificate_summary certificates_summarize(SSL_CTX *ctx);

/* False, with the cause in `fault`, if any of the chain has expired or is not valid yet. */
bool certificates_are_current(SSL_CTX *ctx, char fault[CERTIFICATE_FAULT_SIZE]);
