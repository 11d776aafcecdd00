core_sources = files(
  'memory/blob.c', 'memory/heap.c', 'memory/pool.c', 'memory/region.c', 'memory/shelf.c',
  'codec/decoder.c', 'codec/dictionary.c', 'codec/encoder.c', 'codec/training.c',
  'disk/entry.c', 'disk/files.c', 'disk/pages.c',
  'logs/holes.c', 'logs/segment.c',
  'index/index.c',
  'eviction/ghost.c', 'eviction/policy.c', 'eviction/stay.c',
  'engine/classes.c', 'engine/cleaner.c', 'engine/overflow.c', 'engine/partition.c',
  'engine/room.c', 'engine/sweep.c',
  'compression/compression.c', 'compression/curator.c', 'compression/packer.c',
  'compression/tools.c', 'compression/trainer.c',
  'flash/ageing.c', 'flash/flash.c', 'flash/parcel.c', 'flash/read.c', 'flash/reclaim.c',
  'flash/writer.c',
  'operations/cache.c', 'operations/maintain.c', 'operations/prefetch.c', 'operations/read.c',
  'operations/scan.c', 'operations/stats.c', 'operations/write.c',
  'snapshot/file.c', 'snapshot/format.c', 'snapshot/load.c', 'snapshot/places.c',
  'snapshot/save.c',
)
core_lib = static_library('core', core_sources,
  include_directories: root_include, dependencies: [threads, xxhash, zstd])
core_dep = declare_dependency(
  link_with: core_lib, include_directories: root_include, dependencies: [threads, xxhash, zstd])
