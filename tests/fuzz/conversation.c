#include "tests/fuzz/conversation.h"

#include <limits.h>
#include <stdio.h>

#include "core/stats.h"
#include "server/app/server.h"
#include "server/session/pending.h"
#include "tests/fuzz/fuzz.h"

enum {
    IDLE_TURNS_MAX = 100 * 1000
};

struct conversation {
    struct server server;
    struct session session;
    struct job driver;
    struct delivery delivery;
    struct span unserved;
    size_t arrived; /* how much of `unserved` the session may see */
    FILE *replies;
};

/* Every server stands still at the same moment, so that times left can be compared. */
static void stop_clock(struct server *server)
{
    static struct clock first;
    if (first.started == 0) {
        clock_init(&first);
        clock_pause(&first, true);
        clock_skip(&first, 24 * 60 * 60); /* ahead of the start of any later server */
    }
    server->clock = first;
}

static void deliver_piece(struct conversation *conversation)
{
    struct delivery *delivery = &conversation->delivery;
    size_t left = conversation->unserved.len - conversation->arrived;
    /* Pieces grow with what is waiting, or a long line would take quadratic time here. */
    size_t longest = delivery->piece_max + conversation->arrived / 16;
    longest += conversation->session.upload ? left / 8 : 0;
    size_t piece = delivery->piece_max ? 1 + rand_r(&delivery->seed) % longest : left;
    conversation->arrived += MIN(piece, left);
}

/* The session sees a copy of just the right size, so that ASan catches a stray or late read. */
static enum session_state serve(struct conversation *conversation)
{
    size_t len = conversation->arrived;
    char *copy = memcpy(malloc(MAX(len, 1)), conversation->unserved.bytes, len);
    struct span input = {copy, len};
    unsigned requests = conversation->server.config->requests_per_event;
    worker_enter(conversation->session.worker);
    enum session_state state =
        session_serve(&conversation->session, &input, requests > 0 ? requests : UINT_MAX);
    cache_leave(conversation->session.worker->context.thread);
    free(copy);

    require(input.len <= len, "the session used more input than it was given");
    conversation->unserved.bytes += len - input.len;
    conversation->unserved.len -= len - input.len;
    conversation->arrived = input.len;
    return state;
}

static void read_replies(struct conversation *conversation)
{
    struct output *output = &conversation->session.output;
    while (output->len > 0) {
        struct blob *blob;
        struct span piece = output_front(output, &blob);
        size_t len = conversation->delivery.piece_max ? piece.len - piece.len / 3 : piece.len;
        fwrite(piece.bytes, 1, len, conversation->replies);
        output_consume(output, len);
    }
}

static bool play(struct conversation *conversation)
{
    const struct session *session = &conversation->session;
    size_t least_unserved = SIZE_MAX;
    for (unsigned idle_turns = 0;; idle_turns++) {
        enum session_state state = serve(conversation);
        read_replies(conversation);
        if (state == SESSION_ENDED || (session->pending && session->pending->type->endless)) {
            return state == SESSION_ENDED;
        }
        if (state == SESSION_NEEDS_INPUT) {
            require(conversation->arrived <= PARSER_HOLD_MAX, "the parser holds too much input");
            if (conversation->arrived == conversation->unserved.len) {
                return false;
            }
            deliver_piece(conversation);
        } else if (state != SESSION_OUTPUT_FULL) {
            server_finish_requests(&conversation->server);
        }
        if (conversation->unserved.len < least_unserved) {
            least_unserved = conversation->unserved.len;
            idle_turns = 0;
        }
        require(idle_turns < IDLE_TURNS_MAX, "the session makes no progress");
    }
}

static void hang_up(struct conversation *conversation)
{
    struct server *server = &conversation->server;
    session_destroy(&conversation->session);
    job_cancel(&conversation->driver);
    server_finish_requests(server);

    struct cache_stats stats;
    cache_stats(server->cache, &stats);
    require(stats.memory.uploads == 0, "a blob outlived its session");
    require(stats.memory.used <= server->config->memory_limit ||
                stats.memory.used <= stats.memory.limit,
            "the cache is over its limit");
}

/* play() serves in every turn, whether or not the session was woken. */
static void ignore_waking([[maybe_unused]] struct job *driver)
{
}

struct replies converse(const struct config *config, struct login_realm *realm, struct span input,
                        struct delivery delivery)
{
    struct replies replies = {};
    struct conversation conversation = {
        .server = {.config = config, .realm = realm},
        .delivery = delivery,
        .unserved = input,
        .replies = open_memstream(&replies.bytes, &replies.len),
    };
    struct server *server = &conversation.server;
    require(server_create(server), "the server cannot start");
    stop_clock(server);
    server->admin.backend = &epoll_backend;
    job_init(&conversation.driver, ignore_waking);
    session_init(&conversation.session, server->workers, &conversation.driver, -1,
                 config->protocol);
    conversation.session.output.limit = delivery.output_limit;
    conversation.session.hold_max = MIN(delivery.output_limit, PARSER_HOLD_MAX);

    replies.ended = play(&conversation);
    hang_up(&conversation);
    server_destroy(server);
    fclose(conversation.replies);
    return replies;
}
