/* Packs values. One thread at a time may use an encoder. */
#pragma once

#include "core/codec/dictionary.h"

struct encoder;

/* nullptr if there is no memory. */
struct encoder *encoder_create(void);
void encoder_destroy(struct encoder *encoder);
size_t encoder_size(void);

/* A glance, at a twentieth of the cost of trying: false for what is short, random or compressed. */
bool value_may_shrink(struct item_part value);

/* Writes less than `value.len` bytes, and returns how many. 0 if it would not shrink enough. */
uint32_t encoder_pack(struct encoder *encoder, const struct dictionary *dictionary,
                      struct item_part value, char *out);
