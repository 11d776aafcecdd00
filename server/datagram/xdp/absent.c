/* Takes the place of this directory in a build without the `xdp` feature. */
#include "server/datagram/xdp/xdp.h"
#include "server/process/log.h"

struct xdp *xdp_open(const struct server *server, struct datagram_service *services,
                     unsigned service_count)
{
    (void)services;
    (void)service_count;
    log_error("--xdp=%s: this build has no AF_XDP support; install libbpf, libxdp and clang, and "
              "build with -Dxdp=enabled",
              server->config->xdp_interface);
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
