#include "core/snapshot/places.h"

#include "core/base/bytes.h"

enum {
    PAGE_SHIFT_MIN = 20,
    PAGE_SHIFT_MAX = 30,
};

void places_save(const struct disk *disk, snapshot_sink *sink, void *context)
{
    char bytes[SNAPSHOT_PAGE_SIZE];
    char *out = bytes;
    bytes_put(&out, disk->page_shift, 1);
    bytes_put(&out, disk->file_count, 1);
    sink(context, bytes, SNAPSHOT_DISK_HEAD_SIZE);
    for (const struct disk_file *file = disk->files; file < disk->files + disk->file_count;
         file++) {
        out = bytes;
        bytes_put(&out, file->identity, 8);
        bytes_put(&out, file->page_count, 4);
        sink(context, bytes, SNAPSHOT_FILE_SIZE);
        for (uint32_t i = 0; i < file->page_count; i++) {
            const struct page *page = &disk->pages[file->first_page + i];
            out = bytes;
            bytes_put(&out, page->salt, 8);
            bytes_put(&out, page->serial, 8);
            bytes_put(&out, page->written, 8);
            bytes_put(&out, counter_read(&page->items) > 0 ? page->end : 0, 4);
            sink(context, bytes, SNAPSHOT_PAGE_SIZE);
        }
    }
}

static const struct disk_file *find_match(const struct saved_disk *saved, const struct disk *disk,
                                          uint64_t identity)
{
    for (unsigned i = 0; disk && disk->page_shift == saved->page_shift && i < disk->file_count;
         i++) {
        if (identity != 0 && disk->files[i].identity == identity) {
            return &disk->files[i];
        }
    }
    return nullptr;
}

static bool load_pages(const struct saved_file *file, struct disk *disk, snapshot_source *source,
                       void *context)
{
    for (uint32_t i = 0; i < file->page_count; i++) {
        const char *in = source(context, SNAPSHOT_PAGE_SIZE);
        if (!in) {
            return false;
        }
        struct page page = {};
        page.salt = bytes_get(&in, 8);
        page.serial = bytes_get(&in, 8);
        page.written = (int64_t)bytes_get(&in, 8);
        page.end = bytes_get(&in, 4);
        if (page.end > 0 && file->match && i < file->match->page_count) {
            disk_restore_page(disk, &disk->pages[file->match->first_page + i], &page);
        }
    }
    return true;
}

bool places_load(struct saved_disk *saved, struct disk *disk, snapshot_source *source,
                 void *context)
{
    const char *in = source(context, SNAPSHOT_DISK_HEAD_SIZE);
    if (!in) {
        return false;
    }
    unsigned page_shift = bytes_get(&in, 1);
    unsigned file_count = bytes_get(&in, 1);
    if (page_shift < PAGE_SHIFT_MIN || page_shift > PAGE_SHIFT_MAX ||
        file_count > FLASH_FILES_MAX) {
        return false;
    }
    *saved = (struct saved_disk){.page_shift = page_shift, .file_count = file_count};
    for (struct saved_file *file = saved->files; file < saved->files + file_count; file++) {
        in = source(context, SNAPSHOT_FILE_SIZE);
        if (!in) {
            return false;
        }
        file->match = find_match(saved, disk, bytes_get(&in, 8));
        file->page_count = bytes_get(&in, 4);
        if (!load_pages(file, disk, source, context)) {
            return false;
        }
    }
    return true;
}

uint64_t places_translate(const struct saved_disk *saved, const struct disk *disk, uint64_t place)
{
    uint64_t offset = place_position(place);
    const struct saved_file *file = saved->files;
    const struct saved_file *end = file + saved->file_count;
    for (; file < end && offset >> saved->page_shift >= file->page_count; file++) {
        offset -= (uint64_t)file->page_count << saved->page_shift;
    }
    if (file == end || !file->match || offset >> saved->page_shift >= file->match->page_count) {
        return 0;
    }
    uint64_t position = ((uint64_t)file->match->first_page << saved->page_shift) + offset;
    bool is_restored = disk_page(disk, position)->state == PAGE_CLOSED;
    return is_restored ? place_moved_to(place, position) : 0;
}
