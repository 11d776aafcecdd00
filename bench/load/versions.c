#include "bench/load/versions.h"

#include "bench/load/buffer.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/param.h>

enum {
    PAGE_BITS = 16,
    PAGE_KEYS = 1 << PAGE_BITS,
};

struct history {
    uint32_t latest, lowest, in_flight;
};

struct versions {
    pthread_mutex_t lock;
    struct history *pages[1 << (32 - PAGE_BITS)];
};

struct versions *versions_create(void)
{
    struct versions *versions = allocate(1, sizeof *versions);
    pthread_mutex_init(&versions->lock, nullptr);
    return versions;
}

void versions_destroy(struct versions *versions)
{
    for (size_t i = 0; versions && i < sizeof versions->pages / sizeof(void *); i++) {
        free(versions->pages[i]);
    }
    free(versions);
}

static struct history *history_of(struct versions *versions, uint32_t key)
{
    struct history **page = &versions->pages[key >> PAGE_BITS];
    *page = *page ? *page : allocate(PAGE_KEYS, sizeof **page);
    return &(*page)[key % PAGE_KEYS];
}

static bool replaces_value(const struct command *command)
{
    return !command->counter && (command->operation == OP_SET || command->operation == OP_ADD ||
                                 command->operation == OP_DELETE);
}

void versions_begin(struct versions *versions, struct command *command)
{
    pthread_mutex_lock(&versions->lock);
    struct history *history = history_of(versions, command->key);
    bool replaces = replaces_value(command);
    command->version = replaces ? ++history->latest : history->lowest;
    command->supersedes = replaces && history->in_flight++ == 0;
    pthread_mutex_unlock(&versions->lock);
}

void versions_end(struct versions *versions, const struct command *command, bool took_effect)
{
    if (replaces_value(command)) {
        pthread_mutex_lock(&versions->lock);
        struct history *history = history_of(versions, command->key);
        history->in_flight--;
        if (took_effect && command->supersedes) {
            history->lowest = MAX(history->lowest, command->version);
        }
        pthread_mutex_unlock(&versions->lock);
    }
}
