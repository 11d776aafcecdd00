#include "server/transport/stream/streams.h"

#include "server/transport/stream/connection.h"
#include "server/transport/stream/shed.h"

static void look_ahead(const struct streams *streams)
{
    struct lookahead lookahead;
    lookahead.count = 0;
    for (unsigned i = 0; i < streams->input_count; i++) {
        const struct queued_input *input = &streams->inputs[i];
        if (!input->connection->cipher) {
            lookahead_add(&lookahead, streams->worker, input->connection->session.parser,
                          input->bytes);
        }
    }
    lookahead_load(&lookahead, streams->worker);
}

void streams_serve_inputs(struct streams *streams)
{
    if (streams->input_count > 1) {
        look_ahead(streams);
    }
    for (unsigned i = 0; i < streams->input_count; i++) {
        struct queued_input input = streams->inputs[i];
        connection_serve_input(input.connection, input.bytes);
        input.from->input_served(input.connection, input.bytes);
    }
    streams->input_count = 0;
}

static void after_events(struct job *job)
{
    streams_serve_inputs(container_of(job, struct streams, after_events));
}

static void each_tick(struct job *job)
{
    struct streams *streams = container_of(job, struct streams, each_tick);
    throttle_review(streams);
    shed_stalled(streams);
}

static void each_second(struct job *job)
{
    shed_idle(container_of(job, struct streams, each_second));
}

static void end_of_turn(struct job *job)
{
    throttle_release(container_of(job, struct streams, end_of_turn));
}

void streams_init(struct streams *streams, struct worker *worker)
{
    *streams = (struct streams){.worker = worker};
    list_init(&streams->connections);
    list_init(&streams->holders);
    list_init(&streams->cursors);
    throttle_init(&streams->throttle);
    loop_recur(&worker->loop, AFTER_EVENTS, &streams->after_events, after_events);
    loop_recur(&worker->loop, EACH_TICK, &streams->each_tick, each_tick);
    loop_recur(&worker->loop, EACH_SECOND, &streams->each_second, each_second);
    loop_recur(&worker->loop, END_OF_TURN, &streams->end_of_turn, end_of_turn);
}

void streams_close(struct streams *streams)
{
    streams->closing = true;
    list_for_each (node, &streams->connections) {
        struct connection *connection = container_of(node, struct connection, in_streams);
        if (!connection->closed) {
            connection_flush(connection); /* such as the reply to `shutdown` */
        }
        connection_close(connection, CLOSE_NORMAL);
    }
}

struct connection *streams_walk(struct streams *streams, struct stream_cursor *cursor)
{
    if (!cursor->next) {
        cursor->next = streams->connections.next;
        list_init(&cursor->in_streams);
        list_append(&streams->cursors, &cursor->in_streams);
    }
    while (cursor->next != &streams->connections) {
        struct connection *connection = container_of(cursor->next, struct connection, in_streams);
        cursor->next = cursor->next->next;
        if (!connection->closed) {
            return connection;
        }
    }
    list_remove(&cursor->in_streams);
    cursor->next = nullptr;
    return nullptr;
}

void streams_remove(struct streams *streams, struct connection *connection)
{
    list_for_each (node, &streams->cursors) {
        struct stream_cursor *cursor = container_of(node, struct stream_cursor, in_streams);
        if (cursor->next == &connection->in_streams) {
            cursor->next = cursor->next->next;
        }
    }
    list_remove(&connection->in_streams);
    atomic_fetch_sub_explicit(&streams->count, 1, memory_order_relaxed);
}
