/* However a stream is cut into pieces, the same requests come out, for nonsense too. */
#include <stdio.h>
#include <stdlib.h>

#include "tests/proto/parsing.h"

enum {
    STREAM_MAX = PARSER_LINE_MAX, /* so that no limit on a line's length comes into play */
    STREAMS = 3000,
};

static void write_stream(char *stream, unsigned *seed)
{
    static const char *const names[] = {"get", "gets", "gat", "set", "cas", "incr",  "delete",
                                        "mg",  "ms",   "ma",  "mn",  "me",  "stats", ""};
    static const char *const words[] = {
        "a", "0", "1", "3", "-1", "noreply", "YQ==", "b", "v", "q", "T5", "\r", "", "longer_key"};
    static const char *const ends[] = {"\r\n", "\r\n", "\n", " \r\n", "\r\nx\r\n", "\r\nabc\r\n"};
#define PICK(choices) (choices)[rand_r(seed) % (sizeof(choices) / sizeof *(choices))]

    char *at = stream;
    while (at - stream < STREAM_MAX / 4) {
        at = stpcpy(at, PICK(names));
        for (int count = rand_r(seed) % 6; count > 0; count--) {
            at = stpcpy(stpcpy(at, " "), PICK(words));
        }
        if (rand_r(seed) % 30 == 0) {
            at += sprintf(at, " %0*d", PROTO_KEY_MAX + rand_r(seed) % 2, 0);
        }
        at = stpcpy(at, PICK(ends));
    }
}

static void describe(FILE *out, const struct request *request)
{
    if (request->command == COMMAND_REPLY) {
        if (request->outcome != OUTCOME_SILENCE || request->modifiers & REQUEST_LAST_KEY) {
            fprintf(out, "answer %d\n", request->outcome);
        }
        return;
    }
    fprintf(out, "%d %x '%.*s' '%.*s'\n", request->command, request->modifiers, request->key_len,
            request->key_len ? request->key : "", request->value ? (int)request->value_len : 0,
            request->value ? request->value : "");
}

/* The parser sees each piece in an allocation of its exact size, where a sanitizer guards it. */
static char *parse_in_pieces(const char *stream, size_t piece_len)
{
    char *description;
    size_t description_len;
    FILE *out = open_memstream(&description, &description_len);
    struct parser parser = {};
    size_t len = strlen(stream);
    for (size_t start = 0, end = 0; end < len;) {
        end = end + piece_len < len ? end + piece_len : len;
        for (size_t used = 1; used > 0 && start < end; start += used) {
            char *piece = memcpy(malloc(end - start), stream + start, end - start);
            struct request request;
            used =
                parser_next(&parser, (struct span){piece, end - start}, PARSER_HOLD_MAX, &request);
            if (used > 0) {
                describe(out, &request);
            }
            free(piece);
        }
    }
    fclose(out);
    return description;
}

Test(splitting, pieces_of_any_size_parse_as_the_whole_does)
{
    unsigned seed = 1;
    for (int i = 0; i < STREAMS; i++) {
        char stream[STREAM_MAX];
        write_stream(stream, &seed);
        char *whole = parse_in_pieces(stream, STREAM_MAX);
        char *pieces = parse_in_pieces(stream, 1 + i % 16);
        cr_assert_gt(strlen(whole), 0);
        cr_assert_str_eq(pieces, whole, "%s\nwhole:\n%s\nin pieces:\n%s", stream, whole, pieces);
        free(whole);
        free(pieces);
    }
}
