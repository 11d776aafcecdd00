/* Plays a client's bytes through a session of a fresh server that has no threads and no sockets. */
#pragma once

#include "server/auth/login.h"

/* How the bytes reach the executor. None of this may change a reply. */
struct delivery {
    size_t piece_max; /* the input is cut into pieces of 1 to this many bytes; 0 leaves it whole */
    unsigned seed;    /* chooses the cuts */
    size_t output_limit;
};

struct replies {
    char *bytes; /* the caller frees them */
    size_t len;
    bool ended; /* the server hung up */
};

/* `realm` may be nullptr. Aborts if the session hangs, or leaves memory charged to the cache. */
struct replies converse(const struct config *config, struct login_realm *realm, struct span input,
                        struct delivery delivery);
