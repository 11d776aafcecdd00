core_sources = files(
  'blob.c', 'cache.c', 'classes.c', 'cleaner.c', 'ghost.c', 'heap.c', 'holes.c', 'index.c',
  'maintain.c', 'partition.c', 'policy.c', 'pool.c', 'prefetch.c', 'read.c', 'region.c', 'room.c',
  'scan.c', 'segment.c', 'snapshot_file.c', 'snapshot_format.c', 'snapshot_load.c',
  'snapshot_save.c', 'stats.c', 'stay.c', 'sweep.c', 'write.c',
)
core_lib = static_library('core', core_sources,
  include_directories: root_include, dependencies: [threads, xxhash])
core_dep = declare_dependency(
  link_with: core_lib, include_directories: root_include, dependencies: [threads, xxhash])
