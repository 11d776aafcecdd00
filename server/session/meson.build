session_sources = files(
  'command_log.c',
  'forward.c',
  'hooks.c',
  'pending.c',
  'session.c',
  'upload.c',
  'worker.c',
)
