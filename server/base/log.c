#include "server/base/log.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

enum {
    QUIET_SECONDS = 60,
    READER_PATIENCE_MS = 5000,
};

/* Relaxed: the level guards no other data. */
static atomic_uint verbosity;

/* A reader that has stopped must not stop the server: lines are dropped until it reads again. */
static bool reader_keeps_up(void)
{
    static atomic_bool given_up;
    struct pollfd log = {.fd = STDERR_FILENO, .events = POLLOUT};
    bool impatient = atomic_load_explicit(&given_up, memory_order_relaxed);
    bool ready = poll(&log, 1, impatient ? 0 : READER_PATIENCE_MS) != 0;
    atomic_store_explicit(&given_up, !ready, memory_order_relaxed);
    return ready;
}

[[gnu::format(printf, 2, 0)]]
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
    /* The lock keeps another thread from taking the room that this one has waited for. */
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    while (reader_keeps_up() && write(STDERR_FILENO, line, length) < 0 && errno == EINTR) {
    }
    pthread_mutex_unlock(&lock);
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

bool log_is_due(_Atomic uint64_t *quiet_until_s)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    uint64_t until = atomic_load_explicit(quiet_until_s, memory_order_relaxed);
    return (uint64_t)now.tv_sec >= until && atomic_compare_exchange_strong_explicit(
                                                quiet_until_s, &until, now.tv_sec + QUIET_SECONDS,
                                                memory_order_relaxed, memory_order_relaxed);
}

unsigned log_verbosity(void)
{
    return atomic_load_explicit(&verbosity, memory_order_relaxed);
}

void log_set_verbosity(unsigned level)
{
    atomic_store_explicit(&verbosity, level, memory_order_relaxed);
}
