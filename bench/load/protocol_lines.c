/* The text and meta dialects, which share their framing. */
#include "bench/load/content.h"
#include "bench/load/protocol.h"

#include <ctype.h>
#include <stdckdint.h>

enum {
    LONGEST_LINE = 1024,
};

const char *const operation_names[OPERATION_COUNT] = {
    [OP_GET] = "get",       [OP_GETS] = "gets", [OP_SET] = "set",       [OP_ADD] = "add",
    [OP_APPEND] = "append", [OP_INCR] = "incr", [OP_DELETE] = "delete", [OP_TOUCH] = "touch",
};

static const struct {
    const char *name, *flags;
} meta_commands[OPERATION_COUNT] = {
    [OP_GET] = {"mg", " v f"}, [OP_GETS] = {"mg", " v f c"}, [OP_SET] = {"ms", ""},
    [OP_ADD] = {"ms", " ME"},  [OP_APPEND] = {"ms", " MA"},  [OP_INCR] = {"ma", ""},
    [OP_DELETE] = {"md", ""},  [OP_TOUCH] = {"mg", ""},
};

struct status {
    const char *word;
    enum answer_kind kind;
};

static const struct status text_statuses[] = {
    {"END", ANSWER_END},
    {"STORED", ANSWER_DONE},
    {"DELETED", ANSWER_DONE},
    {"TOUCHED", ANSWER_DONE},
    {"NOT_FOUND", ANSWER_MISS},
    {"NOT_STORED", ANSWER_MISS},
    {},
};

static const struct status meta_statuses[] = {
    {"HD", ANSWER_DONE}, {"EN", ANSWER_MISS}, {"NF", ANSWER_MISS}, {"NS", ANSWER_MISS}, {},
};

static const struct status errors[] = {
    {"SERVER_ERROR", ANSWER_FAILED},
    {"CLIENT_ERROR", ANSWER_REJECTED},
    {"ERROR", ANSWER_REJECTED},
    {},
};

static void put_key(struct buffer *out, const struct command *command)
{
    char *place = buffer_extend(out, 1 + command->key_size);
    *place = ' ';
    content_write_key(command, place + 1);
}

static void put_field(struct buffer *out, const char *lead, uint32_t number)
{
    buffer_put_text(out, lead);
    buffer_put_number(out, number);
}

static void end_request(struct buffer *out, const struct command *command)
{
    buffer_put_text(out, "\r\n");
    if (command_stores(command)) {
        content_write_value(command, buffer_extend(out, content_value_size(command)));
        buffer_put_text(out, "\r\n");
    }
}

static void encode_text(struct buffer *out, const struct command *command)
{
    if (command->first) {
        buffer_put_text(out, operation_names[command->operation]);
    }
    put_key(out, command);
    if (command_stores(command)) {
        put_field(out, " ", command->version);
        put_field(out, " ", command->ttl);
        put_field(out, " ", content_value_size(command));
    } else if (command->operation == OP_TOUCH) {
        put_field(out, " ", command->ttl);
    } else if (command->operation == OP_INCR) {
        buffer_put_text(out, " 1");
    }
    if (command->last) {
        end_request(out, command);
    }
}

static void encode_meta(struct buffer *out, const struct command *command)
{
    buffer_put_text(out, meta_commands[command->operation].name);
    put_key(out, command);
    if (command_stores(command)) {
        put_field(out, " ", content_value_size(command));
    }
    if (command_stores(command) || command->operation == OP_TOUCH) {
        put_field(out, " T", command->ttl);
    }
    if (command_stores(command) && command->version > 0) {
        put_field(out, " F", command->version);
    }
    buffer_put_text(out, meta_commands[command->operation].flags);
    end_request(out, command);
}

/* The words of a line that are still unread; `end` is at its CR. */
struct line {
    const char *next, *end;
};

static ssize_t find_line(const char *bytes, size_t length, struct line *line)
{
    const char *newline = memchr(bytes, '\n', length < LONGEST_LINE ? length : LONGEST_LINE);
    if (!newline) {
        return length < LONGEST_LINE ? PARSE_INCOMPLETE : PARSE_MALFORMED;
    }
    if (newline == bytes || newline[-1] != '\r') {
        return PARSE_MALFORMED;
    }
    *line = (struct line){bytes, newline - 1};
    return newline + 1 - bytes;
}

/* Moves past a word that ends at `after`, if it is a whole word. */
static bool end_word(struct line *line, const char *after)
{
    if (after == line->next || (after < line->end && *after != ' ')) {
        return false;
    }
    line->next = after + (after < line->end);
    return true;
}

static bool take_word(struct line *line, const char *word)
{
    size_t length = strlen(word);
    return length <= (size_t)(line->end - line->next) && memcmp(line->next, word, length) == 0 &&
           end_word(line, line->next + length);
}

static bool take_number(struct line *line, uint64_t *number)
{
    const char *digit = line->next;
    for (*number = 0; isdigit((unsigned char)*digit); digit++) {
        if (ckd_mul(number, *number, 10) || ckd_add(number, *number, *digit - '0')) {
            return false;
        }
    }
    return end_word(line, digit);
}

static bool take_status(struct line *line, const struct status *status, struct answer *answer)
{
    *answer = (struct answer){.value = line->next, .value_length = line->end - line->next};
    for (; status->word; status++) {
        if (take_word(line, status->word)) {
            answer->kind = status->kind;
            return true;
        }
    }
    return false;
}

/* Takes the size from the line, and the data block from the `length` bytes of the answer. */
static ssize_t take_value(struct line *line, const char *bytes, size_t length,
                          struct answer *answer)
{
    uint64_t size;
    if (!take_number(line, &size) || size > VALUE_SIZE_MAX) {
        return PARSE_MALFORMED;
    }
    answer->kind = ANSWER_VALUE;
    answer->value = line->end + 2;
    answer->value_length = size;
    size_t total = answer->value - bytes + size + 2;
    if (length < total) {
        return PARSE_INCOMPLETE;
    }
    return memcmp(answer->value + size, "\r\n", 2) == 0 ? (ssize_t)total : PARSE_MALFORMED;
}

static ssize_t parse_text(const char *bytes, size_t length, struct answer *answer)
{
    struct line line;
    uint64_t number;
    ssize_t line_length = find_line(bytes, length, &line);
    if (line_length <= 0) {
        return line_length;
    }
    if (take_word(&line, "VALUE")) {
        const char *space = memchr(line.next, ' ', line.end - line.next);
        answer->key = line.next;
        if (!space || !end_word(&line, space) || !take_number(&line, &number)) {
            return PARSE_MALFORMED;
        }
        answer->key_length = space - answer->key;
        answer->flags = number;
        return take_value(&line, bytes, length, answer);
    }
    if (take_status(&line, text_statuses, answer) || take_status(&line, errors, answer)) {
        return line_length;
    }
    answer->kind = ANSWER_DONE;
    return take_number(&line, &number) ? line_length : PARSE_MALFORMED;
}

static ssize_t parse_meta(const char *bytes, size_t length, struct answer *answer)
{
    struct line line;
    ssize_t line_length = find_line(bytes, length, &line);
    if (line_length <= 0) {
        return line_length;
    }
    if (take_word(&line, "VA")) {
        answer->key = nullptr;
        ssize_t total = take_value(&line, bytes, length, answer);
        uint64_t flags = 0;
        if (total > 0 && *line.next++ == 'f' && !take_number(&line, &flags)) {
            return PARSE_MALFORMED;
        }
        answer->flags = flags;
        return total;
    }
    bool known = take_status(&line, meta_statuses, answer) || take_status(&line, errors, answer);
    return known ? line_length : PARSE_MALFORMED;
}

const struct protocol text_protocol = {encode_text, parse_text};
const struct protocol meta_protocol = {encode_meta, parse_meta};
