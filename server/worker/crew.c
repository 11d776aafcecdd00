#include "server/worker/crew.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "server/datagram/datagram.h"
#include "server/process/log.h"

struct member {
    struct worker *worker;
    pthread_t thread;
    sem_t *started;
    const char *failed_step; /* NULL if it started */
    int error;
};

struct crew {
    struct server *server;
    sem_t started;
    unsigned running;
    struct member members[];
};

/* To the index-th CPU that the process may use, going round if there are more workers. */
static void pin(unsigned index)
{
    cpu_set_t cpus;
    if (sched_getaffinity(0, sizeof cpus, &cpus) != 0) {
        log_warning("--pin: cannot read the CPU mask: %m");
        return;
    }
    unsigned skip = index % CPU_COUNT(&cpus);
    int cpu = 0;
    while (!CPU_ISSET(cpu, &cpus) || skip-- > 0) {
        cpu++;
    }
    CPU_ZERO(&cpus);
    CPU_SET(cpu, &cpus);
    if (sched_setaffinity(0, sizeof cpus, &cpus) != 0) {
        log_warning("--pin: cannot move a worker to CPU %d: %m", cpu);
    }
}

/* Returns the step that failed, or NULL. */
static const char *set_up(struct worker *worker)
{
    char name[16];
    snprintf(name, sizeof name, "worker-%u", worker->index % CONFIG_THREADS_MAX);
    pthread_setname_np(pthread_self(), name);

    /* The ring first: a polling thread of the kernel's should not inherit the pin. */
    const char *step = NULL;
    worker->backend = worker->server->backend->create(worker, &step);
    if (!worker->backend) {
        return step;
    }
    if (worker->server->config->pin) {
        pin(worker->index);
    }
    if (!worker_start(worker)) {
        return "watching the mailbox";
    }
    return datagram_service_start(worker) ? NULL : "serving UDP";
}

static void *run_member(void *argument)
{
    struct member *member = argument;
    struct worker *worker = member->worker;
    const char *failed_step = member->failed_step = set_up(worker);
    member->error = errno;
    sem_post(member->started);

    if (!failed_step) {
        worker_run(worker);
        datagram_service_stop(worker);
    }
    if (worker->backend) {
        worker->backend->type->destroy(worker->backend);
        worker->backend = NULL;
    }
    return NULL;
}

static void join_all(struct crew *crew)
{
    for (unsigned i = 0; i < crew->running; i++) {
        struct worker *worker = crew->members[i].worker;
        atomic_store_explicit(&worker->stopping, true, memory_order_relaxed);
        mailbox_ring(&worker->mailbox);
    }
    for (unsigned i = 0; i < crew->running; i++) {
        pthread_join(crew->members[i].thread, NULL);
    }
    crew->running = 0;
}

/* Returns the member that failed, with all threads stopped again, or NULL. */
static const struct member *start_all(struct crew *crew, const struct backend_type *backend)
{
    struct server *server = crew->server;
    server->backend = backend;
    for (unsigned i = 0; i < server->config->threads; i++) {
        struct member *member = &crew->members[i];
        *member = (struct member){.worker = &server->workers[i], .started = &crew->started};
        atomic_store_explicit(&member->worker->stopping, false, memory_order_relaxed);

        int error = pthread_create(&member->thread, NULL, run_member, member);
        if (error == 0) {
            crew->running++;
            TEMP_FAILURE_RETRY(sem_wait(&crew->started));
        } else {
            member->failed_step = "creating a thread";
            member->error = error;
        }
        if (member->failed_step) {
            join_all(crew);
            return member;
        }
    }
    return NULL;
}

struct crew *crew_start(struct server *server)
{
    const struct config *config = server->config;
    struct crew *crew = calloc(1, sizeof *crew + config->threads * sizeof *crew->members);
    if (!crew) {
        log_error("cannot start the workers: %m");
        return NULL;
    }
    crew->server = server;
    sem_init(&crew->started, 0, 0);

    const struct member *failed =
        start_all(crew, config->backend == BACKEND_EPOLL ? &epoll_backend : &uring_backend);
    if (failed && config->backend == BACKEND_AUTO) {
        log_warning("io_uring is not available (%s: %s); using epoll", failed->failed_step,
                    strerror(failed->error));
        failed = start_all(crew, &epoll_backend);
    }
    if (failed) {
        log_error("cannot start the %s backend (%s: %s)", server->backend->name,
                  failed->failed_step, strerror(failed->error));
        crew_stop(crew);
        return NULL;
    }
    return crew;
}

void crew_stop(struct crew *crew)
{
    const struct server *server = crew->server;
    join_all(crew);
    for (bool any = true; any;) {
        any = false;
        for (unsigned i = 0; i < server->config->threads; i++) {
            any |= worker_finish_errands(&server->workers[i]);
        }
    }
    sem_destroy(&crew->started);
    free(crew);
}
