/* The commands that list keys, by walking the index in slices. For any worker. */
#pragma once

#include "server/admin/call.h"

call_handler list_cachedump, list_metadump, list_mgdump, list_scan;
/* Expired items are swept all the time, so `lru_crawler crawl` has only its arguments to check. */
call_handler list_crawl;
