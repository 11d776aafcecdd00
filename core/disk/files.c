/* Opening the files, their headers, and blocking I/O. */
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "core/base/bytes.h"
#include "core/disk/disk.h"

enum {
    MIB = 1 << 20,
    PAGE_MIN = MIB,
    PAGE_USUAL_MAX = 64 * MIB,
    PAGE_MAX = 1024 * MIB,
    PAGES_WANTED = 32, /* two are kept free */
    PAGES_PER_FILE_MIN = 4,
    ITEMS_PER_PAGE = 4,
    FORMAT_VERSION = 1,
    STAT_BLOCK = 512,
    PAGE_SHIFT_SLACK = 2,
};

static const char magic[8] = {'R', 'I', 'N', 'G', 'D', 'I', 'S', 'K'};

void disk_warn(const struct disk *disk, const char *format, ...)
{
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    disk->warn(message);
}

/* ---- Headers ---- */

/* Leaves the identity 0 if the file is not one of ours. */
static void read_header(struct disk_file *file)
{
    alignas(DISK_BLOCK) char block[DISK_BLOCK];
    const char *in = block + sizeof magic;
    if (pread(file->fd, block, sizeof block, 0) == sizeof block &&
        memcmp(block, magic, sizeof magic) == 0 && bytes_get(&in, 4) == FORMAT_VERSION) {
        file->identity = bytes_get(&in, 8);
        file->page_shift = bytes_get(&in, 1);
    }
}

void disk_claim(struct disk *disk)
{
    for (struct disk_file *file = disk->files; file < disk->files + disk->file_count; file++) {
        arc4random_buf(&file->identity, sizeof file->identity);
        alignas(DISK_BLOCK) char block[DISK_BLOCK] = {};
        char *out = mempcpy(block, magic, sizeof magic);
        bytes_put(&out, FORMAT_VERSION, 4);
        bytes_put(&out, file->identity, 8);
        bytes_put(&out, disk->page_shift, 1);
        disk_write(disk, (uint64_t)file->first_page << disk->page_shift,
                   &(struct iovec){block, sizeof block}, 1);
    }
}

/* ---- Opening ---- */

/* Blocks that are taken now cannot be lacking later, and are quicker to write. */
static void take_blocks(const struct disk *disk, const struct disk_file *file, uint64_t size)
{
    struct stat status;
    struct statvfs system;
    if ((file->identity == 0 && ftruncate(file->fd, 0) != 0) || ftruncate(file->fd, size) != 0 ||
        fstat(file->fd, &status) != 0 || fstatvfs(file->fd, &system) != 0) {
        disk_warn(disk, "cannot give %s its size: %m", file->path);
    } else if (system.f_bavail * system.f_frsize + (uint64_t)status.st_blocks * STAT_BLOCK < size) {
        disk_warn(disk, "the disk has no room for all of %s", file->path);
    } else {
        (void)fallocate(file->fd, 0, 0, size); /* where it cannot, blocks come with the writes */
    }
}

static bool is_named_earlier(const struct disk *disk, const struct disk_file *file)
{
    struct stat ours;
    struct stat other;
    bool found = false;
    for (const struct disk_file *earlier = disk->files; earlier < file; earlier++) {
        found |= stat(file->path, &ours) == 0 && stat(earlier->path, &other) == 0 &&
                 ours.st_dev == other.st_dev && ours.st_ino == other.st_ino;
    }
    return found;
}

/* Returns nullptr, or what is wrong. */
static const char *open_file(const struct disk *disk, struct disk_file *file)
{
    struct statx status;
    file->fd = open(file->path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (file->fd < 0 ||
        statx(file->fd, "", AT_EMPTY_PATH, STATX_TYPE | STATX_DIOALIGN, &status) != 0) {
        const char *cause = strerrordesc_np(errno);
        return cause ? cause : "it cannot be opened";
    }
    if (!S_ISREG(status.stx_mode)) {
        return "it is not a regular file";
    }
    if (is_named_earlier(disk, file)) {
        return "it is named twice";
    }
    /* A lock on the open file would outlive the process, since its rings are closed later. */
    if (fcntl(file->fd, F_SETLK, &(struct flock){.l_type = F_WRLCK}) != 0) {
        return "another server has it";
    }
    if (fchmod(file->fd, 0600) != 0) {
        return "it cannot be given mode 0600; give it to the server's user";
    }
    if (fcntl(file->fd, F_SETFL, O_DIRECT | O_NOATIME) != 0) {
        return "its file system has no direct I/O";
    }
    uint32_t alignment = larger(status.stx_dio_mem_align, status.stx_dio_offset_align);
    file->read_alignment = status.stx_mask & STATX_DIOALIGN && alignment ? alignment : DISK_BLOCK;
    read_header(file);
    return nullptr;
}

static unsigned choose_page_shift(const struct disk *disk, const struct flash_config *config,
                                  size_t item_size_max)
{
    int64_t total = 0;
    int64_t most = PAGE_MAX;
    for (unsigned i = 0; i < config->file_count; i++) {
        total += config->files[i].size;
        most = smaller(most, config->files[i].size / PAGES_PER_FILE_MIN);
    }
    int64_t size = larger(smaller(total / PAGES_WANTED, PAGE_USUAL_MAX),
                          smaller(2 * total / PAGES_WANTED, ITEMS_PER_PAGE * item_size_max));
    size = config->page_size ? (int64_t)config->page_size : size;
    int shift = (int)log2_floor(larger(smaller(size, most), PAGE_MIN));
    for (unsigned i = 0; config->has_snapshots && !config->page_size && i < disk->file_count; i++) {
        int had = (int)disk->files[i].page_shift;
        if (abs(had - shift) <= PAGE_SHIFT_SLACK && INT64_C(1) << had >= PAGE_MIN &&
            INT64_C(1) << had <= most) {
            return had;
        }
    }
    return shift;
}

static bool lay_out_pages(struct disk *disk, const struct flash_config *config)
{
    for (unsigned i = 0; i < disk->file_count; i++) {
        struct disk_file *file = &disk->files[i];
        file->first_page = disk->page_count;
        file->page_count = config->files[i].size >> disk->page_shift;
        take_blocks(disk, file, (uint64_t)file->page_count << disk->page_shift);
        disk->page_count += file->page_count;
    }
    disk->pages = calloc(larger(disk->page_count, 1), sizeof *disk->pages);
    for (unsigned i = 0; disk->pages && i < disk->file_count; i++) {
        for (uint32_t page = 0; page < disk->files[i].page_count; page++) {
            disk->pages[disk->files[i].first_page + page].file = i;
        }
    }
    counter_set(&disk->pages_free, disk->page_count);
    return disk->pages;
}

bool disk_open(struct disk *disk, const struct flash_config *config, size_t item_size_max)
{
    *disk = (struct disk){.warn = config->fail, .lock = PTHREAD_MUTEX_INITIALIZER};
    for (unsigned i = 0; i < config->file_count; i++) {
        struct disk_file *file = &disk->files[disk->file_count++];
        file->path = config->files[i].path;
        const char *problem = open_file(disk, file);
        if (problem) {
            disk_warn(disk, "cannot use %s for ext_path: %s", file->path, problem);
            return false;
        }
    }
    disk->warn = config->warn;
    disk->page_shift = choose_page_shift(disk, config, item_size_max);
    if (!lay_out_pages(disk, config)) {
        config->fail("there is no memory to describe the pages of ext_path");
        return false;
    }
    return true;
}

void disk_close(struct disk *disk)
{
    for (unsigned i = 0; i < disk->file_count; i++) {
        if (disk->files[i].fd >= 0) {
            close(disk->files[i].fd);
        }
    }
    free(disk->pages);
}

/* ---- Reading and writing ---- */

bool disk_write(struct disk *disk, uint64_t position, const struct iovec *pieces, int count)
{
    struct disk_file *file = &disk->files[disk_page(disk, position)->file];
    ssize_t len = 0;
    for (int i = 0; i < count; i++) {
        len += pieces[i].iov_len;
    }
    ssize_t written = pwritev(file->fd, pieces, count, disk_file_offset(disk, position));
    if (written != len) {
        errno = written < 0 ? errno : ENOSPC;
        disk_warn(disk, "cannot write to %s: %m", file->path);
        disk_avoid(disk, position);
    }
    return written == len;
}

bool disk_read(const struct disk *disk, uint64_t position, char *buffer, size_t len)
{
    const struct disk_file *file = &disk->files[disk_page(disk, position)->file];
    return pread(file->fd, buffer, len, disk_file_offset(disk, position)) == (ssize_t)len;
}
