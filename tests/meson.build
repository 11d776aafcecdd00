if criterion.found()
  subdir('core')
  subdir('proto')
  subdir('config')
  subdir('bench')
endif
