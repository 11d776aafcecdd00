/*
 * Serves the same bytes twice: whole, by one worker; then in pieces, with a small output limit and
 * maybe with every write forwarded. The replies must be the same. FUZZED_PROTOCOL picks the parser.
 *
 * An input is a `struct choices` and then the traffic, in which REPEAT, N, BYTE stands for N * 256
 * of that byte, so that a short input can hold a large value.
 */
#include "proto/words.h"
#include "server/auth/login.h"
#include "server/base/fault.h"
#include "server/base/log.h"
#include "tests/fuzz/conversation.h"
#include "tests/fuzz/fuzz.h"

enum {
    REPEAT = 0xfe,
    REPEAT_UNIT = 256,
    TRAFFIC_MAX = 160 * 1024,
};

struct choices {
    uint8_t strict : 1;
    uint8_t small_output : 1;
    uint8_t few_requests_per_turn : 1;
    uint8_t rarity : 5; /* enum rarity, or else a plain server */
    uint8_t piece_max;
};

enum rarity {
    NO_CAS = 1,
    NO_EVICTION,
    LOGIN,
    LATE_REPLIES,
};

static struct span expand(const uint8_t *data, size_t size)
{
    static char traffic[TRAFFIC_MAX];
    size_t len = 0;
    for (size_t i = 0; i < size; i++) {
        size_t count = 1;
        if (data[i] == REPEAT && i + 2 < size) {
            count = (size_t)data[i + 1] * REPEAT_UNIT;
            i += 2;
        }
        count = MIN(count, sizeof traffic - len);
        memset(traffic + len, data[i], count);
        len += count;
    }
    return (struct span){traffic, len};
}

static bool mentions(struct span traffic, const char *text)
{
    return memmem(traffic.bytes, traffic.len, text, strlen(text)) != nullptr;
}

/* Statistics and dumps differ between servers, and debugtime may restart the clock. */
static bool has_one_answer(const struct request *request)
{
    if (request->command != COMMAND_OPERATOR) {
        return request->command != COMMAND_STATS;
    }
    struct span words = request->words;
    struct span name = words_next(&words);
    uint32_t seconds;
    if (word_is(name, "debugtime")) {
        return word_to_u32(words_next(&words), &seconds) && seconds < 1000 * 1000;
    }
    return !word_is(name, "lru_crawler") && !word_is(name, "scan") && !word_is(name, "watch");
}

/* As in memcached, an overlong line is refused, or streamed, only if it does not arrive whole. */
static bool starts_with_long_line(const struct parser *parser, struct span traffic)
{
    return parser->framing == FRAMING_TEXT && traffic.len > PARSER_LINE_MAX &&
           !memchr(traffic.bytes, '\n', PARSER_LINE_MAX);
}

/* A value that is thrown away as it arrives is refused for its size, whatever else is wrong. */
static bool may_be_thrown_away(const struct config *config, const struct request *request)
{
    bool bad_chunk = request->command == COMMAND_REPLY && request->outcome == OUTCOME_BAD_CHUNK;
    if (config->auth_file) {
        return request->value && request->value_len >= ALLOWANCE_MIN;
    }
    return bad_chunk && request->value_len > config->item_size_max - PARSER_LINE_MAX;
}

static bool is_comparable(const struct config *config, struct span traffic)
{
    struct parser parser = {.framing =
                                FUZZED_PROTOCOL == PROTOCOL_ASCII ? FRAMING_TEXT : FRAMING_BINARY};
    struct request request;
    for (size_t used = 1; traffic.len > 0 && used > 0;) {
        if (starts_with_long_line(&parser, traffic)) {
            return false;
        }
        used = parser_next(&parser, traffic, PARSER_HOLD_MAX, &request);
        if (used > 0 && (!has_one_answer(&request) || may_be_thrown_away(config, &request))) {
            return false;
        }
        used = request.modifiers & REQUEST_VALUE_PENDING ? 0 : used;
        traffic = (struct span){traffic.bytes + used, traffic.len - used};
    }
    return true;
}

static struct config usual_config(void)
{
    static struct config config;
    if (config.threads == 0) {
        char *arguments[] = {"ringcached", "-m8", "-I64k", "-t1", nullptr};
        require(config_parse(&config, 4, arguments) == CONFIG_RUN, "the options were refused");
        config.protocol = FUZZED_PROTOCOL;
    }
    return config;
}

static struct login_realm *password_realm(struct config *config)
{
    static const char passwords[] = "user:secret\n";
    static struct config settings;
    static struct login_realm *realm;
    if (!realm) {
        settings = *config;
        settings.auth_file = file_holding(passwords, strlen(passwords));
        realm = login_realm_create(&settings);
    }
    config->auth_file = settings.auth_file;
    return realm;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct choices choices;
    if (size <= sizeof choices) {
        return 0;
    }
    memcpy(&choices, data, sizeof choices);
    struct span traffic = expand(data + sizeof choices, size - sizeof choices);
    if (mentions(traffic, "debugfault")) {
        return 0; /* it would last into later inputs */
    }

    struct config config = usual_config();
    config.issue_cas = choices.rarity != NO_CAS;
    config.evict = choices.rarity != NO_EVICTION;
    bool login = choices.rarity == LOGIN && FUZZED_PROTOCOL == PROTOCOL_ASCII;
    struct login_realm *realm = login ? password_realm(&config) : nullptr;
    struct replies whole =
        converse(&config, realm, traffic, (struct delivery){.output_limit = ALLOWANCE_MAX});

    config.threads = choices.strict ? 2 : 1;
    config.ownership = choices.strict ? OWNERSHIP_STRICT : OWNERSHIP_LEND;
    config.requests_per_event = choices.few_requests_per_turn ? 2 : 0;
    struct delivery pieces = {
        .piece_max = 1 + choices.piece_max,
        .seed = size,
        .output_limit = choices.small_output ? ALLOWANCE_MIN : ALLOWANCE_MAX,
    };
    fault_configure(choices.rarity == LATE_REPLIES ? "late_reply=2" : "");
    struct replies split = converse(&config, realm, traffic, pieces);
    fault_configure("late_reply=0");
    log_set_verbosity(0);

    bool same = whole.ended == split.ended && whole.len == split.len &&
                memcmp(whole.bytes, split.bytes, whole.len) == 0;
    if (!same && is_comparable(&config, traffic)) {
        fprintf(stderr, "whole:\n%.2000s\nin pieces:\n%.2000s\n", whole.bytes, split.bytes);
        require(false, "the replies depend on how the input was delivered");
    }
    free(whole.bytes);
    free(split.bytes);
    return 0;
}
