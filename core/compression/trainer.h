/* Runs one training at a time, on a thread of its own. Only the curator's holder may call. */
#pragma once

#include <pthread.h>
#include <semaphore.h>

#include "core/cache.h"
#include "core/codec/training.h"
#include "core/counter.h"

struct trainer {
    const struct cache_config *config;
    pthread_t thread;
    sem_t has_work;
    bool has_thread;

    /* These belong to the thread from trainer_begin() until `is_done`. */
    struct training *training; /* nullptr tells it to stop */
    const struct dictionary *rival;
    struct dictionary *result;
    atomic_bool is_done;

    counter trainings; /* any thread may read these */
    counter ns;
};

/* Sets errno on failure. Without `helper_threads` in the config, the caller does the training. */
bool trainer_start(struct trainer *trainer, const struct cache_config *config);
void trainer_stop(struct trainer *trainer);

/* Takes `training`. `rival` may be nullptr, and must last until the result is collected. */
void trainer_begin(struct trainer *trainer, struct training *training,
                   const struct dictionary *rival);
/* False while it is at work. `*result` is as from training_run(). */
bool trainer_collect(struct trainer *trainer, struct dictionary **result);
