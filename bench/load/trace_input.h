/* The bytes of a file or of standard input, decompressed if they are xz. One thread. */
#pragma once

#include "bench/load/buffer.h"

struct trace_input;

/* The path "-" is standard input. Errors, here and later, end the program with their cause. */
struct trace_input *trace_input_open(const char *path);
void trace_input_close(struct trace_input *input);

/* Adds some bytes to `out`, or returns false at the end. */
bool trace_input_read(struct trace_input *input, struct buffer *out);
