/* `stats prefixes`: what is stored under each key prefix, found by a walk. For any worker. */
#pragma once

#include "server/admin/call.h"

call_handler prefixes_report;
