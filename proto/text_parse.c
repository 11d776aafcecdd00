/* Command lines: the classic commands, and the way in to the meta ones. */
#include "proto/dialects.h"
#include "proto/words.h"

/* memcached calls anything shorter malformed, whatever it says. */
enum {
    SHORTEST_LINE = 4
};

struct text_command {
    char name[16];
    /* Reads the words after the name. nullptr for the get family, which text_parse_keys() reads. */
    void (*parse)(struct span words, struct request *request);
    uint8_t command;
    uint8_t detail; /* the store mode, or the outcome of a plain reply */
    uint32_t modifiers;
};

static void note_noreply(struct span words, struct request *request)
{
    if (word_is(words_last(words), "noreply")) {
        request->modifiers |= REQUEST_QUIET;
    }
}

static bool take_key(struct span key, struct request *request)
{
    if (key.len == 0 || key.len > PROTO_KEY_MAX) {
        request_answer(request, OUTCOME_BAD_FORMAT);
        return false;
    }
    request->key = key.bytes;
    request->key_len = (uint8_t)key.len;
    return true;
}

bool text_expect_value(struct span word, struct request *request)
{
    int64_t len;
    if (word.len == 0 || !word_to_i32(word, &len) || len < 0 || len > INT32_MAX - 2) {
        return false;
    }
    request->value_len = (uint32_t)len;
    request->modifiers |= REQUEST_VALUE_PENDING;
    return true;
}

/* Storage commands, and no others, let a plus sign stand before flags and exptime. */
static struct span without_plus(struct span word)
{
    bool plus = word.len > 1 && word.bytes[0] == '+';
    return (struct span){word.bytes + plus, word.len - plus};
}

/* <key> <flags> <exptime> <bytes> [<cas>] [noreply] */
static void parse_store(struct span words, struct request *request)
{
    struct span key = words_next(&words);
    struct span flags = without_plus(words_next_short(&words));
    struct span exptime = without_plus(words_next_short(&words));
    if (!text_expect_value(words_next_short(&words), request)) {
        request_answer(request, OUTCOME_BAD_FORMAT);
        return;
    }
    note_noreply(words, request);
    request->new_cas = 0;

    bool valid = take_key(key, request) && word_to_u32(flags, &request->client_flags) &&
                 word_to_exptime(exptime, &request->exptime) && !word_is(exptime, "-");
    if (valid && request->mode == STORE_CAS) {
        struct span cas = words_next(&words);
        valid = cas.len > 0 && word_to_u64(cas, &request->cas);
    }
    if (!valid) {
        request_answer(request, OUTCOME_BAD_FORMAT);
    }
}

/* <key> [<ignored delay>] [noreply] */
static void parse_delete(struct span words, struct request *request)
{
    note_noreply(words, request);
    take_key(words_next(&words), request);
    words_next(&words);
    words_next(&words);
    if (words_next(&words).len > 0) {
        request_answer(request, OUTCOME_BAD_FORMAT);
    }
}

/* <key> <argument> [noreply]; false if the request is already refused. */
static bool parse_key_and(struct span *argument, struct span words, struct request *request)
{
    struct span rest = words;
    struct span key = words_next(&rest);
    *argument = words_next(&rest);
    if (argument->len == 0) {
        request_answer(request, OUTCOME_BAD_FORMAT);
        return false;
    }
    note_noreply(words, request);
    return take_key(key, request);
}

static void parse_arithmetic(struct span words, struct request *request)
{
    struct span delta;
    if (parse_key_and(&delta, words, request) && !word_to_u64(delta, &request->delta)) {
        request_answer(request, OUTCOME_BAD_DELTA);
    }
    request->new_cas = 0;
    if (!(request->modifiers & REQUEST_QUIET)) {
        request->modifiers |= REQUEST_WANT_VALUE;
    }
}

static void parse_touch(struct span words, struct request *request)
{
    struct span exptime;
    if (parse_key_and(&exptime, words, request) && !word_to_exptime(exptime, &request->exptime)) {
        request_answer(request, OUTCOME_BAD_EXPTIME);
    }
}

/* [<delay>] [noreply] */
static void parse_flush(struct span words, struct request *request)
{
    note_noreply(words, request);
    struct span delay = words_next(&words);
    request->exptime = 0;
    bool only_noreply = word_is(delay, "noreply") && words_next(&words).len == 0;
    if (!only_noreply && !word_to_exptime(delay, &request->exptime)) {
        request_answer(request, OUTCOME_BAD_EXPTIME);
    }
}

static void keep_words(struct span words, struct request *request)
{
    request->words = words;
}

static void parse_meta_noop([[maybe_unused]] struct span words, struct request *request)
{
    request->dialect = DIALECT_META;
}

enum {
    GET = REQUEST_WANT_VALUE,
    GETS = GET | REQUEST_WANT_CAS,
};

/* The most frequent come first. */
static const struct text_command text_commands[] = {
    {"get", nullptr, COMMAND_GET, 0, GET},
    {"set", parse_store, COMMAND_STORE, STORE_SET, REQUEST_DROP_IF_REFUSED},
    {"mg", meta_parse, COMMAND_GET, 0, REQUEST_CLAIM_STALE},
    {"gets", nullptr, COMMAND_GET, 0, GETS},
    {"ms", meta_parse, COMMAND_STORE, STORE_SET, REQUEST_DROP_IF_REFUSED},
    {"delete", parse_delete, COMMAND_DELETE, 0, 0},
    {"incr", parse_arithmetic, COMMAND_ARITHMETIC, 0, 0},
    {"add", parse_store, COMMAND_STORE, STORE_ADD, 0},
    {"cas", parse_store, COMMAND_STORE, STORE_CAS, REQUEST_COMPARE},
    {"mn", parse_meta_noop, COMMAND_REPLY, OUTCOME_NOOP, 0},
    {"md", meta_parse, COMMAND_DELETE, 0, 0},
    {"ma", meta_parse, COMMAND_ARITHMETIC, 0, 0},
    {"touch", parse_touch, COMMAND_GET, 0, REQUEST_TOUCH},
    {"gat", nullptr, COMMAND_GET, 0, GET | REQUEST_TOUCH},
    {"gats", nullptr, COMMAND_GET, 0, GETS | REQUEST_TOUCH},
    {"append", parse_store, COMMAND_STORE, STORE_APPEND, 0},
    {"prepend", parse_store, COMMAND_STORE, STORE_PREPEND, 0},
    {"replace", parse_store, COMMAND_STORE, STORE_REPLACE, 0},
    {"decr", parse_arithmetic, COMMAND_ARITHMETIC, 0, REQUEST_DECREMENT},
    {"me", meta_parse, COMMAND_INSPECT, 0, 0},
    {"version", keep_words, COMMAND_REPLY, OUTCOME_VERSION, 0},
    {"stats", keep_words, COMMAND_STATS, 0, 0},
    {"flush_all", parse_flush, COMMAND_FLUSH, 0, 0},
    {"quit", keep_words, COMMAND_QUIT, OUTCOME_SILENCE, 0},
};

/* The first `len` bytes of `input`, or eight if it is more, as they would lie in a row's name. */
static uint64_t name_start(struct span input, size_t len)
{
    uint64_t start = 0;
    if (input.len >= sizeof start) {
        memcpy(&start, input.bytes, sizeof start);
    } else {
        memcpy(&start, input.bytes, input.len);
    }
    return len < sizeof start ? start & htole64((UINT64_C(1) << 8 * len) - 1) : start;
}

/* The command that `input` starts with, if its name and the byte after it have arrived. */
static const struct text_command *find_command(struct span input, size_t *name_len)
{
    const char *end = input.bytes + input.len;
    const char *stop = find_separator(input.bytes, end);
    size_t len = stop - input.bytes;
    if (stop == end || len < 2 || len >= sizeof text_commands->name) {
        return nullptr;
    }
    len -= *stop == '\n' && stop[-1] == '\r';
    *name_len = len;

    uint64_t start = name_start(input, len);
    for (size_t i = 0; i < sizeof text_commands / sizeof *text_commands; i++) {
        const char *name = text_commands[i].name;
        if (memcmp(name, &start, sizeof start) == 0) {
            bool same = name[len - 1] != '\0' && name[len] == '\0' &&
                        (len <= sizeof start || memcmp(name, input.bytes, len) == 0);
            return same ? &text_commands[i] : nullptr;
        }
    }
    return nullptr;
}

/* The text from `start` to a newline, without the CR before it. */
static struct span line_until(const char *start, const char *newline)
{
    return (struct span){start, newline - start - (newline > start && newline[-1] == '\r')};
}

/* Drops a refused get line, up to its end or that of the input, and answers at its end. */
static size_t skip_line(struct parser *parser, struct span input, struct request *request)
{
    const char *newline = memchr(input.bytes, '\n', input.len);
    enum outcome refusal = parser->line_refusal ? parser->line_refusal : OUTCOME_BAD_FORMAT;
    parser->line_refusal = newline ? OUTCOME_OK : refusal;
    if (!newline) {
        request_answer(request, OUTCOME_SILENCE);
        return input.len;
    }
    parser->get_modifiers = 0;
    request_answer(request, refusal);
    return newline + 1 - input.bytes;
}

size_t text_parse_keys(struct parser *parser, struct span input, struct request *request)
{
    const char *end = input.bytes + input.len;
    const char *start = skip_spaces(input.bytes, end);
    const char *stop = find_separator(start, end);
    bool last = stop < end && *stop == '\n';
    struct span key = last ? line_until(start, stop) : (struct span){start, stop - start};

    /* An unfinished key may yet turn out to end in a CR. */
    if (parser->line_refusal || key.len > (size_t)PROTO_KEY_MAX + (stop == end)) {
        return skip_line(parser, input, request);
    }
    if (stop == end) {
        request_answer(request, OUTCOME_SILENCE);
        return start - input.bytes;
    }

    request->command = COMMAND_GET;
    request->modifiers = parser->get_modifiers;
    request->exptime = parser->get_exptime;
    request->key = key.bytes;
    request->key_len = (uint8_t)key.len;
    if (last) {
        request->modifiers |= REQUEST_LAST_KEY;
        parser->get_modifiers = 0;
        if (key.len == 0) {
            request_answer(request, OUTCOME_SILENCE);
        }
    }
    return stop + 1 - input.bytes;
}

/* Looks at one window in each stretch of the longest key's length, not at every key. */
static bool has_long_key(struct span keys)
{
    while (keys.len > PROTO_KEY_MAX) {
        const char *space = memrchr(keys.bytes, ' ', PROTO_KEY_MAX + 1);
        if (!space) {
            return true;
        }
        keys = (struct span){space + 1, keys.len - (space + 1 - keys.bytes)};
    }
    return false;
}

/* Checks a get line, or as much as has come of a long one, and moves `words` to its keys. */
static enum outcome check_get(struct parser *parser, struct span *words, uint32_t modifiers,
                              bool whole)
{
    const char *end = words->bytes + words->len;
    struct span exptime = {"", 0};
    if (modifiers & REQUEST_TOUCH) {
        exptime = words_next(words);
    }
    if (skip_spaces(words->bytes, end) == end) {
        return OUTCOME_BAD_FORMAT;
    }
    if (!word_to_exptime(exptime, &parser->get_exptime)) {
        return OUTCOME_BAD_EXPTIME;
    }
    return whole && has_long_key(*words) ? OUTCOME_BAD_FORMAT : OUTCOME_OK;
}

/* Returns the first key's request; text_parse_keys() takes the others. */
static size_t start_get(struct parser *parser, struct span input, struct span words,
                        const char *newline, struct request *request)
{
    enum outcome outcome = check_get(parser, &words, request->modifiers, newline != nullptr);
    if (outcome != OUTCOME_OK && newline) {
        note_noreply(words, request);
        request_answer(request, outcome);
        return newline + 1 - input.bytes;
    }
    parser->get_modifiers = request->modifiers;
    parser->line_refusal = outcome == OUTCOME_OK ? OUTCOME_OK : OUTCOME_BAD_FORMAT;
    size_t before = words.bytes - input.bytes;
    return before +
           text_parse_keys(parser, (struct span){words.bytes, input.len - before}, request);
}

static void parse_unlisted(struct span line, size_t line_len, struct request *request)
{
    if (line_len < SHORTEST_LINE) {
        request_answer(request, OUTCOME_BAD_FORMAT);
        return;
    }
    /* A browser can be made to post commands; hanging up on its first line defeats that. */
    struct span last = words_last(line);
    if (last.bytes > line.bytes && last.len >= 5 && memcmp(last.bytes, "HTTP/", 5) == 0) {
        request->command = COMMAND_ABORT;
        request->outcome = OUTCOME_SILENCE;
        return;
    }
    note_noreply(line, request);
    request->command = COMMAND_OPERATOR;
    request->words = line;
}

/* Most lines are a get of one key, which needs none of the checks. Returns 0 for any other line. */
static size_t parse_single_get(struct span input, struct request *request)
{
    const size_t name_len = sizeof "get " - 1;
    if (input.len < name_len || memcmp(input.bytes, "get ", name_len) != 0) {
        return 0;
    }
    const char *end = input.bytes + input.len;
    const char *stop = find_separator(input.bytes + name_len, end);
    if (stop == end || *stop != '\n') {
        return 0;
    }
    struct span key = line_until(input.bytes + name_len, stop);
    if (key.len == 0 || key.len > PROTO_KEY_MAX) {
        return 0;
    }
    request->command = COMMAND_GET;
    request->modifiers = GET | REQUEST_LAST_KEY;
    request->key = key.bytes;
    request->key_len = (uint8_t)key.len;
    return stop + 1 - input.bytes;
}

size_t text_parse(struct parser *parser, struct span input, size_t hold_max,
                  struct request *request)
{
    size_t get_len = parse_single_get(input, request);
    if (get_len > 0) {
        return get_len;
    }
    size_t name_len = 0;
    const struct text_command *row = find_command(input, &name_len);
    const char *newline = memchr(input.bytes, '\n', input.len);
    bool is_get = row && !row->parse;
    if (!newline && input.len <= (is_get ? hold_max : PARSER_LINE_MAX)) {
        return 0;
    }
    if (!newline && !is_get) {
        request->command = COMMAND_ABORT;
        request->outcome = OUTCOME_SILENCE;
        return input.len;
    }

    struct span line = newline ? line_until(input.bytes, newline) : input;
    size_t line_len = newline ? (size_t)(newline + 1 - input.bytes) : input.len;
    if (!row || line_len < SHORTEST_LINE) {
        parse_unlisted(line, line_len, request);
        return line_len;
    }

    struct span words = {line.bytes + name_len, line.len - name_len};
    request->command = row->command;
    request->mode = request->outcome = row->detail;
    request->modifiers = row->modifiers;
    if (is_get) {
        return start_get(parser, input, words, newline, request);
    }
    row->parse(words, request);
    return line_len;
}
