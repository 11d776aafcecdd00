#include "server/admin/admin.h"

#include <stdlib.h>

#include "server/admin/pending_call.h"

struct registration {
    const struct subject *subject;
    struct admin *admin;
    struct observer observer;
    struct registration *next;
    alignas(CACHE_LINE) char state[];
};

void *admin_register(struct admin *admin, const struct subject *subject)
{
    size_t size = roundup(sizeof(struct registration) + subject->state_size +
                              admin->commons.config->threads * subject->size_per_worker,
                          CACHE_LINE);
    struct registration *registration = allocate_lines(size);
    if (!registration) {
        return nullptr;
    }
    *registration = (struct registration){subject, admin, subject->observer, admin->registrations};
    registration->observer.owner = registration->state;
    admin->registrations = registration;
    hooks_add_observer(admin->commons.hooks, &registration->observer);
    if (subject->start) {
        subject->start(registration->state, admin);
    }
    return registration->state;
}

struct admin *admin_of(const void *state)
{
    return container_of(state, struct registration, state)->admin;
}

void admin_set_interests(void *state, unsigned interests)
{
    struct registration *registration = container_of(state, struct registration, state);
    hooks_set_interests(registration->admin->commons.hooks, &registration->observer, interests);
}

/* If `words` start with all of `name`, takes those off. An empty name matches only no words. */
static bool take_name(struct span *words, const char *name)
{
    struct span wanted = span_of(name);
    struct span rest = *words;
    do {
        struct span expected = words_next(&wanted);
        struct span word = words_next(&rest);
        if (word.len != expected.len || memcmp(word.bytes, expected.bytes, word.len) != 0) {
            return false;
        }
    } while (wanted.len > 0);
    *words = rest;
    return true;
}

static struct verdict call_with(const struct call_row *row, struct call *call, struct span words)
{
    for (unsigned i = 0; i < CALL_ARGUMENTS_MAX; i++) {
        call->arguments[i] = words_next(&words);
        call->count += call->arguments[i].len > 0;
    }
    return words_next(&words).len > 0 ? BAD_FORMAT : row->serve(call);
}

/* Serves the request with the first row that its words start with. */
static struct verdict dispatch(struct admin *admin, struct session *session,
                               const struct request *request)
{
    struct span words = request->words.len > 0 ? request->words : span_of("");
    struct call call = {session, request, admin->commons.config, admin, .count = 0};
    for (struct registration *each = admin->registrations; each; each = each->next) {
        const struct call_row *row =
            request->command == COMMAND_STATS ? each->subject->reports : each->subject->commands;
        for (; row && row->name; row++) {
            if (take_name(&words, row->name)) {
                call.state = each->state;
                return call_with(row, &call, words);
            }
        }
    }
    return refused("ERROR");
}

static void serve(void *admin, struct session *session, const struct request *request)
{
    struct verdict verdict = dispatch(admin, session, request);
    if (verdict.line && request->dialect == DIALECT_BINARY) {
        session_answer(session, request, verdict.outcome);
    } else if (verdict.line && !(request->modifiers & REQUEST_QUIET)) {
        answer_line(session, verdict.line);
    }
}

bool admin_init(struct admin *admin)
{
    struct handler *handlers = admin->commons.hooks->commands;
    handlers[COMMAND_STATS] = handlers[COMMAND_OPERATOR] = (struct handler){serve, admin};
    admin->turnstiles = turnstiles_create(&admin->commons);
    return admin->turnstiles != nullptr;
}

void admin_destroy(struct admin *admin)
{
    for (struct registration *each; (each = admin->registrations);) {
        admin->registrations = each->next;
        for (unsigned i = 0; each->subject->stop && i < admin->commons.config->threads; i++) {
            each->subject->stop(each->state, i);
        }
        free(each);
    }
    free(admin->turnstiles);
}
