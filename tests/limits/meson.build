shared_module('wall_clock', 'wall_clock.c', name_prefix: '')
