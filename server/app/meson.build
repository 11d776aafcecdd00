main_source = files('main.c')
app_sources = files(
  'credentials.c',
  'process/announce.c',
  'process/locking.c',
  'process/process.c',
  'restart.c',
  'server.c',
  'threads.c',
)
