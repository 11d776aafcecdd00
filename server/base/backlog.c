#include "server/base/backlog.h"

#include <string.h>
#include <sys/param.h>

#include "server/base/fault.h"

enum {
    SLACK = 256,
    /* The allocator keeps pages for each small size that was asked for, so only a few are. */
    SMALL_MAX = 14 * 1024,
    SMALL_STEP = 4,
};

static bool reallocate(struct backlog *backlog, size_t capacity)
{
    size_t rounded = SMALL_MAX;
    while (rounded / SMALL_STEP >= capacity) {
        rounded /= SMALL_STEP;
    }
    capacity = MAX(capacity, rounded);
    char *bytes = fallible_malloc(capacity);
    if (!bytes) {
        return false;
    }
    struct span kept = backlog_span(backlog);
    memcpy(bytes, kept.bytes, kept.len);
    free(backlog->bytes);
    *backlog = (struct backlog){.bytes = bytes, .end = kept.len, .capacity = capacity};
    return true;
}

bool backlog_append(struct backlog *backlog, struct span input)
{
    /* Headroom in proportion to what is kept makes a line that drips in cost linear time. */
    size_t kept = backlog_len(backlog);
    if (backlog->capacity - backlog->end < input.len &&
        !reallocate(backlog, kept + kept / 2 + input.len + SLACK)) {
        return false;
    }
    memcpy(backlog->bytes + backlog->end, input.bytes, input.len);
    backlog->end += input.len;
    return true;
}

void backlog_keep_last(struct backlog *backlog, size_t len)
{
    backlog->start = backlog->end - len;
    if (len == 0) {
        free(backlog->bytes);
        *backlog = (struct backlog){};
    } else if (len + SLACK < backlog->capacity / 4) {
        /* The rest may stay for long. If this fails, it stays where it is. */
        reallocate(backlog, len + SLACK);
    }
}
