/* Takes the place of bypass.c, and of all that it uses, in a build without the `xdp` feature. */
#include "server/base/log.h"
#include "server/transport/bypass/bypass.h"

struct bypass *bypass_open(const struct config *config,
                           [[maybe_unused]] const struct listeners *listeners,
                           [[maybe_unused]] struct udp *udp)
{
    log_error(
        "--xdp=%s: this build has no AF_XDP support; install libbpf, libxdp, libmnl and clang, and "
        "build with -Dxdp=enabled",
        config->xdp_interface);
    return nullptr;
}

void bypass_close([[maybe_unused]] struct bypass *bypass)
{
}

bool bypass_start([[maybe_unused]] struct bypass *bypass, [[maybe_unused]] struct streams *streams,
                  [[maybe_unused]] struct socket_carrier *sockets)
{
    return false;
}

void bypass_stop([[maybe_unused]] struct bypass *bypass, [[maybe_unused]] unsigned worker)
{
}

void bypass_each_stat([[maybe_unused]] const struct bypass *bypass,
                      [[maybe_unused]] const struct streams *streams,
                      [[maybe_unused]] void (*visit)(void *argument, const char *name,
                                                     uint64_t value),
                      [[maybe_unused]] void *argument)
{
}
