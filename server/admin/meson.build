admin_sources = files(
  'admin.c',
  'answer.c',
  'call.c',
  'conns.c',
  'detail.c',
  'events.c',
  'hot_table.c',
  'hotkeys.c',
  'http.c',
  'listing.c',
  'metrics.c',
  'observe.c',
  'operator.c',
  'prefix_table.c',
  'prefixes.c',
  'prune.c',
  'snapshot.c',
  'stats.c',
  'trip.c',
  'tuning.c',
  'turnstile.c',
  'watch.c',
)
# http.c loads the library when it is needed, so only its header is used here.
admin_deps = [
  dependency('libmicrohttpd', version: '>=0.9.71').partial_dependency(compile_args: true),
  cc.find_library('dl'),
]
