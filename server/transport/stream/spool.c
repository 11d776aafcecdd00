#include "server/transport/stream/spool.h"

#include <string.h>

#include "server/base/fault.h"
#include "server/memory/plan.h"

enum {
    STEP = 128 * 1024,
    LIMIT_MIN = 1 << 20,
};

struct spool *spool_create(struct session *session)
{
    struct spool *spool = fallible_malloc(sizeof *spool);
    if (spool) {
        *spool = (struct spool){.session = session, .bytes.limit = SIZE_MAX};
        ticket_init(&spool->ticket, session->worker->quota, &session->worker->loop,
                    session->driver);
    }
    return spool;
}

void spool_destroy(struct spool *spool)
{
    if (spool) {
        ticket_release(&spool->ticket);
        output_clear(&spool->bytes);
        free(spool);
    }
}

void spool_make_room(struct spool *spool)
{
    struct ticket *ticket = &spool->ticket;
    size_t len = spool->bytes.len;
    if (spool->has_whole_line || spool->refused || len < spool->allowed) {
        return;
    }
    if (ticket_state(ticket) == TICKET_IDLE && ticket_resize_part(ticket, len + STEP)) {
        spool->allowed = len + STEP;
        return;
    }
    /* The line's length is unknown, so it must be sure of the most that a line may take. */
    if (ticket_state(ticket) == TICKET_IDLE) {
        size_t limit = plan_quarter(cache_room(spool->session->worker->context.cache).limit);
        ticket_ask(ticket, SHARE_LINES, MAX(limit, LIMIT_MIN), PACE_UNKNOWN);
    }
    if (ticket_state(ticket) == TICKET_GRANTED && spool->allowed < ticket->whole) {
        spool->allowed = ticket->whole;
        ticket_shrink(ticket, ticket->whole);
    }
}

static bool has_room(const struct spool *spool)
{
    return spool->bytes.len < spool->allowed && budget_covers(&spool->session->worker->budget, 0);
}

bool spool_wants_input(const struct spool *spool)
{
    return !spool->has_whole_line && (spool->refused || has_room(spool));
}

bool spool_is_full(const struct spool *spool)
{
    return !spool->has_whole_line && !spool_wants_input(spool) &&
           ticket_state(&spool->ticket) != TICKET_WAITING;
}

/* Once the line is whole, what it no longer needs goes to the next. */
static void give_back(struct spool *spool)
{
    enum ticket_state state = ticket_state(&spool->ticket);
    if (state == TICKET_GRANTED) {
        ticket_shrink(&spool->ticket, spool->bytes.len);
    } else if (state == TICKET_IDLE) {
        ticket_resize_part(&spool->ticket, MIN(spool->bytes.len, spool->ticket.part));
    } else {
        ticket_release(&spool->ticket);
        ticket_resize_part(&spool->ticket, spool->bytes.len);
    }
}

bool spool_append(struct spool *spool, struct span input)
{
    const char *newline = spool->has_whole_line ? nullptr : memchr(input.bytes, '\n', input.len);
    if (spool->refused && !spool->has_whole_line) {
        if (!newline) {
            return true;
        }
        input = (struct span){newline, input.bytes + input.len - newline};
    }
    output_fill(&spool->bytes, input);
    if (newline) {
        spool->has_whole_line = true;
        give_back(spool);
    }
    return !spool->bytes.failed;
}

bool spool_refill(struct spool *spool, struct backlog *backlog)
{
    struct blob *none;
    struct span front = output_front(&spool->bytes, &none);
    if (!backlog_append(backlog, front)) {
        return false;
    }
    output_consume(&spool->bytes, front.len);
    if (spool->has_whole_line) {
        give_back(spool);
    }
    if (ticket_state(&spool->ticket) == TICKET_GRANTED) {
        ticket_note_progress(&spool->ticket);
    }
    return true;
}

void spool_refuse(struct spool *spool, struct backlog *backlog)
{
    spool->refused = true;
    ticket_release(&spool->ticket);
    output_clear(&spool->bytes);
    backlog_keep_last(backlog, 0);
    parser_refuse_line(&spool->session->parser, OUTCOME_LINE_TOO_LONG);
}
