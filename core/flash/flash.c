/* The tier's lifetime, threads, settings and statistics. */
#define ZSTD_STATIC_LINKING_ONLY

#include <sys/param.h>

#include "core/flash/state.h"
#include "core/kernel_clock.h"

enum {
    KIB = 1 << 10,
    PARCEL_MIN = 256 * KIB,
    PARCEL_MAX = 1024 * KIB,
    LIMIT_PER_PARCEL = 256,
    PARCELS_PER_PAGE = 16,
    LIMIT_PER_ENCODER = 16 * 1024 * KIB,
    SPINS_BEFORE_REST = 16,
    SEIZE_REST_US = 50,
    STOP_SECONDS = 3,
    DAY_SECONDS = 24 * 60 * 60,
    /* Of the day's limit, this part is there from its start. The rest comes evenly. */
    ADVANCE_SHARE = 8,
};
static_assert(PARCEL_MIN >= ENTRY_COPIED_MAX + 2 * DISK_BLOCK, "any copied entry fits in a window");

static const ZSTD_compressionParameters encoding = {.windowLog = 17,
                                                    .chainLog = 12,
                                                    .hashLog = 13,
                                                    .searchLog = 1,
                                                    .minMatch = 5,
                                                    .strategy = ZSTD_fast};

/* ---- Waiting ---- */

void flash_pause(struct flash_thread *self)
{
    cache_leave(self->thread);
    pthread_mutex_unlock(&self->at_work);
}

void flash_resume(struct flash_thread *self)
{
    pthread_mutex_lock(&self->at_work);
    cache_enter(self->thread, counter_read(&self->flash->cache->overflow.now));
}

static struct timespec timespec_of(int64_t ns)
{
    return (struct timespec){ns / SECOND_NS, ns % SECOND_NS};
}

void flash_rest(struct flash_thread *self, sem_t *semaphore, int64_t us)
{
    struct timespec end = timespec_of(time_ns(CLOCK_MONOTONIC) + us * 1000);
    flash_pause(self);
    if (semaphore) {
        sem_clockwait(semaphore, CLOCK_MONOTONIC, &end);
    } else {
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &end, nullptr);
    }
    flash_resume(self);
}

void flash_seize(struct flash_thread *self, struct partition *partition)
{
    for (unsigned tries = 1; !partition_seize(self->thread, partition); tries++) {
        if (tries % SPINS_BEFORE_REST == 0) {
            flash_rest(self, nullptr, SEIZE_REST_US);
        }
    }
}

void flash_walk(struct flash_thread *self, struct index_walk *walk)
{
    struct partition *partition = partition_of(self->flash->cache, walk->next);
    thread_end_views(self->thread);
    flash_seize(self, partition);
    index_walk(&partition->index, walk);
    partition_return(partition);
}

/* ---- Threads ---- */

static void grant_credit(struct flash *flash)
{
    int64_t limit = flash->config.daily_limit;
    counter *credit = &flash->cache->overflow.credit;
    int64_t now_ns = time_ns(CLOCK_MONOTONIC);
    if (flash->granted == 0 || now_ns - flash->day_began_ns >= DAY_SECONDS * SECOND_NS) {
        flash->day_began_ns = now_ns;
        flash->has_told_of_limit = false;
        flash->granted = limit ? limit / ADVANCE_SHARE : INT64_MAX / 2;
        counter_set(credit, flash->granted);
    } else if (limit) {
        int64_t advance = limit / ADVANCE_SHARE;
        double day = (double)(now_ns - flash->day_began_ns) / (double)(DAY_SECONDS * SECOND_NS);
        int64_t due = advance + (int64_t)(day * (double)(limit - advance));
        atomic_fetch_add_explicit(credit, due - flash->granted, memory_order_relaxed);
        flash->granted = due;
    }
    const struct overflow *overflow = &flash->cache->overflow;
    if (!flash->has_told_of_limit &&
        counter_read(credit) <= overflow->for_read + overflow->batch_min) {
        flash->has_told_of_limit = true;
        flash->config.warn(
            "ext_daily_writes is running out, so items that were not read are evicted");
    }
}

static void reclaimer_run(struct flash_thread *self)
{
    struct flash *flash = self->flash;
    while (!flash_is_stopping(flash)) {
        grant_credit(flash);
        if (!reclaim_step(self)) {
            ageing_step(self);
            flash_rest(self, &flash->pages_wanted, REST_MS * 1000);
        }
    }
}

static struct flash_thread *first_own(const struct flash *flash)
{
    return &flash->threads[flash->cache->config.threads];
}

static struct flash_thread *threads_end(const struct flash *flash)
{
    return &flash->threads[flash->cache->thread_count];
}

static void *run_thread(void *argument)
{
    struct flash_thread *self = argument;
    bool is_reclaimer = self == first_own(self->flash);
    pthread_setname_np(pthread_self(), is_reclaimer ? "flash-reclaim" : "flash-write");
    flash_resume(self);
    (is_reclaimer ? reclaimer_run : writer_run)(self);
    flash_pause(self);
    return nullptr;
}

bool flash_start(struct flash *flash)
{
    disk_claim(&flash->disk);
    grant_credit(flash);
    overflow_note_health(&flash->cache->overflow, DISK_READY);
    overflow_review(flash->cache->threads);
    for (struct flash_thread *own = first_own(flash); own < threads_end(flash); own++) {
        own->is_running = pthread_create(&own->id, nullptr, run_thread, own) == 0;
        if (!own->is_running) {
            flash->config.fail("cannot start the threads for ext_path");
            return false;
        }
    }
    return true;
}

void flash_stop(struct flash *flash)
{
    atomic_store_explicit(&flash->is_stopping, true, memory_order_relaxed);
    for (struct flash_thread *own = first_own(flash); own < threads_end(flash); own++) {
        sem_post(own == first_own(flash) ? &flash->pages_wanted : &flash->cache->overflow.wanted);
    }
    struct timespec end = timespec_of(time_ns(CLOCK_REALTIME) + STOP_SECONDS * SECOND_NS);
    for (struct flash_thread *own = first_own(flash); own < threads_end(flash); own++) {
        if (own->is_running && pthread_timedjoin_np(own->id, nullptr, &end) != 0) {
            pthread_mutex_lock(&own->at_work); /* for good */
            pthread_detach(own->id);
            flash->is_abandoned = true;
        }
        own->is_running = false;
    }
}

/* ---- Opening and closing ---- */

static ZSTD_CCtx *create_encoder(void)
{
    ZSTD_CCtx *encoder = ZSTD_createCCtx();
    if (encoder) {
        ZSTD_CCtx_setParameter(encoder, ZSTD_c_contentSizeFlag, 0);
        ZSTD_CCtx_setParameter(encoder, ZSTD_c_windowLog, encoding.windowLog);
        ZSTD_CCtx_setParameter(encoder, ZSTD_c_chainLog, encoding.chainLog);
        ZSTD_CCtx_setParameter(encoder, ZSTD_c_hashLog, encoding.hashLog);
        ZSTD_CCtx_setParameter(encoder, ZSTD_c_minMatch, encoding.minMatch);
        ZSTD_CCtx_setParameter(encoder, ZSTD_c_strategy, encoding.strategy);
    }
    return encoder;
}

/* Returns the memory that it took, or 0 if there is none. */
static size_t equip(struct flash_thread *self, uint32_t capacity)
{
    struct flash *flash = self->flash;
    const struct cache_config *config = &flash->cache->config;
    if (self < first_own(flash)) {
        self->decoder = ZSTD_createDCtx();
        return self->decoder ? ZSTD_estimateDCtxSize() : 0;
    }
    self->parcel = (struct parcel){.bytes = aligned_alloc(DISK_BLOCK, capacity),
                                   .capacity = capacity,
                                   .notes = malloc(NOTES_MAX * sizeof(struct note))};
    bool compresses = flash->config.compress && self != first_own(flash) &&
                      config->memory_limit >= LIMIT_PER_ENCODER;
    self->encoder = compresses ? create_encoder() : nullptr;
    if (!self->parcel.bytes || !self->parcel.notes || (compresses && !self->encoder)) {
        return 0;
    }
    return capacity + NOTES_MAX * sizeof(struct note) +
           (compresses ? ZSTD_estimateCCtxSize_usingCParams(encoding) : 0);
}

static bool take_memory(struct flash *flash, uint32_t capacity)
{
    struct cache *cache = flash->cache;
    flash->window = aligned_alloc(DISK_BLOCK, capacity);
    size_t total = capacity + flash->disk.page_count * sizeof(struct page);
    for (unsigned i = 0; i < cache->thread_count; i++) {
        struct flash_thread *self = &flash->threads[i];
        *self = (struct flash_thread){
            .flash = flash, .thread = &cache->threads[i], .at_work = PTHREAD_MUTEX_INITIALIZER};
        size_t size = equip(self, capacity);
        if (size == 0) {
            return false;
        }
        total += size;
    }
    return flash->window && total <= cache->config.memory_limit / 2 &&
           pool_lend(&cache->pool, total, USE_FLASH);
}

struct flash *flash_open(struct cache *cache, const struct flash_config *config)
{
    struct flash *flash = calloc(1, sizeof *flash);
    struct flash_thread *threads = allocate_lines(cache->thread_count * sizeof *threads);
    if (!flash || !threads) {
        config->fail("there is no memory for ext_path");
        free(flash);
        free(threads);
        return nullptr;
    }
    *flash = (struct flash){.cache = cache, .config = *config, .threads = threads};
    sem_init(&flash->pages_wanted, 0, 0);
    struct disk *disk = &flash->disk;
    if (!disk_open(disk, config, cache->config.item_size_max)) {
        flash_close(flash);
        return nullptr;
    }
    int64_t share = smaller(cache->config.memory_limit / LIMIT_PER_PARCEL,
                            disk_page_size(disk) / PARCELS_PER_PAGE);
    uint32_t capacity = smaller(larger(share - share % DISK_BLOCK, PARCEL_MIN), PARCEL_MAX);
    if (!take_memory(flash, capacity)) {
        config->fail("-m is too small for the buffers of ext_path; raise it, or lower -t");
        flash_close(flash);
        return nullptr;
    }

    struct overflow *overflow = &cache->overflow;
    overflow->len_max = disk_page_size(disk) / 8 * 7;
    overflow->batch_min = capacity;
    overflow->for_read = config->daily_limit / ADVANCE_SHARE / 2;
    overflow->outlasts_stay =
        ((size_t)disk->page_count << disk->page_shift) >= cache->config.memory_limit;
    sem_init(&overflow->wanted, 0, 0);
    cache->disk = disk;
    cache->flash = flash;
    return flash;
}

void flash_close(struct flash *flash)
{
    if (!flash || flash->is_abandoned) {
        return;
    }
    for (struct flash_thread *self = flash->threads; self < threads_end(flash); self++) {
        ZSTD_freeDCtx(self->decoder);
        ZSTD_freeCCtx(self->encoder);
        free(self->parcel.bytes);
        free(self->parcel.notes);
    }
    disk_close(&flash->disk);
    free(flash->window);
    free(flash->threads);
    free(flash);
}

/* ---- Settings and statistics ---- */

void flash_set(struct flash *flash, enum flash_setting setting, uint32_t value)
{
    atomic_store_explicit(&flash->settings[setting], value, memory_order_relaxed);
    if (setting == FLASH_ITEM_SIZE) {
        counter_set(&flash->cache->overflow.size_min, value);
    }
}

uint32_t flash_get(const struct flash *flash, enum flash_setting setting)
{
    return atomic_load_explicit(&flash->settings[setting], memory_order_relaxed);
}

size_t flash_page_size(const struct flash *flash)
{
    return disk_page_size(&flash->disk);
}

static void add_pages(struct disk *disk, struct flash_stats *out)
{
    pthread_mutex_lock(&disk->lock);
    for (const struct page *page = disk->pages; page < disk->pages + disk->page_count; page++) {
        int64_t live = counter_read(&page->live);
        out->items += counter_read(&page->items);
        out->bytes += live;
        if (page->state > PAGE_OPEN) {
            out->bytes_fragmented += larger(disk_page_size(disk) - live, 0);
        }
    }
    out->pages_free = counter_read(&disk->pages_free);
    out->pages_used = disk->page_count - out->pages_free;
    pthread_mutex_unlock(&disk->lock);
}

void flash_stats(struct flash *flash, struct flash_stats *out)
{
    struct disk *disk = &flash->disk;
    *out = (struct flash_stats){
        .limit = (uint64_t)disk->page_count << disk->page_shift,
        .writes_under_way = counter_read(&flash->writes_under_way),
        .is_down = overflow_is_down(&flash->cache->overflow),
        .pages_opened = counter_read(&disk->pages_opened),
        .pages_reclaimed = counter_read(&disk->pages_reclaimed),
    };
    for (const struct flash_thread *self = flash->threads; self < threads_end(flash); self++) {
        COUNTERS_ADD(out->counts, self->counters);
    }
    add_pages(disk, out);
}

bool flash_page_stats(struct flash *flash, uint32_t index, struct flash_page_stats *out)
{
    struct disk *disk = &flash->disk;
    if (index >= disk->page_count) {
        return false;
    }
    const struct page *page = &disk->pages[index];
    pthread_mutex_lock(&disk->lock);
    *out = (struct flash_page_stats){page->state == PAGE_FREE ? 0 : page->serial,
                                     counter_read(&page->live)};
    pthread_mutex_unlock(&disk->lock);
    return true;
}
