admin_sources = files()
admin_deps = []
