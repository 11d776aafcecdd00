#include "server/process/log.h"

#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

/* Relaxed: the level guards no other data. */
static atomic_uint verbosity;

static void write_line(const char *label, const char *format, va_list arguments)
    __attribute__((format(printf, 2, 0)));

static void write_line(const char *label, const char *format, va_list arguments)
{
    int saved_errno = errno;
    char message[PIPE_BUF];
    vsnprintf(message, sizeof message, format, arguments);

    /* A pipe takes up to PIPE_BUF bytes in one piece. */
    char line[PIPE_BUF];
    size_t length = sprintf(line, "ringcached: %s", label);
    for (const char *next = message; *next && length + sizeof "\\x00" < sizeof line; next++) {
        unsigned char byte = *next;
        if (byte < ' ' || byte == 0x7f) {
            length += sprintf(line + length, "\\x%02x", byte);
        } else {
            line[length++] = *next;
        }
    }
    line[length++] = '\n';
    while (write(STDERR_FILENO, line, length) < 0 && errno == EINTR) {
    }
    errno = saved_errno;
}

#define WRITE_LINE(label, format)             \
    do {                                      \
        va_list arguments;                    \
        va_start(arguments, format);          \
        write_line(label, format, arguments); \
        va_end(arguments);                    \
    } while (0)

void log_error(const char *format, ...)
{
    WRITE_LINE("error: ", format);
}

void log_warning(const char *format, ...)
{
    WRITE_LINE("warning: ", format);
}

void log_info(const char *format, ...)
{
    WRITE_LINE("", format);
}

void log_verbose(unsigned level, const char *format, ...)
{
    if (log_verbosity() >= level) {
        WRITE_LINE("", format);
    }
}

unsigned log_verbosity(void)
{
    return atomic_load_explicit(&verbosity, memory_order_relaxed);
}

void log_set_verbosity(unsigned level)
{
    atomic_store_explicit(&verbosity, level, memory_order_relaxed);
}
