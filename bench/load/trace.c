#include "bench/load/trace.h"

#include "bench/load/content.h"
#include "bench/load/input_file.h"

#include <ctype.h>
#include <endian.h>
#include <err.h>
#include <inttypes.h>
#include <locale.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/param.h>
#include <xxhash.h>

enum {
    LONGEST_LINE = 1 << 16,
    FIRST_TABLE_SIZE = 1 << 12,
    SNIFFED_BYTES = 4096,
    COLUMNS_AFTER_KEY = 5,
};

#define TWITTER_COLUMNS "time,key,key size,value size,client,operation,TTL"
#define NAME_THE_FORMAT "name a binary format: --trace-format be32 or oracleGeneral"

const char *const trace_format_names[TRACE_FORMAT_COUNT] = {"auto", "lines", "twitter", "be32",
                                                            "oracleGeneral"};

/* Values must stay verifiable, so every write of a whole or partial value is replayed as a set.
 * Counters would need keys of their own; a read has the same effect on what is cached. */
static const struct {
    const char *name;
    enum operation operation;
} twitter_operations[] = {
    {"get", OP_GET},       {"gets", OP_GETS}, {"set", OP_SET},    {"add", OP_ADD},
    {"replace", OP_SET},   {"cas", OP_SET},   {"append", OP_SET}, {"prepend", OP_SET},
    {"delete", OP_DELETE}, {"incr", OP_GET},  {"decr", OP_GET},
};

struct slot {
    uint64_t hash;
    uint32_t ordinal; /* from 1; 0 marks a free slot */
};

struct trace {
    const char *path;
    enum trace_format format;
    struct input_file *input;
    struct buffer unread;
    uint64_t line_number;
    /* Open addressing, at most half full. */
    struct slot *slots;
    size_t slot_count;
    uint32_t key_count;
};

[[noreturn]] static void refuse_line(const struct trace *trace, const char *problem)
{
    errx(EXIT_FAILURE, "%s, line %" PRIu64 ": %s", trace->path, trace->line_number, problem);
}

static struct slot *find_slot(struct slot *slots, size_t count, uint64_t hash)
{
    size_t index = hash & (count - 1);
    while (slots[index].ordinal != 0 && slots[index].hash != hash) {
        index = (index + 1) & (count - 1);
    }
    return &slots[index];
}

static void grow_table(struct trace *trace)
{
    size_t count = trace->slot_count ? 2 * trace->slot_count : FIRST_TABLE_SIZE;
    struct slot *slots = allocate(count, sizeof *slots);
    for (size_t i = 0; i < trace->slot_count; i++) {
        if (trace->slots[i].ordinal != 0) {
            *find_slot(slots, count, trace->slots[i].hash) = trace->slots[i];
        }
    }
    free(trace->slots);
    trace->slots = slots;
    trace->slot_count = count;
}

static void number_key(struct trace *trace, const char *key, size_t length,
                       struct trace_record *record)
{
    if (trace->key_count >= trace->slot_count / 2) {
        grow_table(trace);
    }
    uint64_t hash = XXH3_64bits(key, length);
    struct slot *slot = find_slot(trace->slots, trace->slot_count, hash);
    record->first_time = slot->ordinal == 0;
    if (record->first_time) {
        *slot = (struct slot){hash, ++trace->key_count};
    }
    record->key = slot->ordinal - 1;
}

static bool have_bytes(struct trace *trace, size_t count)
{
    while (buffer_length(&trace->unread) < count) {
        if (!input_file_read(trace->input, &trace->unread)) {
            return false;
        }
    }
    return true;
}

static char *trim(char *text)
{
    char *end = text + strlen(text);
    while (end > text && (isspace((unsigned char)end[-1]) || end[-1] == '"')) {
        *--end = '\0';
    }
    return text + strspn(text, " \t\"");
}

/* The next line, trimmed and valid until the next call; nullptr at the end. */
static char *read_line(struct trace *trace)
{
    struct buffer *unread = &trace->unread;
    if (!have_bytes(trace, 1)) {
        return nullptr;
    }
    trace->line_number++;
    char *newline;
    while (!(newline = memchr(buffer_data(unread), '\n', buffer_length(unread)))) {
        if (buffer_length(unread) > LONGEST_LINE) {
            refuse_line(trace, "over 64 KiB long; lines must end with LF or CRLF");
        }
        if (!input_file_read(trace->input, unread)) {
            buffer_put_text(unread, "\n");
        }
    }
    char *line = buffer_data(unread);
    buffer_consume(unread, newline + 1 - line);
    *newline = '\0';
    if (line + strlen(line) != newline) {
        refuse_line(trace, "holds a zero byte, so the file is not text; " NAME_THE_FORMAT);
    }
    line = trim(line);
    if (strchr(line, '\r')) {
        refuse_line(trace, "holds a bare CR; lines must end with LF or CRLF");
    }
    return line;
}

static bool parse_column(char *text, uint32_t highest, uint32_t *value)
{
    char *end;
    unsigned long long number = strtoull(text, &end, 10);
    *value = (uint32_t)number;
    return isdigit((unsigned char)*text) && *end == '\0' && number <= highest;
}

/* Returns false for the header. Columns are cut from the right, since a key may hold commas. */
static bool parse_twitter(struct trace *trace, char *line, struct trace_record *record)
{
    enum {
        KEY_SIZE,
        VALUE_SIZE,
        CLIENT,
        OPERATION,
        TTL,
    };
    char *columns[COLUMNS_AFTER_KEY];
    for (int i = COLUMNS_AFTER_KEY - 1; i >= 0; i--) {
        char *comma = strrchr(line, ',');
        if (!comma || comma == strchr(line, ',')) {
            refuse_line(trace, "expected the columns " TWITTER_COLUMNS);
        }
        *comma = '\0';
        columns[i] = trim(comma + 1);
    }
    if (trace->key_count == 0 && isalpha((unsigned char)*columns[KEY_SIZE])) {
        return false;
    }
    if (!parse_column(columns[KEY_SIZE], UINT32_MAX, &record->key_size) ||
        !parse_column(columns[VALUE_SIZE], VALUE_SIZE_MAX, &record->value_size) ||
        !parse_column(columns[TTL], INT32_MAX, &record->ttl)) {
        refuse_line(trace, "a size or the TTL is not a whole number in range; "
                           "the columns are " TWITTER_COLUMNS);
    }
    const char *key = trim(strchr(line, ',') + 1);
    if (*key == '\0') {
        refuse_line(trace, "the key is empty");
    }
    for (size_t i = 0; i < sizeof twitter_operations / sizeof *twitter_operations; i++) {
        if (strcasecmp(columns[OPERATION], twitter_operations[i].name) == 0) {
            record->operation = twitter_operations[i].operation;
            number_key(trace, key, strlen(key), record);
            return true;
        }
    }
    refuse_line(trace, "unknown operation; the columns are " TWITTER_COLUMNS);
}

/* A table or binary records, read as keys, would give a plausible and wrong hit ratio. */
static void require_plain_key(const struct trace *trace, const char *line)
{
    if (mbstowcs(nullptr, line, 0) == (size_t)-1) {
        refuse_line(trace, "is not UTF-8 text; if it is a key, use --trace-format lines");
    }
    if (strpbrk(line, ",;| \t")) {
        refuse_line(trace, "has several columns, but not " TWITTER_COLUMNS
                           "; if the whole line is a key, use --trace-format lines");
    }
}

static bool next_line(struct trace *trace, struct trace_record *record)
{
    for (char *line; (line = read_line(trace));) {
        if (line[strspn(line, ",")] == '\0') {
            continue;
        }
        if (trace->format == TRACE_TWITTER) {
            if (parse_twitter(trace, line, record)) {
                return true;
            }
            continue;
        }
        if (trace->format == TRACE_AUTO) {
            require_plain_key(trace, line);
        }
        number_key(trace, line, strlen(line), record);
        return true;
    }
    return false;
}

/* The next `size` bytes, valid until the next call; nullptr at the end. */
static const char *take_binary(struct trace *trace, size_t size, const char *name)
{
    if (!have_bytes(trace, size)) {
        if (buffer_length(&trace->unread) > 0) {
            errx(EXIT_FAILURE, "%s ends in the middle of a %s", trace->path, name);
        }
        return nullptr;
    }
    const char *bytes = buffer_data(&trace->unread);
    buffer_consume(&trace->unread, size);
    return bytes;
}

static bool next_be32(struct trace *trace, struct trace_record *record)
{
    const char *key = take_binary(trace, sizeof(uint32_t), "32-bit key");
    if (key) {
        number_key(trace, key, sizeof(uint32_t), record);
    }
    return key;
}

static bool next_oracle_general(struct trace *trace, struct trace_record *record)
{
    /* Little-endian. The last is a position in the trace, or for never -1 or INT64_MAX. */
    struct [[gnu::packed]] {
        uint32_t time;
        char key[8];
        uint32_t size;
        uint64_t next_request;
    } entry;
    const char *bytes = take_binary(trace, sizeof entry, "24-byte record");
    if (!bytes) {
        return false;
    }
    memcpy(&entry, bytes, sizeof entry);
    uint64_t next_request = le64toh(entry.next_request);
    if (next_request >> 48 && next_request != UINT64_MAX && next_request != INT64_MAX) {
        errx(EXIT_FAILURE, "%s is not an oracleGeneral trace", trace->path);
    }
    record->value_size = MIN(le32toh(entry.size), VALUE_SIZE_MAX);
    number_key(trace, entry.key, sizeof entry.key, record);
    return true;
}

bool trace_next(struct trace *trace, struct trace_record *record)
{
    *record = (struct trace_record){.operation = OP_GET};
    bool found = trace->format == TRACE_BE32             ? next_be32(trace, record)
                 : trace->format == TRACE_ORACLE_GENERAL ? next_oracle_general(trace, record)
                                                         : next_line(trace, record);
    if (!found && trace->key_count == 0) {
        errx(EXIT_FAILURE, "%s holds no requests", trace->path);
    }
    return found;
}

struct sample {
    size_t length, controls, lines, most_commas_in_a_line;
};

static struct sample sample_start(struct trace *trace)
{
    have_bytes(trace, SNIFFED_BYTES);
    struct sample sample = {.length = MIN(buffer_length(&trace->unread), SNIFFED_BYTES)};
    for (size_t i = 0, commas = 0; i < sample.length; i++) {
        unsigned char byte = buffer_data(&trace->unread)[i];
        sample.controls += iscntrl(byte) && !isspace(byte);
        sample.lines += byte == '\n';
        commas = byte == '\n' ? 0 : commas + (byte == ',');
        sample.most_commas_in_a_line = MAX(commas, sample.most_commas_in_a_line);
    }
    return sample;
}

/* Any bytes make valid 32-bit keys, so nothing later would notice the wrong format. */
static void refuse_text(struct trace *trace)
{
    struct sample sample = sample_start(trace);
    if (sample.controls == 0 && sample.lines > 0) {
        errx(EXIT_FAILURE, "%s is text, not binary: drop --trace-format", trace->path);
    }
}

/* Leaves TRACE_AUTO for what looks like a key per line. */
static enum trace_format recognise_text_format(struct trace *trace)
{
    struct sample sample = sample_start(trace);
    /* Even random bytes have one control in nine, while text may have a stray few. */
    if (sample.controls > sample.length / 20) {
        errx(EXIT_FAILURE, "%s is not text; " NAME_THE_FORMAT, trace->path);
    }
    return sample.most_commas_in_a_line > COLUMNS_AFTER_KEY ? TRACE_TWITTER : TRACE_AUTO;
}

struct trace *trace_open(const char *path, enum trace_format format)
{
    struct trace *trace = allocate(1, sizeof *trace);
    *trace = (struct trace){.path = path, .format = format, .input = input_file_open(path)};
    if (format == TRACE_BE32 || format == TRACE_ORACLE_GENERAL) {
        refuse_text(trace);
        return trace;
    }
    input_file_skip_mark(trace->input, &trace->unread);
    if (format == TRACE_AUTO) {
        setlocale(LC_CTYPE, "C.UTF-8"); /* for mbstowcs() */
        trace->format = recognise_text_format(trace);
    }
    return trace;
}

void trace_close(struct trace *trace)
{
    input_file_close(trace->input);
    buffer_free(&trace->unread);
    free(trace->slots);
    free(trace);
}
