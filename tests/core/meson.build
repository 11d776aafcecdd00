core_driver = declare_dependency(
  link_with: static_library('core_driver', 'driver.c', dependencies: core_dep),
  dependencies: core_dep,
)

foreach suite : ['model', 'race']
  test('core_' + suite,
    executable('test_' + suite, 'test_' + suite + '.c', dependencies: [core_driver, criterion]),
    suite: 'core', timeout: 300)
endforeach

executable('engine_bench', 'engine_bench.c', dependencies: core_driver)
