liblzma = dependency('liblzma')

# Everything but main(), so that the floor and the unit tests can share it.
bench_dependencies = [threads, libm, xxhash, openssl, liblzma, zstd]
bench_library = declare_dependency(
  include_directories: root_include,
  dependencies: bench_dependencies,
  link_with: static_library('bench',
    'load/buffer.c',
    'load/client.c',
    'load/content.c',
    'load/conversation.c',
    'load/distribution.c',
    'load/histogram.c',
    'load/input_file.c',
    'load/link.c',
    'load/options.c',
    'load/presets.c',
    'load/protocol_binary.c',
    'load/protocol_lines.c',
    'load/quantity.c',
    'load/records.c',
    'load/report.c',
    'load/trace.c',
    'load/usage.c',
    'load/versions.c',
    'load/workload.c',
    'load/zipf.c',
    include_directories: root_include,
    dependencies: bench_dependencies,
  ),
)

ringcache_bench = executable('ringcache-bench', 'load/main.c',
  dependencies: bench_library,
  install: true,
)

executable('ringcache-floor', 'floor/main.c', 'floor/responder.c',
  dependencies: [bench_library, liburing],
)
