#include "server/app/threads.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "server/base/log.h"
#include "server/transport/bypass/bypass.h"

struct worker_thread {
    struct threads *threads;
    unsigned index;
    pthread_t id;
    const char *failed_step; /* nullptr if it started */
    int error;
};

struct threads {
    struct server *server;
    sem_t started;
    atomic_bool stopping; /* relaxed */
    unsigned running;
    struct worker_thread list[];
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

/* Returns the step that failed, or nullptr. */
static const char *set_up(struct server *server, unsigned index)
{
    char name[16];
    snprintf(name, sizeof name, "worker-%u", index % CONFIG_THREADS_MAX);
    pthread_setname_np(pthread_self(), name);

    /* The ring first: a polling thread of the kernel's should not inherit the pin. */
    struct worker *worker = &server->workers[index];
    const struct backend_type *backend = server->admin.backend;
    const char *failed_step = loop_start(&worker->loop, backend, server->config);
    if (!failed_step && server->flash) {
        failed_step = reader_start(&worker->reader, server->config->flash.file_count);
    }
    if (failed_step) {
        return failed_step;
    }
    if (server->config->pin) {
        pin(index);
    }
    struct streams *streams = &server->streams[index];
    streams->closing = false;
    server->acceptor.carriers[index] =
        backend == &ring_backend ? ring_carrier_create(streams) : epoll_carrier_create(streams);
    if (!server->acceptor.carriers[index]) {
        return "malloc";
    }
    if (server->udp && !service_start(&server->udp->services[index], worker)) {
        return "serving UDP";
    }
    return !server->bypass ||
                   bypass_start(server->bypass, streams, server->acceptor.carriers[index])
               ? nullptr
               : "serving AF_XDP";
}

static void tear_down(struct server *server, unsigned index)
{
    if (server->udp) {
        service_stop(&server->udp->services[index]);
    }
    if (server->bypass) {
        bypass_stop(server->bypass, index);
    }
    loop_stop(&server->workers[index].loop);
    reader_stop(&server->workers[index].reader);
    struct socket_carrier **carrier = &server->acceptor.carriers[index];
    if (*carrier) {
        (*carrier)->destroy(*carrier);
        *carrier = nullptr;
    }
}

static void serve(struct threads *threads, struct streams *streams)
{
    while (!atomic_load_explicit(&threads->stopping, memory_order_relaxed)) {
        worker_take_turn(streams->worker);
    }
    streams_close(streams);
    while (!list_is_empty(&streams->connections)) {
        worker_take_turn(streams->worker);
    }
}

static void *run_thread(void *argument)
{
    struct worker_thread *thread = argument;
    struct server *server = thread->threads->server;
    const char *failed_step = thread->failed_step = set_up(server, thread->index);
    thread->error = errno;
    sem_post(&thread->threads->started);

    if (!failed_step) {
        serve(thread->threads, &server->streams[thread->index]);
    }
    tear_down(server, thread->index);
    return nullptr;
}

static void join_all(struct threads *threads)
{
    atomic_store_explicit(&threads->stopping, true, memory_order_relaxed);
    for (unsigned i = 0; i < threads->running; i++) {
        loop_interrupt(&threads->server->workers[i].loop);
    }
    for (unsigned i = 0; i < threads->running; i++) {
        pthread_join(threads->list[i].id, nullptr);
    }
    threads->running = 0;
}

/* Returns the thread that failed, with all threads stopped again, or nullptr. */
static const struct worker_thread *start_all(struct threads *threads,
                                             const struct backend_type *backend)
{
    struct server *server = threads->server;
    server->admin.backend = backend;
    atomic_store_explicit(&threads->stopping, false, memory_order_relaxed);
    for (unsigned i = 0; i < server->config->threads; i++) {
        struct worker_thread *thread = &threads->list[i];
        *thread = (struct worker_thread){.threads = threads, .index = i};
        int error = pthread_create(&thread->id, nullptr, run_thread, thread);
        if (error == 0) {
            threads->running++;
            TEMP_FAILURE_RETRY(sem_wait(&threads->started));
        } else {
            thread->failed_step = "creating a thread";
            thread->error = error;
        }
        if (thread->failed_step) {
            join_all(threads);
            return thread;
        }
    }
    return nullptr;
}

struct threads *threads_start(struct server *server)
{
    const struct config *config = server->config;
    struct threads *threads = calloc(1, sizeof *threads + config->threads * sizeof *threads->list);
    if (!threads) {
        log_error("cannot start the workers: %m");
        return nullptr;
    }
    threads->server = server;
    sem_init(&threads->started, 0, 0);

    const struct worker_thread *failed =
        start_all(threads, config->backend == BACKEND_EPOLL ? &epoll_backend : &ring_backend);
    if (failed && config->backend == BACKEND_AUTO) {
        log_warning("io_uring is not available (%s: %s); using epoll", failed->failed_step,
                    strerror(failed->error));
        failed = start_all(threads, &epoll_backend);
    }
    if (failed) {
        log_error("cannot start the %s backend (%s: %s)", server->admin.backend->name,
                  failed->failed_step, strerror(failed->error));
        threads_stop(threads);
        return nullptr;
    }
    return threads;
}

void threads_stop(struct threads *threads)
{
    join_all(threads);
    server_finish_requests(threads->server);
    sem_destroy(&threads->started);
    free(threads);
}
