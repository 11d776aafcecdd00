/* Takes the place of bypass.c, and of all that it uses, in a build without the `xdp` feature. */
#include "server/base/log.h"
#include "server/transport/bypass/bypass.h"

struct bypass *bypass_open(const struct config *config, const struct listeners *listeners,
                           struct udp *udp)
{
    (void)listeners, (void)udp;
    log_error(
        "--xdp=%s: this build has no AF_XDP support; install libbpf, libxdp, libmnl and clang, and "
        "build with -Dxdp=enabled",
        config->xdp_interface);
    return NULL;
}

void bypass_close(struct bypass *bypass)
{
    (void)bypass;
}

bool bypass_start(struct bypass *bypass, struct streams *streams, struct socket_carrier *sockets)
{
    (void)bypass, (void)streams, (void)sockets;
    return false;
}

void bypass_stop(struct bypass *bypass, unsigned worker)
{
    (void)bypass, (void)worker;
}

void bypass_each_stat(const struct bypass *bypass, const struct streams *streams,
                      void (*visit)(void *argument, const char *name, uint64_t value),
                      void *argument)
{
    (void)bypass, (void)streams, (void)visit, (void)argument;
}
