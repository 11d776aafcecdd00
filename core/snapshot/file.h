/* What saving and loading share: messages, progress, and the names beside the snapshot's own. */
#pragma once

#include <limits.h>

#include "core/snapshot.h"

/* How much is read or written at once, and so how much is held twice, in memory and in the file. */
enum {
    SNAPSHOT_CHUNK = 512 * 1024
};

[[gnu::format(printf, 3, 4)]] void snapshot_report(const struct snapshot_options *options,
                                                   enum snapshot_level level, const char *format,
                                                   ...);

/* Reports each time that `done` passes another 256 MiB since `before`. */
void snapshot_report_progress(const struct snapshot_options *options, const char *verb,
                              uint64_t before, uint64_t done, uint64_t total);

/* Creates the file that becomes the snapshot once whole. Reports and returns -1 on failure. */
int snapshot_create_partial(const struct snapshot_options *options, char name[PATH_MAX]);

/* Renames what is at the path to a name that is not taken, and reports it with the reason. */
bool snapshot_set_aside(const struct snapshot_options *options, const char *reason);

/* Makes a rename or an unlink of the snapshot survive a power cut. */
void snapshot_sync_directory(const struct snapshot_options *options);
