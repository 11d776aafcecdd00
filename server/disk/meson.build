disk_sources = files(
  'aio_queue.c',
  'reader.c',
  'ring_queue.c',
)
disk_deps = [cc.find_library('aio', has_headers: 'libaio.h')]
