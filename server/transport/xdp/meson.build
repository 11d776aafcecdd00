libbpf = dependency('libbpf', version: '>=1.0', required: get_option('xdp'))
libxdp = dependency('libxdp', required: get_option('xdp'))
libmnl = dependency('libmnl', required: get_option('xdp'))
bpf_compiler = find_program('clang-22', 'clang', version: '>=22', required: get_option('xdp'))

if libbpf.found() and libxdp.found() and libmnl.found() and bpf_compiler.found()
  # The BPF target does not look where Debian keeps asm/types.h.
  multiarch = host_machine.cpu_family() + '-linux-gnu'
  # Not named .o, which Meson would link.
  bpf_object = custom_target('redirect.bpf.elf',
    input: 'redirect.bpf.c',
    output: 'redirect.bpf.elf',
    depend_files: 'rules.h',
    command: [
      bpf_compiler, '-target', host_machine.endian() == 'big' ? 'bpfeb' : 'bpfel',
      '-std=gnu23', '-O2', '-g', '-Wall', '-Wextra', # -g yields the type information that describes the map
      '-fdebug-prefix-map=@0@=.'.format(meson.project_source_root()), '-fdebug-compilation-dir=.',
      '-I', meson.project_source_root(), '-idirafter', '/usr/include' / multiarch,
      '-idirafter', libbpf.get_variable('includedir'),
      '-c', '@INPUT@', '-o', '@OUTPUT@',
    ],
  )
  embedded_program = declare_dependency(
    sources: bpf_object,
    compile_args: '--embed-dir=' + meson.current_build_dir(),
  )
  transport_sources += files(
    'interface.c', 'program.c', 'queue.c',
    '../flow/fast_path.c', '../flow/flows.c', '../flow/kernel.c', '../flow/offer.c',
    '../flow/repair.c', '../bypass/bypass.c',
  )
  transport_deps += [libbpf, libxdp, libmnl, embedded_program]
else
  transport_sources += files('../bypass/absent.c')
endif
