/* A growing run of bytes, written at its end and consumed from its start. One thread each. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct buffer {
    char *bytes;
    size_t start, end, capacity;
};

/* Zeroed memory. Like every allocation in the benchmark, it ends the program on failure. */
void *allocate(size_t count, size_t size);

void buffer_make_room(struct buffer *buffer, size_t length);
void buffer_free(struct buffer *buffer);
void buffer_put_number(struct buffer *buffer, uint64_t number);

static inline size_t buffer_length(const struct buffer *buffer)
{
    return buffer->end - buffer->start;
}

static inline char *buffer_data(const struct buffer *buffer)
{
    return buffer->bytes + buffer->start;
}

/* Where up to `length` more bytes may be written. The caller then advances `end`. */
static inline char *buffer_reserve(struct buffer *buffer, size_t length)
{
    if (buffer->capacity - buffer->end <= length) {
        buffer_make_room(buffer, length);
    }
    return buffer->bytes + buffer->end;
}

/* Adds `length` bytes, which the caller fills in. */
static inline char *buffer_extend(struct buffer *buffer, size_t length)
{
    char *place = buffer_reserve(buffer, length);
    buffer->end += length;
    return place;
}

static inline void buffer_put(struct buffer *buffer, const void *bytes, size_t length)
{
    memcpy(buffer_extend(buffer, length), bytes, length);
}

static inline void buffer_put_text(struct buffer *buffer, const char *text)
{
    buffer_put(buffer, text, strlen(text));
}

static inline void buffer_consume(struct buffer *buffer, size_t length)
{
    buffer->start += length;
    if (buffer->start == buffer->end) {
        buffer->start = buffer->end = 0;
    }
}
