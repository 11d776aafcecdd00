#include "bench/load/conversation.h"

#include "bench/load/content.h"
#include "bench/load/versions.h"

#include <ctype.h>
#include <err.h>
#include <stdlib.h>

enum {
    QUOTED_BYTES = 80,
};

struct conversation conversation_make(const struct options *options, struct tally *tally,
                                      unsigned capacity)
{
    return (struct conversation){
        .options = options,
        .tally = tally,
        .commands = allocate(capacity, sizeof(struct command)),
        .capacity = capacity,
    };
}

void conversation_free(struct conversation *conversation)
{
    buffer_free(&conversation->output);
    free(conversation->commands);
}

static struct command *command_at(const struct conversation *conversation, unsigned position)
{
    unsigned index = conversation->oldest + position;
    return &conversation
                ->commands[index < conversation->capacity ? index : index - conversation->capacity];
}

void conversation_ask(struct conversation *conversation, const struct command *command)
{
    struct command *asked = command_at(conversation, conversation->count++);
    *asked = *command;
    if (conversation->options->versions) {
        versions_begin(conversation->options->versions, asked);
    }
    conversation->requests += command->last;
    conversation->options->protocol->encode(&conversation->output, asked);
}

/* Quotes the first line of what the server said, without letting it control the terminal. */
static const char *quote(char quoted[QUOTED_BYTES + 1], const char *bytes, size_t length)
{
    size_t i = 0;
    for (; i < length && i < QUOTED_BYTES && bytes[i] != '\r'; i++) {
        quoted[i] = isprint((unsigned char)bytes[i]) ? bytes[i] : '.';
    }
    quoted[i] = '\0';
    return quoted;
}

[[noreturn]] static void give_up(const char *problem, const char *bytes, size_t length)
{
    char quoted[QUOTED_BYTES + 1];
    errx(EXIT_FAILURE, "%s: \"%s\"", problem, quote(quoted, bytes, length));
}

static struct command take_oldest(struct conversation *conversation)
{
    struct command command = *command_at(conversation, 0);
    conversation->oldest = command_at(conversation, 1) - conversation->commands;
    conversation->count--;
    conversation->tally->counts[COUNT_KEYS]++;
    return command;
}

static void finish_request(struct conversation *conversation, uint64_t started, uint64_t now)
{
    conversation->requests--;
    conversation->tally->counts[COUNT_REQUESTS]++;
    histogram_record(&conversation->tally->latency, now - started);
}

/* Sends a follow-up as a request of its own, in the place that its cause has left free. */
static void follow_up(struct conversation *conversation, struct command command,
                      enum operation operation, uint64_t now)
{
    command.operation = operation;
    command.started = now;
    command.first = command.last = true;
    command.overtook = false;
    conversation_ask(conversation, &command);
}

static void fill(struct conversation *conversation, const struct command *missed, uint64_t now)
{
    for (unsigned i = 0; i < conversation->count; i++) {
        struct command *later = command_at(conversation, i);
        if (later->key == missed->key && later->counter == missed->counter &&
            (later->operation == OP_SET || later->operation == OP_DELETE)) {
            return; /* It was meant to follow the fill, which must not undo it. */
        }
    }
    for (unsigned i = 0; i < conversation->count; i++) {
        struct command *later = command_at(conversation, i);
        later->overtook |= later->key == missed->key && command_reads(later) && !missed->counter;
    }
    follow_up(conversation, *missed, OP_SET, now);
}

static void judge_miss(struct conversation *conversation, const struct command *command,
                       uint64_t now)
{
    uint64_t *counts = conversation->tally->counts;
    if (command->overtook) {
        /* Without pipelining it would have come after the fill, so ask again. */
        follow_up(conversation, *command, command->operation, now);
        return;
    }
    counts[command_reads(command) ? COUNT_MISSES : COUNT_NOT_APPLIED]++;
    counts[COUNT_FIRST_TIME_MISSES] += command_reads(command) && command->first_time;
    if (conversation->options->look_aside &&
        (command_reads(command) || command->operation == OP_INCR)) {
        fill(conversation, command, now);
    }
}

static void judge_hit(struct conversation *conversation, const struct command *command,
                      const struct answer *answer)
{
    uint64_t *counts = conversation->tally->counts;
    counts[COUNT_HITS]++;
    if (conversation->options->no_verify) {
        return;
    }
    struct command written = *command;
    written.version = answer->flags;
    bool is_whole = content_is_value(&written, answer->value, answer->value_length);
    if (is_whole && written.version >= command->version) {
        return;
    }
    if (counts[is_whole ? COUNT_STALE_VALUES : COUNT_WRONG_VALUES]++ == 0) {
        char key[KEY_SIZE_MAX];
        content_write_key(command, key);
        warnx("%s value of %zu bytes for the key %.*s, unless a run with other options stored it",
              is_whole ? "stale" : "wrong", answer->value_length, command->key_size, key);
    }
}

static void judge_failure(struct conversation *conversation, const struct answer *answer)
{
    if (conversation->tally->counts[COUNT_SERVER_ERRORS]++ == 0) {
        char quoted[QUOTED_BYTES + 1];
        warnx("the server reports: %s", quote(quoted, answer->value, answer->value_length));
    }
}

/* A text get names its hits, skips its misses, and closes with END or an error. */
static bool hear_text_get(struct conversation *conversation, const struct answer *answer,
                          uint64_t now)
{
    bool closes = answer->kind == ANSWER_END || answer->kind == ANSWER_FAILED;
    if (!closes && answer->kind != ANSWER_VALUE) {
        return false;
    }
    while (!conversation->awaits_end) {
        struct command command = take_oldest(conversation);
        conversation->awaits_end = command.last;
        conversation->get_started = command.started;
        if (!closes && content_is_key(&command, answer->key, answer->key_length)) {
            judge_hit(conversation, &command, answer);
            return true;
        }
        if (answer->kind != ANSWER_FAILED) {
            judge_miss(conversation, &command, now);
        }
    }
    if (answer->kind == ANSWER_FAILED) {
        judge_failure(conversation, answer);
    }
    conversation->awaits_end = false;
    finish_request(conversation, conversation->get_started, now);
    return closes;
}

/* Returns false if the answer cannot belong to the oldest command. */
static bool hear_answer(struct conversation *conversation, const struct answer *answer,
                        uint64_t now)
{
    if (conversation->requests == 0) {
        return false;
    }
    if (conversation->options->protocol == &text_protocol &&
        (conversation->awaits_end || command_reads(command_at(conversation, 0)))) {
        return hear_text_get(conversation, answer, now);
    }
    struct command command = take_oldest(conversation);
    if (command.last) {
        finish_request(conversation, command.started, now);
    }
    if (conversation->options->versions) {
        bool was_absent = answer->kind == ANSWER_MISS && command.operation == OP_DELETE;
        versions_end(conversation->options->versions, &command,
                     answer->kind == ANSWER_DONE || was_absent);
    }
    if (answer->kind == ANSWER_MISS) {
        judge_miss(conversation, &command, now);
    } else if (answer->kind == ANSWER_FAILED) {
        judge_failure(conversation, answer);
    } else if (answer->kind == ANSWER_VALUE && command_reads(&command)) {
        judge_hit(conversation, &command, answer);
    } else {
        return answer->kind == ANSWER_DONE && !command_reads(&command);
    }
    return true;
}

size_t conversation_hear(struct conversation *conversation, const char *bytes, size_t length,
                         uint64_t now)
{
    size_t heard = 0;
    while (heard < length) {
        struct answer answer;
        const char *next = bytes + heard;
        ssize_t used = conversation->options->protocol->parse(next, length - heard, &answer);
        if (used == PARSE_INCOMPLETE) {
            break;
        }
        if (used == PARSE_MALFORMED) {
            give_up("the server's reply is not in the chosen --protocol", next, length - heard);
        }
        if (answer.kind == ANSWER_REJECTED) {
            give_up("the server rejected a request", answer.value, answer.value_length);
        }
        if (!hear_answer(conversation, &answer, now)) {
            give_up("the server's reply does not fit the request", next, used);
        }
        heard += used;
    }
    return heard;
}

void conversation_abandon(struct conversation *conversation)
{
    conversation->tally->counts[COUNT_LOST] += conversation->requests;
    conversation->requests = conversation->count = 0;
    conversation->awaits_end = false;
    buffer_consume(&conversation->output, buffer_length(&conversation->output));
}
