/* The bytes of a file or of standard input, decompressed if they are xz or zstd. One thread. */
#pragma once

#include "bench/load/buffer.h"

struct input_file;

/* The path "-" is standard input. Errors, here and later, end the program with their cause. */
struct input_file *input_file_open(const char *path);
void input_file_close(struct input_file *input);

/* Adds some bytes to `out`, or returns false at the end. */
bool input_file_read(struct input_file *input, struct buffer *out);
/* For text, of which `out` has the start: drops a byte order mark, and refuses UTF-16. */
void input_file_skip_mark(struct input_file *input, struct buffer *out);
