/* Reads a trace of requests, and numbers its keys in order of appearance. One thread at a time. */
#pragma once

#include "bench/load/command.h"

enum trace_format {
    TRACE_AUTO,
    TRACE_LINES,
    TRACE_TWITTER,
    TRACE_BE32,
    TRACE_ORACLE_GENERAL, /* libCacheSim's */
    TRACE_FORMAT_COUNT,
};

extern const char *const trace_format_names[TRACE_FORMAT_COUNT];

/* Sizes and the TTL are 0 where the trace does not give them. */
struct trace_record {
    enum operation operation;
    uint32_t key, key_size, value_size, ttl;
    bool first_time;
};

struct trace;

/* Errors, here and later, end the program with their cause and line. */
struct trace *trace_open(const char *path, enum trace_format format);
void trace_close(struct trace *trace);

/* Returns false at the end. */
bool trace_next(struct trace *trace, struct trace_record *record);
