/* Samples of values, and the dictionary that they yield. One thread at a time may call. */
#pragma once

#include "core/codec/dictionary.h"

struct training;

/* For a dictionary of up to `dictionary_len` bytes. nullptr if there is no memory. */
struct training *training_create(size_t dictionary_len);
void training_destroy(struct training *training);
/* The most memory that it takes, with the dictionary that it makes. */
size_t training_size(size_t dictionary_len);

/* False once it has enough. */
bool training_add(struct training *training, struct item_part value);

/* Takes milliseconds. nullptr unless the result is clearly better than `rival`, or than none. */
struct dictionary *training_run(struct training *training, const struct dictionary *rival);
