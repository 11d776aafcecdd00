/* The reports that show counters and settings, and `stats reset`. */
#pragma once

#include "server/admin/admin.h"

extern const struct subject stats_subject;
