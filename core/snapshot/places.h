/*
 * The part of a snapshot that describes the flash tier's pages, and what a saved place means for
 * the files that the server has now.
 */
#pragma once

#include "core/disk/disk.h"

enum {
    SNAPSHOT_DISK_HEAD_SIZE = 2,
    SNAPSHOT_FILE_SIZE = 12,
    SNAPSHOT_PAGE_SIZE = 28,
};

/* These take `len` bytes, or give them; the latter returns nullptr if the snapshot ends first. */
typedef void snapshot_sink(void *context, const char *bytes, size_t len);
typedef const char *snapshot_source(void *context, size_t len);

struct saved_disk {
    unsigned page_shift;
    unsigned file_count;
    struct saved_file {
        uint32_t page_count;
        const struct disk_file *match; /* nullptr unless a file is as it was left */
    } files[FLASH_FILES_MAX];
};

void places_save(const struct disk *disk, snapshot_sink *sink, void *context);

/* Restores the pages of the files that match, if there is a disk. False if the bytes are invalid.
 */
bool places_load(struct saved_disk *saved, struct disk *disk, snapshot_source *source,
                 void *context);

/* 0 if the value is not to be had. */
uint64_t places_translate(const struct saved_disk *saved, const struct disk *disk, uint64_t place);
