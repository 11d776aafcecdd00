security_sources = files(
  'certificates.c',
  'credentials.c',
  'login.c',
  'passwords.c',
  'sasl.c',
  'tls_context.c',
  'tls_link.c',
)
security_deps = [openssl, dependency('libsasl2')]
