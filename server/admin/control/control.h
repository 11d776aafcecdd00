/* The subjects that change the server. */
#pragma once

#include "server/admin/admin.h"

extern const struct subject control_subject;
extern const struct subject extstore_subject;
/*
 * memcached's commands for tuning its slabs and LRU lists. There is nothing of the kind to tune, so
 * these check their arguments, answer as it would, and change nothing.
 */
extern const struct subject tuning_subject;
