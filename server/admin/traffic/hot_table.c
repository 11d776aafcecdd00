#include "server/admin/traffic/hot_table.h"

#include <string.h>

static const float faded_requests = 0.1F;

void hot_table_add(struct hot_table *table, enum hot_measure measure, const struct key *key,
                   struct hot_load load, struct hot_load first_load)
{
    unsigned first = key->hash % (HOT_ENTRIES / HOT_WAYS) * HOT_WAYS;
    unsigned lightest = first;
    float weight = load.of[measure];
    for (unsigned i = first; i < first + HOT_WAYS; i++) {
        if (table->hashes[i] == key->hash && table->entries[i].key_len == key->len) {
            table->weights[i] += weight;
            table->entries[i].load.of[HOT_REQUESTS] += load.of[HOT_REQUESTS];
            table->entries[i].load.of[HOT_BYTES] += load.of[HOT_BYTES];
            return;
        }
        lightest = table->weights[i] < table->weights[lightest] ? i : lightest;
    }
    if (table->weights[lightest] > weight) {
        table->weights[lightest] -= weight;
        return;
    }
    struct hot_entry *entry = &table->entries[lightest];
    table->hashes[lightest] = key->hash;
    table->weights[lightest] = weight;
    entry->load = first_load;
    entry->key_len = key->len;
    memcpy(entry->key, key->bytes, key->len);
}

void hot_table_fade(struct hot_table *table, float factor)
{
    for (unsigned i = 0; i < HOT_ENTRIES; i++) {
        struct hot_entry *entry = &table->entries[i];
        table->weights[i] *= factor;
        entry->load = hot_load_scaled(entry->load, factor);
        if (entry->load.of[HOT_REQUESTS] < faded_requests) {
            table->weights[i] = 0;
            entry->load = (struct hot_load){};
            entry->key_len = 0;
        }
    }
}
