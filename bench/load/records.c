#include "bench/load/records.h"

#include "bench/load/content.h"
#include "bench/load/input_file.h"

#include <endian.h>
#include <err.h>
#include <stdlib.h>
#include <sys/param.h>

const char *const records_format_names[RECORDS_FORMAT_COUNT] = {"lines", "sized"};

/* What is still unread. */
struct rest {
    const char *path;
    const char *next, *end;
};

static struct record take_line(struct rest *rest)
{
    const char *start = rest->next;
    const char *newline = memchr(start, '\n', rest->end - start);
    const char *end = newline ? newline : rest->end;
    rest->next = newline ? newline + 1 : end;
    end -= end > start && end[-1] == '\r';
    if (memchr(start, '\0', end - start)) {
        errx(EXIT_FAILURE, "%s is not text; for binary records, use --values-format sized",
             rest->path);
    }
    if (memchr(start, '\r', end - start) || end - start > VALUE_SIZE_MAX) {
        errx(EXIT_FAILURE, "%s: lines must end with LF or CRLF", rest->path);
    }
    return (struct record){start, end - start};
}

static struct record take_sized(struct rest *rest)
{
    uint32_t length = 0;
    size_t left = rest->end - rest->next;
    memcpy(&length, rest->next, MIN(left, sizeof length));
    length = be32toh(length);
    if (sizeof length + length > left || length > VALUE_SIZE_MAX) {
        errx(EXIT_FAILURE, "%s ends in the middle of a record; is it --values-format lines?",
             rest->path);
    }
    rest->next += sizeof length + length;
    return (struct record){rest->next - length, length};
}

struct records *records_read(const char *path, enum records_format format)
{
    struct buffer bytes = {};
    struct input_file *file = input_file_open(path);
    while (input_file_read(file, &bytes)) {
    }
    if (format == RECORDS_LINES) {
        input_file_skip_mark(file, &bytes);
    }
    input_file_close(file);

    struct records *records = allocate(1, sizeof *records);
    struct rest rest = {path, buffer_data(&bytes), buffer_data(&bytes) + buffer_length(&bytes)};
    struct buffer list = {};
    while (rest.next < rest.end) {
        struct record record = format == RECORDS_LINES ? take_line(&rest) : take_sized(&rest);
        if (record.length > 0) {
            buffer_put(&list, &record, sizeof record);
            records->count++;
            records->longest = MAX(records->longest, record.length);
        }
    }
    if (records->count == 0) {
        errx(EXIT_FAILURE, "%s holds no records", path);
    }
    records->bytes = bytes.bytes;
    records->list = (struct record *)list.bytes;
    return records;
}

void records_free(struct records *records)
{
    if (records) {
        free(records->bytes);
        free(records->list);
        free(records);
    }
}
