option_table_sources = files('help.c', 'options.c')
config_sources = option_table_sources + files(
  'addresses.c',
  'arguments.c',
  'config.c',
  'cores.c',
  'file.c',
  'flash_files.c',
  'settings.c',
  'size.c',
  'text.c',
  'text_file.c',
  'values.c',
)
