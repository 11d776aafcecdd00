#include "server/admin/conns.h"

#include <stdio.h>
#include <stdlib.h>

#include "server/admin/answer.h"
#include "server/admin/slice.h"
#include "server/admin/state.h"
#include "server/admin/trip.h"

struct sighting {
    const struct listener *listener;
    const char *state;
    union peer_address peer; /* zeroed if unknown */
    int fd;
    uint32_t idle_seconds;
};

/* The workers add sightings to a queue, and the session's worker then turns them into text. */
struct roll_call {
    struct trip trip;
    struct output sightings;
    bool listeners_shown;
    /* While it waits between slices on one worker: its place among that worker's connections. */
    struct list in_bookmarks;
    struct list *next;
};

bool conns_peer(const struct connection *connection, union peer_address *peer)
{
    socklen_t len = sizeof *peer;
    *peer = (union peer_address){.largest = {0}};
    return connection->listener->transport == TRANSPORT_TCP &&
           getpeername(connection->session.fd, &peer->any, &len) == 0;
}

/* A closed connection stays in the list until it is freed, which happens without notice. */
static struct list *next_open(const struct worker *worker, const struct list *node)
{
    struct list *next = node->next;
    while (next != &worker->connections &&
           container_of(next, struct connection, in_worker)->closed) {
        next = next->next;
    }
    return next;
}

void conns_note_close(const struct connection *connection)
{
    const struct worker *worker = connection->session.worker;
    list_for_each (node, &observer_of(worker)->bookmarks) {
        struct roll_call *roll = container_of(node, struct roll_call, in_bookmarks);
        if (roll->next == &connection->in_worker) {
            roll->next = next_open(worker, roll->next);
        }
    }
}

/* In memcached's words. */
static const char *state_of(const struct connection *connection)
{
    const struct session *session = &connection->session;
    if (session->task) {
        return session->task->endless ? "conn_watch" : "conn_parse_cmd";
    }
    if (connection->wire->len > 0) {
        return "conn_mwrite";
    }
    struct span unserved = backlog_span(&connection->backlog);
    if (session->upload || memchr(unserved.bytes, '\n', unserved.len)) {
        return "conn_nread"; /* a whole line waits only for its value */
    }
    return unserved.len > 0 ? "conn_read" : "conn_waiting";
}

static int visit(struct trip *trip, struct worker *worker)
{
    struct roll_call *roll = container_of(trip, struct roll_call, trip);
    if (list_is_empty(&roll->in_bookmarks)) {
        list_append(&observer_of(worker)->bookmarks, &roll->in_bookmarks);
        roll->next = next_open(worker, &worker->connections);
    }
    for (uint64_t slice = slice_begin(); roll->next != &worker->connections;) {
        const struct connection *connection =
            container_of(roll->next, struct connection, in_worker);
        struct sighting sighting = {
            .listener = connection->listener,
            .state = state_of(connection),
            .fd = connection->session.fd,
            .idle_seconds = (worker->now_ms - connection->active_ms) / 1000,
        };
        conns_peer(connection, &sighting.peer);
        output_append(&roll->sightings, &sighting, sizeof sighting);
        roll->next = next_open(worker, roll->next);
        if (!slice_lasts(slice)) {
            return (int)worker->index;
        }
    }
    list_remove(&roll->in_bookmarks);
    trip->held = sizeof *roll + roll->sightings.allocated;
    return trip_onward(worker);
}

static void show_field(struct trip *trip, int fd, const char *field, const char *value)
{
    char name[DECIMAL_MAX + sizeof ":secs_since_last_cmd"];
    *put_text(put_text(put_decimal(name, fd), ":"), field) = '\0';
    answer_stat(trip->session, &trip->request, name, span_of(value));
}

static void show_listener(struct trip *trip, const struct listener *listener)
{
    bool datagram = listener->transport == TRANSPORT_UDP;
    if (datagram) {
        show_field(trip, listener->fd, "UDP", "UDP");
    }
    show_field(trip, listener->fd, "addr", listener->name);
    show_field(trip, listener->fd, "state", datagram ? "conn_read" : "conn_listening");
}

static void show_connection(struct trip *trip, const struct sighting *sighting)
{
    const char *listening_at = sighting->listener->name;
    char text[ADDRESS_TEXT_SIZE];
    bool named = sighting->peer.any.sa_family != AF_UNSPEC;
    if (named) {
        address_format(text, TRANSPORT_TCP, &sighting->peer.any, sizeof sighting->peer);
    }
    bool local = sighting->listener->transport == TRANSPORT_UNIX;
    show_field(trip, sighting->fd, "addr", named ? text : local ? listening_at : "unknown");
    show_field(trip, sighting->fd, "listen_addr", listening_at);
    show_field(trip, sighting->fd, "state", sighting->state);
    *put_decimal(text, sighting->idle_seconds) = '\0';
    show_field(trip, sighting->fd, "secs_since_last_cmd", text);
}

static enum task_state report(struct trip *trip, struct session *session)
{
    struct roll_call *roll = container_of(trip, struct roll_call, trip);
    if (roll->sightings.failed) {
        session_answer(session, &trip->request, OUTCOME_NO_MEMORY);
        return TASK_DONE;
    }
    const struct listeners *listeners = &session->worker->server->listeners;
    for (size_t i = 0; i < listeners->count && !roll->listeners_shown; i++) {
        show_listener(trip, &listeners->list[i]);
    }
    roll->listeners_shown = true;

    for (uint64_t slice = slice_begin(); roll->sightings.len > 0;) {
        struct blob *none;
        struct sighting sighting;
        memcpy(&sighting, output_front(&roll->sightings, &none).bytes, sizeof sighting);
        output_consume(&roll->sightings, sizeof sighting);
        show_connection(trip, &sighting);
        if (output_is_full(&session->output) || !slice_lasts(slice)) {
            return TASK_MORE;
        }
    }
    session_answer(session, &trip->request, OUTCOME_OK);
    return TASK_DONE;
}

static void destroy(struct trip *trip)
{
    struct roll_call *roll = container_of(trip, struct roll_call, trip);
    output_clear(&roll->sightings);
    free(roll);
}

const char *conns_report(const struct call *call)
{
    static const struct trip_type type = {.visit = visit, .report = report, .destroy = destroy};
    struct roll_call *roll = call_allocate(sizeof *roll);
    if (!roll) {
        return ANSWER_NO_MEMORY;
    }
    roll->sightings.limit = SIZE_MAX;
    list_init(&roll->in_bookmarks);
    trip_start(&roll->trip, &type, call);
    return NULL;
}
