test('config',
  executable('test_config',
    'test_addresses.c', 'test_cores.c', 'test_file.c', 'test_options.c', 'parsing.c',
    config_sources, log_sources,
    include_directories: root_include,
    dependencies: criterion,
  ),
)
