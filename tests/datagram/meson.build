if get_option('fuzzers')
  test('fuzz_frame',
    executable('fuzz_frame', 'fuzz_frame.c',
      dependencies: proto_dep,
      link_args: '-fsanitize=fuzzer',
    ),
    args: ['-runs=200000', '-seed=1', '-max_len=2048', '-len_control=0'],
    suite: 'fuzz',
  )
endif
