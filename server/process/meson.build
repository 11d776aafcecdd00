log_sources = files('log.c')
process_sources = log_sources + files(
  'address.c',
  'announce.c',
  'identity.c',
  'listen.c',
  'process.c',
)
process_deps = []
