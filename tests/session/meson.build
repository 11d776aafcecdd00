test('session',
  executable('test_session', 'test_loop.c', 'test_pending.c', dependencies: [server_dep, criterion]),
)
