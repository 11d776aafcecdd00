/* Values like an application's: a fixed frame around a few fields that vary. */
#pragma once

#include "tests/core/driver.h"

/* Each kind has other words. The bytes last until the next call. */
struct item_part record_of_kind(unsigned kind, uint64_t id);

/* Does all the compressing that is due, as an idle worker would. */
void client_compress(struct client *client);
/* Sets `count` keys from `first` on, with time to compress in between. Flags are `id % 3`. */
void client_fill_steadily(struct client *client, unsigned kind, uint64_t first, uint64_t count);
/* How many of those are there. Aborts if one is not as it was set. */
uint64_t client_count_right(struct client *client, unsigned kind, uint64_t first, uint64_t count);
