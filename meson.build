project('ringcache', 'c',
  version: '0.1.0',
  meson_version: '>=0.61',
  default_options: [
    'c_std=gnu2x', # C23, by the name that Debian 12's Meson knows
    'buildtype=release', 'warning_level=2', 'b_lto=true', 'b_pie=true',
  ],
)

cc = meson.get_compiler('c')
if cc.version().version_compare(cc.get_id() == 'gcc' ? '<16' : '<22')
  error('ringcache needs GCC 16 or clang 22; name one in CC')
endif
sanitized = get_option('b_sanitize') != 'none'
version_define = '-DRINGCACHE_VERSION="@0@"'.format(meson.project_version())

add_project_arguments(
  '-D_GNU_SOURCE',
  version_define,
  '-DRINGCACHE_TEST_HOOKS=@0@'.format(get_option('test_hooks').to_int()),
  '-DRINGCACHE_JEMALLOC=@0@'.format((not sanitized).to_int()),
  cc.get_supported_arguments(
    '-Wshadow', '-Wstrict-prototypes', '-Wmissing-prototypes', '-Wvla', '-Wformat=2',
    '-fstack-protector-strong', '-fstack-clash-protection', '-fcf-protection',
    '-fzero-init-padding-bits=unions', # the kernel reads all of a union, whichever member was named
  ),
  language: 'c',
)
if get_option('optimization') != '0' and not sanitized
  add_project_arguments('-U_FORTIFY_SOURCE', '-D_FORTIFY_SOURCE=2', language: 'c')
endif
if cc.get_id() == 'gcc'
  # Otherwise a copy of a key becomes `rep movs`, which takes longer to start than memcpy to finish.
  add_project_arguments(cc.get_supported_arguments('-mstringop-strategy=libcall'), language: 'c')
endif
if get_option('fuzzers')
  # Coverage for all code; each fuzz target links libFuzzer itself.
  add_project_arguments('-fsanitize=fuzzer-no-link', language: 'c')
endif
add_project_link_arguments(
  '-Wl,-z,relro,-z,now,-z,noexecstack,--build-id',
  '-static-libgcc', # the system's may be older than the compiler's
  language: 'c',
)

root_include = include_directories('.')
threads = dependency('threads')
libm = cc.find_library('m')
liburing = dependency('liburing', version: '>=2.3')
# Static, since the shared library loads the C++ runtime: 1 MiB of RSS. Sanitizers have their own.
jemalloc = sanitized ? [] : [cc.find_library('jemalloc', static: true), libm]
xxhash = dependency('libxxhash', version: '>=0.8')
# Static, since only then is the part of its interface that trains small dictionaries stable.
zstd = cc.find_library('zstd', static: true, has_headers: 'zdict.h')
openssl = dependency('openssl', version: '>=3.0')
criterion = dependency('criterion', required: get_option('tests'))

subdir('core')
subdir('proto')
subdir('server')
# Declared here so that it lands at the top of the build directory.
ringcached = executable('ringcached', main_source, dependencies: server_dep, install: true)
subdir('bench')
subdir('tests')
subdir('packaging')
