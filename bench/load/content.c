#include "bench/load/content.h"

#include "bench/load/random.h"
#include "bench/load/records.h"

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

static uint64_t stream_of(uint64_t seed, size_t length)
{
    /* A key alone gives the same bytes in every release. */
    return random_mix((seed << 32 | length) ^ (seed >> 32) * 0x9e3779b97f4a7c15);
}

static uint64_t seed_of(const struct command *command)
{
    return (uint64_t)command->version << 32 | command->key;
}

/* What is appended differs from a whole value of the same length, and has no version. */
static uint64_t appended_seed_of(const struct command *command)
{
    return ~command->key;
}

/* Neighbouring keys get neighbouring records, so the file's order is that of a sequential fill. */
static struct record record_of(const struct command *command)
{
    return command->records
        ->list[((size_t)command->key + command->version) % command->records->count];
}

static void write_stream(uint64_t seed, char *out, size_t length)
{
    uint64_t state = stream_of(seed, length), word;
    for (; length >= WORD; out += WORD, length -= WORD) {
        word = random_next(&state);
        memcpy(out, &word, WORD);
    }
    word = random_next(&state);
    memcpy(out, &word, length);
}

static bool is_stream(uint64_t seed, const char *value, size_t length)
{
    uint64_t state = stream_of(seed, length), word, difference = 0;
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
    return command->operation == OP_APPEND ? APPENDED_SIZE
           : command->records              ? record_of(command).length
                                           : command->value_size;
}

void content_write_value(const struct command *command, char *out)
{
    if (command->counter) {
        *out = '0';
    } else if (command->operation == OP_APPEND) {
        write_stream(appended_seed_of(command), out, APPENDED_SIZE);
    } else if (command->records) {
        memcpy(out, record_of(command).bytes, record_of(command).length);
    } else {
        write_stream(seed_of(command), out, command->value_size);
    }
}

bool content_is_value(const struct command *command, const char *value, size_t length)
{
    while (length >= APPENDED_SIZE &&
           is_stream(appended_seed_of(command), value + length - APPENDED_SIZE, APPENDED_SIZE)) {
        length -= APPENDED_SIZE;
    }
    if (command->records) {
        struct record record = record_of(command);
        return length == record.length && memcmp(value, record.bytes, length) == 0;
    }
    /* Nothing in an empty value can be wrong, except that it is empty. */
    return length > 0 ? is_stream(seed_of(command), value, length) : command->value_size == 0;
}
