conversation = declare_dependency(
  link_with: static_library('conversation', 'conversation.c', dependencies: server_dep),
  dependencies: server_dep,
)

targets = {
  'text': {'source': 'fuzz_session.c', 'c_args': '-DFUZZED_PROTOCOL=PROTOCOL_ASCII'},
  'binary': {'source': 'fuzz_session.c', 'c_args': '-DFUZZED_PROTOCOL=PROTOCOL_BINARY'},
  # These two print their refusals.
  'options': {'source': 'fuzz_options.c', 'args': '-close_fd_mask=3'},
}

foreach name, target : targets
  test('fuzz_' + name,
    executable('fuzz_' + name, target['source'], c_args: target.get('c_args', []),
      dependencies: conversation, link_args: '-fsanitize=fuzzer'),
    args: [
      '-runs=3000', '-seed=1', '-max_len=2048', '-len_control=0', target.get('args', []),
      '-dict=' + meson.current_source_dir() / name + '.dict',
    ],
    suite: 'fuzz', timeout: 300)
endforeach
