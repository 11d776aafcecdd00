#include "core/snapshot/file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

void snapshot_report(const struct snapshot_options *options, enum snapshot_level level,
                     const char *format, ...)
{
    char message[2 * PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    options->report(options->context, level, message);
}

void snapshot_report_progress(const struct snapshot_options *options, const char *verb,
                              uint64_t before, uint64_t done, uint64_t total)
{
    enum {
        STEP_SHIFT = 28
    };
    if (before >> STEP_SHIFT != done >> STEP_SHIFT) {
        snapshot_report(options, SNAPSHOT_INFO, "%s %s: %" PRIu64 " of %" PRIu64 " MiB", verb,
                        options->path, done >> 20, total >> 20);
    }
}

int snapshot_create_partial(const struct snapshot_options *options, char name[PATH_MAX])
{
    int fd = -1;
    errno = ENAMETOOLONG;
    if (snprintf(name, PATH_MAX, "%s.partial", options->path) < PATH_MAX) {
        unlink(name); /* left by a save that was killed */
        fd = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    }
    if (fd < 0) {
        snapshot_report(options, SNAPSHOT_ERROR, "cannot write the snapshot %s: %s", options->path,
                        strerror(errno));
    }
    return fd;
}

bool snapshot_check_path(const struct snapshot_options *options)
{
    struct stat status;
    if (!*options->path || (lstat(options->path, &status) == 0 && !S_ISREG(status.st_mode))) {
        snapshot_report(options, SNAPSHOT_ERROR, "cannot write the snapshot %s: not a regular file",
                        options->path);
        return false;
    }
    char name[PATH_MAX];
    int fd = snapshot_create_partial(options, name);
    if (fd >= 0) {
        close(fd);
        unlink(name);
    }
    return fd >= 0;
}

bool snapshot_set_aside(const struct snapshot_options *options, const char *reason)
{
    char name[PATH_MAX + 32];
    struct stat status;
    unsigned number = 0;
    do {
        (void)snprintf(name, sizeof name, "%s.rejected.%u", options->path, ++number);
    } while (lstat(name, &status) == 0);

    if (rename(options->path, name) != 0) {
        snapshot_report(options, SNAPSHOT_ERROR, "cannot use %s, as %s, nor rename it: %s",
                        options->path, reason, strerror(errno));
        return false;
    }
    snapshot_report(options, SNAPSHOT_WARNING, "not using %s, as %s: renamed it to %s",
                    options->path, reason, name);
    return true;
}

void snapshot_sync_directory(const struct snapshot_options *options)
{
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s", options->path);
    int fd = open(dirname(path), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0) {
        fsync(fd);
        close(fd);
    }
}
