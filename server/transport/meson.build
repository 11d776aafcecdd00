transport_sources = files(
  'address.c',
  'datagram/exchange.c',
  'datagram/service.c',
  'listen.c',
  'socket/acceptor.c',
  'socket/epoll_carrier.c',
  'socket/ring_carrier.c',
  'socket/socket.c',
  'stream/connection.c',
  'stream/sending.c',
  'stream/shed.c',
  'stream/spool.c',
  'stream/streams.c',
  'stream/throttle.c',
  'tls/certificates.c',
  'tls/tls_context.c',
  'tls/tls_link.c',
  'udp/socket_lane.c',
  'udp/udp.c',
)
transport_deps = [openssl]

subdir('xdp')
