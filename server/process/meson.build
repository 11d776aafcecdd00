log_sources = files('log.c')
process_sources = log_sources + files(
  'address.c',
  'announce.c',
  'identity.c',
  'listen.c',
  'locking.c',
  'process.c',
)
process_deps = []
