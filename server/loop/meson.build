loop_sources = files(
  'epoll.c',
  'loop.c',
  'ring.c', 'spare_time.c',
)
