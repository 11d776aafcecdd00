subdir('config')
subdir('process')
subdir('security')
subdir('admin')
subdir('datagram')

server_deps = [
  core_dep, proto_dep, threads, liburing, jemalloc,
  process_deps, security_deps, admin_deps, datagram_deps,
]
server_lib = static_library('server',
  files(
    'base/allocator.c',
    'base/backlog.c',
    'base/clock.c',
    'base/fault.c',
    'base/output.c',
    'command/command_log.c',
    'command/execute.c',
    'command/forward.c',
    'command/session.c',
    'command/tally.c',
    'command/upload.c',
    'memory/budget.c',
    'memory/plan.c',
    'memory/quota.c',
    'net/acceptor.c',
    'net/connection.c',
    'net/epoll.c',
    'net/ring.c',
    'net/shed.c',
    'net/socket.c',
    'net/spool.c',
    'net/throttle.c',
    'net/uring.c',
    'restart.c',
    'server.c',
    'worker/crew.c',
    'worker/mailbox.c',
    'worker/worker.c',
  ),
  config_sources, process_sources, security_sources, admin_sources, datagram_sources,
  dependencies: server_deps,
)
server_dep = declare_dependency(link_with: server_lib, dependencies: server_deps)
