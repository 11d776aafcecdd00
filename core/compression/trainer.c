#include "core/compression/trainer.h"

#include <errno.h>
#include <sched.h>
#include <unistd.h>

#include "core/kernel_clock.h"

static void train(struct trainer *trainer)
{
    int64_t start = time_ns(CLOCK_THREAD_CPUTIME_ID);
    trainer->result = training_run(trainer->training, trainer->rival);
    training_destroy(trainer->training);
    trainer->training = nullptr;
    if (trainer->config->trim_allocator) {
        trainer->config->trim_allocator();
    }
    counter_add(&trainer->trainings, 1);
    counter_add(&trainer->ns, time_ns(CLOCK_THREAD_CPUTIME_ID) - start);
    /* Pairs with trainer_collect(). */
    atomic_store_explicit(&trainer->is_done, true, memory_order_release);
}

static void *serve(void *argument)
{
    struct trainer *trainer = argument;
    pthread_setname_np(pthread_self(), "trainer");
    /* So that waking it does not take a worker's core. */
    pthread_setschedparam(pthread_self(), SCHED_BATCH, &(struct sched_param){});
    while (TEMP_FAILURE_RETRY(sem_wait(&trainer->has_work)) == 0 && trainer->training) {
        train(trainer);
    }
    return nullptr;
}

bool trainer_start(struct trainer *trainer, const struct cache_config *config)
{
    trainer->config = config;
    if (!config->compress || !config->helper_threads) {
        return true;
    }
    sem_init(&trainer->has_work, 0, 0);
    errno = pthread_create(&trainer->thread, nullptr, serve, trainer);
    trainer->has_thread = errno == 0;
    return trainer->has_thread;
}

void trainer_stop(struct trainer *trainer)
{
    if (trainer->has_thread) {
        sem_post(&trainer->has_work);
        pthread_join(trainer->thread, nullptr);
        sem_destroy(&trainer->has_work);
    }
    dictionary_destroy(trainer->result);
}

void trainer_begin(struct trainer *trainer, struct training *training,
                   const struct dictionary *rival)
{
    trainer->training = training;
    trainer->rival = rival;
    if (trainer->has_thread) {
        sem_post(&trainer->has_work);
    } else {
        train(trainer);
    }
}

bool trainer_collect(struct trainer *trainer, struct dictionary **result)
{
    if (!atomic_exchange_explicit(&trainer->is_done, false, memory_order_acquire)) {
        return false;
    }
    *result = trainer->result;
    trainer->result = nullptr;
    return true;
}
