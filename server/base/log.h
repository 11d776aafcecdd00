/*
 * The log, on standard error. Any thread may call these.
 *
 * Each call is one line and one write(), so lines never interleave. Give no newline: control bytes
 * in the formatted text are escaped, so a client's key cannot forge a line. Very long lines are
 * cut. "%m" works, and errno is preserved.
 */
#pragma once

#include <stdint.h>

#define LOG_FORMAT(position) [[gnu::format(printf, position, (position) + 1)]]

/* These three are always written. */
LOG_FORMAT(1) void log_error(const char *format, ...);
LOG_FORMAT(1) void log_warning(const char *format, ...);
LOG_FORMAT(1) void log_info(const char *format, ...);
/* A warning of what may happen very often. Each place that calls it writes once a minute at most.
 */
#define log_seldom(...)                        \
    do {                                       \
        static _Atomic uint64_t quiet_until_s; \
        if (log_is_due(&quiet_until_s)) {      \
            log_warning(__VA_ARGS__);          \
        }                                      \
    } while (0)
bool log_is_due(_Atomic uint64_t *quiet_until_s);
/* Written when the verbosity is at least `level`: 1 for -v, 2 for -vv. */
LOG_FORMAT(2) void log_verbose(unsigned level, const char *format, ...);

unsigned log_verbosity(void);
void log_set_verbosity(unsigned level);
