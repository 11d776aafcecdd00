datagram_sources = files('datagram.c', 'exchange.c', 'service.c', 'socket_lane.c')
datagram_deps = []
