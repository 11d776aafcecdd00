/* A small file that a person wrote, line by line. Any thread may read one of its own. */
#pragma once

enum {
    TEXT_FILE_MAX = 64 * 1024
};

struct text_file {
    char *rest;
    unsigned line; /* the number of the last line given */
    char text[TEXT_FILE_MAX + 1];
};

/* Returns why the file cannot be used, or nullptr. A byte order mark is skipped. */
const char *text_file_read(struct text_file *file, const char *path);
/* The next line, less whichever of LF, CRLF and CR ends it; nullptr after the last. */
char *text_file_next_line(struct text_file *file);
