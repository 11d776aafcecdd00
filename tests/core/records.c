#include "tests/core/records.h"

#include <stdlib.h>
#include <string.h>

enum {
    FIELDS = 12,
    NAME_LEN = 14,
    SETS_PER_PAUSE = 64,
    SETS_PER_SECOND = 512,
};

struct item_part record_of_kind(unsigned kind, uint64_t id)
{
    static char bytes[FIELDS * (NAME_LEN + 16)];
    char *at = bytes;
    uint64_t names = kind;
    for (unsigned field = 0; field < FIELDS; field++) {
        for (unsigned i = 0; i < NAME_LEN; i++) {
            *at++ = (char)('a' + random_next(&names) % 26);
        }
        at += sprintf(at, "\":%u,\"", (unsigned)(random_next(&id) % (field % 4 ? 4 : 100000)));
    }
    return (struct item_part){bytes, at - bytes};
}

void client_compress(struct client *client)
{
    while (cache_may_compress(client->thread) && cache_compress(client->thread)) {
    }
}

void client_fill_steadily(struct client *client, unsigned kind, uint64_t first, uint64_t count)
{
    for (uint64_t id = first; id < first + count; id++) {
        const struct item_draft draft = {.parts = {record_of_kind(kind, id)},
                                         .client_flags = id % 3};
        if (client_put(client, id, &draft) != CACHE_OK) {
            abort();
        }
        if (id % SETS_PER_PAUSE == 0) {
            client_advance(client, id % SETS_PER_SECOND == 0);
            client_compress(client);
        }
    }
}

uint64_t client_count_right(struct client *client, unsigned kind, uint64_t first, uint64_t count)
{
    uint64_t found = 0;
    for (uint64_t id = first; id < first + count; id++) {
        struct item item;
        if (cache_peek(client->thread, client_key(client, id), &item)) {
            struct item_part set = record_of_kind(kind, id);
            if (item.value_len != set.len || item.client_flags != id % 3 ||
                memcmp(cache_value(client->thread, &item).bytes, set.bytes, set.len) != 0) {
                abort();
            }
            found++;
        }
    }
    return found;
}
