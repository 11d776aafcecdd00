log_sources = files('log.c')
base_sources = log_sources + files(
  'allocator.c',
  'backlog.c',
  'clock.c',
  'fault.c',
  'identity.c',
  'output.c',
)
