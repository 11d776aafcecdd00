#include "bench/load/buffer.h"

#include <err.h>
#include <stdlib.h>

enum {
    SMALLEST_CAPACITY = 256,
    LONGEST_NUMBER = 20,
};

void *allocate(size_t count, size_t size)
{
    void *memory = calloc(count, size);
    if (!memory) {
        errx(EXIT_FAILURE, "out of memory");
    }
    return memory;
}

void buffer_make_room(struct buffer *buffer, size_t length)
{
    size_t held = buffer_length(buffer);
    size_t capacity = 2 * held + length + SMALLEST_CAPACITY;
    char *bytes = buffer->bytes;
    if (capacity > buffer->capacity) {
        bytes = allocate(capacity, 1);
        buffer->capacity = capacity;
    }
    if (held > 0) {
        memmove(bytes, buffer_data(buffer), held);
    }
    if (bytes != buffer->bytes) {
        free(buffer->bytes);
        buffer->bytes = bytes;
    }
    buffer->start = 0;
    buffer->end = held;
}

void buffer_free(struct buffer *buffer)
{
    free(buffer->bytes);
    *buffer = (struct buffer){};
}

void buffer_put_number(struct buffer *buffer, uint64_t number)
{
    char digits[LONGEST_NUMBER];
    size_t first = sizeof digits;
    do {
        digits[--first] = (char)('0' + number % 10);
        number /= 10;
    } while (number > 0);
    buffer_put(buffer, digits + first, sizeof digits - first);
}
