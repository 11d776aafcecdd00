#include "bench/load/client.h"

#include "bench/load/clock.h"
#include "bench/load/conversation.h"
#include "bench/load/random.h"
#include "bench/load/workload.h"

#include <err.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/param.h>
#include <unistd.h>

enum {
    EVENT_BATCH = 256,
    SCRATCH_SIZE = 1 << 18,
    PREFILL_PIPELINE = 64,
    PREFILL_BATCH_BYTES = 1 << 16,
    /* An open loop that has fallen behind still reads replies this often. */
    SENDS_BETWEEN_READS = 16,
};

/* In nanoseconds. */
enum {
    SWEEP_INTERVAL = 50 * 1000 * 1000,
    UDP_PATIENCE = 250 * 1000 * 1000,
    /* An open loop wakes this early and polls, since waking late would count as latency. */
    WAKE_MARGIN = 200 * 1000,
    /* How long after its end an open loop may still send what was due. */
    CATCH_UP_TIME = 250 * 1000 * 1000,
};

struct connection {
    struct link link;
    struct conversation conversation;
    struct buffer input; /* the start of an answer that has not all arrived */
    uint64_t last_active, requests_sent;
    bool awaits_room;

    /* Under --pool: the links that await their turn, and what is left of this one's. */
    struct link *resting;
    unsigned next_resting;
    size_t turn_bytes;
    uint64_t turn_requests;
};

struct client {
    const struct options *options;
    const struct endpoint *endpoint;
    unsigned thread;
    int epoll_fd;
    struct connection *connections;
    unsigned connection_count, next_connection;
    struct workload workload;
    struct command *request;

    const struct phase *phase;
    uint64_t pipeline, in_flight, requests_left, deadline;
    bool open_loop;
    double next_due; /* nanoseconds since `started` */
    uint64_t started, arrival_random;

    _Atomic uint64_t progress;
    struct tally tally;
    char scratch[SCRATCH_SIZE];
};

static uint64_t share_of(const struct client *client, uint64_t total)
{
    return (total + client->options->threads - 1 - client->thread) / client->options->threads;
}

static void watch(struct client *client, struct connection *connection, int change)
{
    struct epoll_event event = {EPOLLIN | (connection->awaits_room ? EPOLLOUT : 0), {connection}};
    if (epoll_ctl(client->epoll_fd, change, connection->link.fd, &event) < 0) {
        err(EXIT_FAILURE, "epoll_ctl");
    }
}

static void connect_to_server(struct client *client, struct connection *connection)
{
    link_open(&connection->link, client->endpoint);
    connection->requests_sent = 0;
    connection->awaits_room = false;
    watch(client, connection, EPOLL_CTL_ADD);
}

/* A pool's next link gets all that waits, once the last has had its answers. So order is kept. */
static void begin_turn(struct client *client, struct connection *connection)
{
    struct link *next =
        &connection->resting[connection->next_resting++ % (client->options->pool - 1)];
    struct link last = connection->link;
    watch(client, connection, EPOLL_CTL_DEL);
    connection->link = *next;
    *next = last;
    watch(client, connection, EPOLL_CTL_ADD);
    connection->turn_bytes = buffer_length(&connection->conversation.output);
    connection->turn_requests = connection->conversation.requests;
}

static void flush(struct client *client, struct connection *connection)
{
    struct buffer *output = &connection->conversation.output;
    if (!connection->resting) {
        connection->turn_bytes = buffer_length(output);
    } else if (connection->turn_requests == 0 && buffer_length(output) > 0) {
        begin_turn(client, connection);
    }
    for (size_t sent = 1; sent > 0 && connection->turn_bytes > 0;) {
        sent = link_send(&connection->link, buffer_data(output), connection->turn_bytes);
        buffer_consume(output, sent);
        connection->turn_bytes -= sent;
        client->tally.counts[COUNT_BYTES_SENT] += sent;
    }
    if (connection->awaits_room != (connection->turn_bytes > 0)) {
        connection->awaits_room = !connection->awaits_room;
        watch(client, connection, EPOLL_CTL_MOD);
    }
}

static bool is_worn_out(const struct client *client, const struct connection *connection)
{
    return client->options->reconnect > 0 && !client->phase->prefill &&
           connection->requests_sent >= client->options->reconnect;
}

static bool has_room(const struct client *client, const struct connection *connection)
{
    const struct conversation *conversation = &connection->conversation;
    if (conversation->requests == 0) {
        return true;
    }
    if (client->phase->prefill) {
        return conversation->requests < client->pipeline &&
               buffer_length(&conversation->output) < PREFILL_BATCH_BYTES;
    }
    return conversation->requests < client->pipeline && !is_worn_out(client, connection) &&
           conversation->count + client->options->multiget <= conversation->capacity;
}

/* Queues the next request, whose latency counts from `started`. */
static void issue(struct client *client, struct connection *connection, uint64_t started)
{
    unsigned count = client->phase->prefill
                         ? workload_next_prefill(&client->workload, client->request)
                         : workload_next(&client->workload, client->request);
    if (count == 0) {
        client->requests_left = 0;
        return;
    }
    if (is_worn_out(client, connection)) {
        link_close(&connection->link);
        connect_to_server(client, connection);
    }
    for (unsigned i = 0; i < count; i++) {
        client->request[i].started = started;
        conversation_ask(&connection->conversation, &client->request[i]);
    }
    connection->requests_sent += !client->phase->prefill;
    client->requests_left--;
    client->in_flight++;
}

/* The closed loop: a connection sends its next batch when the last has been answered. */
static void send_batch(struct client *client, struct connection *connection)
{
    if (client->open_loop || connection->conversation.requests > 0) {
        return;
    }
    uint64_t now = clock_now();
    if (now >= client->deadline) {
        client->requests_left = 0;
    }
    while (client->requests_left > 0 && has_room(client, connection)) {
        issue(client, connection, now);
    }
    connection->last_active = now;
    flush(client, connection);
}

static uint64_t due_time(const struct client *client)
{
    return client->started + (uint64_t)client->next_due;
}

/* Arrivals are a Poisson process, as those of many independent users are. */
static void schedule_next(struct client *client)
{
    double mean_gap = 1e9 * (double)client->options->threads / (double)client->options->rate;
    client->next_due -= mean_gap * log(random_fraction(random_next(&client->arrival_random)));
    if (due_time(client) >= client->deadline) {
        client->requests_left = 0;
    }
}

static struct connection *find_room(struct client *client)
{
    for (unsigned tried = 0; tried < client->connection_count; tried++) {
        struct connection *connection = &client->connections[client->next_connection];
        client->next_connection = (client->next_connection + 1) % client->connection_count;
        if (has_room(client, connection)) {
            return connection;
        }
    }
    return nullptr;
}

/* The open loop. The schedule never waits for the server, and a request that must wait for a
 * connection counts that as latency. Returns how long the caller may sleep. */
static uint64_t send_what_is_due(struct client *client, uint64_t now)
{
    while (client->requests_left > 0 && now - CATCH_UP_TIME > client->deadline) {
        histogram_record(&client->tally.latency, now - due_time(client));
        client->tally.counts[COUNT_UNSENT]++;
        client->requests_left--;
        schedule_next(client);
    }
    for (unsigned sent = 0; client->requests_left > 0; sent++) {
        uint64_t due = due_time(client);
        if (due > now || sent == SENDS_BETWEEN_READS) {
            return due > now + WAKE_MARGIN ? due - now - WAKE_MARGIN : 0;
        }
        struct connection *connection = find_room(client);
        if (!connection) {
            break;
        }
        if (connection->conversation.requests == 0) {
            connection->last_active = now;
        }
        histogram_record(&client->tally.send_delay, clock_now() - due);
        issue(client, connection, due);
        flush(client, connection);
        schedule_next(client);
    }
    return client->in_flight > 0 ? SWEEP_INTERVAL : 0;
}

static void receive(struct client *client, struct connection *connection)
{
    struct conversation *conversation = &connection->conversation;
    struct buffer *input = &connection->input;
    /* Most replies arrive whole, and one shared buffer stays in the CPU's cache. */
    bool resuming = buffer_length(input) > 0;
    char *place = resuming ? buffer_reserve(input, SCRATCH_SIZE) : client->scratch;
    size_t length = link_receive(&connection->link, place, SCRATCH_SIZE);
    if (length == 0 || (client->options->udp && conversation->requests == 0)) {
        return;
    }
    client->tally.counts[COUNT_BYTES_RECEIVED] += length;
    uint64_t now = connection->last_active = clock_now();
    client->in_flight -= conversation->requests;
    connection->turn_requests += client->tally.counts[COUNT_REQUESTS];
    if (resuming) {
        input->end += length;
        buffer_consume(
            input, conversation_hear(conversation, buffer_data(input), buffer_length(input), now));
    } else {
        size_t heard = conversation_hear(conversation, place, length, now);
        if (heard < length) {
            buffer_put(input, place + heard, length - heard);
        }
    }
    client->in_flight += conversation->requests;
    connection->turn_requests -= client->tally.counts[COUNT_REQUESTS];
}

static void sweep(struct client *client, uint64_t now)
{
    const struct options *options = client->options;
    uint64_t timeout = clock_from_seconds(options->timeout);
    uint64_t patience = options->udp ? UDP_PATIENCE : timeout;
    for (unsigned i = 0; i < client->connection_count; i++) {
        struct connection *connection = &client->connections[i];
        if (connection->conversation.requests == 0 || connection->last_active + patience > now) {
            continue;
        }
        if (!options->udp ||
            (client->tally.counts[COUNT_REQUESTS] == 0 && client->started + timeout <= now)) {
            errx(EXIT_FAILURE, "no reply from %s in %g s", client->endpoint->name,
                 options->timeout);
        }
        client->in_flight -= connection->conversation.requests;
        conversation_abandon(&connection->conversation);
        buffer_consume(&connection->input, buffer_length(&connection->input));
        send_batch(client, connection);
    }
}

static void handle_events(struct client *client, uint64_t longest_sleep)
{
    struct epoll_event events[EVENT_BATCH];
    /* Rounded down to milliseconds; an open loop polls through the rest. */
    int milliseconds = (int)(MIN(longest_sleep, SWEEP_INTERVAL) / 1000000);
    int count = epoll_wait(client->epoll_fd, events, EVENT_BATCH, milliseconds);
    if (count < 0 && errno != EINTR) {
        err(EXIT_FAILURE, "epoll_wait");
    }
    uint64_t keys_before = client->tally.counts[COUNT_KEYS];
    for (int i = 0; i < count; i++) {
        struct connection *connection = events[i].data.ptr;
        if (events[i].events & EPOLLOUT) {
            connection->last_active = clock_now();
        }
        if (events[i].events & ~EPOLLOUT) {
            receive(client, connection);
        }
        flush(client, connection);
        send_batch(client, connection);
    }
    atomic_fetch_add_explicit(&client->progress, client->tally.counts[COUNT_KEYS] - keys_before,
                              memory_order_relaxed);
}

static uint64_t prefill_pipeline(const struct options *options)
{
    return options->udp ? 1 : PREFILL_PIPELINE;
}

static void begin_phase(struct client *client, const struct phase *phase)
{
    const struct options *options = client->options;
    memset(&client->tally, 0, sizeof client->tally);
    client->phase = phase;
    client->pipeline = phase->prefill ? prefill_pipeline(options) : options->pipeline;
    client->open_loop = !phase->prefill && options->rate > 0;
    client->requests_left = phase->requests > 0 ? share_of(client, phase->requests) : UINT64_MAX;
    client->started = clock_now();
    client->deadline =
        phase->seconds > 0 ? client->started + clock_from_seconds(phase->seconds) : UINT64_MAX;
    client->next_due = 0;
    if (client->open_loop) {
        schedule_next(client);
    }
    for (unsigned i = 0; i < client->connection_count; i++) {
        send_batch(client, &client->connections[i]);
    }
}

void client_run(struct client *client, const struct phase *phase)
{
    begin_phase(client, phase);
    uint64_t next_sweep = client->started + SWEEP_INTERVAL;
    while (client->requests_left > 0 || client->in_flight > 0) {
        uint64_t now = clock_now();
        handle_events(client, client->open_loop ? send_what_is_due(client, now) : SWEEP_INTERVAL);
        if (now >= next_sweep) {
            next_sweep = now + SWEEP_INTERVAL;
            sweep(client, now);
        }
        if (atomic_load_explicit(phase->interrupted, memory_order_relaxed)) {
            client->requests_left = 0;
        }
    }
}

struct client *client_open(const struct endpoint *endpoint, struct trace *trace, unsigned thread)
{
    const struct options *options = endpoint->options;
    struct client *client = allocate(1, sizeof *client);
    client->options = options;
    client->endpoint = endpoint;
    client->thread = thread;
    client->workload = workload_make(options, trace, thread);
    client->arrival_random = random_next(&client->workload.random);
    client->request = allocate(options->multiget, sizeof *client->request);
    client->epoll_fd = epoll_create1(0);
    if (client->epoll_fd < 0) {
        err(EXIT_FAILURE, "epoll_create1");
    }

    uint64_t capacity = options->pipeline * options->multiget;
    if (options->prefill || options->prefill_only) {
        capacity = MAX(capacity, prefill_pipeline(options));
    }
    client->connection_count = share_of(client, options->connections);
    client->connections = allocate(client->connection_count, sizeof *client->connections);
    for (unsigned i = 0; i < client->connection_count; i++) {
        struct connection *connection = &client->connections[i];
        connection->conversation = conversation_make(options, &client->tally, capacity);
        connect_to_server(client, connection);
        connection->resting =
            options->pool > 1 ? allocate(options->pool - 1, sizeof(struct link)) : nullptr;
        for (unsigned link = 0; link + 1 < options->pool; link++) {
            link_open(&connection->resting[link], endpoint);
        }
    }
    return client;
}

void client_close(struct client *client)
{
    for (unsigned i = 0; i < client->connection_count; i++) {
        link_close(&client->connections[i].link);
        for (unsigned link = 0; link + 1 < client->options->pool; link++) {
            link_close(&client->connections[i].resting[link]);
        }
        free(client->connections[i].resting);
        conversation_free(&client->connections[i].conversation);
        buffer_free(&client->connections[i].input);
    }
    close(client->epoll_fd);
    free(client->connections);
    free(client->request);
    free(client);
}

const struct tally *client_tally(const struct client *client)
{
    return &client->tally;
}

uint64_t client_progress(const struct client *client)
{
    return atomic_load_explicit(&client->progress, memory_order_relaxed);
}
