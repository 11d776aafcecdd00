/* The text of -o ext_path. */
#include <string.h>
#include <strings.h>
#include <sys/param.h>

#include "server/config/parse.h"
#include "server/config/size.h"

enum {
    MIB = 1 << 20,
    LIMIT_MIN = 8 * MIB,
    LIMIT_PER_WRITER = 32 * MIB,
};

/* memcached gives such a file to one kind of item. Here all files take all kinds. */
static bool is_bucket(const char *word)
{
    static const char *const buckets[] = {"default", "compact", "coldcompact",
                                          "chunked", "lowttl",  "old"};
    bool found = false;
    for (size_t i = 0; i < sizeof buckets / sizeof *buckets; i++) {
        found |= strcasecmp(word, buckets[i]) == 0;
    }
    return found;
}

/* Cuts off what follows the last colon. nullptr if there is none. */
static char *take_last_field(char *text)
{
    char *colon = strrchr(text, ':');
    if (!colon) {
        return nullptr;
    }
    *colon = '\0';
    return text_trim(colon + 1);
}

static bool parse_file(struct parse *parse, const char *typed, struct flash_file *file)
{
    char *path = config_keep(parse->config, "%s", typed);
    const char *size = take_last_field(path);
    if (size && is_bucket(size)) {
        size = take_last_field(path);
    }
    file->path = text_trim(path);
    return (*file->path && size && size_parse(size, 1, &file->size) &&
            file->size >= FLASH_FILE_MIN) ||
           parse_fail(parse,
                      "-o ext_path: expected FILE:SIZE with a size of at least 8m, such as "
                      "/data/cache:64g, not \"%s\"",
                      typed);
}

static bool is_named(const char *path, const struct flash_file *file)
{
    return path && strcmp(path, file->path) == 0;
}

bool flash_files_parse(struct parse *parse)
{
    struct flash_options *flash = &parse->config->flash;
    if (!flash->paths) {
        return true;
    }
    uint64_t total = 0;
    for (char *list = config_keep(parse->config, "%s", flash->paths); list;) {
        if (flash->file_count == FLASH_FILES_MAX) {
            return parse_fail(parse, "-o ext_path can be given only %d times", FLASH_FILES_MAX);
        }
        struct flash_file *file = &flash->files[flash->file_count++];
        if (!parse_file(parse, strsep(&list, ","), file)) {
            return false;
        }
        if (is_named(parse->config->memory_file, file) || is_named(parse->config->pid_file, file)) {
            return parse_fail(parse, "-o ext_path needs a file of its own, not that of -e or -P");
        }
        total += MIN(file->size, FLASH_TOTAL_MAX + 1);
    }
    if (total > FLASH_TOTAL_MAX) {
        return parse_fail(parse, "-o ext_path: the files cannot come to more than 64t");
    }
    size_t limit = parse->config->memory_limit;
    flash->writers = MAX(MIN(MIN(flash->writers, FLASH_WRITERS_MAX), limit / LIMIT_PER_WRITER), 1);
    return limit >= LIMIT_MIN || parse_fail(parse, "-o ext_path needs at least -m 8");
}
