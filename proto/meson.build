proto_lib = static_library('proto',
  files(
    'binary_parse.c',
    'binary_reply.c',
    'meta_parse.c',
    'meta_reply.c',
    'outcomes.c',
    'parser.c',
    'put.c',
    'reply.c',
    'request.c',
    'text_parse.c',
    'text_reply.c',
    'udp.c',
  ),
  include_directories: root_include,
  dependencies: openssl,
)
proto_dep = declare_dependency(link_with: proto_lib, include_directories: root_include)
