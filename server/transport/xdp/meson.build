libbpf = dependency('libbpf', version: '>=1.0', required: get_option('xdp'))
libxdp = dependency('libxdp', required: get_option('xdp'))
libmnl = dependency('libmnl', required: get_option('xdp'))
bpf_compiler = find_program('clang', required: get_option('xdp'))

if libbpf.found() and libxdp.found() and libmnl.found() and bpf_compiler.found()
  # The BPF target does not look where Debian keeps asm/types.h.
  multiarch = run_command(cc.cmd_array(), '-print-multiarch', check: false).stdout().strip()
  bpf_object = custom_target('redirect.bpf.o',
    input: 'redirect.bpf.c',
    output: 'redirect.bpf.o',
    depend_files: 'rules.h',
    command: [
      bpf_compiler, '-target', host_machine.endian() == 'big' ? 'bpfeb' : 'bpfel',
      '-O2', '-g', '-Wall', '-Wextra', # -g yields the type information that describes the map
      '-fdebug-prefix-map=@0@=.'.format(meson.project_source_root()), '-fdebug-compilation-dir=.',
      '-I', meson.project_source_root(), '-idirafter', '/usr/include' / multiarch,
      '-idirafter', libbpf.get_variable('includedir'),
      '-c', '@INPUT@', '-o', '@OUTPUT@',
    ],
  )
  bpf_bytes = custom_target('redirect.bpf.inc',
    input: bpf_object,
    output: 'redirect.bpf.inc',
    command: ['sh', '-c', 'od -An -v -tu1 "$0" | sed "s/[0-9][0-9]*/&,/g"', '@INPUT@'],
    capture: true,
  )
  transport_sources += files(
    'interface.c', 'program.c', 'queue.c',
    '../flow/fast_path.c', '../flow/flows.c', '../flow/kernel.c', '../flow/offer.c',
    '../flow/repair.c', '../bypass/bypass.c',
  )
  transport_deps += [libbpf, libxdp, libmnl, declare_dependency(sources: bpf_bytes)]
else
  transport_sources += files('../bypass/absent.c')
endif
