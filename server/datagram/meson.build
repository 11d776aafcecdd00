datagram_sources = files()
datagram_deps = []
