#include "server/config/text_file.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

static const char byte_order_mark[] = "\xEF\xBB\xBF";

const char *text_file_read(struct text_file *file, const char *path)
{
    FILE *stream = fopen(path, "re");
    if (!stream) {
        return strerror(errno);
    }
    size_t len = fread(file->text, 1, sizeof file->text, stream);
    int error = ferror(stream) ? errno : 0;
    fclose(stream);
    if (error != 0) {
        return strerror(error);
    }
    if (memchr(file->text, '\0', len)) {
        return "it holds NUL bytes, as UTF-16 does; save it as UTF-8";
    }
    if (len > TEXT_FILE_MAX) {
        return "it is too large, at over 64 KiB";
    }
    file->text[len] = '\0';
    size_t mark_len = strlen(byte_order_mark);
    file->rest = file->text + (strncmp(file->text, byte_order_mark, mark_len) == 0 ? mark_len : 0);
    file->line = 0;
    return nullptr;
}

char *text_file_next_line(struct text_file *file)
{
    char *line = file->rest;
    if (*line == '\0') {
        return nullptr;
    }
    char *end = line + strcspn(line, "\r\n");
    file->rest = end + (end[0] == '\r' && end[1] == '\n' ? 2 : end[0] != '\0');
    *end = '\0';
    file->line++;
    return line;
}
