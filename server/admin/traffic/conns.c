#include "server/admin/pending_call.h"
#include "server/admin/traffic/traffic.h"
#include "server/loop/slice.h"

struct sighting {
    const struct listener *listener;
    const char *state;
    union peer_address peer; /* zeroed if unknown */
    int fd;
    uint32_t idle_seconds;
};

/* The workers add sightings to a queue, and the session's worker then turns them into text. */
struct roll_call {
    struct pending_call call;
    const struct acceptor *acceptor;
    struct output sightings;
    bool listeners_shown;
    struct stream_cursor cursor; /* among the connections of the worker that it is at */
};

static struct roll_call *roll_of(struct pending *pending)
{
    return container_of(pending, struct roll_call, call.pending);
}

/* In memcached's words. */
static const char *state_of(const struct connection *connection)
{
    const struct session *session = &connection->session;
    if (session->pending) {
        return session->pending->type->endless ? "conn_watch" : "conn_parse_cmd";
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

static int visit(struct pending *pending, struct worker *worker)
{
    struct roll_call *roll = roll_of(pending);
    struct streams *streams = &roll->acceptor->streams[worker->index];
    uint64_t slice = slice_begin();
    for (const struct connection *connection;
         (connection = streams_walk(streams, &roll->cursor));) {
        struct sighting sighting = {
            .listener = connection->listener,
            .state = state_of(connection),
            .fd = connection->session.id,
            .idle_seconds = (worker->loop.now_ms - connection->active_ms) / 1000,
        };
        connection->carrier->type->peer(connection, &sighting.peer);
        output_append(&roll->sightings, &sighting, sizeof sighting);
        if (!slice_lasts(slice)) {
            return (int)worker->index;
        }
    }
    pending->held = sizeof *roll + roll->sightings.allocated;
    return tour_onward(worker);
}

static void show_field(const struct roll_call *roll, int fd, const char *field, const char *value)
{
    char name[DECIMAL_MAX + sizeof ":secs_since_last_cmd"];
    *put_text(put_text(put_decimal(name, fd), ":"), field) = '\0';
    answer_stat(roll->call.pending.session, &roll->call.request, name, span_of(value));
}

static void show_listener(const struct roll_call *roll, const struct listener *listener)
{
    bool datagram = listener->transport == TRANSPORT_UDP;
    if (datagram) {
        show_field(roll, listener->fd, "UDP", "UDP");
    }
    show_field(roll, listener->fd, "addr", listener->name);
    show_field(roll, listener->fd, "state", datagram ? "conn_read" : "conn_listening");
}

static void show_connection(const struct roll_call *roll, const struct sighting *sighting)
{
    const char *listening_at = sighting->listener->name;
    char text[ADDRESS_TEXT_SIZE];
    bool named = sighting->peer.any.sa_family != AF_UNSPEC;
    if (named) {
        address_format(text, TRANSPORT_TCP, &sighting->peer.any, sizeof sighting->peer);
    }
    bool local = sighting->listener->transport == TRANSPORT_UNIX;
    show_field(roll, sighting->fd, "addr", named ? text : local ? listening_at : "unknown");
    show_field(roll, sighting->fd, "listen_addr", listening_at);
    show_field(roll, sighting->fd, "state", sighting->state);
    *put_decimal(text, sighting->idle_seconds) = '\0';
    show_field(roll, sighting->fd, "secs_since_last_cmd", text);
}

static enum pending_state reply(struct pending *pending, struct session *session)
{
    struct roll_call *roll = roll_of(pending);
    if (!pending_call_has_toured(&roll->call)) {
        return PENDING_WAIT;
    }
    if (roll->sightings.failed) {
        session_answer(session, &roll->call.request, OUTCOME_NO_MEMORY);
        return PENDING_DONE;
    }
    const struct listeners *listeners = roll->acceptor->listeners;
    for (size_t i = 0; i < listeners->count && !roll->listeners_shown; i++) {
        show_listener(roll, &listeners->list[i]);
    }
    roll->listeners_shown = true;

    for (uint64_t slice = slice_begin(); roll->sightings.len > 0;) {
        struct sighting sighting;
        output_read(&roll->sightings, &sighting, sizeof sighting);
        show_connection(roll, &sighting);
        if (output_is_full(&session->output) || !slice_lasts(slice)) {
            return PENDING_MORE;
        }
    }
    session_answer(session, &roll->call.request, OUTCOME_OK);
    return PENDING_DONE;
}

static void destroy(struct pending *pending)
{
    output_clear(&roll_of(pending)->sightings);
    pending_call_free(pending);
}

static struct verdict call_roll(const struct call *call)
{
    static const struct pending_type type = {
        .reply = reply, .visit = visit, .came_home = pending_call_has_gathered, .destroy = destroy};
    struct roll_call *roll = pending_call_start(call, &type, sizeof *roll);
    if (!roll) {
        return NO_MEMORY;
    }
    roll->acceptor = call->admin->acceptor;
    roll->sightings.limit = SIZE_MAX;
    return ANSWERED;
}

const struct subject conns_subject = {
    .reports = (const struct call_row[]){{"conns", call_roll}, {nullptr, nullptr}},
};
