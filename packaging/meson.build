option_reference = executable('option-reference', 'option_reference.c', option_table_sources,
  include_directories: root_include,
  c_args: ['-D_GNU_SOURCE', version_define],
  native: true,
)

custom_target('ringcached.1',
  input: 'ringcached.1.in',
  output: 'ringcached.1',
  command: [option_reference, 'roff', '@INPUT@'],
  capture: true,
  install: true,
  install_dir: get_option('mandir') / 'man1',
)

configure_file(
  input: 'ringcached.service.in',
  output: 'ringcached.service',
  configuration: {'BINDIR': get_option('prefix') / get_option('bindir')},
  install_dir: get_option('unit_dir'),
)

install_data('xdp.conf', install_dir: get_option('datadir') / 'ringcache')
install_data('NOTICES', install_dir: get_option('datadir') / 'doc' / 'ringcache')

help2man = find_program('help2man', required: false)
# help2man runs the program itself, and knows of no emulator.
if help2man.found() and not meson.is_cross_build()
  custom_target('ringcache-bench.1',
    output: 'ringcache-bench.1',
    command: [help2man, '--no-info', '--name=a load generator for memcached-protocol servers',
              ringcache_bench],
    capture: true,
    install: true,
    install_dir: get_option('mandir') / 'man1',
  )
endif
