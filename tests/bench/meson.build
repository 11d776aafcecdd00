test('bench',
  executable('test_bench',
    'test_conversation.c', 'test_distributions.c', 'test_histogram.c', 'test_replies.c',
    dependencies: [bench_library, criterion],
  ),
)
