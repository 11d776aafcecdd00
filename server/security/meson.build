security_sources = files('login.c', 'passwords.c', 'sasl.c', 'tls_context.c', 'tls_link.c')
security_deps = [openssl, dependency('libsasl2')]
