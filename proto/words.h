/* Splitting a command line at spaces, and reading its numbers as strictly as memcached does. */
#pragma once

#include <endian.h>
#include <stdckdint.h>
#include <string.h>

#include "proto/request.h"

static inline bool is_separator(char byte)
{
    return byte == ' ' || byte == '\n';
}

/* The first space or newline in [at, end), or `end`. Eight bytes a step: keys are short. */
static inline const char *find_separator(const char *at, const char *end)
{
    const uint64_t ones = 0x0101010101010101;
    for (; end - at >= 8; at += 8) {
        uint64_t bytes;
        memcpy(&bytes, at, 8);
        bytes = le64toh(bytes);
        /* Marks every byte up to a space, and by a borrow maybe some others. */
        for (uint64_t marks = (bytes - ones * '!') & ~bytes & ones << 7; marks;
             marks &= marks - 1) {
            const char *marked = at + __builtin_ctzll(marks) / 8;
            if (is_separator(*marked)) {
                return marked;
            }
        }
    }
    while (at < end && !is_separator(*at)) {
        at++;
    }
    return at;
}

static inline const char *skip_spaces(const char *at, const char *end)
{
    while (at < end && *at == ' ') {
        at++;
    }
    return at;
}

/* Takes the next word off the front of `words`. It is empty when none is left. */
static inline struct span words_next(struct span *words)
{
    const char *end = words->bytes + words->len;
    const char *start = skip_spaces(words->bytes, end);
    const char *stop = find_separator(start, end);
    /* Only the key of a binary STAT can hold a newline; it separates like a space. */
    const char *rest = stop < end ? stop + 1 : end;
    *words = (struct span){rest, end - rest};
    return (struct span){start, stop - start};
}

/* The same, but quicker for a word of a few bytes, in text that holds no newline. */
static inline struct span words_next_short(struct span *words)
{
    const char *end = words->bytes + words->len;
    const char *start = skip_spaces(words->bytes, end);
    const char *stop = start;
    while (stop < end && *stop != ' ') {
        stop++;
    }
    *words = (struct span){stop + (stop < end), end - stop - (stop < end)};
    return (struct span){start, stop - start};
}

static inline struct span words_last(struct span words)
{
    const char *stop = words.bytes + words.len;
    while (stop > words.bytes && stop[-1] == ' ') {
        stop--;
    }
    const char *start = stop;
    while (start > words.bytes && start[-1] != ' ') {
        start--;
    }
    return (struct span){start, stop - start};
}

static inline bool word_is(struct span word, const char *text)
{
    return word.len == strlen(text) && memcmp(word.bytes, text, word.len) == 0;
}

/* No digits read as 0; check `len` where it matters. */
static inline bool word_to_u64(struct span word, uint64_t *number)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < word.len; i++) {
        unsigned digit = (unsigned char)word.bytes[i] - '0';
        if (digit > 9 || ckd_mul(&sum, sum, 10) || ckd_add(&sum, sum, digit)) {
            return false;
        }
    }
    *number = sum;
    return true;
}

static inline bool word_to_u32(struct span word, uint32_t *number)
{
    uint64_t wide = 0;
    if (!word_to_u64(word, &wide) || wide > UINT32_MAX) {
        return false;
    }
    *number = (uint32_t)wide;
    return true;
}

/* Accepts the range of a signed 32-bit number. */
static inline bool word_to_i32(struct span word, int64_t *number)
{
    bool negative = word.len > 0 && word.bytes[0] == '-';
    uint64_t size;
    if (!word_to_u64((struct span){word.bytes + negative, word.len - negative}, &size) ||
        size > (uint64_t)INT32_MAX + negative) {
        return false;
    }
    *number = negative ? -(int64_t)size : (int64_t)size;
    return true;
}

/*
 * Unix times go on past 2038, as in the binary dialect. But libmemcached prints a negative time as
 * an unsigned number, -1 as 4294967295, so the last year of the 32-bit range counts as negative.
 */
static inline bool word_to_exptime(struct span word, int64_t *exptime)
{
    const uint32_t latest = UINT32_MAX - 365 * 24 * 60 * 60;
    uint32_t bits;
    if (!word_to_u32(word, &bits)) {
        return word_to_i32(word, exptime);
    }
    *exptime = bits <= latest ? (int64_t)bits : (int32_t)bits;
    return true;
}

/* Writes 3 bytes for every 4, and returns how many of them count: 0 if it is not base64. */
size_t word_from_base64(struct span word, char *bytes);
