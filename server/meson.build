subdir('base')
subdir('config')
subdir('loop')
subdir('memory')
subdir('disk')
subdir('command')
subdir('session')
subdir('auth')
subdir('transport')
subdir('admin')
subdir('app')

server_deps = [
  core_dep, proto_dep, threads, liburing, jemalloc, disk_deps, auth_deps, transport_deps,
  admin_deps,
]
server_lib = static_library('server',
  base_sources, config_sources, loop_sources, memory_sources, disk_sources, command_sources,
  session_sources, auth_sources, transport_sources, admin_sources, app_sources,
  dependencies: server_deps,
)
server_dep = declare_dependency(link_with: server_lib, dependencies: server_deps)
