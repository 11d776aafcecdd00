/* The life of pages. */
#include <sys/param.h>

#include "core/disk/disk.h"
#include "core/kernel_clock.h"

void disk_count_item(struct disk *disk, uint64_t place, unsigned key_len, int sign)
{
    struct page *page = disk_page(disk, place_position(place));
    atomic_fetch_add_explicit(&page->live, sign * (int64_t)entry_size(place, key_len),
                              memory_order_relaxed);
    /* Pairs with is_empty(): who sees none left, sees them gone from the index. */
    atomic_fetch_add_explicit(&page->items, sign, memory_order_release);
}

/* ---- Filling ---- */

static bool is_avoided(const struct disk_file *file)
{
    return file->avoided_until_ns > time_ns(CLOCK_MONOTONIC);
}

void disk_avoid(struct disk *disk, uint64_t position)
{
    const int64_t seconds = 5;
    struct page *page = disk_page(disk, position);
    pthread_mutex_lock(&disk->lock);
    disk->files[page->file].avoided_until_ns = time_ns(CLOCK_MONOTONIC) + seconds * SECOND_NS;
    if (disk->open == page) {
        page->state = PAGE_CLOSED;
        disk->open = nullptr;
    }
    pthread_mutex_unlock(&disk->lock);
}

bool disk_is_writable(struct disk *disk)
{
    bool writable = false;
    pthread_mutex_lock(&disk->lock);
    for (unsigned i = 0; i < disk->file_count; i++) {
        writable |= !is_avoided(&disk->files[i]);
    }
    pthread_mutex_unlock(&disk->lock);
    return writable;
}

/* From each file in turn, so that reads are spread over the devices. */
static struct page *find_free_page(struct disk *disk)
{
    for (unsigned tried = 0; tried < disk->file_count; tried++) {
        const struct disk_file *file = &disk->files[disk->next_file++ % disk->file_count];
        struct page *first = &disk->pages[file->first_page];
        struct page *end = is_avoided(file) ? first : first + file->page_count;
        for (struct page *page = first; page < end; page++) {
            if (page->state == PAGE_FREE) {
                return page;
            }
        }
    }
    return nullptr;
}

static bool open_page(struct disk *disk, bool is_rescue)
{
    struct page *page =
        counter_read(&disk->pages_free) > !is_rescue ? find_free_page(disk) : nullptr;
    if (!page) {
        return false;
    }
    if (disk->open) {
        disk->open->state = PAGE_CLOSED;
    }
    disk->open = page;
    arc4random_buf(&page->salt, sizeof page->salt);
    page->serial = ++disk->last_serial;
    page->written = 0;
    page->end = DISK_BLOCK; /* in a file's first page, that is its header */
    page->state = PAGE_OPEN;
    counter_add(&disk->pages_free, -1);
    counter_add(&disk->pages_opened, 1);
    return true;
}

static bool fits_in_open_page(const struct disk *disk, struct extent extent)
{
    const struct page *page = disk->open;
    /* The last page that a rescue has taken is for that alone, or it could never finish. */
    return page && (extent.is_rescue || counter_read(&disk->pages_free) > 0) &&
           !is_avoided(&disk->files[page->file]) &&
           roundup(page->end, extent.alignment) + extent.len <= disk_page_size(disk);
}

uint64_t disk_begin_write(struct disk *disk, struct extent extent)
{
    uint64_t position = 0;
    pthread_mutex_lock(&disk->lock);
    if (fits_in_open_page(disk, extent) || open_page(disk, extent.is_rescue)) {
        struct page *page = disk->open;
        uint32_t offset = roundup(page->end, extent.alignment);
        position = disk_page_start(disk, page) + offset;
        page->end = offset + extent.len;
        page->writes++;
    }
    pthread_mutex_unlock(&disk->lock);
    return position;
}

void disk_end_write(struct disk *disk, uint64_t position, int64_t written)
{
    struct page *page = disk_page(disk, position);
    pthread_mutex_lock(&disk->lock);
    page->writes--;
    page->written += written;
    pthread_mutex_unlock(&disk->lock);
}

void disk_restore_page(struct disk *disk, struct page *page, const struct page *saved)
{
    counter_add(&disk->pages_free, -(page->state == PAGE_FREE));
    page->salt = saved->salt;
    page->serial = saved->serial;
    page->written = saved->written;
    page->end = smaller(roundup(saved->end, DISK_BLOCK), disk_page_size(disk));
    page->state = PAGE_CLOSED;
    disk->last_serial = MAX(disk->last_serial, saved->serial);
}

/* ---- Emptying ---- */

static bool is_settled(const struct page *page)
{
    return page->state == PAGE_CLOSED && page->writes == 0;
}

static bool is_empty(const struct page *page)
{
    return atomic_load_explicit(&page->items, memory_order_acquire) == 0;
}

bool disk_free_empty_pages(struct disk *disk, struct epochs *epochs)
{
    bool any_draining = false;
    pthread_mutex_lock(&disk->lock);
    for (struct page *page = disk->pages; page < disk->pages + disk->page_count; page++) {
        if (is_settled(page) && is_empty(page)) {
            page->state = PAGE_DRAINING;
            page->epoch = epoch_advance(epochs);
        }
        /* A reader pins it inside the epoch in which it found the record. Pairs with unpinning. */
        if (page->state == PAGE_DRAINING && page->epoch <= epoch_oldest(epochs) &&
            atomic_load_explicit(&page->pins, memory_order_acquire) == 0) {
            page->state = PAGE_FREE;
            counter_add(&disk->pages_free, 1);
            counter_add(&disk->pages_reclaimed, !page->is_evicted);
            page->is_evicted = false;
        }
        any_draining |= page->state == PAGE_DRAINING;
    }
    pthread_mutex_unlock(&disk->lock);
    return any_draining;
}

struct candidates disk_candidates(struct disk *disk)
{
    struct candidates best = {};
    pthread_mutex_lock(&disk->lock);
    for (struct page *page = disk->pages; page < disk->pages + disk->page_count; page++) {
        if (!is_settled(page) || is_empty(page)) {
            continue;
        }
        double share = (double)counter_read(&page->live) / (double)larger(page->written, 1);
        if (!best.oldest || page->serial < best.oldest->serial) {
            best.oldest = page;
        }
        if (!best.emptiest || share < best.emptiest_share) {
            best.emptiest = page;
            best.emptiest_share = share;
        }
    }
    pthread_mutex_unlock(&disk->lock);
    return best;
}
