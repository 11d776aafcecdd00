/*
 * A cipher stands between a connection's session and its carrier. It works on memory alone, so it
 * serves under any carrier. Only the connection's thread may call these.
 */
#pragma once

#include <sys/types.h>

#include "server/base/output.h"

enum {
    CIPHER_RECORD_MAX = 16 * 1024,
    CIPHER_CLOSED = -1, /* by the client, in good order */
    CIPHER_FAILED = -2,
};

struct cipher {
    const struct cipher_type *type;
    struct output wire; /* the ciphertext to send; any call may add to it */
    size_t size;        /* the memory that it holds besides; 0 until decrypt() is first called */
    bool handshaking;
    bool unfinished; /* in mid-handshake or mid-record, and so a few times as large as when idle */
};

struct cipher_type {
    /*
     * Takes from the front of `ciphertext`, and returns the length of what it put in `plain`. Call
     * it until it returns 0, when all the ciphertext is taken, or one of the codes above.
     */
    ssize_t (*decrypt)(struct cipher *cipher, struct span *ciphertext,
                       char plain[CIPHER_RECORD_MAX]);
    /* Moves bytes from `plain` to the wire, until that is full. False on failure. */
    bool (*encrypt)(struct cipher *cipher, struct output *plain);
    /* Whether ciphertext that starts with a record also ends with one. */
    bool (*ends_with_record)(struct span ciphertext);
    /* Says goodbye. Calling it again adds nothing. */
    void (*finish)(struct cipher *cipher);
    void (*destroy)(struct cipher *cipher);
};
