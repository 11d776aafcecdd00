test('proto',
  executable('test_proto',
    files('test_numbers.c', 'test_parser.c', 'test_reply.c', 'test_splitting.c'),
    dependencies: [criterion, proto_dep],
  ),
)
