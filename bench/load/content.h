/* The bytes of keys and values. They derive from the key's number and the length alone, so a
 * value proves itself without any memory per key, in a later run too. So does the choice of a real
 * record. A version, if there is one, changes both. Any thread. */
#pragma once

#include "bench/load/command.h"

#include <stddef.h>

enum {
    KEY_SIZE_MIN = 10,
    KEY_SIZE_MAX = 250,
    VALUE_SIZE_MAX = 1 << 30,
    APPENDED_SIZE = 8,
};

/* Writes command->key_size bytes. */
void content_write_key(const struct command *command, char *out);
bool content_is_key(const struct command *command, const char *key, size_t length);

/* How many bytes a storing command sends, and those bytes. */
uint32_t content_value_size(const struct command *command);
void content_write_value(const struct command *command, char *out);

/* Whether this is a value that a set of the key and version writes, followed by any number of
 * appends. */
bool content_is_value(const struct command *command, const char *value, size_t length);
