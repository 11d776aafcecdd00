#include "bench/load/content.h"

#include "bench/load/random.h"

#include <string.h>

enum {
    KEY_DIGITS = 8,
    WORD = sizeof(uint64_t),
};

void content_write_key(const struct command *command, char *out)
{
    out[0] = command->counter ? 'n' : 'k';
    out[1] = ':';
    memset(out + 2, '0', command->key_size - KEY_SIZE_MIN);
    for (unsigned i = 0; i < KEY_DIGITS; i++) {
        out[command->key_size - 1 - i] = "0123456789abcdef"[(command->key >> (4 * i)) & 15];
    }
}

bool content_is_key(const struct command *command, const char *key, size_t length)
{
    char expected[KEY_SIZE_MAX];
    content_write_key(command, expected);
    return length == command->key_size && memcmp(key, expected, length) == 0;
}

static uint64_t stream_of(uint32_t key, size_t length)
{
    return random_mix((uint64_t)key << 32 | length);
}

static void write_stream(uint32_t key, char *out, size_t length)
{
    uint64_t state = stream_of(key, length), word;
    for (; length >= WORD; out += WORD, length -= WORD) {
        word = random_next(&state);
        memcpy(out, &word, WORD);
    }
    word = random_next(&state);
    memcpy(out, &word, length);
}

static bool is_stream(uint32_t key, const char *value, size_t length)
{
    uint64_t state = stream_of(key, length), word, difference = 0;
    for (; length >= WORD; value += WORD, length -= WORD) {
        memcpy(&word, value, WORD);
        difference |= word ^ random_next(&state);
    }
    word = random_next(&state);
    return difference == 0 && memcmp(value, &word, length) == 0;
}

uint32_t content_value_size(const struct command *command)
{
    if (command->counter) {
        return 1;
    }
    return command->operation == OP_APPEND ? APPENDED_SIZE : command->value_size;
}

void content_write_value(const struct command *command, char *out)
{
    if (command->counter) {
        *out = '0';
    } else {
        /* What is appended differs from a whole value of the same length. */
        uint32_t key = command->operation == OP_APPEND ? ~command->key : command->key;
        write_stream(key, out, content_value_size(command));
    }
}

bool content_is_value(const struct command *command, const char *value, size_t length)
{
    while (length >= APPENDED_SIZE &&
           is_stream(~command->key, value + length - APPENDED_SIZE, APPENDED_SIZE)) {
        length -= APPENDED_SIZE;
    }
    /* Nothing in an empty value can be wrong, except that it is empty. */
    return length > 0 ? is_stream(command->key, value, length) : command->value_size == 0;
}
