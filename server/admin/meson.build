admin_sources = files(
  'admin.c',
  'answer.c',
  'call.c',
  'operator.c',
  'snapshot.c',
  'stats.c',
  'tuning.c',
)
admin_deps = []
