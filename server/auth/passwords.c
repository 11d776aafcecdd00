#include "server/auth/passwords.h"

#include <ctype.h>
#include <openssl/crypto.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "server/base/log.h"
#include "server/config/text_file.h"

enum {
    USERS_MAX = 256,
    ENTRY_TEXT_MAX = 254, /* user and password together */
};

/* Padded with zeros, so that comparing two takes the same time whatever they hold. */
struct entry {
    uint8_t user_len;
    uint8_t password_len;
    char text[ENTRY_TEXT_MAX + 1];
};

/* White space around a password is usually a slip, but memcached counts it. So both forms work. */
struct line {
    struct entry exact;
    struct entry trimmed;
};

struct passwords {
    unsigned count;
    struct line lines[USERS_MAX];
};

static bool make_entry(struct entry *entry, struct span user, struct span password)
{
    if (user.len + password.len > ENTRY_TEXT_MAX) {
        return false;
    }
    *entry = (struct entry){.user_len = user.len, .password_len = password.len};
    memcpy(mempcpy(entry->text, user.bytes, user.len), password.bytes, password.len);
    return true;
}

/* One that is all white space stays so, or else no password would be needed. */
static struct span trim(struct span password)
{
    size_t start = strspn(password.bytes, " \t");
    if (start == password.len) {
        return password;
    }
    while (isblank((unsigned char)password.bytes[password.len - 1])) {
        password.len--;
    }
    return (struct span){password.bytes + start, password.len - start};
}

/* Returns what is wrong with the line, or nullptr. */
static const char *add_line(struct passwords *passwords, const char *line)
{
    line += strspn(line, " \t");
    if (*line == '\0' || *line == '#') {
        return nullptr;
    }
    const char *colon = strchr(line, ':');
    if (!colon || colon == line) {
        return "is not user:password";
    }
    struct span user = {line, colon - line};
    struct span password = {colon + 1, strlen(colon + 1)};
    if (strcspn(line, " \t") < user.len) {
        return "has white space in the user's name";
    }
    if (passwords->count == USERS_MAX) {
        return "is one more than the 256 users allowed";
    }
    struct line *added = &passwords->lines[passwords->count++];
    if (!make_entry(&added->exact, user, password) ||
        !make_entry(&added->trimmed, user, trim(password))) {
        return "is longer than 255 bytes";
    }
    return nullptr;
}

static bool add_file(struct passwords *passwords, struct text_file *file, const char *path,
                     char error[PASSWORDS_ERROR_SIZE])
{
    const char *fault = text_file_read(file, path);
    if (fault) {
        snprintf(error, PASSWORDS_ERROR_SIZE, "%s", fault);
        return false;
    }
    for (const char *line; (line = text_file_next_line(file));) {
        fault = add_line(passwords, line);
        if (fault) {
            snprintf(error, PASSWORDS_ERROR_SIZE, "line %u %s", file->line, fault);
            return false;
        }
    }
    snprintf(error, PASSWORDS_ERROR_SIZE, "it names no user");
    return passwords->count > 0;
}

struct passwords *passwords_load(const char *path, char error[PASSWORDS_ERROR_SIZE])
{
    struct passwords *passwords = calloc(1, sizeof *passwords);
    if (!passwords) {
        snprintf(error, PASSWORDS_ERROR_SIZE, "out of memory");
        return nullptr;
    }
    struct text_file file;
    bool loaded = add_file(passwords, &file, path, error);
    explicit_bzero(&file, sizeof file);
    if (!loaded) {
        passwords_free(passwords);
        return nullptr;
    }
    return passwords;
}

struct passwords *passwords_load_or_log(const char *path)
{
    char error[PASSWORDS_ERROR_SIZE];
    struct passwords *passwords = passwords_load(path, error);
    if (!passwords) {
        log_error("cannot use the passwords in %s: %s", path, error);
    }
    return passwords;
}

void passwords_free(struct passwords *passwords)
{
    if (passwords) {
        explicit_bzero(passwords->lines, passwords->count * sizeof *passwords->lines);
        free(passwords);
    }
}

/* It does not branch on what the entry holds. */
static unsigned matches(const struct entry *entry, const struct entry *offered,
                        enum password_end end)
{
    size_t len = offered->user_len + offered->password_len;
    unsigned at_colon = end == PASSWORD_MAY_END_AT_COLON && offered->password_len > 0;
    unsigned ends =
        (entry->password_len == offered->password_len) | (at_colon & (entry->text[len] == ':'));
    return ends & (entry->user_len == offered->user_len) &
           (CRYPTO_memcmp(entry->text, offered->text, len) == 0);
}

bool passwords_check(const struct passwords *passwords, struct span user, struct span password,
                     enum password_end end)
{
    struct entry offered;
    if (!make_entry(&offered, user, password)) {
        return false;
    }
    unsigned matched = 0;
    for (unsigned i = 0; i < passwords->count; i++) {
        const struct line *line = &passwords->lines[i];
        matched |= matches(&line->exact, &offered, end) | matches(&line->trimmed, &offered, end);
    }
    explicit_bzero(&offered, sizeof offered);
    return matched;
}

static bool has_line(const struct passwords *passwords, const struct line *line)
{
    for (unsigned i = 0; i < passwords->count; i++) {
        if (memcmp(&passwords->lines[i], line, sizeof *line) == 0) {
            return true;
        }
    }
    return false;
}

unsigned passwords_count_new(const struct passwords *passwords, const struct passwords *other)
{
    unsigned count = 0;
    for (unsigned i = 0; i < passwords->count; i++) {
        count += !has_line(other, &passwords->lines[i]);
    }
    return count;
}
