/* The arguments of mg, ms, md, ma and me. */
#include "proto/dialects.h"
#include "proto/words.h"

enum {
    WORDS_MAX = 20,  /* on the whole line */
    OPAQUE_MAX = 32, /* with its O */
    FIRST_FLAG = 'A',
    LAST_FLAG = 'z',
};

enum argument {
    ARGUMENT_UNKNOWN_FLAG,
    ARGUMENT_NONE, /* anything after the letter is ignored */
    ARGUMENT_OPAQUE,
    ARGUMENT_MODE,
    ARGUMENT_EXPTIME,
    ARGUMENT_U32,
    ARGUMENT_U64,
};

struct meta_flag {
    uint8_t argument; /* enum argument */
    uint8_t field;    /* the offset in struct request where a number goes */
    uint8_t error;    /* the outcome if that number is bad */
    uint32_t modifiers;
};

#define NUMBER(kind, field, error) ARGUMENT_##kind, offsetof(struct request, field), OUTCOME_##error
#define PLAIN(kind) ARGUMENT_##kind, 0, OUTCOME_OK

/* Every command accepts every flag, and ignores those that mean nothing to it. */
static const struct meta_flag meta_flags[LAST_FLAG + 1] = {
    ['C'] = {NUMBER(U64, cas, META_BAD_TOKEN), REQUEST_COMPARE},
    ['D'] = {NUMBER(U64, delta, META_BAD_DELTA), 0},
    ['E'] = {NUMBER(U64, new_cas, META_BAD_TOKEN), 0},
    ['F'] = {NUMBER(U32, client_flags, BAD_FORMAT), 0},
    ['I'] = {PLAIN(NONE), REQUEST_INVALIDATE},
    ['J'] = {NUMBER(U64, initial, META_BAD_INITIAL), 0},
    ['L'] = {PLAIN(NONE), 0}, /* L and P are hints for proxies */
    ['M'] = {PLAIN(MODE), 0},
    ['N'] = {NUMBER(EXPTIME, vivify_exptime, META_BAD_TOKEN), REQUEST_VIVIFY},
    ['O'] = {PLAIN(OPAQUE), 0},
    ['P'] = {PLAIN(NONE), 0},
    ['R'] = {NUMBER(EXPTIME, recache_exptime, META_BAD_TOKEN), REQUEST_RECACHE},
    ['T'] = {NUMBER(EXPTIME, exptime, META_BAD_TOKEN), REQUEST_TOUCH},
    ['b'] = {PLAIN(NONE), REQUEST_BASE64_KEY},
    ['c'] = {PLAIN(NONE), 0},
    ['f'] = {PLAIN(NONE), 0},
    ['h'] = {PLAIN(NONE), 0},
    ['k'] = {PLAIN(NONE), 0},
    ['l'] = {PLAIN(NONE), 0},
    ['q'] = {PLAIN(NONE), REQUEST_QUIET},
    ['s'] = {PLAIN(NONE), 0},
    ['t'] = {PLAIN(NONE), 0},
    ['u'] = {PLAIN(NONE), REQUEST_NO_BUMP},
    ['v'] = {PLAIN(NONE), REQUEST_WANT_VALUE},
    ['x'] = {PLAIN(NONE), REQUEST_KEEP_EMPTY},
};

/* What a pass over the flags found. memcached ranks its complaints in this order. */
struct flag_scan {
    bool malformed;
    unsigned words;
    enum outcome fatal;
    enum outcome bad_argument;
    char mode;
    bool long_opaque;
    uint64_t seen;
};

static bool decode_key(struct request *request)
{
    size_t len =
        word_from_base64((struct span){request->key, request->key_len}, request->decoded_key);
    if (len == 0) {
        return false;
    }
    request->key = request->decoded_key;
    request->key_len = (uint8_t)len;
    return true;
}

static bool read_argument(const struct meta_flag *flag, struct span argument,
                          struct flag_scan *scan, struct request *request)
{
    void *field = (char *)request + flag->field;
    switch (flag->argument) {
    case ARGUMENT_EXPTIME:
        return argument.len > 0 && word_to_exptime(argument, field);
    case ARGUMENT_U32:
        return argument.len > 0 && word_to_u32(argument, field);
    case ARGUMENT_U64:
        return argument.len > 0 && word_to_u64(argument, field);
    case ARGUMENT_MODE:
        scan->mode = argument.len > 0 ? argument.bytes[0] : '?';
        return true;
    case ARGUMENT_OPAQUE:
        scan->long_opaque = argument.len >= OPAQUE_MAX;
        return true;
    default:
        return true;
    }
}

static void read_flag(struct span word, struct flag_scan *scan, struct request *request)
{
    unsigned char letter = word.bytes[0];
    bool lettered = letter >= FIRST_FLAG && letter <= LAST_FLAG;
    scan->malformed |= !lettered && (letter < '0' || letter > '9');
    if (scan->fatal != OUTCOME_OK) {
        return;
    }
    if (!lettered || meta_flags[letter].argument == ARGUMENT_UNKNOWN_FLAG) {
        scan->fatal = OUTCOME_META_UNKNOWN_FLAG;
        return;
    }
    uint64_t bit = UINT64_C(1) << (letter - FIRST_FLAG);
    if (scan->seen & bit) {
        scan->fatal = OUTCOME_META_DUPLICATE_FLAG;
        return;
    }
    scan->seen |= bit;

    const struct meta_flag *flag = &meta_flags[letter];
    if (request->modifiers & REQUEST_TOUCH) {
        request->modifiers |= flag->modifiers & REQUEST_VIVIFY ? REQUEST_VIVIFY_OVERRIDES_TOUCH : 0;
        request->modifiers |= flag->modifiers & REQUEST_RECACHE ? REQUEST_RECACHE_AFTER_TOUCH : 0;
    }
    request->modifiers |= flag->modifiers;
    if (flag->modifiers & REQUEST_BASE64_KEY && !decode_key(request)) {
        scan->bad_argument = OUTCOME_META_BAD_KEY;
    }
    bool valid = read_argument(flag, (struct span){word.bytes + 1, word.len - 1}, scan, request);
    /* The last complaint wins, except that a bad F has no message of its own. */
    if (!valid && (flag->error != OUTCOME_BAD_FORMAT || scan->bad_argument == OUTCOME_OK)) {
        scan->bad_argument = flag->error;
    }
}

static enum outcome choose_store_mode(char mode, struct request *request)
{
    static const char letters[] = {
        [STORE_SET] = 'S',    [STORE_ADD] = 'E',     [STORE_REPLACE] = 'R',
        [STORE_APPEND] = 'A', [STORE_PREPEND] = 'P',
    };
    const char *letter = memchr(letters, mode ? mode : 'S', sizeof letters);
    if (!letter) {
        return OUTCOME_META_BAD_STORE_MODE;
    }
    request->mode = (uint8_t)(letter - letters);
    request->modifiers &= ~REQUEST_WANT_VALUE;
    if (request->modifiers & REQUEST_COMPARE) {
        if (request->mode == STORE_SET || request->mode == STORE_REPLACE) {
            request->mode = STORE_CAS;
        } else if (request->mode == STORE_ADD || request->cas == 0) {
            request->modifiers &= ~REQUEST_COMPARE;
        }
    }
    return OUTCOME_OK;
}

static enum outcome choose_arithmetic_mode(char mode, struct request *request)
{
    if (mode == 'D' || mode == '-') {
        request->modifiers |= REQUEST_DECREMENT;
    } else if (mode != '\0' && mode != 'I' && mode != '+') {
        return OUTCOME_META_BAD_ARITHMETIC_MODE;
    }
    if (request->modifiers & REQUEST_QUIET) {
        request->modifiers &= ~REQUEST_WANT_VALUE;
    }
    if (request->modifiers & REQUEST_COMPARE && request->cas == 0) {
        request->modifiers &= ~REQUEST_COMPARE;
    }
    return OUTCOME_OK;
}

static enum outcome judge(const struct flag_scan *scan, struct request *request)
{
    enum outcome outcome = scan->fatal != OUTCOME_OK ? scan->fatal : scan->bad_argument;
    if (scan->words > WORDS_MAX) {
        outcome = OUTCOME_META_TOO_MANY_FLAGS;
    }
    if (request->key_len == 0) {
        outcome = OUTCOME_BAD_FORMAT;
    }
    if (request->command == COMMAND_ARITHMETIC) {
        outcome = outcome == OUTCOME_OK ? choose_arithmetic_mode(scan->mode, request)
                                        : OUTCOME_META_BAD_ARITHMETIC_FLAG;
    } else if (request->command == COMMAND_STORE && outcome == OUTCOME_OK) {
        outcome = choose_store_mode(scan->mode, request);
    }
    return outcome == OUTCOME_OK && scan->long_opaque ? OUTCOME_META_LONG_OPAQUE : outcome;
}

static enum outcome parse_flags(struct span flags, struct request *request)
{
    request->words = flags;
    request->exptime = 0;
    request->client_flags = 0;
    request->new_cas = 0;
    if (request->command == COMMAND_ARITHMETIC) {
        request->delta = 1;
        request->initial = 0;
    }

    struct flag_scan scan = {.words = request->command == COMMAND_STORE ? 3 : 2};
    for (struct span word; (word = words_next_short(&flags)).len > 0; scan.words++) {
        read_flag(word, &scan, request);
    }
    if (scan.malformed) {
        /* memcached gives up before it reads the length, so the value is taken for a command. */
        request->modifiers &= ~REQUEST_VALUE_PENDING;
        return OUTCOME_BAD_FORMAT;
    }
    return judge(&scan, request);
}

/* me knows one flag, and ignores all else. */
static enum outcome parse_inspect(struct span flags, struct request *request)
{
    if (word_is(words_next(&flags), "b")) {
        request->modifiers |= REQUEST_BASE64_KEY;
        return decode_key(request) ? OUTCOME_OK : OUTCOME_BAD_FORMAT;
    }
    return request->key_len > 0 ? OUTCOME_OK : OUTCOME_BAD_FORMAT;
}

void meta_parse(struct span words, struct request *request)
{
    request->dialect = DIALECT_META;
    struct span key = words_next(&words);
    if (key.len == 0 || (request->command == COMMAND_STORE &&
                         !text_expect_value(words_next_short(&words), request))) {
        request_answer(request, OUTCOME_BAD_FORMAT);
        return;
    }
    request->key = key.bytes;
    request->key_len = key.len <= PROTO_KEY_MAX ? (uint8_t)key.len : 0;

    enum outcome outcome = request->command == COMMAND_INSPECT ? parse_inspect(words, request)
                                                               : parse_flags(words, request);
    if (outcome != OUTCOME_OK) {
        request_answer(request, outcome);
    }
}
