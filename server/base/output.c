#include "server/base/output.h"

#include <string.h>
#include <sys/param.h>

#include "core/cache.h"
#include "server/base/fault.h"

enum {
    CHUNK_SIZE = 14 * 1024, /* jemalloc's largest small class */
    /* What follows an attached value is usually one line, and then another or the end. */
    CHUNK_SIZE_AFTER_VALUE = 1024,
    STASH_MAX = 64,
};

static struct chunk *take_chunk(struct chunk_stash *stash, size_t size)
{
    if (size != CHUNK_SIZE || !stash || !stash->top) {
        return fallible_malloc(size);
    }
    struct chunk *chunk = stash->top;
    stash->top = chunk->next;
    stash->count--;
    return chunk;
}

static void give_chunk(struct chunk_stash *stash, struct chunk *chunk, size_t size)
{
    if (size != CHUNK_SIZE || !stash || stash->count == STASH_MAX) {
        free(chunk);
        return;
    }
    chunk->next = stash->top;
    stash->top = chunk;
    stash->count++;
}

void chunk_stash_clear(struct chunk_stash *stash)
{
    while (stash->top) {
        free(take_chunk(stash, CHUNK_SIZE));
    }
}

/* `previous` is nullptr only if the queue is empty. */
static struct chunk *insert_chunk(struct output *output, struct chunk *previous, size_t size)
{
    struct chunk *chunk = output->failed ? nullptr : take_chunk(output->stash, size);
    if (!chunk) {
        output->failed = true;
        return nullptr;
    }
    struct chunk **link = previous ? &previous->next : &output->head;
    *chunk = (struct chunk){.next = *link, .capacity = size - sizeof *chunk};
    *link = chunk;
    output->tail = chunk->next ? output->tail : chunk;
    output->allocated += size;
    return chunk;
}

char *output_grow(struct output *output, size_t room)
{
    if (output->len == 0) {
        output_clear(output);
    }
    bool after_value = output->tail && output->tail->attached.len > 0;
    size_t usual = after_value ? CHUNK_SIZE_AFTER_VALUE : MIN(output->limit, CHUNK_SIZE);
    struct chunk *chunk = insert_chunk(output, output->tail, MAX(usual, sizeof *chunk + room));
    return chunk ? chunk->bytes : nullptr;
}

void output_append(struct output *output, const void *bytes, size_t len)
{
    char *out = output_reserve(output, len);
    if (out) {
        output_commit(output, mempcpy(out, bytes, len));
    }
}

void output_fill(struct output *output, struct span bytes)
{
    while (bytes.len > 0 && output_reserve(output, 1)) {
        size_t len = MIN(bytes.len, output->tail->capacity - output->tail->end);
        output_append(output, bytes.bytes, len);
        bytes = (struct span){bytes.bytes + len, bytes.len - len};
    }
}

void output_attach(struct output *output, struct span value, struct blob *blob)
{
    if (!output_reserve(output, 0)) {
        return;
    }
    output->tail->attached = value;
    output->tail->blob = blob;
    output->len += value.len;
    if (blob) {
        blob_retain(blob);
        output->blobs++;
    }
}

void output_copy_borrowed(struct output *output)
{
    for (struct chunk *chunk = output->head; chunk && !output->failed; chunk = chunk->next) {
        struct span value = chunk->attached;
        struct chunk *copy = value.len > 0 && !chunk->blob
                                 ? insert_chunk(output, chunk, sizeof *copy + value.len)
                                 : nullptr;
        if (copy) {
            memcpy(copy->bytes, value.bytes, value.len);
            copy->end = value.len;
            chunk->attached.len = 0;
        }
    }
    output_consume(output, 0); /* the first chunk may have nothing left */
}

void output_take(struct output *output, struct output *from)
{
    output->failed |= from->failed;
    if (from->len == 0) {
        output_clear(from);
        return;
    }
    if (output->len == 0) {
        output_clear(output); /* the first chunk is never an empty one */
    }
    *(output->tail ? &output->tail->next : &output->head) = from->head;
    output->tail = from->tail;
    output->len += from->len;
    output->allocated += from->allocated;
    output->blobs += from->blobs;
    *from = (struct output){.stash = from->stash};
}

static struct span own_bytes(const struct chunk *chunk)
{
    return (struct span){chunk->bytes + chunk->start, chunk->end - chunk->start};
}

struct span output_front(const struct output *output, struct blob **blob)
{
    struct span own = own_bytes(output->head);
    *blob = own.len > 0 ? nullptr : output->head->blob;
    return own.len > 0 ? own : output->head->attached;
}

size_t output_gather(const struct output *output, struct iovec *pieces, size_t max)
{
    size_t count = 0;
    for (const struct chunk *chunk = output->head; chunk && count < max; chunk = chunk->next) {
        const struct span parts[] = {own_bytes(chunk), chunk->attached};
        for (size_t i = 0; i < 2 && count < max; i++) {
            if (parts[i].len > 0) {
                pieces[count++] = (struct iovec){(void *)parts[i].bytes, parts[i].len};
            }
        }
    }
    return count;
}

size_t output_peek(const struct output *output, size_t offset, char *to, size_t max)
{
    size_t copied = 0;
    for (const struct chunk *chunk = output->head; chunk && copied < max; chunk = chunk->next) {
        const struct span parts[] = {own_bytes(chunk), chunk->attached};
        for (size_t i = 0; i < 2; i++) {
            size_t skipped = MIN(offset, parts[i].len);
            size_t len = MIN(parts[i].len - skipped, max - copied);
            if (len > 0) {
                memcpy(to + copied, parts[i].bytes + skipped, len);
            }
            offset -= skipped;
            copied += len;
        }
    }
    return copied;
}

static void drop_head(struct output *output)
{
    struct chunk *chunk = output->head;
    output->head = chunk->next;
    if (!output->head) {
        output->tail = nullptr;
    }
    if (chunk->blob) {
        blob_release(chunk->blob);
        output->blobs--;
    }
    size_t size = sizeof *chunk + chunk->capacity;
    output->allocated -= size;
    give_chunk(output->stash, chunk, size);
}

void output_consume(struct output *output, size_t len)
{
    output->len -= len;
    for (struct chunk *chunk; (chunk = output->head);) {
        size_t own = chunk->end - chunk->start;
        if (len < own) {
            chunk->start += len;
            return;
        }
        len -= own;
        if (len < chunk->attached.len) {
            chunk->start = chunk->end;
            chunk->attached.bytes += len;
            chunk->attached.len -= len;
            return;
        }
        len -= chunk->attached.len;
        drop_head(output);
    }
}

void output_read(struct output *output, void *to, size_t len)
{
    output_consume(output, output_peek(output, 0, to, len));
}

void output_clear(struct output *output)
{
    output_consume(output, output->len);
}
