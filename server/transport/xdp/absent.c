/* Takes the place of this directory in a build without the `xdp` feature. */
#include "server/base/log.h"
#include "server/transport/xdp/xdp.h"

struct xdp *xdp_open(const struct config *config, const struct listeners *listeners,
                     struct datagram_service *services)
{
    (void)services;
    (void)listeners;
    log_error("--xdp=%s: this build has no AF_XDP support; install libbpf, libxdp and clang, and "
              "build with -Dxdp=enabled",
              config->xdp_interface);
    return NULL;
}

void xdp_close(struct xdp *xdp)
{
    (void)xdp;
}

struct xdp_status xdp_status(const struct xdp *xdp)
{
    (void)xdp;
    return (struct xdp_status){0};
}
