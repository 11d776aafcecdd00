if criterion.found()
  subdir('core')
  subdir('proto')
  subdir('config')
  subdir('bench')
  if get_option('test_hooks')
    subdir('session')
  endif
endif
if get_option('fuzzers')
  subdir('fuzz')
endif
subdir('datagram')
subdir('flow')
if get_option('test_hooks')
  subdir('limits')
endif
