/* The subjects that walk the index, in slices. */
#pragma once

#include "server/admin/admin.h"

/* `stats cachedump`, `lru_crawler metadump`, `mgdump` and `crawl`, and `scan`. */
extern const struct subject listing_subject;
/* `stats prefixes`: what is stored under each key prefix. */
extern const struct subject prefixes_subject;
extern const struct subject delete_prefix_subject;
