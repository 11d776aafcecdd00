auth_sources = files(
  'login.c',
  'passwords.c',
  'sasl.c',
)
auth_deps = [dependency('libsasl2')]
