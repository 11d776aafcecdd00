if get_option('fuzzers')
  test('fuzz_tcp',
    executable('fuzz_tcp', 'fuzz_tcp.c',
      dependencies: proto_dep,
      link_args: '-fsanitize=fuzzer',
    ),
    args: ['-runs=50000', '-seed=1', '-max_len=512', '-len_control=0'],
    suite: 'fuzz',
  )
endif
