command_sources = files(
  'count.c',
  'execute.c',
)
