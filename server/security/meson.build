security_sources = files()
security_deps = []
