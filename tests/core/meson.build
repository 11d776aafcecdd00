core_driver = declare_dependency(
  link_with: static_library('core_driver', 'driver.c', 'records.c', dependencies: core_dep),
  dependencies: core_dep,
)

foreach suite : ['compression', 'disk', 'eviction', 'items', 'memory', 'model', 'snapshot', 'stay']
  test('core_' + suite,
    executable('test_' + suite, 'test_' + suite + '.c', dependencies: [core_driver, criterion]),
    suite: 'core', timeout: 300)
endforeach

test('core_large_pages',
  executable('test_large_pages', 'test_large_pages.c', dependencies: [core_driver, criterion],
    link_args: '-Wl,--wrap=sysconf,--wrap=madvise'),
  suite: 'core', timeout: 300)

test('core_pool_lock',
  executable('test_pool_lock', 'test_pool_lock.c', dependencies: [core_driver, criterion],
    link_args: '-Wl,--wrap=pthread_mutex_lock,--wrap=pthread_mutex_unlock,--wrap=madvise'),
  suite: 'core', timeout: 300)

test('core_race', executable('test_race', 'test_race.c', dependencies: core_driver),
  suite: 'threads', timeout: 300)

executable('engine_bench', 'engine_bench.c', dependencies: core_driver)

if get_option('fuzzers')
  test('fuzz_snapshot',
    executable('fuzz_snapshot', 'fuzz_snapshot.c',
      dependencies: core_driver, link_args: '-fsanitize=fuzzer'),
    suite: 'fuzz', args: ['-runs=5000', '-seed=1'], timeout: 300)
endif
