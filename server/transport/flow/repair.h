/*
 * Takes a TCP connection's state out of its socket, and puts a later one back, through TCP_REPAIR.
 * The socket keeps its descriptor and options meanwhile, and ignores all that reaches it. These
 * need CAP_NET_ADMIN.
 */
#pragma once

#include "proto/tcp.h"
#include "server/transport/stream/carrier.h"

struct socket_addresses {
    union peer_address client;
    union peer_address server;
};

struct frozen_socket {
    struct tcp_state tcp;
    uint32_t timestamp; /* no earlier than any that was sent */
    uint32_t max_window;
    uint32_t round_trip_ms;
    uint32_t drops;       /* that the socket had counted */
    uint16_t segment_max; /* the data that one of ours may carry */
    uint16_t mss_clamp;
    bool has_sack;
};

enum freeze_result {
    FREEZE_DONE,
    FREEZE_BUSY,       /* it holds data in one direction or the other, or is closing */
    FREEZE_UNHEARD,    /* it has not had the acknowledgement that `next` repeats */
    FREEZE_UNSUITABLE, /* for as long as it lives */
};

/*
 * `bytes_read` is all that has been received from it since it was accepted or thawed. `next` has
 * not reached it, and must be the very next segment in both directions.
 */
enum freeze_result socket_freeze(int fd, uint64_t bytes_read, const struct tcp_segment *next,
                                 struct frozen_socket *frozen);
/* Whether a segment has reached the frozen socket, which dropped it. */
bool socket_has_dropped(int fd, const struct frozen_socket *frozen);
/*
 * It takes the bytes in flight as sent. Then give it `*primer`, as if from the client. On failure,
 * as when there is no route to the client, it sets errno and may be called again.
 */
bool socket_thaw(int fd, const struct socket_addresses *addresses,
                 const struct frozen_socket *frozen, struct span in_flight,
                 struct tcp_segment *primer);

/* Whether this thread has the privilege. Sets errno if not. */
bool socket_may_freeze(void);
