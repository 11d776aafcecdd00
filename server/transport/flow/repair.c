#include "server/transport/flow/repair.h"

#include <errno.h>
#include <linux/sock_diag.h>
#include <linux/tcp.h>
#include <sys/param.h>
#include <unistd.h>

#include "server/transport/xdp/rules.h"

enum {
    STATE_ESTABLISHED = 1,
    /* tcpi_options beyond these are ECN, or timestamps in microseconds. */
    OPTIONS_HANDLED = TCPI_OPT_TIMESTAMPS | TCPI_OPT_SACK | TCPI_OPT_WSCALE | TCPI_OPT_SYN_DATA,
    OPTION_MSS = 2,
    OPTION_WINDOW_SCALE = 3,
    OPTION_SACK = 4,
    OPTION_TIMESTAMPS = 8,
    TTL_MAX = 255,
    US_PER_MS = 1000,
};

static bool set_option(int fd, int level, int name, int value)
{
    return setsockopt(fd, level, name, &value, sizeof value) == 0;
}

static bool get_tcp_option(int fd, int name, void *value, socklen_t size)
{
    return getsockopt(fd, IPPROTO_TCP, name, value, &size) == 0;
}

/* Since Linux 6.7 the lowest bit means microseconds, so round up to an even number. */
static uint32_t timestamp_after(uint32_t timestamp)
{
    return (timestamp + 2) & ~1U;
}

/*
 * A segment that reached the kernel by another way would be answered with a reset if there were no
 * socket, and could be acknowledged and then lost if there were a listening one. A least TTL that
 * nothing meets makes the socket drop it in silence. For IPv4, the second option does not exist.
 */
static void set_deaf(int fd, bool deaf)
{
    if (!set_option(fd, IPPROTO_IPV6, IPV6_MINHOPCOUNT, deaf ? TTL_MAX : 0)) {
        set_option(fd, IPPROTO_IP, IP_MINTTL, deaf ? TTL_MAX : 0);
    }
    set_option(fd, SOL_SOCKET, SO_KEEPALIVE, !deaf);
}

/* Leaving repair clears SO_REUSEADDR, without which the socket would keep a successor off the port.
 */
static bool leave_repair(int fd)
{
    set_deaf(fd, false);
    return set_option(fd, IPPROTO_TCP, TCP_REPAIR, TCP_REPAIR_OFF_NO_WP) &&
           set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
}

bool socket_may_freeze(void)
{
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    bool may = fd >= 0 && set_option(fd, IPPROTO_TCP, TCP_REPAIR, TCP_REPAIR_ON);
    if (fd >= 0) {
        close(fd);
    }
    return may;
}

/* ---- Freezing ---- */

static bool read_sequence(int fd, int queue, uint32_t *sequence)
{
    return set_option(fd, IPPROTO_TCP, TCP_REPAIR_QUEUE, queue) &&
           get_tcp_option(fd, TCP_QUEUE_SEQ, sequence, sizeof *sequence);
}

static uint32_t memory_figure(int fd, unsigned which)
{
    uint32_t memory[SK_MEMINFO_VARS] = {};
    getsockopt(fd, SOL_SOCKET, SO_MEMINFO, memory, &(socklen_t){sizeof memory});
    return memory[which];
}

bool socket_has_dropped(int fd, const struct frozen_socket *frozen)
{
    return memory_figure(fd, SK_MEMINFO_DROPS) != frozen->drops;
}

static enum freeze_result read_state(int fd, uint64_t bytes_read, const struct tcp_segment *next,
                                     struct frozen_socket *frozen)
{
    struct tcp_info info;
    if (!get_tcp_option(fd, TCP_INFO, &info, sizeof info) || info.tcpi_options & ~OPTIONS_HANDLED ||
        info.tcpi_pmtu + ETH_HLEN > RULES_FRAME_MAX) {
        return FREEZE_UNSUITABLE;
    }
    /* Segments that came out of order take memory, though no read would return them. */
    if (info.tcpi_state != STATE_ESTABLISHED || info.tcpi_notsent_bytes > 0 ||
        info.tcpi_bytes_received != bytes_read || memory_figure(fd, SK_MEMINFO_RMEM_ALLOC) > 0) {
        return FREEZE_BUSY;
    }
    struct tcp_state *tcp = &frozen->tcp;
    struct tcp_repair_window window;
    uint32_t timestamp;
    int mss_clamp;
    if (!read_sequence(fd, TCP_SEND_QUEUE, &tcp->snd_nxt) ||
        !read_sequence(fd, TCP_RECV_QUEUE, &tcp->rcv_nxt) ||
        !get_tcp_option(fd, TCP_REPAIR_WINDOW, &window, sizeof window) ||
        !get_tcp_option(fd, TCP_TIMESTAMP, &timestamp, sizeof timestamp) ||
        !get_tcp_option(fd, TCP_MAXSEG, &mss_clamp, sizeof mss_clamp)) {
        return FREEZE_UNSUITABLE;
    }
    bool scaled = info.tcpi_options & TCPI_OPT_WSCALE;
    tcp->snd_una = tcp->snd_nxt;
    tcp->snd_wnd = window.snd_wnd;
    tcp->ts_recent = next->timestamp;
    tcp->snd_shift = scaled ? info.tcpi_snd_wscale : 0;
    tcp->rcv_shift = scaled ? info.tcpi_rcv_wscale : 0;
    tcp->rcv_wnd = roundup(window.rcv_wnd, 1U << tcp->rcv_shift); /* so that it does not shrink */
    tcp->has_timestamps = info.tcpi_options & TCPI_OPT_TIMESTAMPS;
    frozen->timestamp = timestamp_after(timestamp);
    frozen->round_trip_ms = howmany(info.tcpi_rtt, US_PER_MS);
    frozen->max_window = window.max_window;
    frozen->segment_max = info.tcpi_snd_mss;
    frozen->mss_clamp = mss_clamp;
    frozen->has_sack = info.tcpi_options & TCPI_OPT_SACK;
    /* The window will not grow, so a small one is better left to the kernel. */
    bool has_room = tcp->rcv_wnd >= 4 * info.tcpi_advmss;
    if (!has_room || next->seq != tcp->rcv_nxt || next->ack != tcp->snd_nxt) {
        return FREEZE_BUSY;
    }
    return info.tcpi_unacked > 0 ? FREEZE_UNHEARD : FREEZE_DONE;
}

enum freeze_result socket_freeze(int fd, uint64_t bytes_read, const struct tcp_segment *next,
                                 struct frozen_socket *frozen)
{
    if (!set_option(fd, IPPROTO_TCP, TCP_REPAIR, TCP_REPAIR_ON)) {
        return FREEZE_UNSUITABLE;
    }
    frozen->drops = memory_figure(fd, SK_MEMINFO_DROPS);
    set_deaf(fd, true);
    enum freeze_result result = read_state(fd, bytes_read, next, frozen);
    if (result != FREEZE_DONE) {
        leave_repair(fd);
    }
    return result;
}

/* ---- Thawing ---- */

static bool write_sequence(int fd, int queue, uint32_t sequence)
{
    return set_option(fd, IPPROTO_TCP, TCP_REPAIR_QUEUE, queue) &&
           set_option(fd, IPPROTO_TCP, TCP_QUEUE_SEQ, (int)sequence);
}

static bool write_options(int fd, const struct frozen_socket *frozen)
{
    const struct tcp_state *tcp = &frozen->tcp;
    struct tcp_repair_opt options[4] = {
        {OPTION_MSS, frozen->mss_clamp},
        {OPTION_WINDOW_SCALE, tcp->snd_shift | (uint32_t)tcp->rcv_shift << 16},
    };
    unsigned count = 2;
    if (frozen->has_sack) {
        options[count++].opt_code = OPTION_SACK;
    }
    if (tcp->has_timestamps) {
        options[count++].opt_code = OPTION_TIMESTAMPS;
    }
    const struct tcp_repair_window window = {
        .snd_wl1 = tcp->rcv_nxt - 1,
        .snd_wnd = tcp->snd_wnd + 1, /* from the byte that prime() adds */
        .max_window = MAX(frozen->max_window, tcp->snd_wnd + 1),
        .rcv_wnd = tcp->rcv_wnd,
        .rcv_wup = tcp->rcv_nxt,
    };
    return setsockopt(fd, IPPROTO_TCP, TCP_REPAIR_OPTIONS, options, count * sizeof *options) == 0 &&
           setsockopt(fd, IPPROTO_TCP, TCP_REPAIR_WINDOW, &window, sizeof window) == 0 &&
           set_option(fd, IPPROTO_TCP, TCP_TIMESTAMP, (int)timestamp_after(frozen->timestamp));
}

static bool send_all(int fd, struct span bytes)
{
    errno = ENOBUFS; /* if it takes only some */
    return bytes.len == 0 ||
           send(fd, bytes.bytes, bytes.len, MSG_DONTWAIT | MSG_NOSIGNAL) == (ssize_t)bytes.len;
}

/* If it had yet to send some, it would discard every segment that acknowledged them. */
static bool take_as_sent(int fd, struct span bytes)
{
    return set_option(fd, IPPROTO_TCP, TCP_REPAIR_QUEUE, TCP_SEND_QUEUE) && send_all(fd, bytes);
}

/*
 * Having no round-trip time, the socket would wait 3 s before it sent a lost segment again. So it
 * starts one byte early, takes that byte as sent, and hears it acknowledged after the old time.
 * Only a timestamp can tell it that time. Without, it really sends the byte, as a keepalive may.
 */
static bool prime(int fd, const struct frozen_socket *frozen, struct tcp_segment *primer)
{
    const struct tcp_state *tcp = &frozen->tcp;
    *primer = (struct tcp_segment){
        .seq = tcp->rcv_nxt,
        .ack = tcp->snd_una,
        .flags = TCP_ACK,
        .window = tcp->snd_wnd >> tcp->snd_shift,
        .has_timestamp = tcp->has_timestamps,
        .timestamp = tcp->ts_recent,
        .timestamp_echo = timestamp_after(frozen->timestamp) - frozen->round_trip_ms,
    };
    const struct span byte = {"", 1};
    if (tcp->has_timestamps) {
        return take_as_sent(fd, byte);
    }
    bool sent = set_option(fd, IPPROTO_TCP, TCP_REPAIR, TCP_REPAIR_OFF_NO_WP) && send_all(fd, byte);
    return set_option(fd, IPPROTO_TCP, TCP_REPAIR, TCP_REPAIR_ON) && sent;
}

/* Sequence numbers can be set only on a closed socket. Under repair, closing sends nothing. */
bool socket_thaw(int fd, const struct socket_addresses *addresses,
                 const struct frozen_socket *frozen, struct span in_flight,
                 struct tcp_segment *primer)
{
    const struct sockaddr nowhere = {.sa_family = AF_UNSPEC};
    return connect(fd, &nowhere, sizeof nowhere) == 0 &&
           write_sequence(fd, TCP_SEND_QUEUE, frozen->tcp.snd_una - 1) &&
           write_sequence(fd, TCP_RECV_QUEUE, frozen->tcp.rcv_nxt) &&
           /* Connecting works out the segment size, and would otherwise assume the least. */
           set_option(fd, IPPROTO_TCP, TCP_MAXSEG, frozen->mss_clamp) &&
           /* An accepted socket loses its port on closing, but one that was bound here keeps it. */
           (bind(fd, &addresses->server.any, sizeof addresses->server) == 0 || errno == EINVAL) &&
           connect(fd, &addresses->client.any, sizeof addresses->client) == 0 &&
           write_options(fd, frozen) && prime(fd, frozen, primer) && take_as_sent(fd, in_flight) &&
           leave_repair(fd);
}
