#include "server/security/passwords.h"

#include <ctype.h>
#include <openssl/crypto.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "server/config/text_file.h"
#include "server/process/log.h"

enum {
    USERS_MAX = 256,
    ENTRY_TEXT_MAX = 254, /* user and password together */
};

/* Padded with zeros, so that comparing two takes the same time whatever they hold. */
struct entry {
    uint8_t user_len;
    uint8_t password_len;
    char text[ENTRY_TEXT_MAX];
};

struct passwords {
    unsigned count;
    unsigned padded_line; /* the first with white space around its password, or 0 */
    struct entry entries[USERS_MAX];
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

/* Returns what is wrong with the line, or NULL. */
static const char *add_line(struct passwords *passwords, const char *line, unsigned number)
{
    line += strspn(line, " \t");
    if (*line == '\0' || *line == '#') {
        return NULL;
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
    if (!make_entry(&passwords->entries[passwords->count++], user, password)) {
        return "is longer than 255 bytes";
    }
    bool padded = isblank((unsigned char)colon[1]) || isblank((unsigned char)colon[password.len]);
    if (padded && passwords->padded_line == 0) {
        passwords->padded_line = number;
    }
    return NULL;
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
        if ((fault = add_line(passwords, line, file->line))) {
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
        return NULL;
    }
    struct text_file file;
    bool loaded = add_file(passwords, &file, path, error);
    explicit_bzero(&file, sizeof file);
    if (!loaded) {
        passwords_free(passwords);
        return NULL;
    }
    return passwords;
}

struct passwords *passwords_load_or_log(const char *path)
{
    char error[PASSWORDS_ERROR_SIZE];
    struct passwords *passwords = passwords_load(path, error);
    if (!passwords) {
        log_error("cannot use the passwords in %s: %s", path, error);
    } else if (passwords->padded_line > 0) {
        log_warning("%s, line %u: the white space around the password is part of it", path,
                    passwords->padded_line);
    }
    return passwords;
}

void passwords_free(struct passwords *passwords)
{
    if (passwords) {
        explicit_bzero(passwords->entries, passwords->count * sizeof *passwords->entries);
        free(passwords);
    }
}

bool passwords_check(const struct passwords *passwords, struct span user, struct span password)
{
    struct entry offered;
    if (!make_entry(&offered, user, password)) {
        return false;
    }
    unsigned matches = 0;
    for (unsigned i = 0; i < passwords->count; i++) {
        matches += CRYPTO_memcmp(&offered, &passwords->entries[i], sizeof offered) == 0;
    }
    explicit_bzero(&offered, sizeof offered);
    return matches > 0;
}
