/* `delete_prefix`. For any worker. */
#pragma once

#include "server/admin/call.h"

call_handler prune_prefix;
