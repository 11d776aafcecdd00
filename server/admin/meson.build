admin_sources = files(
  'admin.c',
  'call.c',
  'control/control.c',
  'control/extstore.c',
  'control/tuning.c',
  'keys/delete_prefix.c',
  'keys/listing.c',
  'keys/prefix_table.c',
  'keys/prefixes.c',
  'metrics/http.c',
  'metrics/metrics.c',
  'pending_call.c',
  'stats/figures.c',
  'stats/stats.c',
  'traffic/conns.c',
  'traffic/detail.c',
  'traffic/events.c',
  'traffic/hot_table.c',
  'traffic/hotkeys.c',
  'traffic/watch.c',
)
# http.c loads the library when it is needed, so only its header is used here.
admin_deps = [
  dependency('libmicrohttpd', version: '>=0.9.71').partial_dependency(compile_args: true),
  cc.find_library('dl'),
]
